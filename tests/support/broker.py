"""A real Apache Kafka on loopback, from Maven artifacts. `python -m tests.broker` starts one by hand."""

import base64
import fcntl
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

KAFKA_VERSION = "4.4.0"
CACHE = Path(__file__).parents[2] / ".cache"

_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>tests</groupId><artifactId>jars</artifactId><version>1</version>
  <dependencies>{}</dependencies>
</project>
"""
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"

# Topics are created on first use, as on most real brokers, so that a test notices if the monitor causes it.
_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "true",
    "num.partitions": 3,
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
    "log.cleaner.dedupe.buffer.size": 2**21,
}


def jars():
    artifacts = [f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}", "org.slf4j:slf4j-simple:1.7.36"]
    return fetch_jars(f"kafka-{KAFKA_VERSION}", artifacts)


def fetch_jars(name, artifacts, *options):
    """A folder of Maven artifacts, fetched once however many processes ask."""
    home = CACHE / name
    home.mkdir(parents=True, exist_ok=True)
    with (home / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "jars").exists():
            listed = "".join(_DEPENDENCY.format(*each.split(":")) for each in artifacts)
            (home / "pom.xml").write_text(_POM.format(listed))
            fetch = [_program("mvn"), "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=partial"]
            subprocess.run(
                [*fetch, *options], cwd=home, stdout=2, check=True
            )  # our own output is only the address
            (home / "partial").rename(home / "jars")
    return home / "jars"


def _program(name):
    if not (path := shutil.which(name)):
        raise RuntimeError(f"the Kafka tests need {name}; `make test` installs it")
    return path


def free_ports(count):
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


class Broker:
    """One node that keeps its data and its ports across restarts. Use it in a `with` block.

    `listeners` maps the names of further listeners to their security protocols, `properties` adds to
    the broker's configuration, and `formatting` to the arguments that format its storage.
    """

    def __init__(self, folder, listeners=None, properties=None, formatting=()):
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        ports = free_ports(len(protocols))
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in zip(protocols, ports, strict=True)}
        self.address = self.addresses["PLAINTEXT"]
        bound = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        configuration = {
            **_SINGLE_NODE,
            "listeners": bound,
            "advertised.listeners": bound,
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.bootstrap.servers": self.addresses["CONTROLLER"],
            "log.dirs": folder / "data",
            **(properties or {}),
        }
        self._file, self._log = folder / "server.properties", folder / "server.log"
        self._file.write_text("".join(f"{key}={value}\n" for key, value in configuration.items()))
        self._java = [_program("java"), "-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self._java += ["-cp", f"{jars()}/*"]
        self._process = None
        cluster = base64.urlsafe_b64encode(b"\0" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        tool = ["kafka.tools.StorageTool", "format", "--standalone", "-t", cluster, "-c", self._file]
        done = subprocess.run([*self._java, *tool, *formatting], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Kafka could not format its storage:\n{done.stdout}{done.stderr}")

    def start(self):
        with self._log.open("w") as log:
            command = [*self._java, "kafka.Kafka", self._file]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while "Kafka Server started" not in (said := self._log.read_text()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{said[-3000:]}")
            time.sleep(0.1)

    def kill(self):
        self._process.kill()
        self._process.wait()

    @contextmanager
    def paused(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(KeyboardInterrupt), tempfile.TemporaryDirectory() as name, Broker(Path(name)) as broker:
        print(broker.address, flush=True)
        print("Kafka is up. Ctrl-C stops it and deletes its data.", file=sys.stderr)
        signal.pause()
