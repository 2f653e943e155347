"""`cdi-monitor note` has a running daemon keep what an operator knows about a model."""

import json
from argparse import Namespace

from monitor.cli.daemon_client import ask
from monitor.config import Settings


def main(arguments: Namespace, settings: Settings) -> None:
    """Send the note, and say what it is about and how it was dated."""
    body = json.dumps({"text": arguments.text, "kind": arguments.kind, "at": arguments.at}).encode()
    note = json.loads(ask(arguments, settings, "POST", "/v1/notes", body, "application/json"))
    versions = "every version" if note["version"] is None else f"version {note['version']!r}"
    print(f"Noted for {versions} of {note['model']!r}, at {note['at']}.")
