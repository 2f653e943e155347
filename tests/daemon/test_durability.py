"""Kills, a full disk, damage and backups."""

import contextlib
import json
import random
import resource
import threading

import duckdb
import pytest

from monitor.assessment import assessor
from monitor.assessment.alerts import pipeline
from monitor.config import Settings
from monitor.daemon.daemon import Daemon as InProcess
from monitor.errors import StoreError, UsageError
from monitor.events import FeedStatus
from monitor.ledger.intake.intake import Receipt
from monitor.ledger.ledger import Ledger
from monitor.ledger.store import session
from tests.support.events import cohort, heartbeat, score
from tests.support.product import Daemon, Rig, cli, eventually, free_address

FLAGS = ("--horizon", "30d", "--stratum", "month")


def requests():
    predictions, outcomes = cohort(100, 30)
    streams = {"predictions": predictions, "outcomes": [*outcomes, heartbeat(200)]}
    return [
        (kind, events[row : row + 200])
        for kind, events in streams.items()
        for row in range(0, len(events), 200)
    ]


def full(*_, **__):
    raise StoreError("no room")


def strata(daemon):
    return daemon.assessment()["models"][0]["strata"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("clean"), horizon="30d", stratum="month") as rig:
        for kind, events in requests():
            rig.send(kind, events)
        return json.loads(rig.assess().model_dump_json())["models"][0]["strata"]


def test_kills_lose_nothing_that_was_acknowledged(clean):
    waiting, rng = requests(), random.Random(0)
    with Daemon(*FLAGS) as daemon:
        for _ in range(3):
            killer = threading.Timer(rng.uniform(0.1, 0.5), daemon.kill)
            killer.start()
            with contextlib.suppress(OSError, ValueError):
                while waiting:
                    daemon.post(*waiting[0])
                    waiting.pop(0)
            killer.join()
            daemon.start()
        for request in waiting:
            daemon.post(*request)
        eventually(lambda: strata(daemon) == clean)
        assert daemon.terminate() == 0 and "ERROR" not in daemon.log
        daemon.start()
        assert strata(daemon) == clean


def test_a_full_disk_refuses_events_until_there_is_room(clean):
    with Daemon(*FLAGS) as daemon:
        refused = []
        for number, (kind, events) in enumerate(requests()):
            if number == 5:
                # Every write past this offset fails, as on a disk with no room.
                resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (20_000, resource.RLIM_INFINITY))
            answer = daemon.post(kind, events)
            if "error" in answer:
                assert "the store" in answer["error"]
                refused.append((kind, events))
        assert refused and daemon.request("/metrics")[0] == 200 and "Refusing events" in daemon.log
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        for request in refused:
            eventually(lambda request=request: daemon.post(*request).get("accepted"))
        eventually(lambda: strata(daemon) == clean)
        assert daemon.assessment()["events"]["accepted"] == 6001


def test_a_store_that_cannot_be_written_shows_the_lag_under_an_old_date(tmp_path, monkeypatch):
    settings = Settings(state=tmp_path, horizon="30d", assess_every="0.05s")
    with contextlib.closing(InProcess(settings, threading.Event())) as daemon:
        monkeypatch.setattr(Ledger, "advance", full)
        daemon.start()
        before = daemon.assessment(30)
        monkeypatch.setattr(daemon.runtime.feed, "status", lambda: FeedStatus("the store"))
        eventually(lambda: daemon.assessment().kafka)
        assert daemon.assessment().assessed_at == before.assessed_at
        monkeypatch.undo()
        eventually(lambda: daemon.assessment().assessed_at > before.assessed_at)


def test_a_store_that_keeps_refusing_events_pages(tmp_path, monkeypatch):
    def refused():
        with pytest.raises(StoreError):
            daemon.append([])
        return [(alert.name, alert.severity) for alert in daemon.assessment(30).alerts]

    settings = Settings(state=tmp_path, horizon="30d", assess_every="0.05s")
    with contextlib.closing(InProcess(settings, threading.Event())) as daemon:
        daemon.start()
        with monkeypatch.context() as patch:
            patch.setattr(Ledger, "append", full)
            assert refused() == []
            patch.setattr(pipeline, "_WAITING_SECONDS", 0.3)
            assert eventually(refused) == [("StoreFailing", "critical")]
            patch.setattr(Ledger, "append", lambda *_: Receipt({}, []))
            daemon.append([])
            eventually(lambda: not daemon.assessment().alerts)


