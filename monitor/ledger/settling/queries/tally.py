"""The query that joins the rows of some ticks and summarises them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.intake.segments import segment_names
from monitor.ledger.series import by_series, read_series
from monitor.ledger.settling.queries.results import QueryResult, merge, row_count
from monitor.ledger.settling.settle import settle
from monitor.ledger.store.session import Session
from monitor.util.arrays import Ints, groups

ROWS_AT_ONCE = 200_000
"""About how many predictions are joined in memory at one time."""


@dataclass(frozen=True)
class TallyTicks:
    """Summarise some ticks, each given by its series and its start, from the rows numbered up to `through`.

    It leaves temporary tables, so run it in a session of its own.
    """

    series: tuple[int, ...]
    ticks: tuple[int, ...]
    through: int

    def run(self, session: Session, settings: Settings) -> QueryResult:
        """The ticks' rows of every summary table, and a `row_count` of the predictions that were read."""
        wanted = pa.table({"series": self.series, "tick": self.ticks})
        ticks = {series: np.array(self.ticks)[rows] for series, rows in groups(np.array(self.series))}
        models = {each.series: each.model for each in read_series(session)}
        segments = segment_names(session)
        session.rows(
            """CREATE OR REPLACE TEMP TABLE ids AS SELECT DISTINCT series, id
            FROM predictions SEMI JOIN wanted USING (series, tick) WHERE seq <= $through""",
            wanted=wanted,
            through=self.through,
        )
        rows_read = session.value("SELECT count(*) FROM predictions SEMI JOIN ids USING (series, id)")
        shards = math.ceil(rows_read / (2 * ROWS_AT_ONCE))
        queries = {
            "predictions": f"FROM predictions SEMI JOIN ids USING (series, id) WHERE seq <= {self.through}",
            "outcomes": f"FROM outcomes JOIN ids USING (id) WHERE seq <= {self.through}",
        }
        parts = [
            self._tally(predictions, outcomes, settings, models, ticks, segments)
            for predictions, outcomes in _in_shards(session, queries, shards)
        ]
        return merge(session, [*parts, row_count(rows_read)])

    def _tally(
        self,
        predictions: pa.Table,
        outcomes: pa.Table,
        settings: Settings,
        models: dict[int, str],
        ticks: dict[int, Ints],
        segments: Mapping[str, Mapping[str, str]],
    ) -> QueryResult:
        outcomes_by_series = by_series(outcomes)
        parts: dict[str, list[pa.Table]] = {}
        for series, own in by_series(predictions).items():
            model = models[series]
            own_outcomes = outcomes_by_series.get(series, outcomes[:0])
            settled = settle(own, own_outcomes, model, settings.of(model), ticks[series], segments[model])
            for name, table in settled.items():
                parts.setdefault(name, []).append(
                    table.add_column(0, "series", [np.full(len(table), series)])
                )
        return {name: pa.concat_tables(tables) for name, tables in parts.items()}


def _in_shards(session: Session, queries: Mapping[str, str], shards: int) -> Iterator[list[pa.Table]]:
    """The queries' rows, a share of the ids at a time. Each query runs once, however many the shares."""
    if shards == 1:
        yield [session.table(query) for query in queries.values()]
    elif shards:
        for name, query in queries.items():
            sharded = f"SELECT *, id % {shards} AS shard FROM ({query}) ORDER BY shard"
            session.rows(f"CREATE OR REPLACE TEMP TABLE sharded_{name} AS {sharded}")
        for shard in range(shards):
            yield [session.table(f"FROM sharded_{name} WHERE shard = {shard}") for name in queries]
