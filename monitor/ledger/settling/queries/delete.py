"""The query that deletes expired rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.events import EVENT
from monitor.ledger.join.repeats import still_needed
from monitor.ledger.series import read_series
from monitor.ledger.settling.queries.results import QueryResult, row_count
from monitor.ledger.store.session import Session
from monitor.util.arrays import groups


@dataclass(frozen=True)
class DeleteExpired:
    """Delete the predictions of expired ticks, and the old outcomes that no prediction can need.

    An outcome is old if it is numbered up to `seq` and dated up to `passed`. With `passed` None, none is.
    """

    seq: int
    passed: int | None
    horizon: int
    """The longest of any model, in microseconds."""
    unmatched: int
    """How many outcomes had expired without joining before this sweep."""

    def run(self, session: Session, settings: Settings) -> QueryResult:
        """Delete the rows. Returns a `row_count` of the deleted outcomes that never joined a prediction."""
        self._delete_predictions(session, settings)
        return row_count(0 if self.passed is None else self._delete_outcomes(session, settings))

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
        needed = [
            seq[rows][still_needed(ids[rows], times[rows], first_kept[rows], model_settings[number])]
            for number, rows in groups(series)
        ]
        to_delete = f"FROM predictions WHERE (series, tick) IN {expired} AND seq NOT IN (FROM context)"
        context = pa.table({"seq": np.concatenate([seq[:0], *needed])})
        session.rows(
            f"""UPDATE outcomes SET outlived_prediction = true
            WHERE NOT outlived_prediction AND id IN (SELECT id {to_delete})""",
            context=context,
        )
        session.rows(f"DELETE {to_delete}", context=context)

    def _delete_outcomes(self, session: Session, settings: Settings) -> int:
        # An event that cannot recur rules out its id's later scores, for as long as they keep coming.
        is_final = any(settings.of(each.model).recurrent is False for each in read_series(session))
        old = "FROM outcomes WHERE seq <= $seq AND time <= $passed"
        to_delete = f"""{old} AND seq NOT IN (
            SELECT seq FROM ({old}) JOIN (
                SELECT id, min(time) AS first FROM predictions WHERE id IN (SELECT id {old}) GROUP BY id
            ) USING (id) WHERE first <= until + $horizon OR ({is_final} AND outcome = {EVENT}))"""
        inputs = {"seq": self.seq, "passed": self.passed, "horizon": self.horizon}
        unmatched: int = session.value(
            f"SELECT count(id) FILTER (NOT outlived_prediction) {to_delete}", **inputs
        )
        session.rows(f"DELETE {to_delete}", **inputs)
        return unmatched
