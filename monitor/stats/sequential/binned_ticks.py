"""The page rule's input: the sums of each tick, on the coarse cells that its bets use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.stats.sequential.bets import CELL_EDGES, RULE_CELLS
from monitor.summaries.tally import TickTallies, bin_of_cells
from monitor.util.arrays import Bools, Floats, Ints

EVERY_CELL = np.ones(RULE_CELLS)  # a product with this is the quickest sum of short rows
_CELL_OF_GRID = bin_of_cells(CELL_EDGES)


class BinnedTicks(NamedTuple):
    """The rule's input: the fields of `Sums`, with a row for each tick and a column for each rule cell.

    The cells are those of `CELL_EDGES`. `start` and `end` give each tick's bounds in microseconds.
    """

    start: Ints
    end: Ints
    rows: Floats
    w: Floats
    wy: Floats
    wp: Floats
    wpp: Floats
    wpy: Floats
    pairs: Floats

    @classmethod
    def of(cls, ticks: TickTallies) -> "BinnedTicks":
        """Add up the fine cells of each tick's tally into the rule's cells."""
        sums, shape = ticks.sums, (len(ticks.start), RULE_CELLS)
        place = ticks.tick * RULE_CELLS + _CELL_OF_GRID[ticks.cell]
        columns = sums.rows, sums.w, sums.wy, sums.wp, sums.wpp, sums.wpy, sums.pairs
        binned = (np.bincount(place, column, shape[0] * RULE_CELLS).reshape(shape) for column in columns)
        return cls(ticks.start, ticks.end, *(column.astype(np.float64, copy=False) for column in binned))

    @classmethod
    def pooled(cls, parts: Sequence["BinnedTicks"]) -> "BinnedTicks":
        """Several versions' ticks as one stream. Those that score side by side may share their cases, so each
        tick counts for no more cases than its largest version has.
        """
        whole = cls._make(map(np.concatenate, zip(*parts, strict=True)))
        whole = whole.take(whole.start.argsort(kind="stable"))
        start, firsts = np.unique(whole.start, return_index=True)
        if len(start) == len(whole.start):
            return whole
        summed = cls(start, whole.end[firsts], *(np.add.reduceat(column, firsts) for column in whole[2:]))
        overlap = summed.rows @ EVERY_CELL / np.maximum.reduceat(whole.rows @ EVERY_CELL, firsts)
        return summed._replace(pairs=summed.pairs * overlap[:, None])

    def take(self, ticks: Ints | Bools | slice) -> "BinnedTicks":
        """Only the ticks that an index, a mask or a slice selects."""
        return BinnedTicks._make(column[ticks] for column in self)

    @property
    def scores_per_case(self) -> Floats:
        """By how much each tick's rows overstate the number of independent cases."""
        return np.asarray(np.maximum(self.pairs @ EVERY_CELL, 1) / np.maximum(self.rows @ EVERY_CELL, 1))

    def by_outcome(self) -> Floats:
        """A row for each tick, as `Shape.payoffs` takes it: Σwy, Σwpy, Σw(1 − y) and Σwp(1 − y) by cell."""
        sums = np.stack([self.wy, self.wpy, self.w - self.wy, self.wp - self.wpy], -1)
        return sums.reshape(-1, 4 * RULE_CELLS)

    def totals(self) -> Floats:
        """The cases of every cell over all the ticks, then Σw, Σwy and Σwp likewise, in one flat array."""
        cases = self.rows / self.scores_per_case[:, None]
        return np.concatenate([column.sum(axis=0) for column in (cases, self.w, self.wy, self.wp)])

    def within(self, low: float, high: float) -> "BinnedTicks":
        """Only the predictions in [low, high)."""
        inside = (CELL_EDGES[:-1] >= low) & (CELL_EDGES[:-1] < high)
        return BinnedTicks(self.start, self.end, *(column * inside for column in self[2:]))
