"""The query that joins the rows of some ticks and summarises them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.settling.queries.joining import Summariser, count_rows_of_ids, rows_of_ids
from monitor.ledger.settling.queries.results import QueryResult, merge, row_count
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import SUMMARY_TABLES
from monitor.util.arrays import groups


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
        ticks = {series: np.array(self.ticks)[rows] for series, rows in groups(np.array(self.series))}
        session.rows(
            """CREATE OR REPLACE TEMP TABLE ids AS SELECT DISTINCT series, id
            FROM predictions SEMI JOIN wanted USING (series, tick) WHERE seq <= $through""",
            wanted=pa.table({"series": self.series, "tick": self.ticks}),
            through=self.through,
        )
        summarise, rows_read = (
            Summariser(session, settings, SUMMARY_TABLES, ticks),
            count_rows_of_ids(session),
        )
        parts = [summarise(*rows) for rows in rows_of_ids(session, self.through, rows_read)]
        return merge(session, [*parts, row_count(rows_read)])
