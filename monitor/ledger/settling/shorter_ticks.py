"""Giving a version shorter ticks, when its settings change after its first prediction has arrived."""

from monitor.config import Settings
from monitor.ledger.series import read_series
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import delete_summaries
from monitor.periods import Calendar, tick_unit


def shorten_ticks(session: Session, settings: Settings) -> None:
    """File anew each version whose ticks are too long, unless some of its rows have expired."""
    expired = {series for (series,) in session.rows("SELECT DISTINCT series FROM ticks WHERE expired")}
    for each in read_series(session):
        unit = tick_unit(settings.of(each.model))
        if Calendar(unit).length < Calendar(each.tick).length and each.series not in expired:
            with session.transaction():
                _split_ticks(session, each.series, Calendar(unit).length)
                session.rows(f"UPDATE series SET tick = $unit WHERE series = {each.series}", unit=unit)


def _split_ticks(session: Session, series: int, length_us: int) -> None:
    own, shorter = f"series = {series}", f"tick + (time - tick) // {length_us} * {length_us}"
    ticks = session.table(
        f"""SELECT series, {shorter} AS tick, least({shorter} + {length_us}, until) AS until,
            min(time) AS first, max(time) AS last, count(DISTINCT (id, time)) AS rows
        FROM predictions JOIN ticks USING (series, tick)
        WHERE {own} AND seq <= (SELECT seq FROM scanned) GROUP BY ALL"""
    )
    delete_summaries(session, f"FROM ticks WHERE {own}")
    session.rows(f"DELETE FROM ticks WHERE {own}")
    session.rows("INSERT INTO ticks BY NAME FROM shorter", shorter=ticks)
    session.rows(f"UPDATE predictions SET tick = {shorter} WHERE {own}")
    session.rows(f"UPDATE clocks SET settled_through = NULL, rules = '' WHERE {own}")
