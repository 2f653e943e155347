"""`cdi-monitor retire` tells a running daemon to stop watching a version, whose history stays."""

import json
from argparse import Namespace

from monitor.cli.daemon_client import ask
from monitor.config import Settings
from monitor.errors import UsageError


def main(arguments: Namespace, settings: Settings) -> None:
    """Retire the version, or with `--undo` watch it again, and say which one it was."""
    if arguments.model is None:
        raise UsageError("name what to retire with --model, and --version if it has several")
    answer = json.loads(ask(arguments, settings, "DELETE" if arguments.undo else "PUT", "/v1/retirement"))
    done = "is watched again" if arguments.undo else "is retired; its history stays"
    print(f"Version {answer['version']!r} of {answer['model']!r} {done}.")
