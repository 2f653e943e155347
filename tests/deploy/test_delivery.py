"""From events in Kafka to a notification, and from a notification to each kind of receiver."""

import contextlib
import html
import json
import os
import shlex
import subprocess
import time
import urllib.parse
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from monitor.config import Settings
from monitor.demo.hospital import Hospital, SimulatedModel
from monitor.demo.publisher import Publisher
from tests.support.alerting import AWKWARD, ROOT, alertmanager, fetch, prometheus, query, read_yaml, receiver
from tests.support.product import COMMAND, Daemon, eventually
from tests.support.simulated_cohorts import DAY, END, cohorts

TOKEN = "a-token-for-this-test"
DECAYING = SimulatedModel("NAME", 0.11, 0, 2, 4000, -1.4, drifting=("lactate",), stratum="quarter")


def publish(brokers, topics):
    predictions, outcomes = next(Hospital(time.time(), models=(DECAYING,)).history_messages())
    with contextlib.closing(Publisher(Settings(kafka={"brokers": brokers, "topics": topics}))) as publisher:
        for kind, events in {"predictions": predictions, "outcomes": outcomes}.items():
            publisher.send(kind, [event.replace(b'"NAME"', json.dumps(AWKWARD).encode()) for event in events])
        publisher.send("outcomes", [b"not JSON"] * 100)


def pages(hook, name="RecalibrationNeeded"):
    alerts = (alert for message in hook.received for alert in message["alerts"])
    return [alert for alert in alerts if alert["labels"]["alertname"] == name]


def check_dashboards(address):
    (version,) = query(address, "cdi_version_info")
    for file in (ROOT / "grafana/dashboards").iterdir():
        for panel in json.loads(file.read_text())["panels"]:
            for target in panel["targets"]:
                expr = (
                    target["expr"].replace("$key", version["metric"]["key"]).replace("$__rate_interval", "1m")
                )
                # These need a feed that has run live for a while, a second version, and a broken input.
                is_absent = any(
                    each in expr for each in ("reporting_delay", 'clock="stopped"', "input_changed")
                )
                assert bool(query(address, expr)) != is_absent, f"{file.name}, {panel['title']}: {expr}"
    return True


def check_grafana_rules(address):
    """Grafana gives an incident the words of the series whose labels include its own."""
    firing = set()
    for rule in read_yaml(ROOT / "grafana/provisioning/alerting/rules.yml")["groups"][0]["rules"]:
        incidents, words = (query(address, step["model"]["expr"]) for step in rule["data"][:2])
        assert words
        for incident in incidents:
            assert float(incident["value"][1]) > 0
            (own,) = (
                each["metric"] for each in words if incident["metric"].items() <= each["metric"].items()
            )
            assert own["summary"]
            firing.add((rule["title"].split()[0], rule["labels"]["severity"]))
    alerts = (each["metric"] for each in query(address, 'ALERTS{alertstate="firing"}'))
    assert firing == {(each["alertname"], each["severity"]) for each in alerts}
    return firing


def test_events_in_kafka_end_as_one_page_that_outlasts_a_restart_and_then_resolves(broker, tmp_path):
    topics = [{"name": f"{kind}-{uuid.uuid4()}", "holds": kind} for kind in ("predictions", "outcomes")]
    config = 'settle_pause = "1s"\n' + "".join(
        f'[[kafka.topics]]\nname = "{each["name"]}"\nholds = "{each["holds"]}"\n' for each in topics
    )
    publish(broker.address, topics)
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    with (
        receiver() as hook,
        Daemon(
            "--horizon=30d", f"--kafka={broker.address}", config=config, env={"CDI_TOKEN": TOKEN}
        ) as daemon,
        alertmanager(
            tmp_path / "am", ["webhook"], {"webhook": {"url": f"http://{hook.address}/"}}
        ) as manager,
        prometheus(tmp_path / "prometheus", daemon.address, TOKEN, manager) as store,
    ):
        (page,) = eventually(lambda: pages(hook), 120)
        words = page["annotations"]
        assert (page["status"], page["labels"]["severity"]) == ("firing", "critical")
        assert words["summary"] == f"{AWKWARD} (version 1) needs recalibration"
        assert words["description"].startswith("The model underpredicts by ")
        assert "with the predictions of 20" in words["description"]
        assert "Leading drifted features: lactate" in words["description"]

        report, runbook = (urllib.parse.urlsplit(words[key]) for key in ("report_url", "runbook_url"))
        assert report.netloc == runbook.netloc == daemon.address
        assert urllib.parse.parse_qs(report.query) == {"model": [AWKWARD], "version": ["1"]}
        assert daemon.request(f"{report.path}?{report.query}", headers=bearer)[0] == 200
        assert f'id="{runbook.fragment}"' in daemon.request(runbook.path, headers=bearer)[1]

        command = words["next_step"][words["next_step"].index("cdi-monitor") :]
        shell = os.environ | {"CDI_TOKEN": TOKEN, "PATH": str(Path(COMMAND).parent)}
        answer = subprocess.check_output(f"{command} --json", shell=True, env=shell, cwd=tmp_path)
        assert json.loads(answer)["model"] == AWKWARD

        eventually(lambda: check_dashboards(store), 20)
        assert eventually(lambda: check_grafana_rules(store), 20) >= {
            ("RecalibrationNeeded", "critical"),
            ("EventsRejected", "warning"),
        }

        daemon.kill()
        eventually(lambda: query(store, "max_over_time(up[3s]) == 0"))
        daemon.start()
        eventually(lambda: query(store, "min_over_time(up[2s]) == 1"))
        assert pages(hook) == [page]

        assert daemon.cli("retire", *shlex.split(command)[2:]).returncode == 0
        eventually(lambda: len(pages(hook)) > 1)
        _, ended = pages(hook)
        assert (ended["status"], ended["fingerprint"]) == ("resolved", page["fingerprint"])
        assert ended["annotations"]["summary"] == words["summary"]
        assert not query(store, '{__name__=~"cdi_.+", model!=""}')


