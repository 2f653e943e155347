"""Tallies: sums over a fixed grid of probabilities, from which every calibration statistic comes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from monitor.errors import UsageError
from monitor.util.arrays import Bools, Floats, Ints, ratio, sum_by


def _grid() -> Floats:
    # Multiples of 1/1200 hold the edges of 10, 15, 20, 30 and 60 equal bins exactly.
    # Steps of 0.01 in logit keep the ranking of rare outcomes; the cuts are the page rule's.
    tail = (1 / (1 + np.exp(np.arange(230, 1201) / 100))).round(12)
    return np.unique(np.concatenate([np.arange(1201) / 1200, tail, 1 - tail, [0.0003, 0.001, 0.003]]))


EDGES = _grid()
"""Cell i is [EDGES[i], EDGES[i + 1]), and the last includes 1. Stored tallies depend on this grid."""
CELLS = len(EDGES) - 1


def cell_of(probability: Floats) -> Ints:
    """The cell of the grid that holds each probability."""
    return EDGES[1:-1].searchsorted(probability, side="right")


def checked_rows(
    probability: ArrayLike, outcome: ArrayLike, weight: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    """The three as arrays of floats of one shape. A value out of range raises a UsageError."""
    p, y, w = np.broadcast_arrays(*(np.asarray(x, np.float64) for x in (probability, outcome, weight)))
    if not (((p >= 0) & (p <= 1)).all() and ((y == 0) | (y == 1)).all() and ((w > 0) & (w < np.inf)).all()):
        raise UsageError("probabilities must lie in [0, 1], outcomes be 0 or 1, and weights be positive")
    return p, y, w


class Size(NamedTuple):
    """How much data there is, when the scores that an id gets within a horizon count as about one case.

    Thresholds on the amount of data go by these. Where no id repeats, they are the rows and the events.
    """

    cases: int
    events: int


class Sums(NamedTuple):
    """Arrays of one shape, each summed over rows with weight w, probability p and outcome y.

    A name lists the factors of its sum, so `wpy` is Σwpy. `rows` and `events` are counts without weights.

    Scores of one id within a horizon largely share their outcome. So each row has a count m of the ordered
    pairs that it forms with itself and with such earlier scores, which is 1 for a lone score.
    """

    rows: Floats
    events: Floats
    w: Floats
    ww: Floats
    """Σw²m. Times p(1 − p), it bounds the variance of Σwy."""
    wy: Floats
    wp: Floats
    wpp: Floats
    wpy: Floats
    pairs: Floats
    """Σm."""

    @classmethod
    def of_rows(cls, p: Floats, y: Floats, w: Floats, m: Ints | int = 1) -> Self:
        """An entry for each row, with nothing added up yet."""
        ones, wp = np.ones_like(p), w * p
        return cls(ones, y, w, w * w * m, w * y, wp, wp * p, wp * y, ones * m)

    @property
    def cases(self) -> Floats:
        """For each entry, the number of independent rows that would tell as much: rows² / pairs."""
        return self.rows**2 / np.maximum(self.pairs, 1)

    @property
    def rows_by_outcome(self) -> Floats:
        """For each entry, the rows that bear `wy`, and then those that bear the rest of `w`.

        A censored row is partly an event: it adds to `wy`, and not to `events`. Where that could be mistaken
        for heavy events, the rows are divided as their weight is.
        """
        is_even = (self.events == 0) | (self.w == self.rows)
        events = np.where(is_even, self.wy * ratio(self.rows, self.w), self.events).clip(0, self.rows)
        return np.array([events, self.rows - events])

    @property
    def size(self) -> "Size":
        """The cases and events of all the entries together, rounded up. Both are 0 without rows."""
        rows = float(self.rows.sum())
        share = rows / max(float(self.pairs.sum()), 1)
        return Size(math.ceil(rows * share), math.ceil(self.events.sum() * share))

    def take(self, index: Ints | Bools | slice) -> "Sums":
        """Only the entries that an index, a mask or a slice selects."""
        return Sums(*[column[index] for column in self])

    def grouped(self, group: Ints, groups: int) -> "Sums":
        """Add up the entries by their `group`, a number below `groups`. An empty group has sums of 0."""
        return Sums(*[sum_by(group, column, groups) for column in self])


def bin_of_cells(edges: Floats) -> Ints:
    """The bin of each cell of the grid. Bins are closed on the left, and exact where the edges lie on it."""
    return edges[1:-1].searchsorted(EDGES[:-1], side="right")


@dataclass(frozen=True)
class Tally:
    """Labelled predictions, summed by cell of the grid. Only occupied cells are listed, in rising order.

    >>> tally = Tally.of([0.1, 0.1, 0.7], [0, 1, 1])
    >>> (tally + tally).sums.events
    array([2., 2.])
    """

    cell: Ints
    sums: Sums

    @classmethod
    def of(cls, probability: ArrayLike, outcome: ArrayLike, weight: ArrayLike = 1) -> "Tally":
        """Tally some rows, after checking them with `checked_rows`."""
        p, y, w = checked_rows(probability, outcome, weight)
        return cls.gather(cell_of(p), Sums.of_rows(p, y, w))

    @classmethod
    def gather(cls, cell: Ints, sums: Sums) -> "Tally":
        """Add up the entries that share a cell."""
        occupied = np.flatnonzero(np.bincount(cell) > 0)
        place = np.zeros(CELLS, np.int64)
        place[occupied] = np.arange(len(occupied))
        return cls(occupied, sums.grouped(place[cell], len(occupied)))

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        """The tally of all their rows together. It is empty if there are none."""
        parts = [_EMPTY, *tallies]
        sums = Sums(*map(np.concatenate, zip(*(part.sums for part in parts), strict=True)))
        return cls.gather(np.concatenate([part.cell for part in parts]), sums)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally.total([self, other])

    @property
    def rows(self) -> int:
        """The number of labelled predictions, without weights."""
        return int(self.sums.rows.sum())

    @property
    def events(self) -> int:
        """How many of them had the event, without weights."""
        return int(self.sums.events.sum())

    def within(self, low: float, high: float) -> "Tally":
        """The cells that start in [low, high)."""
        inside = (EDGES[self.cell] >= low) & (EDGES[self.cell] < high)
        return Tally(self.cell[inside], self.sums.take(inside))


_EMPTY = Tally.of([], [])


@dataclass(frozen=True)
class TickTallies:
    """One tally for each of a run of ticks. Entry j of `sums` is cell `cell[j]` of tick number `tick[j]`.

    `start` and `end` give each tick's bounds in microseconds, and `tick` indexes them.
    """

    start: Ints
    end: Ints
    tick: Ints  # rising
    cell: Ints
    sums: Sums

    def between(self, start: int, end: int) -> "TickTallies":
        """The ticks that start in [start, end)."""
        first, last = self.start.searchsorted([start, end])
        entries = slice(*self.tick.searchsorted([first, last]))
        ticks = slice(first, last)
        return TickTallies(
            self.start[ticks],
            self.end[ticks],
            self.tick[entries] - first,
            self.cell[entries],
            self.sums.take(entries),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One run from one or more runs that follow each other in time."""
        firsts = np.cumsum([0, *(len(part.start) for part in parts[:-1])])
        columns = (
            (part.start, part.end, part.tick + first, part.cell, *part.sums)
            for part, first in zip(parts, firsts, strict=True)
        )
        start, end, tick, cell, *sums = map(np.concatenate, zip(*columns, strict=True))
        return cls(start, end, tick, cell, Sums(*sums))

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        """One run from one or more that may share ticks. A cell can then have several entries in a tick."""
        if len(parts) == 1:
            return parts[0]
        whole = cls.joined(parts)
        start, first, number = np.unique(whole.start, return_index=True, return_inverse=True)
        order = number[whole.tick].argsort(kind="stable")
        return cls(
            start, whole.end[first], number[whole.tick[order]], whole.cell[order], whole.sums.take(order)
        )

    def with_sums(self, sums: Sums) -> "TickTallies":
        """The same entries with other sums."""
        return replace(self, sums=sums)

    @property
    def entries(self) -> int:
        """The number of occupied cells over all the ticks, which is a measure of the memory in use."""
        return len(self.cell)

    def total(self) -> Tally:
        """The tally of all the ticks together."""
        return Tally.gather(self.cell, self.sums)

    def less(self, part: "TickTallies") -> "TickTallies":
        """Without some of its own rows. Each tick's cells must be distinct and rise."""
        places = (self.tick * CELLS + self.cell).searchsorted(
            self.start.searchsorted(part.start)[part.tick] * CELLS + part.cell
        )
        rest = np.array(self.sums)
        rest[:, places] -= part.sums
        return self.with_sums(Sums(*rest.clip(min=0))).only(Sums(*rest).rows > 0)

    def only(self, kept: Bools) -> "TickTallies":
        """Only the entries that the mask keeps, and the ticks that still have one."""
        if kept.all():
            return self
        ticks, tick = np.unique(self.tick[kept], return_inverse=True)
        return TickTallies(self.start[ticks], self.end[ticks], tick, self.cell[kept], self.sums.take(kept))

    def take(self, kept: Bools) -> "TickTallies":
        """Only the ticks that the mask keeps, numbered anew."""
        if kept.all():
            return self
        entries = kept[self.tick]
        tick = (kept.cumsum() - 1)[self.tick[entries]]
        return TickTallies(
            self.start[kept], self.end[kept], tick, self.cell[entries], self.sums.take(entries)
        )
