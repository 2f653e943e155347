"""Dividing a version's samples into blocks, and following each of its inputs through them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from monitor.features.codes import BLANK, SCORE, Codes
from monitor.periods import DAY, Calendar
from monitor.stats.input_changes.rule import Blocks, Change, Track
from monitor.stats.input_changes.shares import histograms
from monitor.summaries.input_sample import BLOCK_ROWS, SLOT, InputSample, in_day_sample, in_slot_sample
from monitor.util.arrays import Bools, Ints

# Nothing is sudden after so long without a day of predictions, or without a short block.
_DAILY_PAUSE, _SHORT_PAUSE = 60 * DAY, 7 * DAY


@dataclass
class Input:
    """One input, followed through blocks of a day or more, and through the short blocks of heavy traffic."""

    daily: Track = field(default_factory=Track)
    short: Track = field(default_factory=Track)
    waiting: Codes = field(default_factory=lambda: np.empty(0, np.float32))
    """The values of days that were too few for a block. They are sorted, so that they make up no rows."""

    def changes(self) -> Iterator[Change]:
        """Every change, in order. One that both kinds of block saw is given once, as it was first found."""
        every = [*self.daily.ended, *self.short.ended, *filter(None, (self.daily.change, self.short.change))]
        end = None
        for change in sorted(every, key=lambda change: (change.found, -change.since)):
            if end is None or change.since >= end:
                end = change.end
                yield change


@dataclass
class Detector:
    """What has been made of a version's samples before the midnight `through`. Its size is bounded."""

    through: int
    inputs: dict[int, Input] = field(default_factory=dict)
    """By the code of the column."""
    waiting_since: int | None = None
    """The start of the daily block that is not yet full."""
    latest_day: int | None = None
    latest_short: int | None = None
    """The start of the newest short block."""

    def watch(self, columns: Collection[int]) -> None:
        """Follow the score and these features, and forget any others."""
        self.inputs = {column: self.inputs.get(column) or Input() for column in sorted({SCORE, *columns})}

    def for_successor(self, start: int) -> "Detector":
        """Where a new version begins: with the past of the features, and none of the score."""
        inputs = {
            column: Input(each.daily.for_successor(start), each.short.for_successor(start))
            for column, each in self.inputs.items()
            if column != SCORE
        }
        return Detector(start, inputs, None, self.latest_day, self.latest_short)

    def advance(self, sample: InputSample, until: int, days: Calendar) -> None:
        """Take the blocks that end by `until`. It can be advanced again only if that is a midnight."""
        slot, rank = sample.rows["slot"], sample.rows["rank"]
        table, (day, day_end) = sample.table(list(self.inputs), BLANK), days.spans(slot)
        is_new = (slot >= self.through) & (slot < until)

        rows = _in_order(slot, is_new & (day_end <= until) & in_day_sample(day, rank))
        for after_pause, run in _runs(day[rows], self.latest_day, _DAILY_PAUSE):
            if after_pause:
                self._restart_days()
            self._follow_days(table[:, rows[run]], day[rows[run]], day_end[rows[run]])

        rows = _in_order(slot, is_new & in_slot_sample(slot, rank))
        rows, sizes = _short_blocks(rows, slot[rows], day[rows])
        if len(sizes):
            self._follow_short(table[:, rows], slot[rows], sizes)
        self.through = until

    def _restart_days(self) -> None:
        self.waiting_since = None
        for each in self.inputs.values():
            each.daily.restart()
            each.waiting = each.waiting[:0]

    def _follow_short(self, table: Codes, slot: Ints, sizes: Ints) -> None:
        ends = sizes.cumsum()
        start, end = slot[ends - sizes], slot[ends - 1] + SLOT
        runs = list(_runs(start, self.latest_short, _SHORT_PAUSE))
        for each, values in zip(self.inputs.values(), table, strict=True):
            blocks = Blocks(start, end, histograms(values, ends))
            for after_pause, run in runs:
                if after_pause:
                    each.short.restart()
                each.short.follow(blocks.part(run.start, run.stop))
        self.latest_short = int(start[-1])

    def _follow_days(self, table: Codes, day: Ints, day_end: Ints) -> None:
        waiting = len(self.inputs[SCORE].waiting)
        ends = _block_ends(day, waiting)
        starts = [self.waiting_since or day[0], *day[ends[ends < len(day)]]]
        self.waiting_since = int(starts[-1]) if len(starts) > len(ends) else None
        start, end = np.array(starts[: len(ends)], np.int64), day_end[ends - 1]
        for each, new in zip(self.inputs.values(), table, strict=True):
            values = np.append(each.waiting, new)
            # An input that has only now come to be watched has a smaller first block.
            cuts = ends + len(each.waiting)
            each.daily.follow(Blocks(start, end, histograms(values, cuts)))
            each.waiting = np.sort(values[cuts.max(initial=0) :])
        self.latest_day = int(day[-1])


def _runs(times: Ints, latest: int | None, pause: int) -> Iterator[tuple[bool, slice]]:
    """Rising times, cut at each gap of over `pause`. Each run comes with whether it follows such a gap."""
    after_pause = np.diff(times, prepend=times[:1] if latest is None else latest) > pause
    for first, last in pairwise(sorted({0, *np.flatnonzero(after_pause).tolist(), len(times)})):
        yield bool(after_pause[first]), slice(first, last)


def _in_order(slot: Ints, chosen: Bools) -> Ints:
    rows = np.flatnonzero(chosen)
    return rows[slot[rows].argsort(kind="stable")]


def _block_ends(period: Ints, waiting: int = 0) -> Ints:
    """Where the blocks end among rows in order. Each takes whole periods until it has `BLOCK_ROWS` rows."""
    ends, last = [], -waiting
    for end in [*(np.flatnonzero(np.diff(period)) + 1).tolist(), len(period)]:
        if end - last >= BLOCK_ROWS:
            ends.append(last := end)
    return np.array(ends, np.int64)


def _short_blocks(rows: Ints, slot: Ints, day: Ints) -> tuple[Ints, Ints]:
    """The rows that make up short blocks, and the size of each block. What a day has left over is dropped."""
    _, firsts, counts = np.unique(day, return_index=True, return_counts=True)
    used, sizes = [rows[:0]], [rows[:0]]
    for first, count in np.column_stack([firsts, counts])[counts >= BLOCK_ROWS].tolist():
        ends = _block_ends(slot[first : first + count])
        used.append(rows[first : first + ends[-1]])
        sizes.append(np.diff(ends, prepend=0))
    return np.concatenate(used), np.concatenate(sizes)
