"""Every alert, once. Severities, verdicts, the rules and the runbook all come from `alert_catalog.toml`."""

import functools
import importlib.resources
import tomllib
from typing import Literal, NamedTuple

Severity = Literal["critical", "warning"]
Scope = Literal["version", "model", "pipeline", "prometheus"]
"""What an alert is about. The daemon decides all but the last kind."""


class AlertKind(NamedTuple):
    """One entry of the catalogue."""

    severity: Severity
    scope: Scope
    title: str
    """Completes a sentence whose subject is the model, or else the monitor."""
    next_step: str
    """For the notification. `{status}` stands for that whole command, and for a version so do `{recalibrate}`
    and `{retire}`."""
    text: str
    """Its entry in the runbook, in Markdown."""
    names_features: bool = False
    """Whether the notification names the leading drifted features."""
    since: str = "Since"
    """Leads in to the date of onset."""
    blind_step: str | None = None
    """If set, the version cannot be judged while this fires, and its verdict gives this as the next step."""
    watch_headline: str | None = None
    """If set, the verdict's headline while this fires and nothing graver does."""
    escalates: bool = False
    """Whether an incident of this warning can turn critical. It then has a second rule."""


@functools.cache
def alert_catalog() -> dict[str, AlertKind]:
    """The kinds of alert by name, in the runbook's order."""
    source = importlib.resources.files(__package__).joinpath("alert_catalog.toml").read_text(encoding="utf-8")
    return {name: AlertKind(**fields) for name, fields in tomllib.loads(source).items()}