def test_a_backup_of_a_running_daemon_replaces_a_damaged_store(clean, tmp_path):
    backup, (*first, last) = tmp_path / "it's.duckdb", requests()
    with Daemon(*FLAGS) as daemon:
        for request in first:
            daemon.post(*request)
        assert daemon.cli("backup", backup).returncode == 0
        assert backup.stat().st_mode & 0o077 == 0
        assert "must be a new file" in daemon.cli("backup", backup).stderr
        assert "another cdi-monitor" in daemon.cli("restore", backup).stderr
        daemon.post("predictions", [score("after the backup", 1)])
        daemon.kill()

        file = daemon.state / session.FILE_NAME
        file.write_bytes(b"\xff" * 9000 + file.read_bytes()[9000:])
        done = cli("run", *FLAGS, "--state", daemon.state, "--listen", free_address(), timeout=60)
        assert done.returncode == 2 and "restore" in done.stderr and "Traceback" not in done.stderr

        assert "replaced-" in daemon.cli("restore", backup).stdout
        assert daemon.cli("backup", tmp_path / "of a stopped daemon").returncode == 0
        daemon.start()
        daemon.post(*last)
        eventually(lambda: strata(daemon) == clean)


def test_what_is_not_a_backup_replaces_nothing(tmp_path):
    Rig(tmp_path / "state").ledger.close()
    before = (tmp_path / "state" / session.FILE_NAME).read_bytes()
    (tmp_path / "text").write_text("not a store")
    duckdb.connect(tmp_path / "other.duckdb").close()
    for name in ("text", "other.duckdb", "missing"):
        done = cli("restore", tmp_path / name, "--state", tmp_path / "state")
        assert done.returncode == 2 and name in done.stderr
    assert (tmp_path / "state" / session.FILE_NAME).read_bytes() == before


def test_a_newer_format_and_another_calendar_are_refused(tmp_path):
    with Rig(tmp_path, horizon="30d") as rig:
        rig.send("predictions", [score("a", 0)])
    with pytest.raises(UsageError, match='set timezone = "UTC"'):
        Rig(tmp_path, timezone="Asia/Tokyo")
    with duckdb.connect(tmp_path / session.FILE_NAME) as database:
        database.execute("UPDATE installation SET format = format + 1")
    with pytest.raises(UsageError, match="upgrade cdi-monitor"):
        Rig(tmp_path)


def test_a_failure_in_one_model_leaves_the_others_running(tmp_path, monkeypatch, caplog):
    def failing(history, analyses, assess=assessor.assess_version):
        if history.version.model == "faulty":
            raise ValueError("".join(["a value ", "from an event"]))
        return assess(history, analyses)

    with Rig(tmp_path, horizon="30d") as rig:
        rig.send("predictions", [score("a", 0, model=model) for model in ("faulty", "sound")])
        with monkeypatch.context() as patch:
            patch.setattr(assessor, "assess_version", failing)
            faulty, sound = rig.assess().models
        assert (faulty.failure, sound.failure, len(sound.strata)) == ("ValueError", None, 1)
        assert "AssessmentFailing" in [alert.name for alert in faulty.firing]
        assert "ValueError" in caplog.text and "a value from an event" not in caplog.text
        faulty = rig.assess().models[0]
        assert faulty.failure is None and "AssessmentFailing" not in [alert.name for alert in faulty.firing]


def test_a_thread_that_dies_is_reported(tmp_path):
    with contextlib.closing(InProcess(Settings(state=tmp_path, horizon="30d"), threading.Event())) as daemon:
        daemon.start()
        daemon.spawn("ingest", lambda: 1 / 0)
        eventually(lambda: daemon.dead_threads() == ["ingest"])


def test_a_version_that_awaits_its_turn_after_a_restart_keeps_its_alerts(tmp_path):
    with Rig(tmp_path, horizon="30d") as rig:
        for model in ("a", "b"):
            predictions, outcomes = cohort(60, 50, model=model)
            rig.send("predictions", [each | {"probability": 0.9} for each in predictions])
            rig.send("outcomes", outcomes)
        before = rig.assess().models
        rig.restart()
        first, second = rig.assessor.assess(rig.now, seconds=0).models
        assert rig.assessor.is_behind and first == before[0] and not second.strata
        assert second.firing == before[1].firing != []
        assessment = rig.assessor.assess(rig.now, seconds=0)
        assert assessment.models == before and not assessment.past_alerts and not rig.assessor.is_behind
