"""Backups are whole or are not saved, and a restore keeps what it replaces."""

import contextlib
import errno
import http.client
import json
import lzma
import os
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pytest

from monitor.cli.commands import backup as command
from monitor.config import Settings
from monitor.daemon.http import app
from monitor.errors import StoreError, UsageError
from monitor.ledger.store import backup
from monitor.ledger.store.session import FILE_NAME, Session, open_as_it_is
from monitor.sources.messages.decoder import Body, Decoder
from tests.support.events import cohort
from tests.support.product import Rig, eventually

PREDICTIONS = cohort(20, 50)[0]

# The last row is committed while a checkpoint sleeps, so it lies in that checkpoint's own log.
CRASH_IN_A_CHECKPOINT = """
import duckdb, os, sys, threading, time
store = duckdb.connect(sys.argv[1])
reader = store.cursor().execute("BEGIN; FROM heard")  # without one, a checkpoint shuts writers out
store.execute("INSERT INTO heard VALUES ('before', 1); SET debug_checkpoint_scan_sleep_ms = 60000")
threading.Thread(target=store.cursor().execute, args=["CHECKPOINT"]).start()
while not os.path.exists(sys.argv[1] + ".wal.checkpoint"):
    time.sleep(0.05)
    store.execute("INSERT INTO sampling VALUES (0.5, 0)")
store.execute("INSERT INTO deliveries VALUES ('during', 1)")
os._exit(0)
"""


def query(file, sql="SELECT count(*) FROM predictions"):
    with duckdb.connect(file, read_only=True) as store:
        return store.sql(sql).fetchall()[0][0]


def save(file, settings):
    command.main(Namespace(file=file, url=settings.listen), settings)


def left_in(daemon):
    return list(daemon.scratch.rglob("*.duckdb*")) + list(daemon.settings.state.glob("backup*"))


@pytest.fixture
def daemon(served):
    body = Body.of("\n".join(map(json.dumps, PREDICTIONS)).encode(), True)
    served.append([Decoder(served.settings, "predictions").decode_bodies([body], 1.8e9)])
    return served


@pytest.fixture
def stopped(tmp_path):
    """The settings of a store that is not in use."""
    with Rig(tmp_path / "state", horizon="30d") as rig:
        rig.send("predictions", PREDICTIONS)
    return Settings(state=tmp_path / "state")


def test_backups_at_once_are_each_whole(daemon, tmp_path, monkeypatch):
    def collect_late(made, draft, collect=command._collect):
        made_so_far.append(made)
        eventually(lambda: len(made_so_far) == len(files))
        collect(made, draft)

    files, made_so_far = [tmp_path / f"{name}.duckdb" for name in "abc"], []
    monkeypatch.setattr(command, "_collect", collect_late)
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(save, files, [daemon.settings] * len(files)))
    assert [query(file) for file in files] == [len(PREDICTIONS)] * len(files)
    assert not left_in(daemon) and set(tmp_path.iterdir()) == {*files, daemon.settings.state}


def test_a_backup_reaches_another_file_system(daemon, tmp_path, monkeypatch):
    def across(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(Path, "rename", across)
    save(tmp_path / "far.duckdb", daemon.settings)
    assert query(tmp_path / "far.duckdb") == len(PREDICTIONS) and not left_in(daemon)


def test_a_backup_never_overwrites_one_that_finished_first(daemon, tmp_path, monkeypatch):
    monkeypatch.setattr(command, "verify", lambda *_: (tmp_path / "same").write_text("the first"))
    with pytest.raises(UsageError, match="must be a new file"):
        save(tmp_path / "same", daemon.settings)
    assert (tmp_path / "same").read_text() == "the first"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data.replace(b'"age"', b'"ago"').replace(b"site", b"sits"),
    ],
    ids=["empty", "cut short", "altered"],
)
def test_a_damaged_copy_is_not_called_saved(daemon, tmp_path, monkeypatch, capsys, damage):
    monkeypatch.setattr(command, "_collect", lambda made, draft: draft.write_bytes(damage(made.read_bytes())))
    with pytest.raises(StoreError, match="was not saved"):
        save(tmp_path / "copy.duckdb", daemon.settings)
    assert list(tmp_path.iterdir()) == [daemon.settings.state] and "Saved" not in capsys.readouterr().out


