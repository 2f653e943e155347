"""When one input has changed suddenly, and when that is over. See docs/methods/drift.md.

The result is the same however the blocks are divided among calls. Times are in microseconds.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.features.codes import BLANK, Codes
from monitor.periods import DAY
from monitor.stats.input_changes.shares import BEYOND, BINS, GAIN, shares
from monitor.util.arrays import Floats, Ints

REFERENCE_BLOCKS = 28
MIN_REFERENCE_BLOCKS = 7
LEARNING_DAYS = 9  # so that a whole week lies between the first and the last
WARY_DAYS = 60
MIN_BAR, MARGIN = 0.5, 0.25
MEMORY = 400 * DAY  # a year, with room for a season that comes late
ACCEPTED_AFTER = 14 * DAY

_AT_ONCE = 512

Kind = Literal["blank", "one_value", "new_values", "shift"]


class Blocks(NamedTuple):
    """Blocks in order of time, with one input's histograms."""

    start: Ints
    end: Ints
    histograms: Codes

    def part(self, first: int, last: int | None = None) -> "Blocks":
        """The blocks in a slice."""
        return Blocks(self.start[first:last], self.end[first:last], self.histograms[first:last])


class Change(NamedTuple):
    """A sudden change. The block that showed it runs from `since` to `found`."""

    kind: Kind
    since: int
    found: int
    mended: int | None = None

    @property
    def end(self) -> int:
        """When it was mended, or else when it is accepted as the new normal."""
        return self.mended or self.found + ACCEPTED_AFTER


