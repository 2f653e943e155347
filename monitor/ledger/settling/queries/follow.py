"""The query that finds what new rows change in the ticks that are pending."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config import Settings
from monitor.events import EVENT, UNDATED
from monitor.ledger.settling.delays import BUCKET_OF_DELAY
from monitor.ledger.settling.queries.joining import Summariser, count_rows_of_ids, rows_of_ids
from monitor.ledger.settling.queries.results import QueryResult, merge
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import PENDING_TABLES
from monitor.periods import DAY
from monitor.util.arrays import groups

_FOLLOWED = "followed_"


@dataclass(frozen=True)
class FollowNewRows:
    """Find what the rows numbered above `since`, and up to `through`, add to each pending table.

    Only the ids that have such a row are joined: once with it and once without. It leaves temporary tables,
    so run it in a session of its own.
    """

    since: int
    through: int
    pending: tuple[tuple[int, int], ...]
    """The series and the start of each pending tick."""
    anew: tuple[int, ...]
    """The series of which every row counts as new."""
    arrivals: tuple[tuple[int, int, int], ...]
    """Runs of rows that came live: the number before the first, that of the last, and the wall time."""
    watched: tuple[tuple[int, int], ...]
    """For each series, the time from which events are timed. All times are in microseconds."""

    def run(self, session: Session, settings: Settings) -> QueryResult:
        """The changes to the pending tables and to `outcome_days`, and the `delays` of new events."""
        session.rows(
            f"""CREATE OR REPLACE TEMP VIEW new_ids AS
            SELECT id FROM predictions WHERE seq > {self.since} AND seq <= {self.through}
            UNION ALL SELECT id FROM outcomes WHERE seq > {self.since} AND seq <= {self.through}"""
        )
        # One pass over all the rows finds those of the new ids, unless nearly all are wanted.
        kind, wanted = ("VIEW", "true") if self.anew or not self.since else ("TABLE", "id IN (FROM new_ids)")
        for name in ("predictions", "outcomes"):
            rows = f"FROM {name} WHERE seq <= {self.through} AND {wanted}"
            session.rows(f"CREATE TEMP {kind} {_FOLLOWED}{name} AS {rows}")
        found = {"outcome_days": self._outcome_days(session)}
        if self.arrivals and self.watched:
            found["delays"] = self._delays(session)
        return merge(session, [found, *(self._changes(session, settings) if self.pending else ())])

    def _changes(self, session: Session, settings: Settings) -> list[QueryResult]:
        series, starts = np.array(self.pending).T
        wanted = f"series IN {self.anew} OR id IN (FROM new_ids)" if self.anew and self.since else "true"
        session.rows(
            f"""CREATE OR REPLACE TEMP TABLE ids AS SELECT DISTINCT series, id
            FROM followed_predictions SEMI JOIN pending USING (series, tick) WHERE {wanted}""",
            pending=pa.table({"series": series, "tick": starts}),
        )
        ticks = {number: starts[rows] for number, rows in groups(series)}
        summarise, changes = Summariser(session, settings, PENDING_TABLES, ticks), []
        is_old = (pc.field("seq") <= self.since) & ~pc.field("series").isin(pa.array(self.anew, pa.int32()))
        for rows in rows_of_ids(session, self.through, count_rows_of_ids(session, _FOLLOWED), _FOLLOWED):
            changes += [summarise(*rows), _negated(summarise(*(each.filter(is_old) for each in rows)))]
        return changes

    def _outcome_days(self, session: Session) -> pa.Table:
        """By the day of their time: how many outcomes are new, and how many more join no prediction."""
        return session.table(
            f"""SELECT time - (time % {DAY} + {DAY}) % {DAY} AS day, {name_code("model")} AS named,
                count(*) FILTER (seq > $since) AS outcomes,
                count(*) FILTER (is_alone AND scored IS NULL)
                - count(*) FILTER (is_alone AND seq <= $since AND coalesce(scored > $since, true)) AS unjoined
            FROM (
                SELECT id, time, model, min(seq) AS seq, NOT bool_or(outlived_prediction) AS is_alone
                FROM followed_outcomes WHERE id NOTNULL AND time > {UNDATED[0]}
                GROUP BY id, time, model, outcome_type
            ) LEFT JOIN (
                SELECT id, min(seq) AS scored FROM followed_predictions
                WHERE EXISTS (FROM followed_outcomes) GROUP BY id
            ) USING (id) GROUP BY ALL""",
            since=self.since,
        )

    def _delays(self, session: Session) -> pa.Table:
        """How long after their time the new events first arrived, by series and by what they name."""
        arrivals, watched = (np.array(each).T for each in (self.arrivals, self.watched))
        return session.table(
            f"""WITH events AS MATERIALIZED (
                SELECT id, model, outcome_type, until, min(seq) AS seq FROM followed_outcomes
                WHERE outcome = {EVENT} AND until >= $earliest
                GROUP BY ALL HAVING min(seq) > $since
            )
            SELECT series, model, outcome_type, {BUCKET_OF_DELAY} AS bucket, count(*) AS events FROM (
                SELECT series, model, outcome_type, arrived - until AS delay
                FROM events ASOF JOIN arrivals ON seq > after JOIN (
                    SELECT DISTINCT series, id FROM followed_predictions WHERE id IN (SELECT id FROM events)
                ) USING (id) JOIN watched USING (series) WHERE seq <= last AND until >= start
            ) GROUP BY ALL""",
            arrivals=pa.table(list(arrivals), ["after", "last", "arrived"]),
            watched=pa.table(list(watched), ["series", "start"]),
            earliest=int(watched[1].min()),
            since=self.since,
        )


def name_code(model: str) -> str:
    """The SQL that files an outcome by the model that it names, or under -1. Names are too many to list."""
    return f"coalesce(('0x' || left(md5({model}::VARCHAR), 3))::INTEGER, -1)"


def _negated(result: QueryResult) -> QueryResult:
    return {
        table.name: pa.table(
            {
                name: pc.negate(found[name]) if name in table.sums else found[name]
                for name in found.column_names
            }
        )
        for table in PENDING_TABLES
        if (found := result.get(table.name)) is not None
    }