@contextlib.contextmanager
def chain(folder):
    """A daemon for a feed of events only, its Prometheus, and the webhook that Alertmanager calls."""
    with (
        receiver() as hook,
        Daemon("--horizon=30d", config='absent = "negative"\ninput.segments = ["site"]') as daemon,
        alertmanager(folder / "am", ["webhook"], {"webhook": {"url": f"http://{hook.address}/"}}) as manager,
        prometheus(folder / "prometheus", daemon.address, alertmanager=manager) as store,
    ):
        yield daemon, store, manager, hook


def load(daemon, tables, first, last):
    """Load the predictions and the outcomes from `first` to `last` days before the end."""
    files = daemon.folder / "predictions.csv", daemon.folder / "outcomes.csv"
    for file, columns in zip(files, tables, strict=True):
        is_due = (columns["time"] >= END - first * DAY) & (columns["time"] < END - last * DAY)
        pyarrow.csv.write_csv(pa.table(columns).filter(is_due), file)
    done = daemon.cli("load", files[0], "--outcomes", files[1])
    assert done.returncode == 0, done.stderr


def test_a_fault_of_earlier_versions_stays_one_page_through_a_release(tmp_path):
    name, week = "EarlierVersionsMiscalibrated", np.arange(140 * 60) // (7 * 60)
    tables = cohorts(140, 30, shift=-1, faulty=(140, 0), version=week, site=np.resize(["a"], len(week)))
    with chain(tmp_path) as (daemon, store, _, hook):
        load(daemon, tables, 140, 7)
        (page,) = eventually(lambda: pages(hook, name))
        assert (page["labels"]["severity"], page["labels"].get("version")) == ("critical", None)
        assert page["annotations"]["summary"] == "default was miscalibrated in its earlier versions"
        assert daemon.request(page["annotations"]["report_url"].removeprefix(daemon.url))[0] == 200

        def holders():
            models = daemon.assessment()["models"]
            return [each["version"] for each in models if name in (a["name"] for a in each["alerts"])]

        assert holders() == ["18"]
        load(daemon, tables, 7, 0)
        eventually(lambda: holders() == ["19"])
        eventually(lambda: query(store, 'count_over_time(cdi_version_info{version="19"}[1m]) > 6'))
        assert pages(hook, name) == [page]
        assert (name, "critical") in eventually(lambda: check_grafana_rules(store), 20)
        panels = json.loads((ROOT / "grafana/dashboards/model.json").read_text())["panels"]
        for panel in (each for each in panels if each["title"] in ("Firing alerts", "Alerts over time")):
            shown = query(store, panel["targets"][0]["expr"].replace("$key", "default/19") + " > 0")
            assert name in (each["metric"]["alert"] for each in shown)


def test_a_silent_site_warns_and_later_turns_critical_without_seeming_to_resolve(tmp_path):
    name, site = "OutcomesMissing", np.resize(["north", "south"], 400 * 100)
    predictions, outcomes = cohorts(400, 30, per_day=100, site=site)
    is_sent = (site[outcomes["id"].astype(int)] == "north") | (outcomes["time"] < END - 250 * DAY)
    tables = predictions, {key: column[is_sent] for key, column in outcomes.items()}
    with chain(tmp_path) as (daemon, store, manager, hook):
        load(daemon, tables, 400, 200)
        (warning,) = eventually(lambda: pages(hook, name))
        assert (warning["labels"]["severity"], warning["labels"]["segment"]) == ("warning", "site=south")

        load(daemon, tables, 200, 0)
        (critical,) = eventually(lambda: pages(hook, name)[1:])
        assert critical["labels"] == warning["labels"] | {"severity": "critical"}
        assert "still unexplained" in critical["annotations"]["description"]
        assert (name, "critical") in eventually(lambda: check_grafana_rules(store), 20)
        muted = json.loads(fetch(f"http://{manager}/api/v2/alerts?active=false"))
        assert [each["labels"] for each in muted] == [warning["labels"]]
        assert pages(hook, name) == [warning, critical]

        assert daemon.cli("note", "--model=default", "--outcomes-complete", "It has closed.").returncode == 0
        eventually(
            lambda: (
                ("resolved", critical["labels"]) in ((a["status"], a["labels"]) for a in pages(hook, name))
            )
        )


