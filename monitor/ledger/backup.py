"""Copies of the store. A backup is one DuckDB file, in the format of the store that it came from."""

import contextlib
import time
from pathlib import Path

import duckdb

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.ledger.store import FILE_NAME, Session, StoreInUse, open_as_it_is, stored_format


def copy_store(session: Session, file: Path) -> None:
    """Write the store as of one moment into a file, while others go on using it."""
    _remove(file)
    source = session.value("SELECT current_database()").replace('"', '""')
    session.rows(f"ATTACH {duckdb.ConstantExpression(str(file.absolute()))} AS duplicate_ (READ_WRITE)")
    try:
        try:
            file.chmod(0o600)
            with session.transaction():
                session.rows(f'COPY FROM DATABASE "{source}" TO duplicate_')
            session.rows("CHECKPOINT duplicate_")
        finally:
            session.rows("DETACH duplicate_")
    except BaseException:
        _remove(file)
        raise


def copy_file(source: Path, target: Path, settings: Settings) -> None:
    """Copy a store that is not in use. Every block is read, so damage shows now."""
    if not source.is_file():
        raise UsageError(f"there is no store or backup at {source}")
    with contextlib.closing(open_as_it_is(source.absolute(), settings, read_only=True)) as session:
        if ("installation",) not in session.rows("SHOW TABLES"):
            raise UsageError(f"{source} is not a store or a backup of cdi-monitor")
        stored_format(session)
        copy_store(session, target)


def restore(backup: Path, settings: Settings) -> Path | None:
    """Make the backup the store. The store that was there is set aside, and its new name returned."""
    settings.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    store, draft = settings.state / FILE_NAME, settings.state / "restored.duckdb"
    aside = settings.state / f"replaced-{time.time_ns()}.duckdb" if store.exists() else None
    with contextlib.ExitStack() as lock:
        try:
            if aside:
                lock.enter_context(contextlib.closing(open_as_it_is(store, settings, read_only=True)))
        except StoreInUse:
            raise
        except UsageError:
            pass  # a damaged store is the usual reason to restore
        copy_file(backup, draft, settings)
        # The old write-ahead log must never be played into the restored store.
        for old, new in zip(_files(store), _files(aside or store), strict=True):
            if aside and old.exists():
                old.rename(new)
        _remove(store)
        draft.rename(store)
    return aside


def _files(store: Path) -> tuple[Path, Path]:
    return store, store.with_name(f"{store.name}.wal")


def _remove(store: Path) -> None:
    for file in _files(store):
        file.unlink(missing_ok=True)
