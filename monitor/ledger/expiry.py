"""Deleting rows that can change nothing any more, so that state grows with time and not with traffic."""

from collections.abc import Sequence

import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.reader import REFERENCE_ROWS, SummaryReader
from monitor.ledger.records import Version
from monitor.ledger.settling.clocks import Clocks
from monitor.ledger.settling.queries.delete import DeleteExpired
from monitor.ledger.store.session import Session
from monitor.periods import ROLLING_PERIODS, SECOND, Calendar, sample_unit, to_micros


def plan_sweep(session: Session, clocks: Clocks, cutoff: float, now: float) -> DeleteExpired:
    """Mark the ticks that settled and matured by `cutoff` as expired, and return the query that deletes rows.

    `cutoff` and `now` are wall times in seconds. An outcome may go only if it had arrived, and predictions
    had passed its time, by a sweep before `cutoff`.
    """
    session.rows(
        """UPDATE ticks SET expired = true
        WHERE NOT expired AND due_at IS NULL AND settled_at <= $cutoff AND matured_at <= $cutoff""",
        cutoff=cutoff,
    )
    newest = max((clock.prediction_clock for clock in clocks.of.values()), default=None)
    session.insert("sweeps", [(now, clocks.scanned, newest)])
    sweeps = session.rows(
        """SELECT swept_at, seq, prediction_clock FROM sweeps
        WHERE swept_at <= $cutoff ORDER BY ALL DESC LIMIT 1""",
        cutoff=cutoff,
    )
    swept_at, seq, passed = sweeps[0] if sweeps else (None, 0, None)
    session.rows("DELETE FROM sweeps WHERE swept_at < $at", at=swept_at)
    horizons = [clocks.model_settings(number).horizon for number in clocks.of]
    unmatched = session.value("SELECT coalesce(sum(total), 0) FROM counts WHERE fate = 'unmatched'")
    longest = max((to_micros(each) for each in horizons if each), default=0)
    return DeleteExpired(seq=seq, passed=passed, horizon=longest, unmatched=unmatched)


def expire_samples(
    session: Session, settings: Settings, versions: Sequence[Version], cutoff: float, now: float
) -> None:
    """Delete the sampled rows of periods that left use long ago, then note which have left it now."""
    reader = SummaryReader(session, settings)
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
    model_settings = settings.of(version.model)
    clock = version.last if version.retired_at is None else max(version.last, int(now * SECOND))
    start = clock + 1
    for _ in range(ROLLING_PERIODS):
        start = Calendar(sample_unit(model_settings), settings.timezone).span(start - 1)[0]
    return min(start, Calendar(model_settings.stratum, settings.timezone).span(clock)[0])


def _freeze_reference(session: Session, reader: SummaryReader, version: Version) -> bool:
    """Copy the reference aside, unless it is still filling. Says whether its periods may go."""
    if session.rows("FROM reference WHERE series = $series LIMIT 1", series=version.series):
        return True
    rows, until = reader.reference_rows(version)
    size = session.value(f"SELECT count(*) FROM ({rows})", series=version.series)
    if size < REFERENCE_ROWS and version.retired_at is None:
        return False
    session.rows(
        f"INSERT INTO reference BY NAME SELECT * EXCLUDE (period), $until AS until {rows}",
        series=version.series,
        until=until,
    )
    return True
