"""Keeping the summaries of pending ticks current, and saying how far they can be believed."""

import collections
import contextlib
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from monitor.config import Settings
from monitor.ledger.records import OutcomeDays
from monitor.ledger.series import by_series
from monitor.ledger.settling.clocks import Clocks, FollowUpFrontier
from monitor.ledger.settling.queries.follow import FollowNewRows
from monitor.ledger.settling.queries.results import QueryResult
from monitor.ledger.settling.queries.row_store import RowStore
from monitor.ledger.settling.settle import applies
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import PENDING_FOLLOW_UP, PENDING_SCORES, PENDING_TABLES, delete_summaries
from monitor.periods import SECOND, Calendar

_BACKLOG_SECONDS = 600
_LONGEST_PAUSE_SECONDS = Calendar("5min").length / SECOND
# A corrected score or weight leaves the number of rows as it was.
_CHANGES_SCORES = (
    (pc.field("rows") != 0) | (pc.field("w") != 0) | (pc.field("wp") != 0) | (pc.field("pairs") != 0)
)


class _Awaited(NamedTuple):
    """Frontiers that count once the feed has been read up to a wall time."""

    read_s: float
    frontiers: dict[int, FollowUpFrontier]


class Follower:
    """Follows up the pending ticks. Wall times are in seconds.

    Events that are still unread would look like events that never came. So, as a tick does, a frontier waits
    until all that had been sent by then has been read, and for `settle_pause` more.
    """

    def __init__(self, session: Session, settings: Settings, clocks: Clocks, rows: RowStore) -> None:
        self._session, self._settings, self._clocks, self._row_store = session, settings, clocks, rows
        self._followed: int = session.value("SELECT followed FROM scanned")
        self._awaited: _Awaited | None = None
        self._arrivals: list[tuple[int, int, int]] = []
        self._timed, self._was_keeping_up = clocks.scanned, False
        self.outcome_days: OutcomeDays | None = None
        """A place for the table of that name, which is emptied whenever the table changes."""

    def time_arrivals(self, now: float, read_through: float, *, is_history: bool) -> None:
        """Note when the rows that have just been scanned arrived, if they came live.

        The rows that end a backlog are part of it, and so are the first after a start.
        """
        scanned, is_keeping_up = self._clocks.scanned, now - read_through < _BACKLOG_SECONDS
        if scanned != self._timed and self._was_keeping_up and is_keeping_up and not is_history:
            self._arrivals.append((self._timed, scanned, int(now * SECOND)))
        self._timed, self._was_keeping_up = scanned, is_keeping_up

    def mark(self, now: float, *, skip_pause: bool) -> None:
        """Note how far the rows that have been scanned have moved the clocks."""
        clocks = self._clocks
        if self._awaited and not skip_pause:
            return
        frontiers = clocks.follow_up_frontiers(now)
        if clocks.scanned != self._followed or any(
            clock.is_stale or clock.frontier != frontiers[number] for number, clock in clocks.of.items()
        ):
            pause = min(self._settings.settle_pause.total_seconds(), _LONGEST_PAUSE_SECONDS)
            self._awaited = _Awaited(now - pause if skip_pause else now + pause, frontiers)

    def follow(self, now: float, read_through: float) -> bool:
        """Take in the new rows, if it is time to. Says whether it did."""
        if not self._awaited or self._awaited.read_s > read_through:
            return False
        query = self._query()
        if query.since == query.through and not query.anew:
            found: QueryResult | None = {}
        else:
            with contextlib.closing(self._session.cursor()) as session:
                found = self._row_store.execute(query, session, self._settings)
        if found is None:
            return False
        with self._session.transaction():
            self._store(query, found)
            self._move_clocks(self._awaited.frontiers, query, found)
            self._add_delays(found, now)
            self._clocks.save()
        self._followed, self._awaited, self._arrivals = query.through, None, []
        self.outcome_days = None
        self.mark(now, skip_pause=False)  # the clocks may have moved during the wait
        return True

    def _query(self) -> FollowNewRows:
        clocks = self._clocks
        watched = ((number, clocks.delays.watched_from(clocks.series[number].model)) for number in clocks.of)
        pending = self._session.rows("SELECT series, tick FROM ticks WHERE settled_at IS NULL ORDER BY ALL")
        return FollowNewRows(
            since=self._followed,
            through=clocks.scanned,
            pending=tuple(pending),
            anew=tuple(number for number, clock in clocks.of.items() if clock.is_stale),
            arrivals=tuple(self._arrivals),
            watched=tuple(watched),
        )

    def _store(self, query: FollowNewRows, found: QueryResult) -> None:
        if query.anew:
            stale = "FROM ticks WHERE series IN $anew"
            delete_summaries(self._session, stale, PENDING_TABLES, anew=list(query.anew))
        for table in PENDING_TABLES:
            if table.name in found:
                self._add(table.name, table.identity, list(table.sums), found[table.name])
                self._session.rows(f"DELETE FROM {table.name} WHERE rows = 0")
        if "outcome_days" in found:
            self._add("outcome_days", "day, named", ["outcomes", "unjoined"], found["outcome_days"])
        self._session.rows("UPDATE scanned SET followed = $seq", seq=query.through)

    def _add(self, table: str, identity: str, sums: list[str], changes: pa.Table) -> None:
        added = ", ".join(f"{name} = own.{name} + changes.{name}" for name in sums)
        is_change = " OR ".join(f"{name} != 0" for name in sums)
        self._session.rows(
            f"""MERGE INTO {table} AS own USING (FROM found WHERE {is_change}) AS changes USING ({identity})
            WHEN MATCHED THEN UPDATE SET {added} WHEN NOT MATCHED THEN INSERT BY NAME""",
            found=changes,
        )

    def _move_clocks(
        self, frontiers: dict[int, FollowUpFrontier], query: FollowNewRows, found: QueryResult
    ) -> None:
        """An entry whose step is not over is not read yet, so most new rows void no cached result."""
        revision = self._clocks.next_revision()
        entries, scores = (
            by_series(found[table.name].filter(_CHANGES_SCORES)) if table.name in found else {}
            for table in (PENDING_FOLLOW_UP, PENDING_SCORES)
        )
        for number, clock in self._clocks.of.items():
            clock.frontier = frontiers.get(number, clock.frontier)
            if number in query.anew:
                clock.is_stale, clock.follow_up_revision, clock.scores_revision = False, revision, revision
            if number in scores:
                clock.scores_revision = revision
            if number in entries and clock.followed_through is not None:
                tick, age = (entries[number][name].to_numpy().astype("i8") for name in ("tick", "age"))
                length = Calendar(self._clocks.series[number].tick).length
                # Half a tick allows for the days on which the clocks change.
                if (tick + age.clip(min=1) * length).min() <= clock.followed_through + length // 2:
                    clock.follow_up_revision = revision

    def _add_delays(self, found: QueryResult, now: float) -> None:
        by_model = collections.defaultdict(list)
        for number, delays in by_series(found["delays"]).items() if "delays" in found else ():
            model = self._clocks.series[number].model
            by_model[model].append(delays.filter(applies(delays, model, self._settings.of(model))))
        for model, parts in by_model.items():
            self._clocks.delays.add(model, pa.concat_tables(parts), now)
