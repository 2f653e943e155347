"""Spark on loopback, with its Kafka connector from Maven."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pyspark

from tests.support.broker import fetch_jars

TWO_EXECUTORS = "local-cluster[2,1,1024]"
JOB = Path(__file__).parents[2] / "deploy" / "spark-job.py"
ENVIRONMENT = {
    "SPARK_HOME": str(Path(pyspark.__file__).parent),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "PYSPARK_PYTHON": sys.executable,
}

_ARTIFACTS = [
    f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}",
    f"org.apache.spark:spark-token-provider-kafka-0-10_2.13:{pyspark.__version__}",
    "org.apache.kafka:kafka-clients:3.9.2",
    "org.apache.commons:commons-pool2:2.13.1",
]


def descendants(pid):
    """The id and the command line of every process below one."""
    listed = subprocess.run(
        ["ps", "-eww", "-o", "pid=,ppid=,args="], capture_output=True, text=True, check=True
    )
    rows, found = [line.split(None, 2) for line in listed.stdout.splitlines()], {}
    while more := {
        int(p): args for p, parent, args in rows if int(parent) in {pid, *found} and int(p) not in found
    }:
        found |= more
    return found


class Submitted:
    """The live job under spark-submit, for a `tests.support.Daemon` and with its settings file."""

    def __init__(self, daemon, master=TWO_EXECUTORS, url=None):
        jars = fetch_jars(f"spark-{pyspark.__version__}", _ARTIFACTS, "-DexcludeTransitive=true")
        self._daemon, self._log = daemon, daemon.folder / "job.log"
        self._command = [Path(ENVIRONMENT["SPARK_HOME"]) / "bin" / "spark-submit", "--master", master]
        self._command += ["--jars", ",".join(map(str, jars.iterdir()))]
        for option in (
            "driver.host=127.0.0.1",
            "ui.enabled=false",
            "log.level=WARN",
            f"local.dir={daemon.folder}",
        ):
            self._command += ["--conf", f"spark.{option}"]
        self._command += [JOB, "--config", daemon.folder / "settings.toml", "--url", url or daemon.url]

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        environment = os.environ | ENVIRONMENT | self._daemon.env
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=log, stderr=log, env=environment, cwd=self._daemon.folder
            )

    def executors(self):
        return [pid for pid, args in descendants(self.process.pid).items() if "ExecutorBackend" in args]

    def kill(self):
        below = descendants(self.process.pid) if self.process.poll() is None else {}
        self.process.kill()
        self.process.wait()
        for pid in below:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log[-20_000:])
