"""Alerts as samples, with the words and the links of their notifications."""

import re
import shlex
import socket
from collections.abc import Iterable, Sequence
from urllib.parse import quote, urlencode

from monitor.alert_catalog import Scope, alert_catalog
from monitor.assessment.alerts.checkpoints import RuleEvidence
from monitor.assessment.base import Alert
from monitor.assessment.drift.result import DriftSummary
from monitor.assessment.verdict import command
from monitor.config import Settings
from monitor.outputs.prometheus.catalog import CONFIRMED, ESCALATED
from monitor.outputs.prometheus.samples import MetricSamples, moment

_NAMED_FEATURES = 3


def of_scope(scope: Scope, alerts: Iterable[Alert]) -> list[Alert]:
    """Those of the alerts whose kind has this scope."""
    return [alert for alert in alerts if alert_catalog()[alert.name].scope == scope]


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
        self,
        firing: Sequence[Alert],
        model: str | None = None,
        version: str | None = None,
        features: str = "",
    ) -> MetricSamples:
        """A sample for each firing alert, with the text of its notification in the labels.

        `version` is None for a whole model, and so is `model` for the pipeline.
        """
        commands = {"status": f"cdi-monitor status {self._client}"}
        if model is not None and version is not None:
            for verb in ("recalibrate", "retire"):
                commands[verb] = f"{command(verb, model, version)} {self._client}"
        for alert in {(alert.name, alert.segment): alert for alert in firing}.values():
            entry = alert_catalog()[alert.name]
            yield (
                CONFIRMED,
                1,
                alert.name,
                alert.segment or "",
                alert.summary,
                moment(alert.since or alert.fired_at),
                features if entry.names_features else "",
                entry.next_step.format_map(commands),
                f"{self._url}/" if model is None else self._report(model, version),
                f"{self.runbook_url}#{alert.name.lower()}",
            )
            if entry.escalates:
                # Not a label of the samples above: a new label would end the incident that they stand for.
                yield ESCALATED, alert.severity == "critical", alert.name, alert.segment or ""

    def _report(self, model: str, version: str | None) -> str:
        names = {"model": model} if version is None else {"model": model, "version": version}
        return f"{self._url}/model?{urlencode(names, quote_via=quote)}"
