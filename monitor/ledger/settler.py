"""Deciding which ticks settle now, and storing their tallies."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.arrays import groups
from monitor.config import Settings
from monitor.ledger.clocks import BEFORE_ALL, Clocks, Frontier
from monitor.ledger.settle import settle
from monitor.ledger.store import Session
from monitor.periods import SECOND, Calendar
from monitor.summaries.fates import ALL

ROWS_AT_ONCE = 250_000


class Due(NamedTuple):
    series: int
    tick: int
    rows: int
    missing: int
    in_line: bool
    """It extends the settled run, so it must wait for the ticks before it."""
    patient: bool
    """It must not settle with more labels missing than it had."""


class Settler:
    """A due tick waits until all that had been sent by then is read; with labels missing, a pause more."""

    def __init__(self, session: Session, settings: Settings, clocks: Clocks) -> None:
        self._session = session
        self._settings = settings
        self._clocks = clocks
        self._marked: tuple[int, dict[int, Frontier]] | None = None
        self._awaited: tuple[float, dict[int, Frontier]] | None = None
        self._read: dict[int, Frontier] = {}
        self._waiting = True

    def mark(self, now: float, ended: bool) -> None:
        """Note the wall time at which ticks fall due and mature."""
        frontiers = self._clocks.frontiers(now, ended)
        if frontiers != self._read and not self._awaited:
            self._awaited = now, frontiers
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
        if self._awaited and self._awaited[0] <= read_through:
            self._read, self._awaited, self._waiting = self._awaited[1], None, True
        if not self._waiting:
            return False
        queue = self._due(read_through)
        total, done, size = sum(due.rows for due in queue), 0, ROWS_AT_ONCE
        while queue:
            count = max(1, int(np.cumsum([due.rows for due in queue]).searchsorted(size, side="right")))
            with self._session.transaction():
                blocked, context = self._settle(queue[:count], now)
            done += sum(due.rows for due in queue[:count])
            queue = [due for due in queue[count:] if not (due.in_line and due.series in blocked)]
            # Where ids recur across ticks, each step reads all their rows: take fewer, larger steps.
            size = max(ROWS_AT_ONCE, context)
            progress(done / total)
        with self._session.transaction():
            self._move_settled_through()
            return self._clocks.save() or done > 0

    def _due(self, read_through: float) -> list[Due]:
        rows = self._session.rows(
            """SELECT series, tick, rows, missing, due_at, held, matured_at, settled_at IS NULL
            FROM ticks WHERE due_at IS NOT NULL ORDER BY series, tick"""
        )
        self._waiting = bool(rows)
        queue = []
        for series, ticks in itertools.groupby(rows, key=lambda row: row[0]):
            tick_seconds = Calendar(self._clocks.series[series].tick).length / SECOND
            pause = min(self._settings.settle_pause.total_seconds(), tick_seconds)
            through, blocked = self._clocks.of[series].settled_through, False
            for _, tick, size, missing, due_at, held, matured_at, is_new in ticks:
                in_line = is_new and (through is None or tick >= through)
                patient = matured_at is None or max(due_at, matured_at) + pause > read_through
                if due_at > read_through or (patient and held) or (in_line and blocked):
                    blocked |= in_line
                else:
                    queue.append(Due(series, tick, size, missing, in_line, patient))
        return queue

    def _settle(self, dues: list[Due], now: float) -> tuple[set[int], int]:
        """Returns the series whose line is blocked, and the number of rows that had to be read."""
        tallies, fates, context = self._tally(dues)
        missing = {
            (series, tick): count
            for series, tick, count in self._session.rows(
                """SELECT series, tick, sum(unlabelled + assumed_non_event) FROM found
                WHERE segment = $whole GROUP BY ALL""",
                found=fates,
                whole=ALL,
            )
        }
        blocked: set[int] = set()
        verdicts = []
        for due in dues:
            if not (due.in_line and due.series in blocked):
                count = missing[due.series, due.tick]
                held = due.patient and count > due.missing
                verdicts.append({"series": due.series, "tick": due.tick, "held": held, "missing": count})
                if held and due.in_line:
                    blocked.add(due.series)
        self._store(pa.Table.from_pylist(verdicts), tallies, fates, now)
        return blocked, context

    def _tally(self, dues: list[Due]) -> tuple[pa.Table, pa.Table, int]:
        wanted = pa.table({"series": [due.series for due in dues], "tick": [due.tick for due in dues]})
        ticks = {
            series: wanted["tick"].to_numpy()[rows] for series, rows in groups(wanted["series"].to_numpy())
        }
        scanned = self._clocks.scanned
        self._session.rows(
            """CREATE OR REPLACE TEMP TABLE ids AS SELECT DISTINCT series, id
            FROM predictions SEMI JOIN wanted USING (series, tick) WHERE seq <= $scanned""",
            wanted=wanted,
            scanned=scanned,
        )
        context = self._session.value("SELECT count(*) FROM predictions SEMI JOIN ids USING (series, id)")
        shards = math.ceil(context / (2 * ROWS_AT_ONCE))
        tallies: list[pa.Table] = []
        fates: list[pa.Table] = []
        for shard in range(shards):
            ids = f"(FROM ids WHERE id % {shards} = {shard})"
            predictions = self._session.table(
                f"FROM predictions SEMI JOIN {ids} USING (series, id) WHERE seq <= $scanned", scanned=scanned
            )
            outcomes = self._session.table(
                f"FROM outcomes JOIN {ids} USING (id) WHERE seq <= $scanned", scanned=scanned
            )
            outcome_rows = dict(groups(outcomes["series"].to_numpy()))
            for series, rows in groups(predictions["series"].to_numpy()):
                settled = settle(
                    predictions.take(rows),
                    outcomes.take(outcome_rows.get(series, rows[:0])),
                    self._clocks.series[series].model,
                    self._clocks.rules(series),
                    ticks[series],
                )
                for parts, table in zip((tallies, fates), settled, strict=True):
                    parts.append(table.add_column(0, "series", [np.full(len(table), series)]))
        self._session.rows("DROP TABLE ids")
        if shards == 1:
            return pa.concat_tables(tallies), pa.concat_tables(fates), context
        return (
            self._added(tallies, "series, tick, segment, cell"),
            self._added(fates, "series, tick, segment"),
            context,
        )

    def _added(self, parts: list[pa.Table], keys: str) -> pa.Table:
        return self._session.table(
            f"""SELECT {keys}, sum(COLUMNS(* EXCLUDE ({keys}))::DOUBLE) FROM parts
            GROUP BY ALL ORDER BY {keys}""",
            parts=pa.concat_tables(parts),
        )

    def _store(self, verdicts: pa.Table, tallies: pa.Table, fates: pa.Table, now: float) -> None:
        passed = self._session.table(
            "SELECT series, tick, missing FROM verdicts WHERE NOT held", verdicts=verdicts
        )
        if len(passed) < len(verdicts):
            self._session.rows(
                """UPDATE ticks SET held = true
                WHERE (series, tick) IN (SELECT series, tick FROM verdicts WHERE held)""",
                verdicts=verdicts,
            )
        if len(passed):
            for name, table in (("tallies", tallies), ("fates", fates)):
                self._session.rows(
                    f"DELETE FROM {name} t USING passed p WHERE t.series = p.series AND t.tick = p.tick",
                    passed=passed,
                )
                self._session.rows(
                    f"INSERT INTO {name} FROM found SEMI JOIN passed USING (series, tick)",
                    found=table,
                    passed=passed,
                )
            self._session.rows(
                """UPDATE ticks SET settled_at = coalesce(settled_at, $now), due_at = NULL, held = false,
                    missing = passed.missing, revision = $revision
                FROM passed WHERE ticks.series = passed.series AND ticks.tick = passed.tick""",
                passed=passed,
                now=now,
                revision=self._session.value("UPDATE scanned SET revision = revision + 1 RETURNING revision"),
            )

    def _move_settled_through(self) -> None:
        """Empty ticks settle too, so the settled run ends at the frontier or the first tick in line."""
        first_in_line = dict(
            self._session.rows(
                """SELECT series, min(tick) FROM ticks LEFT JOIN clocks USING (series)
                WHERE settled_at IS NULL AND tick >= coalesce(settled_through, tick) GROUP BY ALL"""
            )
        )
        for series, frontier in self._read.items():
            clock, through = (
                self._clocks.of[series],
                min(frontier.due, first_in_line.get(series, frontier.due)),
            )
            if through > (BEFORE_ALL if clock.settled_through is None else clock.settled_through):
                clock.settled_through = through
