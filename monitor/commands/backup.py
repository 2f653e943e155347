"""`cdi-monitor backup`"""

import json
import os
import shutil
from argparse import Namespace
from pathlib import Path

from monitor.commands.client import ask
from monitor.config import Settings
from monitor.errors import UsageError
from monitor.ledger.backup import copy_file
from monitor.ledger.store import FILE_NAME, StoreInUse


def main(arguments: Namespace, settings: Settings) -> None:
    target, store = arguments.file, settings.state / FILE_NAME
    if target.exists() or not target.parent.is_dir():
        raise UsageError(f"{target} must be a new file in a folder that exists")
    os.umask(0o077)
    # The copy takes its name only once it is whole.
    draft = target.with_name(f"{target.name}.partial")
    try:
        if arguments.url or not store.exists():
            raise StoreInUse
        copy_file(store, draft, settings)
    except StoreInUse:
        made = Path(json.loads(ask(arguments, settings, "PUT", "/v1/backup"))["file"])
        if not os.access(made, os.R_OK):
            raise UsageError(
                f"the daemon wrote {made}; only its own user, on its machine, can fetch that"
            ) from None
        shutil.move(made, draft)
    draft.rename(target)
    print(
        f"Saved {target} ({target.stat().st_size / 1e6:,.1f} MB). It holds sampled features: keep it private."
    )
