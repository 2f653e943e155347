"""Summaries by tick, read from the store in long runs and held for the next part that asks.

A query costs as much as ten thousand rows, and most parts of an assessment go over the same ticks.
"""

import bisect
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from monitor.summaries.fates import ALL
from monitor.util.arrays import Ints

_HELD_ENTRIES = 1_000_000
"""Of about 80 bytes each. The latest two runs are held whatever their size, since a stratum may span both."""


class ByTick(Protocol):
    @property
    def start(self) -> Ints: ...

    @property
    def entries(self) -> int: ...

    def between(self, start: int, end: int) -> Self: ...

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self: ...


TicksT = TypeVar("TicksT", bound=ByTick)


class _CachedRange(NamedTuple):
    start: int
    segments: bool
    entries: int


class TickCache(Generic[TicksT]):
    """Run i is the ticks from `edges[i]` to the next edge. Threads may share it.

    Callers go forward in time, so a run is read from the tick that is asked for to its end. Several parts
    look at the last run's ticks since `recent`, so those are read together and with their segments.
    """

    def __init__(
        self, read: Callable[[int, int, bool], dict[str, TicksT]], edges: Sequence[int], recent: int
    ) -> None:
        self._read = read
        self._edges, self._recent = edges, recent
        self._runs: dict[int, tuple[_CachedRange, dict[str, TicksT]]] = {}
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
            if run is None or start < run[0].start or segments > run[0].segments:
                self._make_room()
                found = self._read(start, self._edges[number + 1], segments)
                run = _CachedRange(start, segments, sum(ticks.entries for ticks in found.values())), found
            self._runs[number] = run
        return run[1]

    def _make_room(self) -> None:
        while len(self._runs) > 1 and sum(held.entries for held, _ in self._runs.values()) > _HELD_ENTRIES:
            del self._runs[next(iter(self._runs))]
