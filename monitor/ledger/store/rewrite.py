"""Writing the store anew, since DuckDB leaves deleted text in its file, even after a checkpoint."""

import shutil
from pathlib import Path

from monitor.ledger.store.backup import copy_store, rename_durably
from monitor.ledger.store.session import FILE_NAME, Session

_CHORE = "FROM chores WHERE chore = 'rewrite'"


def request_rewrite(session: Session) -> None:
    """Note that the file must be written anew.

    Call it in the transaction that deletes the text, so that no kill can come between the two.
    """
    session.insert("chores", [("rewrite",)])


def needs_rewrite(session: Session) -> bool:
    """Whether the file may hold text that has been deleted."""
    return bool(session.rows(_CHORE))


def replace_with_copy(session: Session, folder: Path) -> None:
    """Put a fresh copy in the file's place. Nothing may write meanwhile, nor after, until it is reopened."""
    session.rows("CHECKPOINT")  # the old file's log must not be played into the new one
    copy_store(session, draft := folder / "rewritten.duckdb")
    rename_durably(draft, folder / FILE_NAME)


def finish_rewrite(session: Session, folder: Path) -> None:
    """Once the copy has been opened: remove what a kill left of the old rows, and note that all is done."""
    shutil.rmtree(folder / "spill", ignore_errors=True)
    session.rows(f"DELETE {_CHORE}")
