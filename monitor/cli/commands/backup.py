"""`cdi-monitor backup` copies the store into one file. If a daemon holds the store, it makes the copy."""

import json
import os
import shutil
import tempfile
from argparse import Namespace
from pathlib import Path

from monitor.cli.daemon_client import ask
from monitor.config import Settings
from monitor.errors import StoreError, UsageError
from monitor.ledger.store.backup import copy_file, rename_durably, verify
from monitor.ledger.store.session import FILE_NAME, StoreInUse


def main(arguments: Namespace, settings: Settings) -> None:
    """Save the store in a new file, which takes its name only once it has been read back whole."""
    target, store = arguments.file, settings.state / FILE_NAME
    _require_new(target)
    os.umask(0o077)
    with tempfile.TemporaryDirectory(".partial", "backup-", target.parent) as folder:
        draft = Path(folder, "backup.duckdb")
        try:
            if arguments.url or not store.exists():
                raise StoreInUse
            copy_file(store, draft, settings)
        except StoreInUse:
            _collect(Path(json.loads(ask(arguments, settings, "PUT", "/v1/backup"))["file"]), draft)
        try:
            verify(draft, settings)
        except (UsageError, StoreError) as error:
            cause = str(error).partition("\n")[0]
            raise StoreError(f"{target} was not saved, since the copy cannot be read back: {cause}") from None
        _require_new(target)
        rename_durably(draft, target)
    print(
        f"Saved {target} ({target.stat().st_size / 1e6:,.1f} MB). It holds sampled features: keep it private."
    )


def _require_new(target: Path) -> None:
    if target.exists() or not target.parent.is_dir():
        raise UsageError(f"{target} must be a new file in a folder that exists")


def _collect(made: Path, draft: Path) -> None:
    """Take the daemon's copy out of its state folder."""
    if not os.access(made, os.R_OK):
        raise UsageError("only the daemon's own user, on its machine, can fetch a backup")
    try:
        made.rename(draft)
    except OSError:  # it lies on another file system
        with made.open("rb") as source, draft.open("wb") as sink:
            made.unlink()  # an open file can still be read, and goes when this process does
            shutil.copyfileobj(source, sink)
