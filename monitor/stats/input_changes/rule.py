"""When one input has changed suddenly, and when that is over. See docs/methods/drift.md.

The result is the same however the spans are divided among calls. Times are in microseconds.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from monitor.features.codes import BLANK, Codes
from monitor.periods import DAY
from monitor.stats.input_changes.bars import MIN_BAR, Bars
from monitor.stats.input_changes.shares import BEYOND, BINS, GAIN, shares
from monitor.util.arrays import Bools, Floats, Ints

REFERENCE_BLOCKS, MIN_REFERENCE_BLOCKS = 28, 2
ACCEPTED_AFTER = 14 * DAY

_AT_ONCE = 2048

Kind = Literal["blank", "one_value", "new_values", "shift"]


class Spans(NamedTuple):
    """Blocks and windows in order of their ends, with one input's histograms."""

    start: Ints
    end: Ints
    is_block: Bools
    histograms: Codes

    def only(self, which: slice | Bools) -> "Spans":
        """Some of them."""
        return Spans(self.start[which], self.end[which], self.is_block[which], self.histograms[which])


class Change(NamedTuple):
    """A sudden change. The span that showed it runs from `since` to `found`.

    `end` is when it was mended, or else when it is accepted as the new normal.
    """

    kind: Kind
    since: int
    found: int
    end: int


@dataclass(frozen=True)
class Open:
    """A change that is not over. A span of the kind that found it mends it, if no share passes `limits`."""

    change: Change
    by_block: bool
    limits: Floats
    blocks: Codes
    """The histograms of the latest blocks since."""
    is_inherited: bool = False
    """Whether an earlier version found it, and no span of this one has shown it yet."""


@dataclass
class Track:
    """All that the rule remembers of one input.

    The newest block is no part of the reference, since a break may have begun in it.
    """

    past: Codes = field(default_factory=lambda: np.empty((0, BINS), np.float32))
    """The histograms of the latest sound blocks."""
    bars: Bars = field(default_factory=Bars)
    open: Open | None = None
    ended: list[Change] = field(default_factory=list)
    mended_at: int | None = None
    """The end of the last change. Spans that begin before it may hold broken rows."""

    @property
    def is_learning(self) -> bool:
        """Whether it has seen too little to fire."""
        return self.bars.is_learning or len(self.past) <= MIN_REFERENCE_BLOCKS

    @property
    def changes(self) -> list[Change]:
        """Every change, in order."""
        return self.ended + ([self.open.change] if self.open and not self.open.is_inherited else [])

    def for_successor(self) -> "Track":
        """A copy for a new version. An open change keeps its end, or weekly releases would never reach it."""
        return Track(self.past, self.bars, self.open and replace(self.open, is_inherited=True))

    def restart(self) -> None:
        """Forget the reference, and keep the bars. An open change runs until it is accepted."""
        self.ended, self.past, self.open = self.changes, self.past[:0], None

    def follow(self, spans: Spans, margin: float) -> None:
        """Take the next spans. A share must pass its largest past value by `margin`."""
        while len(spans.end):
            some = spans.only(slice(_AT_ONCE))
            if self.mended_at is not None and (is_mixed := spans.start < self.mended_at).any():
                spans = spans.only(~is_mixed)
            elif self.open:
                spans = spans.only(slice(self._while_changed(self.open, some), None))
            elif len(self.past) <= MIN_REFERENCE_BLOCKS:
                spans = spans.only(slice(self._take_first_block(some), None))
            else:
                spans = spans.only(slice(self._while_sound(some, margin), None))

    def _take_first_block(self, spans: Spans) -> int:
        first = np.flatnonzero(spans.is_block)[:1]
        self._remember(spans.histograms[first])
        return int(first[0]) + 1 if len(first) else len(spans.end)

    def _while_sound(self, spans: Spans, margin: float) -> int:
        """Take spans up to the first that fires, and return their number."""
        is_block = spans.is_block
        references = _references(self.past, spans.histograms[is_block])
        found = shares(spans.histograms, *references, is_block.cumsum() - is_block)
        bars, learned = self.bars.follow(found, spans.end, is_block, margin)
        if not len(fired := np.flatnonzero((found > bars).any(0))):
            self.bars = learned
            self._remember(spans.histograms[is_block])
            return len(is_block)
        first = int(fired[0])
        sound = spans.only(slice(first))
        self._remember(sound.histograms[sound.is_block])
        _, learned = self.bars.follow(found[:, :first], sound.end, sound.is_block, margin)
        # The newest block may hold the beginning of the break, and would raise the bars for a year.
        self.past, self.bars = self.past[:-1], learned.without_newest()
        shown, bar, end = found[:, first], bars[:, first], int(spans.end[first])
        kind = _kind(spans.histograms[first], shown)
        change = Change(kind, int(spans.start[first]), end, end + ACCEPTED_AFTER)
        self.open = Open(change, bool(is_block[first]), np.where(shown > bar, bar / 2, bar), self.past[:0])
        return first + 1

    def _while_changed(self, state: Open, spans: Spans) -> int:
        """Take spans until the change is over, and return their number."""
        change, count = state.change, int(spans.end.searchsorted(state.change.end, side="right"))
        due = spans.only(slice(count))
        judged = np.flatnonzero(due.is_block == state.by_block)
        reference = np.sort(self.past, axis=None)[None]
        found = shares(due.histograms[judged], reference, np.array([reference.size]), 0 * judged)
        is_sound = np.asarray((found <= state.limits[:, None]).all(0))
        if state.is_inherited and len(judged) and not is_sound[0]:
            change = change._replace(since=int(due.start[judged[0]]), found=int(due.end[judged[0]]))
            state = replace(state, is_inherited=False)
        if is_sound.any():
            count = int(judged[is_sound.argmax()]) + 1
            change = change._replace(end=int(due.end[count - 1]))
        else:
            blocks = np.vstack([state.blocks, due.histograms[due.is_block]])[-REFERENCE_BLOCKS - 1 :]
            if count == len(spans.end):
                self.open = replace(state, change=change, blocks=blocks)
                return count
            self.past = blocks[1:]  # the first may hold rows from before the change
        self.ended += [] if state.is_inherited else [change]
        self.open, self.mended_at = None, change.end
        return count

    def _remember(self, histograms: Codes) -> None:
        self.past = np.vstack([self.past, histograms])[-REFERENCE_BLOCKS - 1 :].copy()


def _references(past: Codes, blocks: Codes) -> tuple[Codes, Ints]:
    """The sorted reference before each block and after the last, padded with blanks, and its size."""
    known, every = len(past), np.vstack([past, blocks])
    padded = np.append(np.full((REFERENCE_BLOCKS + 1) * BINS, BLANK), every[:-1])
    windows = sliding_window_view(padded, REFERENCE_BLOCKS * BINS)[known * BINS :: BINS]
    return np.sort(windows), np.minimum(np.arange(known - 1, len(every)), REFERENCE_BLOCKS) * BINS


def _kind(histogram: Codes, found: Floats) -> Kind:
    if found[GAIN] > MIN_BAR:
        return "blank" if histogram[BINS // 2] == BLANK else "one_value"
    return "new_values" if found[BEYOND] > MIN_BAR else "shift"
