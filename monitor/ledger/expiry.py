"""Deleting rows that can change nothing any more, so that state grows with time and not with traffic."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from monitor.arrays import groups
from monitor.config import Settings
from monitor.ledger.clocks import Clocks
from monitor.ledger.intake import add_counts
from monitor.ledger.join import last_counted
from monitor.ledger.reader import REFERENCE_ROWS, Reader
from monitor.ledger.store import Session
from monitor.ledger.versions import Version
from monitor.periods import SECOND, Calendar, micros, sample_unit

ROLLING_PERIODS = 3


def expire_predictions(session: Session, clocks: Clocks, cutoff: float) -> None:
    session.rows(
        """UPDATE ticks SET expired = true
        WHERE NOT expired AND due_at IS NULL AND settled_at <= $cutoff AND matured_at <= $cutoff""",
        cutoff=cutoff,
    )
    # An id that is still being scored keeps one old row: its repeats and labels are reckoned from it.
    expired = "(SELECT series, tick FROM ticks WHERE expired)"
    series, ids, times, seq = session.columns(
        f"""SELECT series, id, time, seq FROM predictions SEMI JOIN {expired} USING (series, tick)
        SEMI JOIN (FROM predictions ANTI JOIN {expired} USING (series, tick)) USING (series, id)"""
    )
    kept = [
        seq[rows][last_counted(ids[rows], times[rows], clocks.rules(number))]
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


def expire_outcomes(session: Session, clocks: Clocks, cutoff: float, now: float) -> None:
    """Outcomes go once predictions have long passed their time, and none that is left can need them."""
    newest = max((clock.prediction_clock for clock in clocks.of.values()), default=None)
    session.insert("sweeps", [(now, clocks.scanned, newest)])
    sweeps = session.rows("FROM sweeps WHERE swept_at <= $cutoff ORDER BY ALL DESC LIMIT 1", cutoff=cutoff)
    if not sweeps or newest is None:
        return
    swept_at, seq, passed = sweeps[0]
    session.rows("DELETE FROM sweeps WHERE swept_at < $at", at=swept_at)
    horizons = [clocks.rules(number).horizon for number in clocks.of]
    old = "FROM outcomes WHERE seq <= $seq AND time <= $passed"
    doomed = f"""{old} AND seq NOT IN (
        SELECT seq FROM ({old}) JOIN (
            SELECT id, min(time) AS first FROM predictions WHERE id IN (SELECT id {old}) GROUP BY id
        ) USING (id) WHERE first <= until + $horizon)"""
    inputs = {
        "seq": seq,
        "passed": passed,
        "horizon": max((micros(each) for each in horizons if each), default=0),
    }
    unmatched = session.value(f"SELECT count(id) FILTER (NOT outlived_prediction) {doomed}", **inputs)
    session.rows(f"DELETE {doomed}", **inputs)
    add_counts(session, {("outcomes", "unmatched", ""): unmatched}, now)


def expire_samples(
    session: Session, settings: Settings, versions: Sequence[Version], cutoff: float, now: float
) -> None:
    """Delete the sampled rows of periods that left use long ago, then note which have left it now."""
    reader = Reader(session, settings)
    stale = "FROM periods WHERE left_at <= $cutoff AND size > 0"
    with_stale = {series for (series,) in session.rows(f"SELECT DISTINCT series {stale}", cutoff=cutoff)}
    for version in versions:
        if version.series in with_stale and _freeze_reference(session, reader, version):
            inputs = {"series": version.series, "cutoff": cutoff, "seen": version.sample_revision}
            periods = f"""series = $series AND period IN (
                SELECT period {stale} AND series = $series AND revision <= $seen)"""
            session.rows(f"DELETE FROM samples WHERE {periods}", **inputs)
            session.rows(f"UPDATE periods SET size = 0, bar = 0 WHERE {periods}", **inputs)
    if versions:
        in_use = [{"series": each.series, "start": _in_use_from(each, settings, now)} for each in versions]
        session.rows(
            """UPDATE periods SET left_at = $now FROM in_use
            WHERE periods.series = in_use.series AND until <= in_use.start AND left_at IS NULL""",
            in_use=pa.Table.from_pylist(in_use),
            now=now,
        )


def _in_use_from(version: Version, settings: Settings, now: float) -> int:
    """The start of the rolling window or of the open stratum, whichever is earlier."""
    rules = settings.of(version.model)
    clock = version.last if version.retired_at is None else max(version.last, int(now * SECOND))
    start = clock + 1
    for _ in range(ROLLING_PERIODS):
        start = Calendar(sample_unit(rules), settings.timezone).span(start - 1)[0]
    return min(start, Calendar(rules.stratum, settings.timezone).span(clock)[0])


def _freeze_reference(session: Session, reader: Reader, version: Version) -> bool:
    """Copy the reference aside, unless it is still filling. Says whether its periods may go."""
    if session.rows("FROM reference WHERE series = $series LIMIT 1", series=version.series):
        return True
    sample, until = reader.reference(version)
    if len(sample) < REFERENCE_ROWS and version.retired_at is None:
        return False
    rows = zip(sample.rank, sample.features, strict=True)
    session.insert("reference", [(version.series, until, rank, features) for rank, features in rows])
    return True
