"""The bars that one input's shares must pass, set by its own past. See docs/methods/drift.md."""

from dataclasses import dataclass, field, replace

import numpy as np

from monitor.periods import DAY
from monitor.util.arrays import Bools, Floats, Ints

MIN_BAR = 0.5
LEARNING_BLOCKS = 8  # a whole week, and the newest
WARY_BLOCKS = 60
MEMORY = 400 * DAY  # a year, with room for a season that comes late

_WARY_OFFSET = 1.25  # so that wariness lifts only a bar above 0.625
_UNSEEN = -1.0


@dataclass(frozen=True)
class Bars:
    """The largest shares in each sound block's time, with shape (blocks, 2, 3): of its windows, and its own.

    The newest block sets no bar, since a break may have begun in it.
    """

    peaks: Floats = field(default_factory=lambda: np.zeros((1, 2, 3)))
    ends: Ints = field(default_factory=lambda: np.array([-(2**62)]))
    current: Floats = field(default_factory=lambda: np.full((2, 3), _UNSEEN))
    """The peaks since the newest block."""
    ages: Ints = field(default_factory=lambda: np.zeros(2, np.int64))
    """How many blocks have had the shares of windows, and their own."""

    @property
    def is_learning(self) -> bool:
        """Whether no span can fire yet."""
        return bool(self.ages.max() < LEARNING_BLOCKS)

    def is_volatile(self, margin: float) -> bool:
        """Whether some share of a block can no longer pass its bar."""
        return bool(self.peaks[:, 1].max() + margin >= 1)

    def without_newest(self) -> "Bars":
        """As if the newest block, and the windows since, had not moved."""
        return replace(self, peaks=np.vstack([self.peaks[:-1], np.zeros((1, 2, 3))]), current=Bars().current)

    def follow(self, found: Floats, end: Ints, is_block: Bools, margin: float) -> tuple[Floats, "Bars"]:
        """The bars for the shares of the next spans, with shape (3, spans), and what is learned from them."""
        number, kind = is_block.cumsum() - is_block, is_block.astype(np.int64)
        new = np.full((kind.sum() + 1, 2, 3), _UNSEEN)
        new[0] = self.current
        firsts = np.flatnonzero(np.diff(2 * number + kind, prepend=-1))
        places = number[firsts], kind[firsts]
        new[places] = np.maximum(new[places], np.maximum.reduceat(found, firsts, axis=1).T)
        peaks, ends = np.vstack([self.peaks, new[:-1]]), np.append(self.ends, end[is_block])
        ages = np.vstack([self.ages, new[:-1, :, 0] > _UNSEEN]).cumsum(0)

        newest = np.arange(len(self.ends) - 1, len(ends))
        peak, age = _largest(peaks, ends.searchsorted(ends[newest] - MEMORY), newest), ages[..., None]
        # A few weeks do not show how far a restless input can go.
        bars = np.maximum(peak + margin, np.where(age < WARY_BLOCKS, 3 * (peak + margin) - _WARY_OFFSET, 0))
        bars = np.where(age < LEARNING_BLOCKS, np.inf, bars.clip(MIN_BAR))
        kept = _can_set_a_bar(peaks, ends)
        return bars[number, kind].T, Bars(peaks[kept], ends[kept], new[-1], ages[-1])


def _largest(peaks: Floats, first: Ints, last: Ints) -> Floats:
    """The largest peaks in each range of places, or 0 in an empty one."""
    by_share = np.ascontiguousarray(peaks.T)
    largest = np.maximum.reduceat(by_share, np.column_stack([first, last]).ravel(), axis=2)[..., ::2]
    return np.where(first < last, largest, 0).T


def _can_set_a_bar(peaks: Floats, ends: Ints) -> Bools:
    """A peak that a later one equals sets none. The newest counts for nothing, as it may yet go."""
    later = np.maximum.accumulate(peaks[-2::-1])[::-1]
    kept: Bools = ends >= ends[-1] - MEMORY
    kept[:-2] &= (peaks[:-2] > later[1:]).any((1, 2))
    return kept
