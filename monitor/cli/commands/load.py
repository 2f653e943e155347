"""`cdi-monitor load` adds history from files to a running daemon."""

import json
import sys
import tempfile
from argparse import Namespace

from monitor.cli.daemon_client import ask
from monitor.config import Settings
from monitor.daemon.http.archive import UploadedTables, pack
from monitor.errors import UsageError
from monitor.events import Rejection


def main(arguments: Namespace, settings: Settings) -> None:
    """Send one table or two to the daemon, which stores all of them or nothing."""
    if not arguments.file and not arguments.outcomes:
        raise UsageError("give a table of predictions, --outcomes, or both")
    with tempfile.TemporaryFile() as body:
        pack(UploadedTables(settings.input, arguments.file, arguments.outcomes), body)
        body.seek(0)
        answer = json.loads(ask(arguments, settings, "POST", "/v1/history", body))
    for rejection in answer["rejections"]:
        print(f"Rejected {rejection['kind']}: {Rejection(**rejection)}", file=sys.stderr)
    if not answer["accepted"]:
        raise UsageError("nothing was loaded")
    print(f"Loaded {answer['accepted']:,} events; {answer['rejected']:,} were rejected.")
