"""One version's summaries, as the parts of the assessment read them."""

import copy
import functools
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from monitor.assessment.base import Result
from monitor.assessment.history.feed_outages import ticks_hit_by_outage
from monitor.assessment.history.result_cache import ResultCache
from monitor.assessment.history.tick_cache import TickCache
from monitor.config import Settings
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import NO_TICKS, SamplePeriod, SettledTicks, Ticks, Version
from monitor.periods import SECOND, YEAR, Calendar, sample_unit
from monitor.summaries.fates import ALL
from monitor.summaries.reservoir import Reservoir
from monitor.summaries.tally import Tally, TickTallies
from monitor.util.arrays import Ints

ResultT = TypeVar("ResultT", bound=Result)

_BLOCK_TICKS = 128, 512  # the fewest and the most
_BLOCK_ROWS = 100_000
_RUN_ROWS = 250_000
_PERIODS_AT_ONCE = 12


class StratumSpan(NamedTuple):
    """A stratum that holds predictions."""

    start: int
    end: int
    closed: bool
    revision: int
    """Changes whenever one of its tallies does."""


class History:
    """A view that lasts for one assessment. It reads lazily, and gives no tally from before `developed`."""

    def __init__(
        self, reader: SummaryReader, version: Version, settings: Settings, memory: ResultCache
    ) -> None:
        self._reader = reader
        self.memory = memory
        self.version = version
        self.shared = settings
        self.settings = settings.of(version.model)
        if Calendar(self.settings.stratum).length < Calendar(version.tick).length:
            self.settings = self.settings.model_copy(update={"stratum": version.tick})
        self.calendar = Calendar(self.settings.stratum, settings.timezone)
        self.tick_calendar = Calendar(version.tick, settings.timezone)
        self.developed = version.developed
        self.start = self.tick_calendar.span(self.developed)[0]
        """The start of the first tick that counts."""
        self._reservoirs: dict[int, Reservoir] = {}

    def release(self) -> None:
        """Let go of what has been read."""
        self._reservoirs = {}
        for shelf in ("_tallies", "_fates"):
            vars(self).pop(shelf, None)

    def at(self, version: Version) -> "History":
        """The same summaries under newer clocks."""
        later = copy.copy(self)
        later.version = version
        return later

    @functools.cached_property
    def ticks(self) -> Ticks:
        return self._reader.ticks(self.version, self.start)

    @functools.cached_property
    def strata(self) -> list[StratumSpan]:
        starts, ends = self.calendar.spans(self.ticks.start)
        _, firsts = np.unique(starts, return_index=True)
        through = self.version.settled_through
        return [
            StratumSpan(start, end, through is not None and end <= through, self.revision(start, end))
            for start, end in zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)
        ]

    @functools.cached_property
    def settled_end(self) -> int | None:
        """The end of the newest settled tick that holds predictions."""
        ends = self.ticks.end[self.ticks.settled]
        return int(ends[-1]) if len(ends) else None

    @functools.cached_property
    def hit_by_outage(self) -> Ints:
        """The starts of the ticks that lost events to a silence of the outcome feed."""
        return self.ticks.start[ticks_hit_by_outage(self._reader, self.version, self.settings, self.ticks)]

    def revision(self, start: int, end: int) -> int:
        """A number that changes whenever a tick in [start, end) settles, is restated or is silenced."""
        newest = self.ticks.revision[slice(*self.ticks.start.searchsorted([start, end]))].max(initial=0)
        silent = self.hit_by_outage[slice(*self.hit_by_outage.searchsorted([start, end]))]
        return int(newest) + (zlib.crc32(silent.tobytes()) << 64)

    def blocks(self, start: int, end: int, *, segments: bool = False) -> Iterator[dict[str, TickTallies]]:
        """The settled ticks that start in [start, end), a bounded number at a time, by segment.

        The key `ALL` holds every row. A tick with no labelled row is left out.
        """
        inside = slice(*self.ticks.start.searchsorted([start, end]))
        starts, rows = (
            each[inside][self.ticks.settled[inside]] for each in (self.ticks.start, self.ticks.rows)
        )
        size = int(np.clip(_BLOCK_ROWS // rows.max(initial=1), *_BLOCK_TICKS))
        for first in range(0, len(starts), size):
            block = starts[first : first + size]
            if tallies := self._tallies.between(int(block[0]), int(block[-1]) + 1, segments):
                yield tallies

    def totals(self, start: int, end: int, *, segments: bool = False) -> dict[str, Tally]:
        """One tally for each segment over [start, end). `ALL` is always there."""
        totals: dict[str, Tally] = {}
        for block in self.blocks(start, end, segments=segments):
            for segment, tallies in block.items():
                total = tallies.total()
                totals[segment] = totals[segment] + total if segment in totals else total
        return totals or {ALL: Tally.total([])}

    def fates(self, start: int, end: int, *, segments: bool = False) -> dict[str, SettledTicks]:
        """What became of the predictions of each settled tick in [start, end). `ALL` is always there."""
        return self._fates.between(start, end, segments) or {ALL: NO_TICKS}

    @functools.cached_property
    def _tallies(self) -> TickCache[TickTallies]:
        return TickCache(functools.partial(self._reader.tallies, self.version), *self._runs())

    @functools.cached_property
    def _fates(self) -> TickCache[SettledTicks]:
        return TickCache(functools.partial(self._reader.fates, self.version), *self._runs())

    def _runs(self) -> tuple[list[int], int]:
        """The edges of the runs in which ticks are read, and a time before the latest stratum-length."""
        starts, end = self.ticks.start[self.ticks.settled], self.settled_end or self.start
        size = max(_RUN_ROWS // int(self.ticks.rows.max(initial=1)), _BLOCK_TICKS[0])
        return [*starts[::size].tolist(), end], end - self.calendar.length * 11 // 10

    def age(self, ticks: SettledTicks) -> float | None:
        """t: the mean time of the labelled predictions in these ticks, in years since `developed`."""
        labelled = ticks.fates.labelled
        if not labelled.any():
            return None
        elapsed = (ticks.start - self.developed).astype(np.float64) @ labelled + ticks.seconds.sum() * SECOND
        return float(elapsed / labelled.sum() / YEAR)

    @functools.cached_property
    def sample_periods(self) -> list[SamplePeriod]:
        """In order, with those before `developed` and without the strays'."""
        return self._reader.sample_periods(self.version)

    def reservoir(self, period: SamplePeriod) -> Reservoir:
        """Callers go forward in time, so the next few are read with it."""
        if period.start not in self._reservoirs:
            end = period.start + _PERIODS_AT_ONCE * Calendar(sample_unit(self.settings)).length
            self._reservoirs = self._reader.reservoirs(self.version, period.start, end)
        return self._reservoirs.get(period.start) or Reservoir.total([])

    def reference(self) -> tuple[Reservoir, int]:
        """The sampled rows of the feature reference, and the time at which it ends."""
        return self._reader.reference(self.version)

    def cached(
        self, name: str, stamp: object, kind: type[ResultT], compute: Callable[[], ResultT]
    ) -> ResultT:
        """Compute once for each value of `stamp`, whose repr must tell all the data that it rests on.

        The result outlives a restart, but not a change of the settings, `developed` or the program.
        """
        known = self.recall(name, kind, stamp)
        return self.remember(name, compute(), stamp) if known is None else known

    def recall(self, name: str, kind: type[ResultT], stamp: object = None) -> ResultT | None:
        """The two halves of `cached`, for a checkpoint that says itself whether it still holds."""
        return self.memory.recall(name, kind, repr((self.developed, stamp)))

    def remember(self, name: str, result: ResultT, stamp: object = None) -> ResultT:
        return self.memory.remember(name, result, repr((self.developed, stamp)))

    def kept(self, name: str, kind: type[ResultT]) -> ResultT | None:
        """A result that outlives its data. Its JSON is stored data: later releases must read it."""
        return self.memory.kept(name, kind)

    def keep(self, name: str, result: ResultT) -> ResultT:
        return self.memory.keep(name, result)
