"""Ways to run the product in a test: in this process, or as a user does."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import pyarrow as pa

from monitor.assessment.assessor import Assessor
from monitor.config import Settings
from monitor.ledger.ledger import Ledger
from monitor.replay import replay as replay_batches
from monitor.sources.messages.decoder import Body, Decoder
from monitor.sources.tables.read import read_tables

COMMAND = str(Path(sys.executable).parent / "cdi-monitor")
_open_replays = contextlib.ExitStack()


def _replay(columns, outcomes, settings):
    settings = Settings(**settings)
    tables = pa.table(columns), None if outcomes is None else pa.table(outcomes)
    return replay_batches(read_tables(*tables, settings, time.time()), settings)


def replay(columns, outcomes=None, **settings):
    """The Assessment of a table, given as a dict of columns."""
    with _replay(columns, outcomes, settings) as done:
        return done.assessment


def history_of(columns, outcomes=None, **settings):
    """The History of a table's first version. It stays readable until the next call."""
    _open_replays.close()
    assessor = _open_replays.enter_context(_replay(columns, outcomes, settings)).assessor
    return assessor.history(assessor.assessed_versions()[0])


class Rig:
    """The daemon's ledger and assessor on a wall clock, `now`, that the test moves."""

    def __init__(self, folder, now=1.8e9, **settings):
        self.folder, self.now = Path(folder), now
        self.ledger = None
        self.restart(**settings)

    def restart(self, **settings):
        if self.ledger:
            self.assessor.save(self.now, caches=True)
            self.ledger.close()
            settings = self.given | settings
        self.given, self.settings = settings, Settings(**settings)
        self.ledger = Ledger(self.folder, self.settings, clock=lambda: self.now)
        self.assessor = Assessor(self.ledger, self.settings, live=True)

    def send(self, kind, events):
        """Store a list of dicts as `predictions` or `outcomes`, and return the receipt."""
        body = "\n".join(map(json.dumps, events)).encode()
        return self.ledger.append(
            [Decoder(self.settings, kind).decode_bodies([Body.of(body, True)], self.now)]
        )

    def load(self, columns, outcomes=None):
        """Store a table, given as a dict of columns."""
        tables = (None if table is None else pa.table(table) for table in (columns, outcomes))
        return self.ledger.append(read_tables(*tables, self.settings, self.now))

    def assess(self, wait=301):
        """Settle and assess, after `wait` seconds: by default just over the pause for a backlog."""
        self.ledger.advance()
        self.now += wait
        self.ledger.advance()
        assessment = self.assessor.assess(self.now)
        self.assessor.save(self.now)
        return assessment

    def rows_in(self, table):
        return self.ledger._session.value(f"SELECT count(*) FROM {table}")

    def expire(self):
        self.ledger.expire(self.assessor.assessed_versions())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.ledger.close()


def cli(*arguments, env=None, **options):
    """Run the command to its end."""
    command = [COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), **options)


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def eventually(check, seconds=60):
    """Poll until `check` gives something true without failing an assertion, and return that."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(AssertionError):
            if result := check():
                return result
        time.sleep(0.1)
    result = check()
    assert result, f"not true within {seconds} s"
    return result


class Daemon:
    """`cdi-monitor run` on a free loopback port, with state that outlives restarts."""

    def __init__(self, *flags, config=None, env=None, command="run", disk=None):
        self._folder = tempfile.TemporaryDirectory()
        self.folder, self.address = Path(self._folder.name), free_address()
        self.state, self.url = (disk or self).folder / "state", f"http://{self.address}"
        self._enter = disk.enter if disk else []
        self.env = {"CDI_ASSESS_EVERY": "0.2s"} | (env or {})
        self.flags = [command, "--state", self.state, "--listen", self.address, *flags]
        if config:
            (self.folder / "settings.toml").write_text(config)
            self.flags += ["--config", self.folder / "settings.toml"]
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        with (self.folder / "log").open("ab") as log:
            command = [*self._enter, COMMAND, *map(str, self.flags)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | self.env)
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline and self.process.poll() is None:
            with contextlib.suppress(OSError):
                if self.request("/readyz")[0] == 200:
                    return
            time.sleep(0.1)
        self.kill()
        raise AssertionError(f"the daemon did not start: {self.log}")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self):
        self.process.terminate()
        return self.process.wait(30)

    def request(self, path, body=None, headers=None):
        """The status and the text of the answer."""
        headers = {"Content-Type": "application/x-ndjson"} | (headers or {})
        try:
            with self._opener.open(
                urllib.request.Request(self.url + path, body, headers), timeout=60
            ) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def post(self, kind, events):
        return json.loads(self.request(f"/v1/{kind}", "\n".join(map(json.dumps, events)).encode())[1])

    def assessment(self):
        return json.loads(self.request("/v1/assessment")[1])

    def metrics(self):
        return self.request("/metrics")[1]

    def cli(self, *arguments, **options):
        """Run a command that talks to this daemon."""
        return cli(
            *arguments, env={"CDI_LISTEN": self.address, "CDI_STATE": str(self.state)} | self.env, **options
        )