@dataclass
class Track:
    """All that the rule remembers of one input.

    The newest block is no part of the reference or the bar of the next, since a break may have begun in it.
    """

    past: Codes = field(default_factory=lambda: np.empty((0, BINS), np.float32))
    """The histograms of the latest sound blocks."""
    peaks: Floats = field(default_factory=lambda: np.empty((3, 0)))
    """The shares of those sound blocks that can still set a bar. `peak_ends` has their times."""
    peak_ends: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    days: list[int] = field(default_factory=list)
    """The first `WARY_DAYS` days on which it had shares."""
    change: Change | None = None
    """The change that is open. `changed` has the latest histograms since."""
    changed: Codes = field(default_factory=lambda: np.empty((0, BINS), np.float32))
    ended: list[Change] = field(default_factory=list)

    @property
    def is_learning(self) -> bool:
        """Whether it has seen too little to fire."""
        return len(self.days) < LEARNING_DAYS or len(self.past) <= MIN_REFERENCE_BLOCKS

    @property
    def bars(self) -> Floats:
        """The bar of each share, from all the peaks."""
        return _bar(self.peaks.max(1, initial=0))

    def for_successor(self, start: int) -> "Track":
        """A copy with no open change, so that a version that begins at `start` is judged for itself."""
        past = self.changed if self.change and self.change.end <= start else self.past
        return Track(past, self.peaks, self.peak_ends, self.days)

    def restart(self) -> None:
        """Forget the reference, and keep the bars. An open change runs until it is accepted."""
        self.ended += filter(None, [self.change])
        self.past, self.change, self.changed = self.past[:0], None, self.changed[:0]

    def follow(self, blocks: Blocks) -> None:
        """Take the next blocks."""
        while len(blocks.end):
            some = blocks.part(0, _AT_ONCE)
            taken = self._while_changed(self.change, some) if self.change else self._while_sound(some)
            blocks = blocks.part(taken)

    def _while_sound(self, blocks: Blocks) -> int:
        """Take blocks up to the first that fires, and return their number."""
        if (wanted := MIN_REFERENCE_BLOCKS + 1 - len(self.past)) > 0:
            self.past = np.vstack([self.past, blocks.histograms[:wanted]])
            return min(wanted, len(blocks.end))
        known, noted, count = len(self.past), len(self.peak_ends), len(blocks.end)
        past = np.vstack([self.past, blocks.histograms])
        found = shares(blocks.histograms, *_references(past, known))
        peaks, ends = np.hstack([self.peaks, found]), np.append(self.peak_ends, blocks.end)
        peak = _largest(peaks, ends.searchsorted(blocks.end - MEMORY), noted + np.arange(count) - 1)
        day = blocks.start // DAY
        days = np.union1d(np.array(self.days, np.int64), day)[:WARY_DAYS]
        age = days.searchsorted(day, side="right")
        # A few weeks do not show how far a restless input can go.
        bars = np.maximum(_bar(peak), 2 * peak * (age < WARY_DAYS))
        fired = np.flatnonzero((found > bars).any(0) & (age >= LEARNING_DAYS))
        sound = count
        if len(fired):
            first = int(fired[0])
            kind = _kind(blocks.histograms[first], found[:, first])
            self.change = Change(kind, int(blocks.start[first]), int(blocks.end[first]))
            self.changed, sound = blocks.histograms[first : first + 1], first
            # The block before may hold the beginning of the break, and would raise the bar for a year.
            past, peaks[:, noted + first - 1] = past[: known + first - 1][-REFERENCE_BLOCKS:], 0
        self.days = days[days <= day[min(sound, count - 1)]].tolist()
        self.past = past[-REFERENCE_BLOCKS - 1 :].copy()
        self._keep_peaks(peaks[:, : noted + sound], ends[: noted + sound])
        return min(sound + 1, count)

    def _while_changed(self, change: Change, blocks: Blocks) -> int:
        """Take blocks until the change is over, and return their number."""
        count = int(blocks.end.searchsorted(change.end, side="right"))
        reference = np.sort(self.past, axis=None)
        found = shares(
            blocks.histograms[:count], np.tile(reference, (count, 1)), np.full(count, len(reference))
        )
        if len(mended := np.flatnonzero((found <= self.bars[:, None] - MARGIN).all(0))):
            count = int(mended[0])
            change = change._replace(mended=int(blocks.end[count]))
        else:
            self.changed = np.vstack([self.changed, blocks.histograms[:count]])[-REFERENCE_BLOCKS - 1 :]
            if count == len(blocks.end):
                return count
            self.past = self.changed
        self.ended.append(change)
        self.change, self.changed = None, self.changed[:0]
        return count

    def _keep_peaks(self, peaks: Floats, ends: Ints) -> None:
        """A share that a later one equals can set no bar. The newest counts for nothing, as it may yet go."""
        later = np.maximum.accumulate(peaks[:, -2::-1], axis=1)[:, ::-1]
        kept = ends >= ends.max(initial=0) - MEMORY
        kept[:-2] &= (peaks[:, :-2] > later[:, 1:]).any(0)
        self.peaks, self.peak_ends = peaks[:, kept], ends[kept]


def _bar(peak: Floats) -> Floats:
    return np.maximum(peak + MARGIN, MIN_BAR)


def _references(past: Codes, known: int) -> tuple[Codes, Ints]:
    """For each histogram after the first `known`: its sorted reference, padded with blanks, and the size."""
    padded = np.append(np.full((REFERENCE_BLOCKS + 1) * BINS, BLANK), past[:-2])
    windows = sliding_window_view(padded, REFERENCE_BLOCKS * BINS)[known * BINS :: BINS]
    return np.sort(windows), np.minimum(np.arange(known, len(past)) - 1, REFERENCE_BLOCKS) * BINS


def _largest(peaks: Floats, first: Ints, last: Ints) -> Floats:
    """The largest of each share in each range of places, or 0 in an empty one."""
    largest = np.maximum.reduceat(peaks, np.column_stack([first, last.clip(0)]).ravel(), axis=1)[:, ::2]
    return np.where(first < last, largest, 0)


def _kind(histogram: Codes, found: Floats) -> Kind:
    if found[GAIN] > MIN_BAR:
        return "blank" if histogram[BINS // 2 - 1] == BLANK else "one_value"
    return "new_values" if found[BEYOND] > MIN_BAR else "shift"
