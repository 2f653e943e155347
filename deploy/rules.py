"""The alert rules, for Prometheus and for Grafana. They only pass on what the daemon has decided."""

from collections.abc import Iterator
from typing import NamedTuple

from monitor.alert_catalog import AlertKind, alert_catalog
from monitor.config.base import parse_duration
from monitor.outputs.prometheus.catalog import CONFIRMED, ESCALATED, WORDS

JOB = "cdi-monitor"
DATASOURCE = "cdi-prometheus"
HOLD = "1d"
"""How long the last scrape stands in for a daemon that does not answer."""

_GRAFANA_INTERVAL = "1m"
_MODEL = "{{ $labels.model }}{{ with $labels.version }} (version {{ . }}){{ end }}"
_DAEMON = "cdi-monitor{{ with $labels.instance }} at {{ . }}{{ end }}"


class Rule(NamedTuple):
    name: str
    severity: str
    condition: str
    """Gives a positive sample for each incident, with labels that last as long as it does."""
    words: str
    """Gives a sample for each incident, whose further labels fill the templates of `details`."""
    words_of_one: str
    """The same for one incident, as a Prometheus template."""
    fixed: dict[str, str]
    details: dict[str, str]
    wait: str = "0s"
    linger: str = "0s"
    is_escalation: bool = False
    """Whether it is the critical rule of an alert that has a warning rule of the same name."""


def _newest(selector: str, *labels: str) -> str:
    """A query for the newest series with this alert's labels. Go's %q quotes as PromQL does."""
    name, _, given = selector.removesuffix("}").partition("{")
    matchers = ",".join(filter(None, [given, *(f"{label}=%q" for label in labels)]))
    values = " ".join(f"$labels.{label}" for label in labels)
    return f"(printf `topk(1, last_over_time({name}{{{matchers}}}[{HOLD}]))` {values})"


def _decided(name: str, entry: AlertKind) -> Rule:
    confirmed = f'{CONFIRMED}{{alert="{name}"}}'
    # What the last good scrape confirmed. Without it, a restart would resolve and repeat every alert.
    held = (
        f"last_over_time({confirmed}[{HOLD}]) == on (job, instance) group_left ()\n"
        f"  max by (job, instance) (last_over_time(cdi_assessment_timestamp_seconds[{HOLD}]))"
    )
    return Rule(
        name,
        entry.severity,
        condition=f"max without (alert, {', '.join(WORDS)}) (\n"
        f'  cdi_alert_firing{{alert="{name}"}} == 1\n  or {held}\n)',
        words=held,
        words_of_one=_newest(confirmed, "job", "instance", "model", "version", "segment"),
        fixed={"summary": f"{_DAEMON if entry.scope == 'pipeline' else _MODEL} {entry.title}"},
        details={
            "description": f"{{{{ .summary }}}}\n{entry.since} {{{{ .since }}}}."
            "{{ with .features }}\nLeading drifted features: {{ . }}.{{ end }}",
            "next_step": "{{ .next_step }}",
            "report_url": "{{ .report }}",
            "runbook_url": "{{ .runbook }}",
        },
        # A restarted daemon takes ten minutes to know that it is still behind.
        linger="15m" if entry.scope == "pipeline" else "0s",
    )


def _escalation(warning: Rule) -> Rule:
    """The warning goes on firing beside it, so that nobody is told that the incident has resolved."""
    escalated = f'last_over_time({ESCALATED}{{alert="{warning.name}"}}[{HOLD}]) == 1'
    condition = f"{warning.condition}\nand ignoring (alert) {escalated}"
    return warning._replace(severity="critical", condition=condition, is_escalation=True)


def _down(name: str, entry: AlertKind) -> Rule:
    up = f'up{{job="{JOB}"}}[{HOLD}]'
    return Rule(
        name,
        entry.severity,
        condition=f"present_over_time({up})\n"
        "  unless on (job, instance) (cdi_assessment_age_seconds - cdi_assessment_interval_seconds < 600)\n"
        f"or absent_over_time({up})",
        words=f"last_over_time(cdi_monitor_info[{HOLD}])",
        words_of_one=_newest("cdi_monitor_info", "job", "instance"),
        # These need no daemon, since the one that serves the runbook may be gone.
        fixed={
            "summary": f"{_DAEMON} {entry.title}",
            "description": "Prometheus is getting no fresh assessment, so no model is being watched.",
            "next_step": entry.next_step,
        },
        details={"runbook_url": f"{{{{ .runbook }}}}#{name.lower()}"},
        wait="5m",
    )


def rules() -> Iterator[Rule]:
    for name, entry in alert_catalog().items():
        rule = (_down if entry.scope == "prometheus" else _decided)(name, entry)
        yield rule
        if entry.escalates:
            yield _escalation(rule)


def prometheus_rules() -> dict[str, object]:
    def render(rule: Rule) -> dict[str, object]:
        start, end = f"{{{{ range query {rule.words_of_one} }}}}{{{{ with .Labels }}}}", "{{ end }}{{ end }}"
        delays = {"for": rule.wait, "keep_firing_for": rule.linger}
        return {
            "alert": rule.name,
            "expr": rule.condition,
            **{key: delay for key, delay in delays.items() if delay != "0s"},
            "labels": {"severity": rule.severity},
            "annotations": rule.fixed | {key: start + text + end for key, text in rule.details.items()},
        }

    return {"groups": [{"name": JOB, "rules": [render(rule) for rule in rules()]}]}


def grafana_rules() -> dict[str, object]:
    def query(name: str, expr: str) -> dict[str, object]:
        return {
            "refId": name,
            "datasourceUid": DATASOURCE,
            "relativeTimeRange": {"from": 600, "to": 0},
            "model": {"refId": name, "expr": expr, "instant": True, "range": False},
        }

    def render(rule: Rule) -> dict[str, object]:
        start, end = "{{ with $values.B.Labels }}", "{{ end }}"
        test = {"refId": "C", "type": "math", "expression": "$A > 0"}
        evaluations = parse_duration(rule.linger) // parse_duration(_GRAFANA_INTERVAL)
        return {
            "uid": f"cdi-{rule.name.lower()}" + "-critical" * rule.is_escalation,
            "title": rule.name + " (critical)" * rule.is_escalation,
            "condition": "C",
            "data": [
                query("A", rule.condition),
                # Were B empty, Grafana would take the whole rule to have no data.
                query("B", f"{rule.words}\nor on () vector(0)"),
                {"refId": "C", "datasourceUid": "__expr__", "model": test},
            ],
            "for": rule.wait,
            "keepFiringFor": rule.linger,
            # A series that has gone resolves after this many evaluations, whatever the key above says.
            "missing_series_evals_to_resolve": max(2, evaluations),
            "noDataState": "OK",
            "execErrState": "Alerting" if rule.name == "MonitorDown" else "KeepLast",
            "labels": {"severity": rule.severity},
            "annotations": rule.fixed | {key: start + text + end for key, text in rule.details.items()},
            # Set on the rule, since provisioning a policy would replace the organisation's whole tree.
            "notification_settings": {
                "receiver": JOB,
                "group_by": ["grafana_folder", "alertname", "instance", "model", "version"],
                "repeat_interval": "1d" if rule.severity == "critical" else "4d",
            },
        }

    group = {
        "orgId": 1,
        "name": JOB,
        "folder": JOB,
        "interval": _GRAFANA_INTERVAL,
        "rules": [render(rule) for rule in rules()],
    }
    return {"apiVersion": 1, "groups": [group]}
