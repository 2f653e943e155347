"""Joining the rows of some ids a bounded number at a time, which several queries do."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.intake.segments import segment_names
from monitor.ledger.series import by_series, read_series
from monitor.ledger.settling.queries.results import QueryResult
from monitor.ledger.settling.settle import settle
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import SummaryTable
from monitor.util.arrays import Ints

ROWS_AT_ONCE = 200_000
"""About how many predictions are joined in memory at one time."""


def rows_of_ids(session: Session, through: int, rows: int, prefix: str = "") -> Iterator[list[pa.Table]]:
    """The predictions and outcomes of the temporary table `ids`, a share of the ids at a time.

    Each query runs once, however many the shares. `rows` counts the predictions, and `prefix` begins the
    names of the two tables that are read.
    """
    queries = {
        "predictions": f"FROM {prefix}predictions SEMI JOIN ids USING (series, id) WHERE seq <= {through}",
        "outcomes": f"FROM {prefix}outcomes JOIN ids USING (id) WHERE seq <= {through}",
    }
    shards = math.ceil(rows / (2 * ROWS_AT_ONCE))
    if shards == 1:
        yield [session.table(query) for query in queries.values()]
    elif shards:
        for name, query in queries.items():
            sharded = f"SELECT *, id % {shards} AS shard FROM ({query}) ORDER BY shard"
            session.rows(f"CREATE OR REPLACE TEMP TABLE sharded_{name} AS {sharded}")
        for shard in range(shards):
            yield [session.table(f"FROM sharded_{name} WHERE shard = {shard}") for name in queries]


def count_rows_of_ids(session: Session, prefix: str = "") -> int:
    """How many predictions the temporary table `ids` stands for."""
    return int(session.value(f"SELECT count(*) FROM {prefix}predictions SEMI JOIN ids USING (series, id)"))


class Summariser:
    """Makes some tables for some ticks, each given by its series and its start."""

    def __init__(
        self, session: Session, settings: Settings, tables: Sequence[SummaryTable], ticks: Mapping[int, Ints]
    ) -> None:
        self._settings, self._tables, self._ticks = settings, tables, ticks
        self._series = {each.series: each for each in read_series(session)}
        self._segments = segment_names(session)

    def __call__(self, predictions: pa.Table, outcomes: pa.Table) -> QueryResult:
        """The tables' rows, from all the predictions and outcomes of some ids."""
        outcomes_by_series = by_series(outcomes)
        parts: dict[str, list[pa.Table]] = {}
        for number, own in by_series(predictions).items():
            series, own_outcomes = self._series[number], outcomes_by_series.get(number, outcomes[:0])
            settings, segments = self._settings.of(series.model), self._segments[series.model]
            found = settle(own, own_outcomes, series, settings, self._ticks[number], segments, self._tables)
            for name, table in found.items():
                parts.setdefault(name, []).append(
                    table.add_column(0, "series", [np.full(len(table), number)])
                )
        return {name: pa.concat_tables(tables) for name, tables in parts.items()}
