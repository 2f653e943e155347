"""Deciding which ticks settle now, and storing their tallies."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.settling.clocks import BEFORE_ALL, Clocks, Frontier
from monitor.ledger.settling.queries.results import QueryResult, row_count_of
from monitor.ledger.settling.queries.row_store import RowStore
from monitor.ledger.settling.queries.tally import TallyTicks
from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import FATES, SUMMARY_TABLES, delete_summaries
from monitor.periods import SECOND, Calendar
from monitor.summaries.fates import ALL
from monitor.util.threads import map_ahead


class DueTick(NamedTuple):
    """A tick that waits to be settled or restated."""

    series: int
    tick: int
    rows: int
    missing: int
    """How many of its predictions had no outcome when it last settled."""
    extends_settled_run: bool
    """It extends the settled run, so it must wait for the ticks before it."""
    within_pause: bool
    """It must not settle with more labels missing than it had."""


class _AwaitedFrontiers(NamedTuple):
    """Frontiers that count once the feed has been read up to the wall time at which they were reached."""

    reached_s: float
    frontiers: dict[int, Frontier]


class Scheduler:
    """Settles and restates ticks. Wall times are in seconds.

    A due tick waits until everything that had been sent by then has been read. If labels are missing, it is
    held for `settle_pause` more, since they may be in a backlog.
    """

    def __init__(self, session: Session, settings: Settings, clocks: Clocks, rows: RowStore) -> None:
        self._row_store = rows
        self._session = session
        self._settings = settings
        self._clocks = clocks
        self._marked: tuple[int, dict[int, Frontier]] | None = None
        self._awaited: _AwaitedFrontiers | None = None
        self._read_frontiers: dict[int, Frontier] = {}
        self._waiting = True
        self._latest_due = -math.inf
        self.awaits_rows = False
        """Whether the last `settle` stopped at a query that a remote row store has yet to answer."""

    @property
    def needs_reading(self) -> float:
        """The wall time up to which the feed must be read, for all that has fallen due."""
        return max(self._latest_due, self._awaited.reached_s if self._awaited else -math.inf)

    def mark(self, now: float, end_of_input: bool) -> None:
        """Note the wall time at which ticks fall due and mature."""
        frontiers = self._clocks.frontiers(now, end_of_input)
        for series, frontier in frontiers.items():
            if frontier.due < (self._clocks.of[series].settled_through or BEFORE_ALL):
                self._clocks.unsettle(series, frontier)
                self._read_frontiers, self._awaited = {}, None
        if frontiers != self._read_frontiers and not self._awaited:
            self._awaited = _AwaitedFrontiers(now, frontiers)
        if frontiers and (self._clocks.scanned, frontiers) != self._marked:
            self._session.rows(
                """UPDATE ticks SET matured_at = CASE WHEN until <= mature THEN $now END,
                    due_at = CASE WHEN settled_at IS NULL THEN coalesce(due_at, $now) ELSE due_at END
                FROM frontiers WHERE ticks.series = frontiers.series AND matured_at IS NULL
                AND (until <= mature OR (until <= due AND settled_at IS NULL AND due_at IS NULL))""",
                frontiers=pa.Table.from_pylist(
                    [{"series": key} | each._asdict() for key, each in frontiers.items()]
                ),
                now=now,
            )
            self._marked, self._waiting = (self._clocks.scanned, frontiers), True

    def settle(self, now: float, read_through: float, progress: Callable[[float], None]) -> bool:
        """Settle and restate what can be. Says whether anything changed."""
        if self._awaited and self._awaited.reached_s <= read_through:
            self._read_frontiers, self._awaited, self._waiting = self._awaited.frontiers, None, True
        self.awaits_rows = False
        if not self._waiting:
            return False
        changed = self._work_through(self._due(read_through), now, progress)
        with self._session.transaction():
            self._move_settled_through()
            return self._clocks.save() or changed

    def _work_through(self, queue: list[DueTick], now: float, progress: Callable[[float], None]) -> bool:
        total, done, rows_read = sum(due.rows for due in queue), 0, 0
        blocked: set[int] = set()

        def steps(left: list[DueTick]) -> Iterator[list[DueTick]]:
            while left := [due for due in left if not (due.extends_settled_run and due.series in blocked)]:
                sizes = np.array([due.rows for due in left])
                count = max(1, self._row_store.ticks_at_once(sizes, rows_read, self._session))
                yield left[:count]
                left = left[count:]

        with contextlib.closing(
            map_ahead(self._tally, steps(queue), self._row_store.queries_ahead)
        ) as results:
            for step, found in results:
                if found is None:
                    self.awaits_rows = True
                    break
                with self._session.transaction():
                    self._settle(step, found, blocked, now)
                done, rows_read = done + sum(due.rows for due in step), row_count_of(found)
                progress(done / total)
        return done > 0

    def _tally(self, step: list[DueTick]) -> tuple[list[DueTick], QueryResult | None]:
        series, ticks = tuple(due.series for due in step), tuple(due.tick for due in step)
        query = TallyTicks(series, ticks, self._clocks.scanned)
        with contextlib.closing(self._session.cursor()) as session:
            return step, self._row_store.execute(query, session, self._settings)

    def _due(self, read_through: float) -> list[DueTick]:
        rows = self._session.rows(
            """SELECT series, tick, rows, missing, due_at, held, matured_at, settled_at IS NULL
            FROM ticks WHERE due_at IS NOT NULL ORDER BY series, tick"""
        )
        self._waiting = bool(rows)
        self._latest_due = max((due_at for _, _, _, _, due_at, *_ in rows), default=-math.inf)
        queue = []
        for series, ticks in itertools.groupby(rows, key=lambda row: row[0]):
            tick_seconds = Calendar(self._clocks.series[series].tick).length / SECOND
            pause = min(self._settings.settle_pause.total_seconds(), tick_seconds)
            through, blocked = self._clocks.of[series].settled_through, False
            for _, tick, size, missing, due_at, held, matured_at, is_new in ticks:
                extends_settled_run = is_new and (through is None or tick >= through)
                within_pause = matured_at is None or max(due_at, matured_at) + pause > read_through
                if due_at > read_through or (within_pause and held) or (extends_settled_run and blocked):
                    blocked |= extends_settled_run
                else:
                    queue.append(DueTick(series, tick, size, missing, extends_settled_run, within_pause))
        return queue

    def _settle(self, dues: list[DueTick], found: QueryResult, blocked: set[int], now: float) -> None:
        """Store the ticks' summaries, but hold back those that may yet get their missing labels.

        A held tick keeps its series' later ticks waiting, and so that series is added to `blocked`.
        """
        missing = {
            (series, tick): count
            for series, tick, count in self._session.rows(
                """SELECT series, tick, sum(unlabelled + assumed_non_event) FROM found
                WHERE segment = $whole GROUP BY ALL""",
                found=found[FATES.name],
                whole=ALL,
            )
        }
        tried = []
        for due in dues:
            if not (due.extends_settled_run and due.series in blocked):
                count = missing[due.series, due.tick]
                held = due.within_pause and count > due.missing
                tried.append({"series": due.series, "tick": due.tick, "held": held, "missing": count})
                if held and due.extends_settled_run:
                    blocked.add(due.series)
        if tried:
            self._store(pa.Table.from_pylist(tried), found, now)

    def _store(self, tried: pa.Table, found: QueryResult, now: float) -> None:
        passed = self._session.table("SELECT series, tick, missing FROM tried WHERE NOT held", tried=tried)
        if len(passed) < len(tried):
            self._session.rows(
                """UPDATE ticks SET held = true
                WHERE (series, tick) IN (SELECT series, tick FROM tried WHERE held)""",
                tried=tried,
            )
        if len(passed):
            delete_summaries(self._session, "FROM passed", passed=passed)
            for table in SUMMARY_TABLES:
                self._session.rows(
                    f"INSERT INTO {table.name} BY NAME FROM found SEMI JOIN passed USING (series, tick)",
                    found=found[table.name],
                    passed=passed,
                )
            self._session.rows(
                """UPDATE ticks SET settled_at = coalesce(settled_at, $now), due_at = NULL, held = false,
                    missing = passed.missing, revision = $revision
                FROM passed WHERE ticks.series = passed.series AND ticks.tick = passed.tick""",
                passed=passed,
                now=now,
                revision=self._clocks.next_revision(),
            )

    def _move_settled_through(self) -> None:
        """Empty ticks settle too, so the settled run ends at the frontier or the first pending tick."""
        first_unsettled = dict(
            self._session.rows(
                """SELECT series, min(tick) FROM ticks LEFT JOIN clocks USING (series)
                WHERE settled_at IS NULL AND tick >= coalesce(settled_through, tick) GROUP BY ALL"""
            )
        )
        for series, frontier in self._read_frontiers.items():
            clock = self._clocks.of[series]
            through = min(frontier.due, first_unsettled.get(series, frontier.due))
            if through > (BEFORE_ALL if clock.settled_through is None else clock.settled_through):
                clock.settled_through = through
