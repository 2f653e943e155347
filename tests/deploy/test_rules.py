"""The shipped Prometheus rules, firing and quiet, under promtool."""

import pytest
import yaml

from monitor.alert_catalog import alert_catalog
from tests.support.alerting import DEPLOY, program, run

TARGET = {"job": "cdi-monitor", "instance": "a"}
DECIDED = [name for name, entry in alert_catalog().items() if entry.scope != "prometheus"]
WORDS = {"summary": "It errs.", "since": "May", "next_step": "Act.", "report": "R", "runbook": "B"}
SAID = {"next_step": "Act.", "report_url": "R", "runbook_url": "B"}
CONFIRMED = "cdi_alert_confirmed_timestamp_seconds"


def series(name, values, **labels):
    pairs = ",".join(f'{key}="{value}"' for key, value in (TARGET | labels).items())
    return {"series": f"{name}{{{pairs}}}", "values": values}


def owner(name):
    owners = {"version": {"model": "m", "version": "3"}, "model": {"model": "m"}, "pipeline": {}}
    return owners[alert_catalog()[name].scope]


def incident(name, more=""):
    entry = alert_catalog()[name]
    description = f"It errs.\n{entry.since} May.{more}"
    subject = {"version": "m (version 3)", "model": "m", "pipeline": "cdi-monitor at a"}[entry.scope]
    return {
        "exp_labels": TARGET | owner(name) | {"severity": entry.severity},
        "exp_annotations": SAID | {"summary": f"{subject} {entry.title}", "description": description},
    }


@pytest.fixture
def check(tmp_path):
    def check(name, inputs, expected):
        """`inputs` have a sample a minute, and `expected` holds the incidents at chosen minutes."""
        cases = [
            {"eval_time": f"{at}m", "alertname": name, "exp_alerts": alerts}
            for at, alerts in expected.items()
        ]
        test = {"interval": "1m", "input_series": inputs, "alert_rule_test": cases}
        document = {"rule_files": [str(DEPLOY / "prometheus/rules.yml")], "tests": [test]}
        (tmp_path / "test.yml").write_text(yaml.safe_dump(document))
        run(program("promtool"), "test", "rules", tmp_path / "test.yml")

    return check


@pytest.mark.parametrize("name", DECIDED)
def test_a_rule_is_quiet_then_fires_then_resolves(check, name):
    inputs = [
        series("cdi_assessment_timestamp_seconds", "0+60x20"),
        series("cdi_alert_firing", "0 1 1 0x17", alert=name, **owner(name)),
        series("cdi_alert_firing", "1x20", alert="Another", **owner(name)),
        series(CONFIRMED, "_ 60 120 stale", alert=name, **owner(name), **WORDS),
    ]
    lingering = [] if owner(name) else [incident(name)]
    check(name, inputs, {0: [], 1: [incident(name)], 3: lingering, 19: []})


def test_an_outage_holds_the_last_scrapes_alerts_with_their_newest_words_and_revives_no_other(check):
    name = "RecalibrationNeeded"
    newer = WORDS | {"features": "age"}
    inputs = [
        series("cdi_assessment_timestamp_seconds", "0 60 120 stale _x56 3600"),
        series("cdi_alert_firing", "1 1 1 stale _x56 0", alert=name, **owner(name)),
        series(CONFIRMED, "0 stale", alert=name, **owner(name), **WORDS),
        series(CONFIRMED, "_ 60 120 stale", alert=name, **owner(name), **newer),
        series("cdi_alert_firing", "1 1 stale", alert=name, model="retired"),
        series(CONFIRMED, "0 60 stale", alert=name, model="retired", **WORDS),
        series("cdi_assessment_timestamp_seconds", "1+60x60", instance="another daemon"),
    ]
    held = [incident(name, "\nLeading drifted features: age.")]
    check(name, inputs, {2: held, 3: held, 59: held, 60: []})


def test_a_warning_that_turns_critical_fires_under_both_severities_through_an_outage(check):
    name = "OutcomesMissing"
    labels = owner(name) | {"alert": name, "segment": "site=south"}
    inputs = [
        series("cdi_assessment_timestamp_seconds", "0 60 stale _x7 600 660"),
        series("cdi_alert_firing", "1 1 stale _x7 1 0", **labels),
        series(CONFIRMED, "0 60 stale _x7 600 stale", **labels, **WORDS),
        series("cdi_alert_escalated", "0 1 stale _x7 0 stale", **labels),
        series("cdi_alert_escalated", "1x11", **labels | {"model": "another"}),
    ]
    warning, critical = incident(name), incident(name)
    warning["exp_labels"] |= {"segment": "site=south"}
    critical["exp_labels"] |= {"segment": "site=south", "severity": "critical"}
    check(name, inputs, {0: [warning], 1: [warning, critical], 9: [warning, critical], 10: [warning], 11: []})


def down(**labels):
    entry = alert_catalog()["MonitorDown"]
    return {
        "exp_labels": {"job": "cdi-monitor", "severity": "critical", **labels},
        "exp_annotations": {
            "summary": f"cdi-monitor{' at a' if labels else ''} {entry.title}",
            "description": "Prometheus is getting no fresh assessment, so no model is being watched.",
            "next_step": entry.next_step,
            "runbook_url": "B#monitordown" if labels else "",
        },
    }


@pytest.mark.parametrize(
    ("up", "age", "interval", "fires"),
    [
        pytest.param("1x20", "2x20", 2, False, id="healthy"),
        pytest.param("1x12 0 0 0 0 1x3", "2x12 stale _ _ _ 2x3", 2, False, id="restart"),
        pytest.param("1x20", "0+60x20", 3600, False, id="hourly assessments"),
        pytest.param("1x20", "0+60x20", 2, True, id="hung"),
        pytest.param("1 0x19", "2 stale", 2, True, id="unreachable"),
        pytest.param("1 stale", "2 stale", 2, True, id="target gone"),
        pytest.param("1x20", "_", 2, True, id="another program answers"),
    ],
)
def test_monitor_down(check, up, age, interval, fires):
    inputs = [
        series("up", up),
        series("cdi_assessment_age_seconds", age),
        series("cdi_assessment_interval_seconds", f"{interval}x20"),
        series("cdi_monitor_info", "1", runbook="B"),
    ]
    check("MonitorDown", inputs, {4: []} | dict.fromkeys((16, 20), [down(instance="a")] if fires else []))


def test_monitor_down_fires_when_there_never_was_a_target(check):
    check("MonitorDown", [series("up", "1x9", job="another")], {4: [], 5: [down()]})