def test_a_copy_that_lacks_rows_is_removed(stopped, tmp_path, monkeypatch):
    def schema_alone(session, sql, rows=Session.rows, **inputs):
        return rows(session, f"{sql} (SCHEMA)" if sql.startswith("COPY") else sql, **inputs)

    monkeypatch.setattr(Session, "rows", schema_alone)
    with pytest.raises(StoreError, match="lacks some"):
        backup.copy_file(stopped.state / FILE_NAME, tmp_path / "copy", stopped)
    assert list(tmp_path.iterdir()) == [stopped.state]


def test_a_copy_that_nobody_collects_is_removed(daemon, monkeypatch):
    monkeypatch.setattr(app, "_COLLECT_SECONDS", 0.5)
    connection = http.client.HTTPConnection(daemon.settings.listen, timeout=30)
    connection.request("PUT", "/v1/backup")
    assert Path(json.load(connection.getresponse())["file"]).is_file()
    eventually(lambda: not any(daemon.scratch.iterdir()), 10)


def test_a_client_that_dies_while_it_waits_leaves_nothing(daemon):
    with daemon.working():
        connection = http.client.HTTPConnection(daemon.settings.listen, timeout=30)
        connection.request("PUT", "/v1/backup")
        eventually(lambda: any(daemon.scratch.iterdir()))
        connection.close()
    eventually(lambda: not any(daemon.scratch.iterdir()), app._COLLECT_SECONDS / 2)


def test_a_backup_has_the_pinned_storage_version_whatever_duckdb_prefers(stopped, tmp_path):
    with contextlib.closing(open_as_it_is(stopped.state / FILE_NAME, stopped, read_only=True)) as session:
        session.rows("SET storage_compatibility_version = 'v1.5.0'")
        backup.copy_store(session, tmp_path / "copy.duckdb")
    tags = query(tmp_path / "copy.duckdb", "SELECT tags FROM duckdb_databases() WHERE NOT internal")
    assert tags["storage_version"] == "v2.0.0+"


def test_a_store_that_crashed_in_a_checkpoint_is_set_aside_whole(stopped, tmp_path):
    store, saved = stopped.state / FILE_NAME, tmp_path / "saved.duckdb"
    backup.copy_file(store, saved, stopped)
    subprocess.run([sys.executable, "-c", CRASH_IN_A_CHECKPOINT, store], check=True, timeout=60)
    latest = "SELECT (SELECT count(*) FROM heard WHERE model = 'before') + (SELECT count(*) FROM deliveries)"

    aside, *logs = backup.restore(saved, stopped)
    assert [log.name.removeprefix(aside.name) for log in logs] == [".wal", ".wal.checkpoint"]
    assert list(stopped.state.glob("ledger*")) == [store] and query(store, latest) == 0

    backup.restore(aside, stopped)
    assert query(store, latest) == 2 and query(store) == len(PREDICTIONS)


def test_a_backup_of_the_first_format_is_restored(tmp_path):
    released = Path(__file__).parent.parent / "fixtures" / "store-1.duckdb.xz"
    (tmp_path / "old.duckdb").write_bytes(lzma.decompress(released.read_bytes()))
    assert backup.restore(tmp_path / "old.duckdb", Settings(state=tmp_path / "new" / "state")) == []
    totals = "SELECT sum(rows) FROM tallies"
    assert query(tmp_path / "new" / "state" / FILE_NAME, totals) == query(tmp_path / "old.duckdb", totals) > 0
