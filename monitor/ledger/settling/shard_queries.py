"""All that the clocks, settling and expiry ask of the rows.

An answer needs every row of an id and nothing else, so answers for disjoint ids merge. The rows may
therefore lie in the store, or in shards on other machines.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.intake.segments import segment_names
from monitor.ledger.join.repeats import still_needed
from monitor.ledger.series import by_series, read_series
from monitor.ledger.settling.settle import settle
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import SUMMARY_TABLES
from monitor.periods import Calendar
from monitor.util.arrays import Ints, groups

ROWS_AT_ONCE = 200_000

QueryResult = Mapping[str, pa.Table]


_MERGES = {
    "fresh": """SELECT series, tick, min(first) AS first, max(last) AS last, sum(rows)::BIGINT AS rows
        FROM parts GROUP BY ALL ORDER BY ALL""",
    "touched": "SELECT DISTINCT * FROM parts",
    "newest": "SELECT series, model, outcome_type, is_ahead, max(time) AS time FROM parts GROUP BY ALL",
    "heard": "SELECT DISTINCT * FROM parts",
    "rows": "SELECT sum(count)::BIGINT AS count FROM parts",
}


def merge(session: Session, answers: Sequence[QueryResult]) -> QueryResult:
    """One answer from those for disjoint ids. A table with nothing to say may be left out."""
    merged = {}
    for name, query in (_MERGES | {table.name: table.merge_query for table in SUMMARY_TABLES}).items():
        if parts := [answer[name] for answer in answers if name in answer]:
            joined = pa.concat_tables(parts, promote_options="permissive")
            merged[name] = session.table(query, parts=joined) if len(parts) > 1 else joined
    return merged


def counted(rows: int) -> QueryResult:
    return {"rows": pa.table({"count": [rows]})}


def count_in(answer: QueryResult) -> int:
    return int(answer["rows"]["count"][0].as_py())


@dataclass(frozen=True)
class ScanNewRows:
    """Of the rows after `since`: `fresh` counts new predictions by tick, and `touched` lists the ticks up
    to `latest` that hold one of their ids."""

    since: int
    through: int
    latest: int | None

    def answer(self, session: Session, settings: Settings) -> QueryResult:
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
    """The `newest` outcome that the rows after `since` bring to each series, by the model and the type
    that it names. Those up to `oldest` can move no clock, and those after `present` are listed apart.

    Where only events are reported, `heard` lists the periods of outcome time, each as long as a tick, in
    which those rows bring a heartbeat or an outcome that joins.
    """

    since: int
    through: int
    oldest: int
    present: int

    def answer(self, session: Session, settings: Settings) -> QueryResult:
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
        return {"newest": newest} | ({"heard": self._heard(session, lengths)} if lengths else {})

    def _heard(self, session: Session, lengths: Sequence[Mapping[str, object]]) -> pa.Table:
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


@dataclass(frozen=True)
class TallyTicks:
    """The rows of every summary table for some ticks, and the count of `rows` that had to be read.

    It leaves temporary tables, so ask it in a session of its own.
    """

    series: tuple[int, ...]
    ticks: tuple[int, ...]
    through: int

    def answer(self, session: Session, settings: Settings) -> QueryResult:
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
        context = session.value("SELECT count(*) FROM predictions SEMI JOIN ids USING (series, id)")
        shards = math.ceil(context / (2 * ROWS_AT_ONCE))
        queries = {
            "predictions": f"FROM predictions SEMI JOIN ids USING (series, id) WHERE seq <= {self.through}",
            "outcomes": f"FROM outcomes JOIN ids USING (id) WHERE seq <= {self.through}",
        }
        parts = [
            self._tally(predictions, outcomes, settings, models, ticks, segments)
            for predictions, outcomes in _in_shards(session, queries, shards)
        ]
        return merge(session, [*parts, counted(context)])

    def _tally(
        self,
        predictions: pa.Table,
        outcomes: pa.Table,
        settings: Settings,
        models: dict[int, str],
        ticks: dict[int, Ints],
        segments: Mapping[str, Mapping[str, str]],
    ) -> QueryResult:
        theirs = by_series(outcomes)
        parts: dict[str, list[pa.Table]] = {}
        for series, own in by_series(predictions).items():
            model = models[series]
            labels = theirs.get(series, outcomes[:0])
            settled = settle(own, labels, model, settings.of(model), ticks[series], segments[model])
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


@dataclass(frozen=True)
class DeleteExpired:
    """Delete the predictions of expired ticks, and the outcomes up to `seq` and the time `passed` that no
    prediction can need. The answer counts the `rows` among those that never joined one."""

    seq: int
    passed: int | None
    horizon: int
    unmatched: int
    """The count before this sweep."""

    def answer(self, session: Session, settings: Settings) -> QueryResult:
        self._delete_predictions(session, settings)
        return counted(0 if self.passed is None else self._delete_outcomes(session))

    def _delete_predictions(self, session: Session, settings: Settings) -> None:
        expired = "(SELECT series, tick FROM ticks WHERE expired)"
        series, ids, times, first_kept, seq = session.columns(
            f"""SELECT series, id, time, first_kept, seq FROM predictions
            SEMI JOIN {expired} USING (series, tick) JOIN (
                SELECT series, id, min(time) AS first_kept FROM predictions
                ANTI JOIN {expired} USING (series, tick) GROUP BY ALL
            ) USING (series, id)"""
        )
        model_settings = {each.series: settings.of(each.model) for each in read_series(session)}
        kept = [
            seq[rows][still_needed(ids[rows], times[rows], first_kept[rows], model_settings[number])]
            for number, rows in groups(series)
        ]
        doomed = f"FROM predictions WHERE (series, tick) IN {expired} AND seq NOT IN (FROM context)"
        context = pa.table({"seq": np.concatenate([seq[:0], *kept])})
        session.rows(
            f"""UPDATE outcomes SET outlived_prediction = true
            WHERE NOT outlived_prediction AND id IN (SELECT id {doomed})""",
            context=context,
        )
        session.rows(f"DELETE {doomed}", context=context)

    def _delete_outcomes(self, session: Session) -> int:
        old = "FROM outcomes WHERE seq <= $seq AND time <= $passed"
        doomed = f"""{old} AND seq NOT IN (
            SELECT seq FROM ({old}) JOIN (
                SELECT id, min(time) AS first FROM predictions WHERE id IN (SELECT id {old}) GROUP BY id
            ) USING (id) WHERE first <= until + $horizon)"""
        inputs = {"seq": self.seq, "passed": self.passed, "horizon": self.horizon}
        unmatched: int = session.value(
            f"SELECT count(id) FILTER (NOT outlived_prediction) {doomed}", **inputs
        )
        session.rows(f"DELETE {doomed}", **inputs)
        return unmatched


ShardQuery = ScanNewRows | FindNewestOutcomes | TallyTicks | DeleteExpired


class RowStore:
    """The rows in the store itself. Rows that lie elsewhere may not have an answer yet: ask again later."""

    in_store = True
    sweep_seconds = 3600
    """The time between two sweeps of expired rows, unless `retention` is short."""
    lead = 1
    """How many more questions may be under way while an answer is awaited."""

    def ask(self, question: ShardQuery, session: Session, settings: Settings) -> QueryResult | None:
        return question.answer(session, settings)

    def ticks_at_once(self, sizes: Ints, context: int, session: Session) -> int:
        """How many of the ticks with these numbers of rows to tally next, after reading `context` rows."""
        # Each step scans every row, and reads all those of its ids: the more they are, the larger the steps.
        held = session.value("SELECT count(*) FROM predictions")
        return int(sizes.cumsum().searchsorted(max(ROWS_AT_ONCE, context, held // 8), side="right"))