def alert(name, severity="warning", **labels):
    return {
        "labels": {"alertname": name, "severity": severity, "job": "cdi-monitor", "instance": "a", **labels},
        "annotations": {
            "summary": f"{AWKWARD} needs recalibration",
            "description": f"For {AWKWARD}, the model overpredicts by 40%.\nSince 2026-03-01 00:00 UTC.",
            "next_step": f"Run: cdi-monitor recalibrate {shlex.quote(f'--model={AWKWARD}')}",
            "report_url": "http://monitor.example.org/model?model=a%20b&version=1",
            "runbook_url": "http://monitor.example.org/runbook#recalibrationneeded",
        },
    }


def test_slack_pagerduty_and_email_get_the_whole_notification_with_names_as_text(tmp_path):
    secret = tmp_path / "secret"
    with receiver() as slack, receiver() as pagerduty, receiver(mail=True) as mailbox:
        secret.write_text(f"http://{slack.address}/")
        changes = {
            "slack": {"api_url_file": str(secret)},
            "pagerduty": {"routing_key_file": str(secret), "url": f"http://{pagerduty.address}/"},
            "email": {"smarthost": mailbox.address, "require_tls": False, "auth_password_file": str(secret)},
        }
        page, inboxes = alert("RecalibrationNeeded", "critical"), (slack, pagerduty, mailbox)
        with alertmanager(tmp_path / "am", changes, changes) as manager:
            fetch(f"http://{manager}/api/v2/alerts", [page])
            eventually(lambda: all(inbox.received for inbox in inboxes), 20)
            ended = {
                "startsAt": "2020-01-01T00:00:00Z",
                "endsAt": time.strftime("%FT%TZ", time.gmtime(time.time() + 1)),
            }
            fetch(f"http://{manager}/api/v2/alerts", [page | ended])
            eventually(lambda: all(len(inbox.received) == 2 for inbox in inboxes), 20)
    words = page["annotations"]

    fired, resolved = (message["attachments"][0] for message in slack.received)
    assert "<!here>" not in json.dumps(slack.received)
    assert "text" not in fired["mrkdwn_in"]
    assert html.unescape(fired["title"]) == f"Critical: {words['summary']}"
    assert all(words[key] in html.unescape(fired["text"]) for key in words.keys() - {"summary"})
    assert resolved["title"].startswith("Resolved: ")
    assert "recalibrate" not in resolved["text"]

    fired, resolved = pagerduty.received
    assert (fired["event_action"], resolved["event_action"]) == ("trigger", "resolve")
    assert fired["dedup_key"] == resolved["dedup_key"]
    assert (fired["payload"]["summary"], fired["payload"]["severity"]) == (words["summary"], "critical")
    assert all(
        words[key] in fired["payload"]["custom_details"]["firing"] for key in words.keys() - {"summary"}
    )

    fired, resolved = mailbox.received
    markup, text = (fired.get_body([kind]).get_content().replace("\r\n", "\n") for kind in ("html", "plain"))
    assert fired["Subject"] == f"Critical: {words['summary']}"
    assert resolved["Subject"].startswith("Resolved: ")
    assert "<!here>" not in markup
    assert all(each in html.unescape(markup) for each in words.values())
    assert words["next_step"] in text


def test_an_alert_mutes_only_its_own_consequences(tmp_path):
    muted = [
        alert("RecalibrationDue", model="a"),
        alert("EarlyMiscalibration", model="a"),
        alert("CalibrationSlipping", model="c"),
        alert("OutcomesMissing", model="b"),
        alert("OutcomesMissing", model="d"),
        alert("PredictionsStopped", model="a", instance="lagging"),
        alert("RecalibrationNeeded", "critical", model="a", instance="down"),
    ]
    heard = [
        alert("RecalibrationNeeded", "critical", model="a"),
        alert("RecalibrationDue", model="a", version="2"),
        alert("FeatureDrift", model="a"),
        alert("EarlyMiscalibration", model="c"),
        alert("CalibrationSlipping", model="c", version="2"),
        alert("OutcomesMissing", "critical", model="d"),
        alert("OutcomesStalled", model="e"),
        alert("OutcomesMissing", "critical", model="e"),
        alert("OutcomesStalled", model="b"),
        alert("ConsumerLagging", instance="lagging"),
        alert("MonitorDown", "critical", instance="down"),
    ]
    with (
        receiver() as hook,
        alertmanager(
            tmp_path / "am", ["webhook"], {"webhook": {"url": f"http://{hook.address}/"}}
        ) as manager,
    ):
        fetch(f"http://{manager}/api/v2/alerts", heard + muted)
        eventually(lambda: len(hook.received) >= len(heard), 20)
        active = json.loads(fetch(f"http://{manager}/api/v2/alerts?inhibited=false"))
    assert len(active) == len(heard)
    assert all(each["labels"] in [message["commonLabels"] for message in hook.received] for each in heard)
