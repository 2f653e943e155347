"""Dividing a version's samples into blocks and windows, and following each of its inputs through them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from monitor.features.codes import BLANK, SCORE, Codes
from monitor.periods import DAY, Calendar
from monitor.stats.input_changes.rule import Spans, Track
from monitor.stats.input_changes.shares import BINS, histograms
from monitor.summaries.input_sample import BLOCK_ROWS, SLOT, InputSample, in_day_sample, in_slot_sample
from monitor.util.arrays import Bools, Ints

MARGIN = 0.25
SCORE_MARGIN = 0.125  # a score blends many features, and so is steadier than the most restless of them
STEP_ROWS, WINDOW_STEPS = BINS, 3

_LONGEST_WINDOW = 3 * DAY  # a longer one would be slower than the blocks, and reach into its own reference
_PAUSE = 60 * DAY  # nothing is sudden after so long without a prediction


@dataclass
class Input:
    """One input. Its values are sorted within each block or step, so that they make up no rows."""

    track: Track = field(default_factory=Track)
    waiting: Codes = field(default_factory=lambda: np.empty(0, np.float32))
    """The values of days that were too few for a block."""
    recent: Codes = field(default_factory=lambda: np.empty(0, np.float32))
    """The values with which the next window begins."""


@dataclass
class Detector:
    """What has been made of a version's samples before the midnight `through`. Its size is bounded."""

    through: int
    inputs: dict[int, Input] = field(default_factory=dict)
    """By the code of the column."""
    latest_day: int | None = None
    waiting_since: int | None = None
    """The start of the block that is not yet full."""
    recent_slots: Ints = field(default_factory=lambda: np.empty(0, np.int64))

    def watch(self, columns: Collection[int]) -> None:
        """Follow the score and these features, and forget any others."""
        # A new input has no reference until these blanks have left the window.
        blanks = np.full(len(self.recent_slots), BLANK)
        self.inputs = {
            each: self.inputs.get(each) or Input(recent=blanks) for each in sorted({SCORE, *columns})
        }

    def for_successor(self, start: int) -> "Detector":
        """Where a new version begins: with all the bars, and the past of the features alone."""
        inputs = {column: Input(each.track.for_successor()) for column, each in self.inputs.items()}
        inputs[SCORE].track.restart()
        return Detector(start, inputs, self.latest_day)

    def advance(self, sample: InputSample, until: int, days: Calendar) -> None:
        """Take the spans that end by `until`. It can be advanced again only if that is a midnight."""
        sample = sample.only((sample.rows["slot"] >= self.through) & (sample.rows["slot"] < until))
        order = np.lexsort((sample.rows["rank"], sample.rows["slot"]))
        slot, rank = sample.rows["slot"][order], sample.rows["rank"][order]
        table, (day, day_end) = sample.table(list(self.inputs), BLANK)[:, order], days.spans(slot)
        in_blocks, in_windows = in_day_sample(day, rank) & (day_end <= until), in_slot_sample(slot, rank)
        after_pause = np.diff(day, prepend=day[:1] if self.latest_day is None else self.latest_day) > _PAUSE
        for first, last in pairwise(sorted({0, *np.flatnonzero(after_pause).tolist(), len(day)})):
            if after_pause[first]:
                self._restart()
            run = slice(first, last)
            self._follow(table[:, run], slot[run], day[run], day_end[run], in_blocks[run], in_windows[run])
        self.through = until

    def _restart(self) -> None:
        self.waiting_since, self.recent_slots = None, self.recent_slots[:0]
        for column, each in self.inputs.items():
            each.track.restart()
            self.inputs[column] = Input(each.track)

    def _follow(
        self, table: Codes, slot: Ints, day: Ints, day_end: Ints, in_blocks: Bools, in_windows: Bools
    ) -> None:
        self.latest_day = int(day[-1])
        cuts, block_start = self._cut_blocks(day[in_blocks])
        window_start, window_end = self._slide(slot[in_windows])
        start, end = np.append(window_start, block_start), np.append(window_end, day_end[in_blocks][cuts - 1])
        is_block = np.arange(len(end)) >= len(window_end)
        order = end.argsort(kind="stable")
        order = order[(is_block | (end - start <= _LONGEST_WINDOW))[order]]
        for (column, each), values in zip(self.inputs.items(), table, strict=True):
            windows, each.recent = _windows(np.append(each.recent, values[in_windows]))
            # An input that has only now come to be watched has a smaller first block.
            blocks, each.waiting = _blocks(
                np.append(each.waiting, values[in_blocks]), cuts + len(each.waiting)
            )
            spans = Spans(start[order], end[order], is_block[order], np.vstack([windows, blocks])[order])
            each.track.follow(spans, SCORE_MARGIN if column == SCORE else MARGIN)

    def _cut_blocks(self, day: Ints) -> tuple[Ints, Ints]:
        """Where blocks end among these rows, and their starts. Each takes whole days until it is full."""
        cuts, starts, last = [], [], -len(self.inputs[SCORE].waiting)
        days, counts = np.unique(day, return_counts=True)
        for start, cut in zip(days.tolist(), counts.cumsum().tolist(), strict=True):
            since = start if self.waiting_since is None else self.waiting_since
            self.waiting_since = since if cut - last < BLOCK_ROWS else None
            if self.waiting_since is None:
                cuts.append(last := cut)
                starts.append(since)
        return np.array(cuts, np.int64), np.array(starts, np.int64)

    def _slide(self, slot: Ints) -> tuple[Ints, Ints]:
        """The starts and ends of the windows that these rows complete."""
        slot = np.append(self.recent_slots, slot)
        ends = slot[WINDOW_STEPS * STEP_ROWS - 1 :: STEP_ROWS] + SLOT
        self.recent_slots = slot[len(ends) * STEP_ROWS :]
        return slot[::STEP_ROWS][: len(ends)], ends


def _blocks(values: Codes, cuts: Ints) -> tuple[Codes, Codes]:
    """The histograms of the blocks, and the values that wait for the next."""
    return histograms(values, cuts), np.sort(values[cuts.max(initial=0) :])


def _windows(values: Codes) -> tuple[Codes, Codes]:
    """The histograms of the windows, and the values with which the next begins."""
    whole = len(values) // STEP_ROWS
    steps, count = values[: whole * STEP_ROWS].reshape(-1, STEP_ROWS), max(whole - WINDOW_STEPS + 1, 0)
    windows = np.sort(np.hstack([steps[first : first + count] for first in range(WINDOW_STEPS)]))
    recent = np.append(np.sort(steps[count:]), np.sort(values[whole * STEP_ROWS :]))
    return windows[:, WINDOW_STEPS // 2 :: WINDOW_STEPS], recent
