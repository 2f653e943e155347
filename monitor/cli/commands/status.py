"""`cdi-monitor status` shows a running daemon's verdicts, alerts and backlog at a glance."""

from argparse import Namespace

from monitor.assessment.result import Assessment
from monitor.cli.daemon_client import fetch
from monitor.config import Settings
from monitor.outputs.terminal.summary import print_status


def main(arguments: Namespace, settings: Settings) -> None:
    """Fetch the daemon's latest assessment and print it in short."""
    print_status(fetch(Assessment, arguments, settings, "/v1/assessment"))
