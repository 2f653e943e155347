"""`cdi-monitor load`"""

import io
import json
import sys
import tarfile
import tempfile
from argparse import Namespace

from monitor.commands.client import ask
from monitor.config import Settings
from monitor.errors import UsageError
from monitor.events import Rejection


def main(arguments: Namespace, settings: Settings) -> None:
    tables = {"predictions": arguments.file, "outcomes": arguments.outcomes}
    if not any(tables.values()):
        raise UsageError("give a table of predictions, --outcomes, or both")
    with tempfile.TemporaryFile() as body:
        with tarfile.open(fileobj=body, mode="w", dereference=True) as archive:
            form = settings.input.model_dump_json(exclude_unset=True).encode()
            entry = tarfile.TarInfo("input.json")
            entry.size = len(form)
            archive.addfile(entry, io.BytesIO(form))
            for kind, path in tables.items():
                if path:
                    archive.add(path, f"{kind}/{path.resolve().name}")
        body.seek(0)
        answer = json.loads(ask(arguments, settings, "POST", "/v1/history", body))
    for rejection in answer["rejections"]:
        print(f"Rejected {rejection['kind']}: {Rejection(**rejection)}", file=sys.stderr)
    if not answer["accepted"]:
        raise UsageError("nothing was loaded")
    print(f"Loaded {answer['accepted']:,} events; {answer['rejected']:,} were rejected.")
