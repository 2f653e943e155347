"""Alerts as samples, with the words and the links of their notifications."""

import re
import shlex
import socket
from collections.abc import Sequence
from urllib.parse import quote, urlencode

from monitor.alert_catalog import Scope, alert_catalog
from monitor.assessment.alerts.checkpoints import RuleEvidence
from monitor.assessment.base import Alert
from monitor.assessment.drift.result import DriftSummary
from monitor.assessment.verdict import command
from monitor.config import Settings
from monitor.outputs.prometheus.catalog import CONFIRMED
from monitor.outputs.prometheus.samples import MetricSamples

_NAMED_FEATURES = 3


def states(scope: Scope, firing: Sequence[Alert], evidence: Sequence[RuleEvidence] = ()) -> MetricSamples:
    """A sample of `cdi_alert_firing` for each alert of the scope that could fire: 1 if it does, else 0."""
    known = {(rule.alert, rule.segment or ""): 0 for rule in evidence}
    known |= {(alert.name, alert.segment or ""): 1 for alert in firing}
    in_scope = {name for name, entry in alert_catalog().items() if entry.scope == scope}
    unseen = in_scope - {name for name, _ in known}
    for (alert, segment), value in sorted((known | {(name, ""): 0 for name in unseen}).items()):
        yield "cdi_alert_firing", value, alert, segment


def _key(name: str) -> str:
    """A name for `cdi_version_info`, percent-encoded so that Grafana finds nothing in it to escape.

    Grafana's escaping of a variable differs between its releases.

    >>> _key('敗血症 "v2"/a')
    '敗血症 %22v2%22%2Fa'
    """
    return re.sub(r"[^\w .-]", lambda found: quote(found[0], safe=""), name)


def drifted(drift: DriftSummary | None) -> str:
    """The names of a few features that have gone missing or moved, for a notification.

    How they changed is left out, since that would quote their values.
    """
    if drift is None:
        return ""
    shifted = [feature.name for feature in drift.rolling.distributions] if drift.rolling else []
    names = dict.fromkeys([*(feature.name for feature in drift.missing), *shifted])
    return ", ".join(list(names)[:_NAMED_FEATURES])


class AlertLabels:
    """Makes the samples whose labels hold text and links, which point at the daemon's public address."""

    def __init__(self, settings: Settings) -> None:
        address = re.sub(r"^(0\.0\.0\.0|\[::\])(?=:)", socket.gethostname(), settings.listen)
        self._url = (settings.public_url or f"http://{address}").rstrip("/")
        self._client = shlex.quote(f"--url={self._url}")
        self.runbook_url = f"{self._url}/runbook"

    def identity(self, model: str, version: str, stratum: str) -> MetricSamples:
        """The sample of `cdi_version_info`, from which dashboards list the versions and link to reports."""
        key = f"{_key(model)}/{_key(version)}" if version else _key(model)
        yield "cdi_version_info", 1, key, stratum, self._report(model, version)

    def samples(
        self, firing: Sequence[Alert], owner: tuple[str, str] | None = None, features: str = ""
    ) -> MetricSamples:
        """A sample for each firing alert, with the text of its notification in the labels.

        `owner` is a model and its version, or None for the pipeline.
        """
        commands = {
            verb: f"{command(verb, *owner)} {self._client}" for verb in ("recalibrate", "retire") if owner
        }
        commands["status"] = f"cdi-monitor status {self._client}"
        for alert in {(alert.name, alert.segment): alert for alert in firing}.values():
            entry = alert_catalog()[alert.name]
            yield (
                CONFIRMED,
                1,
                alert.name,
                alert.segment or "",
                alert.summary,
                f"{alert.since or alert.fired_at:%F %R} UTC".removesuffix(" 00:00 UTC"),
                features if entry.names_features else "",
                entry.next_step.format_map(commands),
                self._report(*owner) if owner else f"{self._url}/",
                f"{self.runbook_url}#{alert.name.lower()}",
            )

    def _report(self, model: str, version: str) -> str:
        return f"{self._url}/model?{urlencode({'model': model, 'version': version}, quote_via=quote)}"
