"""The DuckDB file: opening it, its format, and transactions."""

import contextlib
import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from monitor.config import Settings
from monitor.errors import StoreError, UsageError

FORMAT = 3
"""`format_N.sql` takes a store from format N - 1 to N. A released script is never changed."""
FILE_NAME = "ledger.duckdb"
STORAGE_VERSION = "v2.0.0"
"""The oldest DuckDB that must be able to open a store or a backup, whichever later one writes it."""

_STORAGE_FAULTS = (duckdb.OperationalError, duckdb.FatalException)


class StoreInUse(UsageError):
    """Another process holds the store's lock."""


class Session:
    """A connection, which threads may share outside a transaction. Keywords name tables or values."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        self._busy = threading.Lock()
        connection.execute("SET enable_progress_bar = false")  # it would write to standard output

    def cursor(self) -> "Session":
        """Another session on the same store, with transactions of its own."""
        with self._busy, self._bound({}):
            return Session(self._connection.cursor())

    def close(self) -> None:
        """Close the connection. The file is released once every session on it is closed."""
        self._connection.close()

    def replace_connection(self, other: "Session") -> None:
        """Go on with another connection, for everyone who holds this object."""
        self._connection = other._connection

    def rows(self, sql: str, **inputs: object) -> list[tuple[Any, ...]]:
        """Run SQL, and return its rows.

        A keyword that is an Arrow table is a table, and any other a `$value`.
        """
        with self._busy, self._bound(inputs) as values:
            return self._connection.execute(sql, values).fetchall()

    def value(self, sql: str, **inputs: object) -> Any:
        """The first column of the first row. The query must give a row."""
        return self.rows(sql, **inputs)[0][0]

    def table(self, sql: str, **inputs: object) -> pa.Table:
        """A query's result as an Arrow table."""
        with self._busy, self._bound(inputs) as values:
            return self._connection.sql(sql, params=values).to_arrow_table()

    def columns(self, sql: str, **inputs: object) -> list[Any]:
        """A query's result as one NumPy array for each column."""
        return [column.to_numpy() for column in self.table(sql, **inputs).columns]

    def insert(self, table: str, rows: Iterable[Sequence[object]]) -> None:
        """Add rows that have a value for each of the table's columns, in order. There may be none."""
        if columns := list(zip(*rows, strict=True)):
            given = pa.table({f"c{number}": column for number, column in enumerate(columns)})
            self.rows(f"INSERT INTO {table} FROM given", given=given)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit what the block does, or roll it back if the block raises."""
        self.rows("BEGIN")
        try:
            yield
        except BaseException:
            with contextlib.suppress(duckdb.Error):  # the first error is the one to report
                self._connection.rollback()
            raise
        self.rows("COMMIT")

    @contextlib.contextmanager
    def _bound(self, inputs: dict[str, object]) -> Iterator[dict[str, object] | None]:
        tables = {name: given for name, given in inputs.items() if isinstance(given, pa.Table)}
        try:
            for name, table in tables.items():
                self._connection.register(name, table)
            yield {key: inputs[key] for key in inputs.keys() - tables} or None
            for name in tables:
                self._connection.unregister(name)
        except _STORAGE_FAULTS as error:
            raise StoreError(f"the store failed: {error}") from error


def open_store(folder: Path, settings: Settings, *, durable: bool = True) -> Session:
    """Open the store in `folder`, making or migrating it. One that is not durable only spills there."""
    file = folder / FILE_NAME
    with _explained(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if durable and not file.exists():
            _create(file, settings)
        session = _connect(str(file) if durable else ":memory:", folder, settings)
        try:
            _migrate(session, settings)
        except BaseException:
            session.close()
            raise
    return session


def open_as_it_is(file: Path, settings: Settings, *, read_only: bool) -> Session:
    """Open a store or a backup without making or migrating it."""
    with _explained(file):
        return _connect(str(file), file.parent, settings, read_only)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error) as error:
        if "Could not set lock" in str(error):
            raise StoreInUse(
                f"another cdi-monitor is using {path}; stop it, or give another --state"
            ) from None
        raise UsageError(
            f"cannot open the store {path}: {error}\nIf it is damaged, `cdi-monitor restore` a sound backup."
        ) from None


def _connect(database: str, folder: Path, settings: Settings, read_only: bool = False) -> Session:
    connection = duckdb.connect(
        database,
        read_only,
        config={
            "memory_limit": f"{settings.limits.store_memory_mb}MB",
            "threads": min(4, pa.cpu_count()),  # each takes its share of that memory
            "checkpoint_threshold": "64MB",  # each checkpoint compresses the newest rows anew
            "storage_compatibility_version": STORAGE_VERSION,
            "temp_directory": str(folder / "spill"),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        },
    )
    return Session(connection)


def _create(file: Path, settings: Settings) -> None:
    """A kill while DuckDB writes its header would leave a file that never opens, so make it aside."""
    draft = file.with_suffix(f".{secrets.token_hex(4)}.new")
    _connect(str(draft), file.parent, settings).close()
    draft.chmod(0o600)
    with contextlib.suppress(FileExistsError):  # another daemon won the race, and holds the lock
        file.hardlink_to(draft)
    draft.unlink()


def stored_format(session: Session) -> int:
    """The store's format, or 0 if it is empty. A newer one is refused."""
    if not session.rows("SHOW TABLES"):
        return 0
    found: int = session.value("SELECT format FROM installation")
    if found > FORMAT:
        raise UsageError(
            f"the store has format {found}, and this release reads up to {FORMAT}: upgrade cdi-monitor"
        )
    return found


def _migrate(session: Session, settings: Settings) -> None:
    found = stored_format(session)
    with session.transaction():
        for number in range(found + 1, FORMAT + 1):
            session.rows(resources.files(__package__).joinpath(f"sql/format_{number}.sql").read_text())
            session.rows("UPDATE installation SET format = $number", number=number)
        if not found:
            session.insert("installation", [(FORMAT, secrets.token_hex(16), settings.timezone)])
        zone = session.value("SELECT timezone FROM installation")
        if zone != settings.timezone:  # within the transaction, so that a store that is refused is unchanged
            raise UsageError(
                f"the store is filed by days in {zone}, not {settings.timezone}: "
                f'set timezone = "{zone}", or give another --state'
            )
