"""`cdi-monitor stream` is the Spark job that reads the topics for a daemon. spark-submit runs it."""

import os
from argparse import Namespace

from monitor.cli.daemon_client import ask
from monitor.config import Settings
from monitor.errors import UsageError
from monitor.spark.cluster import connect
from monitor.spark.live.stream import stream


def main(arguments: Namespace, settings: Settings) -> None:
    """Run the job on the session that spark-submit provides, and report to the daemon over HTTP."""
    if not settings.spark.folder:
        raise UsageError("set spark.folder, for the job and for the daemon")
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        raise UsageError("start this with spark-submit: spark-submit deploy/spark-job.py --config FILE")

    def send(path: str, body: bytes) -> bytes:
        return ask(arguments, settings, "POST", path, body, "application/json")

    with connect(None) as spark:
        stream(spark, settings, send)
