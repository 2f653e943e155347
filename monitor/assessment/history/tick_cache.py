"""Summaries by tick, read from the store in long runs and held for the next analysis that needs them.

A query costs as much as ten thousand rows, and most analyses go over the same ticks.
"""

import bisect
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from monitor.summaries.fates import ALL
from monitor.util.arrays import Ints

_HELD_ENTRIES = 1_000_000
"""The limit on entries, which are of about 80 bytes each.

The latest two runs are held whatever their size, since a stratum may span both.
"""


class ByTick(Protocol):
    """Summaries of some ticks in order, which can be cut and joined by time."""

    @property
    def start(self) -> Ints:
        """The start of each tick, in microseconds."""

    @property
    def entries(self) -> int:
        """Its size, which counts toward the cache's limit."""

    def between(self, start: int, end: int) -> Self:
        """Only the ticks that start in [start, end)."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One run of ticks from several, which are given in order of time."""


TicksT = TypeVar("TicksT", bound=ByTick)


class _CachedRange(NamedTuple, Generic[TicksT]):
    """What has been read of one run: its ticks from `start` on, with their segments or without."""

    start: int
    segments: bool
    entries: int
    ticks: dict[str, TicksT]


class TickCache(Generic[TicksT]):
    """Holds runs of ticks, of which run i reaches from `edges[i]` to the next edge. Threads may share it.

    Callers go forward in time, so a run is read from the tick that is wanted to its end. Several analyses
    read the last run's ticks since `recent`, so those are read together and with their segments.
    """

    def __init__(
        self, read: Callable[[int, int, bool], dict[str, TicksT]], edges: Sequence[int], recent: int
    ) -> None:
        self._read = read
        self._edges, self._recent = edges, recent
        self._runs: dict[int, _CachedRange[TicksT]] = {}
        self._busy = threading.Lock()

    def between(self, start: int, end: int, segments: bool) -> dict[str, TicksT]:
        """The ticks that start in [start, end), for each segment that has some."""
        parts: dict[str, list[TicksT]] = defaultdict(list)
        first = max(bisect.bisect_right(self._edges, start) - 1, 0)
        for number in range(first, min(bisect.bisect_left(self._edges, end), len(self._edges) - 1)):
            for name, ticks in self._run(number, start, segments).items():
                if (segments or name == ALL) and len((part := ticks.between(start, end)).start):
                    parts[name].append(part)
        return {
            name: each[0].joined(each) if len(each) > 1 else each[0] for name, each in sorted(parts.items())
        }

    def _run(self, number: int, start: int, segments: bool) -> dict[str, TicksT]:
        segments = segments or (start >= self._recent and number == len(self._edges) - 2)
        start = max(self._edges[number], min(start, self._recent))
        with self._busy:
            run = self._runs.pop(number, None)
            if run is None or start < run.start or segments > run.segments:
                self._make_room()
                found = self._read(start, self._edges[number + 1], segments)
                run = _CachedRange(start, segments, sum(ticks.entries for ticks in found.values()), found)
            self._runs[number] = run
        return run.ticks

    def _make_room(self) -> None:
        while len(self._runs) > 1 and sum(held.entries for held in self._runs.values()) > _HELD_ENTRIES:
            del self._runs[next(iter(self._runs))]
