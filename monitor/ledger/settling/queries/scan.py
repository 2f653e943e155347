"""The queries by which the clocks learn of new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.series import read_series
from monitor.ledger.settling.queries.results import QueryResult
from monitor.ledger.store.session import Session
from monitor.periods import Calendar


@dataclass(frozen=True)
class ScanNewRows:
    """Find the ticks that the rows numbered above `since`, and up to `through`, change.

    The table `fresh` counts the new predictions by tick. The table `touched` lists the ticks up to `latest`
    that hold an id of a new row, and so may have to be restated.

    The SQL needs no upper bound, since the caller's transaction or the job's plan hides later rows. `through`
    only tells this query from the next, so that a late result is not taken for it.
    """

    since: int
    through: int
    latest: int | None

    def run(self, session: Session, settings: Settings) -> QueryResult:
        """The tables `fresh`, unless no prediction is new, and `touched`, unless `latest` is None."""
        found = {}
        first, last = session.rows(
            "SELECT min(time), max(time) FROM predictions WHERE seq > $seq", seq=self.since
        )[0]
        if first is not None:
            # A duplicate has an older row of its id. `$seq > 0` spares the first scan that search.
            found["fresh"] = session.table(
                """SELECT series, tick, min(time) AS first, max(time) AS last, count(*) AS rows FROM (
                    SELECT series, tick, time FROM predictions WHERE time BETWEEN $first AND $last
                    AND (seq > $seq OR id IN (SELECT id FROM predictions WHERE seq > $seq AND $seq > 0))
                    GROUP BY series, tick, id, time HAVING min(seq) > $seq
                ) GROUP BY ALL ORDER BY ALL""",
                seq=self.since,
                first=first,
                last=last,
            )
        if self.latest is not None:
            found["touched"] = session.table(
                """SELECT DISTINCT series, tick FROM predictions WHERE tick <= $latest AND id IN (
                    SELECT id FROM predictions WHERE seq > $seq
                    UNION ALL SELECT id FROM outcomes WHERE seq > $seq
                )""",
                latest=self.latest,
                seq=self.since,
            )
        return found


@dataclass(frozen=True)
class FindNewestOutcomes:
    """Find how far the rows numbered above `since` move each outcome clock.

    The table `newest` has each series' newest outcome, by the model and the type that it names. Outcomes
    dated up to `oldest` can move no clock, and those dated after `present` are listed apart.

    Where only events are reported, the table `heard` lists the periods of outcome time, each as long as a
    tick, in which those rows bring a heartbeat or an outcome that joins.
    """

    since: int
    through: int
    oldest: int
    present: int

    def run(self, session: Session, settings: Settings) -> QueryResult:
        """The table `newest`, and `heard` if some model has `absent = "negative"`."""
        # One side of each join has a row for each id, so that a busy id costs linear time.
        # `$since > 0` spares the first scan a join with no earlier outcomes.
        newest = session.table(
            """WITH unnamed AS NOT MATERIALIZED (FROM outcomes WHERE model IS NULL AND time > $oldest)
            SELECT series, model, outcome_type, time > $present AS is_ahead, max(time) AS time FROM (
                SELECT series, NULL AS model, outcome_type, o.time FROM predictions JOIN (
                    SELECT id, outcome_type, max(time) AS time FROM unnamed WHERE seq > $since
                    GROUP BY id, outcome_type, time > $present
                ) AS o USING (id)
                UNION ALL SELECT series, NULL, outcome_type, time FROM unnamed JOIN (
                    SELECT DISTINCT series, id FROM predictions WHERE seq > $since
                ) USING (id) WHERE seq <= $since AND $since > 0
                UNION ALL SELECT series, model, outcome_type, time FROM series JOIN (
                    SELECT model, outcome_type, max(time) AS time FROM outcomes
                    WHERE seq > $since AND model NOTNULL GROUP BY model, outcome_type, time > $present
                ) USING (model)
                UNION ALL SELECT series, NULL, NULL, outcome_time FROM predictions
                WHERE seq > $since AND outcome_time IS NOT NULL
            ) GROUP BY ALL""",
            since=self.since,
            oldest=self.oldest,
            present=self.present,
        )
        lengths = [
            {"series": each.series, "model": each.model, "length": Calendar(each.tick).length}
            for each in read_series(session)
            if settings.of(each.model).absent == "negative"
        ]
        return {"newest": newest} | ({"heard": self._active_periods(session, lengths)} if lengths else {})

    def _active_periods(self, session: Session, lengths: Sequence[Mapping[str, object]]) -> pa.Table:
        return session.table(
            """SELECT DISTINCT series, o.model, outcome_type,
                time - (time % length + length) % length AS period
            FROM (
                SELECT series, model, outcome_type, time FROM outcomes JOIN (
                    SELECT DISTINCT series, id FROM predictions
                    WHERE id IN (SELECT id FROM outcomes WHERE seq > $since)
                ) USING (id) WHERE seq > $since
                UNION ALL SELECT series, model, outcome_type, time FROM outcomes JOIN (
                    SELECT DISTINCT series, id FROM predictions WHERE seq > $since
                ) USING (id) WHERE seq <= $since
                UNION ALL SELECT series, model, outcome_type, time FROM outcomes JOIN lengths USING (model)
                WHERE seq > $since AND id IS NULL
                UNION ALL SELECT series, NULL, NULL, outcome_time FROM predictions
                WHERE seq > $since AND outcome_time IS NOT NULL
            ) AS o JOIN lengths USING (series)""",
            since=self.since,
            lengths=pa.Table.from_pylist(lengths),
        )
