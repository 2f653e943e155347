"""Copies of the store. A backup is one DuckDB file, in the format of the store that it came from."""

import contextlib
import glob
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import duckdb

from monitor.config import Settings
from monitor.errors import StoreError, UsageError
from monitor.ledger.store.session import (
    FILE_NAME,
    STORAGE_VERSION,
    Session,
    StoreInUse,
    open_as_it_is,
    stored_format,
)

SCRATCH_NAME = "uploads"
"""The folder within the state folder that the daemon empties when it starts."""


def copy_store(session: Session, file: Path) -> None:
    """Write the store as of one moment into a file, while others go on using it.

    The file is then opened afresh, and removed again unless each table has as many rows as the store's.
    """
    _remove(file)
    source = session.value("SELECT current_database()")
    try:
        with _attached(session, file, f"READ_WRITE, STORAGE_VERSION '{STORAGE_VERSION}'") as copy:
            file.chmod(0o600)
            with session.transaction():
                session.rows(f"COPY FROM DATABASE {_quoted(source)} TO {copy}")
                expected = _row_counts(session, source)
            session.rows(f"CHECKPOINT {copy}")
        with _attached(session, file, "READ_ONLY") as copy:
            if _row_counts(session, copy) != expected:
                raise StoreError("the copy lacks some of the store's rows, so it was removed")
    except BaseException:
        _remove(file)
        raise


def copy_file(source: Path, target: Path, settings: Settings) -> None:
    """Copy a store that is not in use. Every block is read, so damage shows now."""
    with _reading(source, settings) as session:
        # Others may be reading the source too, and two processes cannot share a folder to spill into.
        session.rows("SET temp_directory = $folder", folder=str(target.absolute().parent / "spill"))
        copy_store(session, target)


def verify(file: Path, settings: Settings) -> None:
    """Raise unless the file is a whole store. Every value is read, so DuckDB tests every checksum."""
    with _reading(file, settings) as session:
        for (table,) in session.rows("SHOW TABLES"):
            session.rows(f"SELECT bit_xor(hash(COLUMNS(*))) FROM {_quoted(table)}")


def restore(backup: Path, settings: Settings) -> list[Path]:
    """Make the backup the store. The store that was there is set aside, and its files are returned."""
    store, scratch = settings.state / FILE_NAME, settings.state / SCRATCH_NAME
    with contextlib.ExitStack() as stack:
        try:
            if store.exists():
                stack.enter_context(contextlib.closing(open_as_it_is(store, settings, read_only=True)))
        except StoreInUse:
            raise
        except UsageError:
            pass  # a damaged store is the usual reason to restore
        settings.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch.mkdir(exist_ok=True)
        draft = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)), FILE_NAME)
        copy_file(backup, draft, settings)
        # In this order, a crash leaves the old store whole under one name or the other,
        # and never leaves its logs to be played into the restored one.
        aside = _link_aside(store) if store.exists() else []
        for log in _logs(store):
            log.unlink()
        rename_durably(draft, store)
    return aside


def rename_durably(draft: Path, target: Path) -> None:
    """Give a file its name, such that a power cut loses neither its bytes nor the name."""
    flush(draft)
    draft.replace(target)
    with contextlib.suppress(OSError):  # some network file systems cannot flush a folder
        flush(target.parent)


@contextlib.contextmanager
def _reading(file: Path, settings: Settings) -> Iterator[Session]:
    if not file.is_file():
        raise UsageError(f"there is no store or backup at {file}")
    with contextlib.closing(open_as_it_is(file.absolute(), settings, read_only=True)) as session:
        if ("installation",) not in session.rows("SHOW TABLES"):
            raise UsageError(f"{file} is not a store or a backup of cdi-monitor")
        stored_format(session)
        yield session


@contextlib.contextmanager
def _attached(session: Session, file: Path, options: str) -> Iterator[str]:
    """Yields the name by which the session knows the file."""
    session.rows(f"ATTACH {duckdb.ConstantExpression(str(file.absolute()))} AS duplicate_ ({options})")
    try:
        yield "duplicate_"
    finally:
        session.rows("DETACH duplicate_")


def _row_counts(session: Session, database: str) -> dict[str, int]:
    tables = session.rows("SELECT table_name FROM duckdb_tables() WHERE database_name = $name", name=database)
    return {
        table: session.value(f"SELECT count(*) FROM {_quoted(database)}.main.{_quoted(table)}")
        for (table,) in tables
    }


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _logs(store: Path) -> list[Path]:
    """The write-ahead logs: `.wal`, and after a crash also `.wal.checkpoint` or `.wal.recovery`."""
    return sorted(store.parent.glob(f"{glob.escape(store.name)}.wal*"))


def _link_aside(store: Path) -> list[Path]:
    name = f"replaced-{time.time_ns()}.duckdb"
    links = {file.with_name(file.name.replace(store.name, name)): file for file in (store, *_logs(store))}
    for link, file in links.items():
        link.hardlink_to(file)
    return list(links)


def _remove(store: Path) -> None:
    for file in (store, *_logs(store)):
        file.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Make a file, or a folder's list of files, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
