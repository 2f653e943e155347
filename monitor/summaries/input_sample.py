"""Samples of a version's inputs by day and by quarter hour, which merge and ignore order and duplicates.

As in a reservoir, the rows of lowest rank are kept. Each day keeps `BLOCK_ROWS` of them. Each slot keeps its
lowest, and up to `SLOT_ROWS` among the lowest sixteenth of all ranks. So the slots grow with the traffic, and
nobody has to know it beforehand.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from monitor.periods import HOUR, Calendar
from monitor.summaries.reservoir import lowest
from monitor.util.arrays import Bools, Hashes, Ints

BLOCK_ROWS, SLOT_ROWS = 64, 16
SLOT = HOUR // 4

ROW = np.dtype([("slot", "<i8"), ("rank", "<u8"), ("cells", "<i4")])
"""The start of a row's slot, its rank, and the number of its cells."""
CELL = np.dtype([("column", "<u4"), ("value", "<f4")])
"""A name and a value, as `features/codes.py` gives them."""

_SLOT_RANKS = 2**64 // 16
_RANK_BITS = 34  # of a sort key, whose other bits can number the slots of 15,000 years


def slots_of(times: Ints, days: Calendar) -> Ints:
    """The start of each time's slot."""
    day = days.spans(times)[0]
    return np.asarray(day + (times - day) // SLOT * SLOT)


def in_day_sample(day: Ints, rank: Hashes) -> Bools:
    """Which rows are in the samples of their days, given the starts of those."""
    return _lowest(day, rank, BLOCK_ROWS)


def in_slot_sample(slot: Ints, rank: Hashes) -> Bools:
    """Which rows are in the samples of their slots."""
    is_low = rank < _SLOT_RANKS
    chosen = _lowest(slot, rank, 1)
    chosen[is_low] = _lowest(slot[is_low], rank[is_low], SLOT_ROWS)
    return chosen


def _lowest(period: Ints, rank: Hashes, count: int) -> Bools:
    """Which rows have one of the `count` lowest distinct ranks of their period."""
    if len(rank) <= count:
        return np.ones(len(rank), bool)
    number = (period - period.min()) // SLOT
    keys = number << _RANK_BITS | (rank >> 64 - _RANK_BITS).astype(np.int64)
    ordered = np.sort(keys)
    ordered = ordered[np.concatenate(([True], ordered[1:] > ordered[:-1]))]
    # The lowest key of each period that has `count` others below it.
    too_high = ordered[count:][ordered[count:] >> _RANK_BITS == ordered[:-count] >> _RANK_BITS]
    bars = np.concatenate((too_high, [2**63 - 1]))
    return np.asarray(keys < bars[bars.searchsorted(number << _RANK_BITS)])


@dataclass(frozen=True)
class InputSample:
    """Sampled rows, and the cells of one row after another. Rows need not have the same columns."""

    rows: NDArray[np.void]
    cells: NDArray[np.void]

    @classmethod
    def joined(cls, parts: Sequence["InputSample"]) -> "InputSample":
        """All the parts' rows, in order. Of a prediction that is there twice, the last stays."""
        rows = np.frombuffer(b"".join(part.rows.data for part in parts), ROW)
        cells = np.frombuffer(b"".join(part.cells.data for part in parts), CELL)
        is_last = np.zeros(len(rows), bool)
        is_last[lowest(rows["rank"], len(rows))] = True
        return cls(rows, cells).only(is_last)

    def only(self, kept: Bools) -> "InputSample":
        """The rows in a mask."""
        if kept.all():
            return self
        cells = self.cells.view(np.uint64)[kept.repeat(self.rows["cells"])]  # far quicker than records
        return InputSample(self.rows[kept], cells.view(CELL))

    def table(self, columns: Sequence[int], blank: np.float32) -> NDArray[np.float32]:
        """The values of some columns, given in rising order, with shape (columns, rows)."""
        table = np.full((len(columns) + 1, len(self.rows)), blank, np.float32)
        known, given = np.array([*columns, 0], np.uint32), np.ascontiguousarray(self.cells["column"])
        place = known[:-1].searchsorted(given)
        place[known[place] != given] = len(columns)
        table[place, np.arange(len(self.rows)).repeat(self.rows["cells"])] = self.cells["value"]
        return table[:-1]

    def to_bytes(self) -> bytes:
        """The form in which it is encrypted and stored."""
        return b"".join([len(self.rows).to_bytes(4), self.rows.data, self.cells.data])

    @classmethod
    def from_bytes(cls, stored: bytes) -> "InputSample":
        """The sample that `to_bytes` was given."""
        rows = np.frombuffer(stored, ROW, int.from_bytes(stored[:4]), 4)
        return cls(rows, np.frombuffer(stored, CELL, offset=4 + rows.nbytes))
