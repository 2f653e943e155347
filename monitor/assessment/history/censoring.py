"""Adding the censored cases to tallies. docs/methods/censoring.md gives the method."""

import functools

import numpy as np

from monitor.config import ModelSettings
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import Ticks, Version
from monitor.ledger.summary_tables import CENSORED_TALLIES
from monitor.periods import Calendar
from monitor.stats.follow_up.censoring import LifeTables, inflated, with_events
from monitor.summaries.fates import ALL
from monitor.summaries.follow_up import BIN_OF_CELL, NO_ENTRIES, RISK_BINS, Entry, FollowUp, step_ends
from monitor.summaries.tally import Tally, TickTallies
from monitor.util.arrays import Ints, sum_by

_POOL_ROWS = 1000
_FIRST_POOLS = np.array([125, 250, 500])
"""The rows at which the first pools end, since the model's own risk stands in until one has."""
_MOST_INFLATION = 20


class Censoring:
    """The censored cases of one version's settled ticks. Times are in microseconds."""

    def __init__(
        self, reader: SummaryReader, version: Version, settings: ModelSettings, ticks: Ticks
    ) -> None:
        self._reader, self._version, self._ticks = reader, version, ticks
        self._ends = step_ends(settings, Calendar(version.tick).length)

    def in_total(self, totals: dict[str, Tally], start: int, end: int, segments: bool) -> dict[str, Tally]:
        """Each segment's total over [start, end), estimated from just those ticks."""
        censored, follow_up = self._read(start, start, end, segments)
        totals = dict(totals)
        for name, ticks in censored.items():
            entries, cells = follow_up[name], ticks.total()
            tables = LifeTables.of(entries, np.zeros_like(entries.tick), 1, self._ends)
            lost = entries.of(Entry.CENSORED)
            events = sum_by(lost.bin, tables.remaining_events(lost, np.zeros_like(lost.bin)), RISK_BINS)
            whole = Tally(cells.cell, with_events(cells.sums, BIN_OF_CELL[cells.cell], events))
            whole = totals[name] + whole if name in totals else whole
            totals[name] = Tally(
                whole.cell, inflated(whole.sums, tables.inflation[0, BIN_OF_CELL[whole.cell]])
            )
        return totals

    def by_tick(
        self, block: dict[str, TickTallies], start: int, end: int, segments: bool
    ) -> dict[str, TickTallies]:
        """Each segment's ticks in [start, end), for the rules that must not look ahead.

        A tick is too small for a life table, so it takes that of the latest pool of ticks that is full.
        """
        firsts, lasts = self._pools
        first_pool = max(int(lasts.searchsorted(start, side="right")) - 1, 0)
        firsts, lasts = firsts[first_pool:], lasts[first_pool : lasts.searchsorted(end)]
        censored, follow_up = self._read(min(start, *firsts[:1].tolist(), end), start, end, segments)
        found = {}
        for name in sorted(block.keys() | censored.keys()):
            # A pool that is not full is left empty, so that its table knows nothing. So is number 0.
            entries = follow_up.get(name, NO_ENTRIES)
            pooled = entries.take(lasts.searchsorted(entries.tick) < len(lasts))
            tables = LifeTables.of(pooled, lasts.searchsorted(pooled.tick) + 1, len(lasts) + 1, self._ends)
            parts = [block[name]] if name in block else []
            if ticks := censored.get(name):
                lost = entries.between(start, end).of(Entry.CENSORED)
                remaining = tables.remaining_events(lost, lasts.searchsorted(lost.tick, side="right"))
                place = ticks.start.searchsorted(lost.tick) * RISK_BINS + lost.bin
                events = sum_by(place, remaining, len(ticks.start) * RISK_BINS)
                sums = with_events(ticks.sums, ticks.tick * RISK_BINS + BIN_OF_CELL[ticks.cell], events)
                parts.append(ticks.with_sums(sums))
            whole = TickTallies.merged(parts)
            pool = lasts.searchsorted(whole.start, side="right")[whole.tick]
            inflation = tables.inflation[pool, BIN_OF_CELL[whole.cell]]
            # A bin that hardly anyone is followed through tells nothing, and would drown the others.
            whole = whole.with_sums(inflated(whole.sums, inflation)).only(inflation <= _MOST_INFLATION)
            if whole.entries:
                found[name] = whole
        return found if ALL in found else {}

    @functools.cached_property
    def _pools(self) -> tuple[Ints, Ints]:
        """The first tick of each pool, and the last tick of each that is full."""
        starts, rows = (each[self._ticks.settled] for each in (self._ticks.start, self._ticks.rows))
        full = rows.cumsum() // _POOL_ROWS + _FIRST_POOLS.searchsorted(rows.cumsum(), side="right")
        is_last = np.diff(full, prepend=0) > 0
        return starts[np.append(True, is_last)[: len(starts)]], starts[is_last]

    def _read(
        self, first: int, start: int, end: int, segments: bool
    ) -> tuple[dict[str, TickTallies], dict[str, FollowUp]]:
        """The censored cells of [start, end), and the follow-up from `first` on."""
        censored = self._reader.tallies(self._version, start, end, segments, CENSORED_TALLIES)
        entries = self._reader.follow_up([self._version], first, end, segments, pending=False)
        return censored, {name: each for (_, name), each in entries.items()}
