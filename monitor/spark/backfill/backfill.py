"""`replay --spark`: the executors read the tables, and the rows stay in the shuffle."""

import copy
import math
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.parquet

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.events import Batch, Kind, Rejection
from monitor.ledger.ledger import Ledger
from monitor.ledger.settling.queries.results import QueryResult
from monitor.ledger.settling.queries.row_store import ShardQuery
from monitor.ledger.store.session import Session
from monitor.sources.tables.mapping import TableReader
from monitor.sources.tables.opening import RowGroups, open_table, parquet_files
from monitor.sources.tables.read import expected_names
from monitor.sources.tables.row_ids import DuplicateCounter
from monitor.spark.backfill import duplicate_rows
from monitor.spark.cluster import for_executors, on_shards, shuffle
from monitor.spark.row_store import SparkRowStore
from monitor.spark.tasks import (
    ShuffleRecord,
    TaskPlan,
    ingest_task,
    ledger_state,
    load_shard,
    scratch_store,
    store_summary,
)

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext
    from pyspark.sql import SparkSession

ROWS_PER_TASK = 2_000_000

_BYTES_PER_ROW = 40  # a guess, for a file that does not say


class Part(NamedTuple):
    """A piece of a table that is read as one, with its name for messages and about how many rows it has."""

    source: RowGroups | Path
    name: str
    rows: int


class Task(NamedTuple):
    """The parts of one table that one Spark task reads."""

    kind: Kind
    reader: TableReader
    parts: list[Part]

    def batches(self, plan: TaskPlan, numbering: DuplicateCounter) -> Iterator[Batch]:
        """Read the parts in order. `numbering` tells identical rows apart, in a table without ids."""
        reader, input_settings = copy.copy(self.reader), plan.settings.input
        reader.copies = numbering
        for part in self.parts:
            for rows, _ in open_table(
                part.source, part.name, expected_names(input_settings, self.kind), input_settings
            ):
                yield reader.read_rows(rows, plan.now)


class Backfill(SparkRowStore):
    """The row store of a replay on Spark. Call `fill` once, before any query."""

    def __init__(self, spark: "SparkSession", predictions: Path, outcomes: Path | None) -> None:
        self._context = spark.sparkContext
        self._tables: dict[Kind, Path] = {"predictions": predictions}
        if outcomes:
            self._tables["outcomes"] = outcomes

    def fill(self, ledger: Ledger, settings: Settings) -> tuple[list[Rejection], dict[str, float]]:
        """Read the tables. Returns their rejections, and each model's largest weight."""
        parts = {kind: _parts(path) for kind, path in self._tables.items()}
        rows = sum(part.rows for some in parts.values() for part in some)
        shards = max(self._context.defaultParallelism, math.ceil(rows / ROWS_PER_TASK))
        with ledger.intake_transaction() as session:
            state = ledger_state(session, settings)
        plan = TaskPlan(for_executors(settings), state, shards, secrets.token_hex(16), time.time())
        tasks, has_ids = [], True
        for kind, some in parts.items():
            reader = TableReader(plan.settings, kind, str(self._tables[kind]), joined="outcomes" in parts)
            if len(some) > 1:
                has_ids &= _prime_reader(Task(kind, reader, some), plan)
            tasks += [Task(kind, reader, share) for share in _shares(some, rows / shards)]
        summary, self._shuffled = shuffle(_Reading(self._context, plan, tasks, has_ids).read, plan)
        for kind, path in self._tables.items():
            if kind not in summary.usable:
                reasons = (str(each) for each in summary.rejections if each.kind == kind)
                raise UsageError("\n".join([f"{path} has no usable row", *reasons]))
        with ledger.intake_transaction() as session:
            store_summary(session, settings, summary, "backfill", 0, plan.now)
        self._plan = plan
        return summary.rejections, summary.heaviest

    def execute(self, query: ShardQuery, session: Session, settings: Settings) -> QueryResult:
        """Run a query on each shard of the shuffled rows, and merge the results."""
        settings = self._plan.settings
        tables = {name: session.table(f"FROM {name}") for name in ("series", "segments")}

        def run_on_shard(shard: int, shuffled: Iterable[ShuffleRecord]) -> QueryResult:
            with scratch_store(settings, tables) as rows:
                load_shard(rows, shuffled)
                return query.run(rows, settings)

        return on_shards(self._shuffled, self._plan, run_on_shard)


class _Reading:
    """Reads the tables on the executors.

    A table without ids is read once before, to number its duplicates.
    """

    def __init__(self, context: "SparkContext", plan: TaskPlan, tasks: list[Task], has_ids: bool) -> None:
        self._tasks = shared = context.broadcast(tasks)
        self._earlier: RDD[duplicate_rows.Earlier] = context.parallelize([], len(tasks))
        if not has_ids:
            self._earlier = duplicate_rows.count_earlier(
                self._earlier,
                plan.shards,
                lambda task, numbering: shared.value[task].batches(plan, numbering),
            )

    def read(self, plan: TaskPlan) -> "RDD[ShuffleRecord]":
        tasks = self._tasks
        return self._earlier.mapPartitionsWithIndex(
            lambda task, earlier: ingest_task(
                plan, task, tasks.value[task].batches(plan, duplicate_rows.ResumedCounter(earlier))
            )
        )


def _parts(path: Path) -> list[Part]:
    """The row groups of Parquet. Anything else is one part, and its reader will say if it is damaged."""
    parts = []
    for file, constants in parquet_files(path) if path.is_dir() else [(path, {})]:
        name, first = str(path / file.name if path.is_dir() else path), 0
        try:
            metadata = pyarrow.parquet.read_metadata(file)
        except (OSError, pa.ArrowException):
            parts.append(Part(file.absolute(), name, file.stat().st_size // _BYTES_PER_ROW))
            continue
        for group in range(metadata.num_row_groups):
            if rows := metadata.row_group(group).num_rows:
                parts.append(Part(RowGroups(file.absolute(), constants, [group], first), name, rows))
                first += rows
    return parts


def _shares(parts: list[Part], size: float) -> Iterator[list[Part]]:
    """Runs of parts with about `size` rows. Neighbours in a file are joined, to be read as one."""
    share: list[Part] = []
    rows = 0
    for part in parts:
        if share and rows + part.rows / 2 > size:
            yield share
            share, rows = [], 0
        rows += part.rows
        before, source = share[-1].source if share else None, part.source
        if isinstance(before, RowGroups) and isinstance(source, RowGroups) and before.file == source.file:
            share[-1] = share[-1]._replace(source=before._replace(groups=[*before.groups, *source.groups]))
        else:
            share.append(part)
    yield share


def _prime_reader(task: Task, plan: TaskPlan) -> bool:
    """Let the reader see the table's start, so that all tasks read alike. Says whether rows have ids."""
    input_settings, first = plan.settings.input, task.parts[0]
    task.reader.copies = recorder = duplicate_rows.HashRecorder()
    for rows, _ in open_table(
        first.source, first.name, expected_names(input_settings, task.kind), input_settings
    ):
        task.reader.read_rows(rows, plan.now)
        break
    task.reader.copies = DuplicateCounter()
    return not recorder.hashes
