import json
import subprocess
import sys
from typing import NamedTuple

import pytest

from tests.support.broker import Broker

# The command line in one process for all tests, since starting one takes longer than a small replay.
_SERVE = """
import contextlib, io, json, sys
from monitor.cli import main
for line in sys.stdin:
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        status = main(json.loads(line))
    print(json.dumps([status, out.getvalue(), err.getvalue()]), flush=True)
"""


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def command():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", _SERVE], **pipes) as process:

        def run(*arguments):
            print(json.dumps(list(map(str, arguments))), file=process.stdin, flush=True)
            return Done(*json.loads(process.stdout.readline()))

        yield run


@pytest.fixture(scope="session")
def replayed(command):
    """The assessment of `replay --json`, which must reject nothing."""

    def run(*arguments):
        done = command("replay", "--json", *arguments)
        assert done.status == 0 and "Rejected" not in done.err, done.err
        return json.loads(done.out)

    return run


@pytest.fixture
def save(tmp_path):
    def write(content, name="table"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="SIGKILLs of the daemon in the Kafka fault test")
    parser.addoption("--pause", type=float, default=3, help="seconds for which that test freezes the broker")
    parser.addoption("--spark-faults", action="store_true", help="also kill parts of the Spark job")
    parser.addoption("--step", type=int, default=5, help="days between two assessments in test_years.py")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """A real Kafka for each test process. Tests share it, so each brings topics of its own."""
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running
