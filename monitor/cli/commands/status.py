"""`cdi-monitor status`"""

from argparse import Namespace

from monitor.assessment.result import Assessment
from monitor.cli.daemon_client import fetch
from monitor.config import Settings
from monitor.outputs.terminal.summary import print_status


def main(arguments: Namespace, settings: Settings) -> None:
    print_status(fetch(Assessment, arguments, settings, "/v1/assessment"))
