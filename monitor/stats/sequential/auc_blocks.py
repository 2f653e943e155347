"""Cutting a run of ticks into blocks that are each large enough to have an AUC."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitor.periods import HOUR
from monitor.stats.calibration.performance import auc
from monitor.stats.sequential.page_rule import Vector
from monitor.summaries.tally import Sums, Tally, TickTallies
from monitor.util.arrays import Floats

_LEAST_CASES = 10  # of events, and of non-events
_LEAST_LENGTH = 23 * HOUR  # a day, even when the clocks change, since the case mix has a daily rhythm


class AucBlock(NamedTuple):
    """The ranking within the ticks of [start, end). Times are in microseconds."""

    start: int
    end: int
    margin: float
    """AUC − 0.5."""
    size: float
    """1 / (1/events + 1/non-events), by which it is averaged with others."""
    effective_size: float
    """The same in independent cases, which allows for weights and for repeated scores."""
    is_constant: bool
    """Whether all its scores are alike."""


@dataclass
class OpenBlock:
    """The ticks since the last block closed. It can be pickled or be a field of a pydantic model."""

    start: int | None = None
    class_sums: Vector = field(default_factory=lambda: np.zeros(6))
    """A row of `_class_sums`, added up."""
    cells: Vector = field(default_factory=lambda: np.zeros(0))
    """Their tally, flat: the cells, and then each of the sums."""

    def update(self, ticks: TickTallies, min_count: int) -> Iterator[AucBlock]:
        """Move over the next ticks, and give each block that closes. One has at least `min_count` cases."""
        edges, taken = ticks.tick.searchsorted(np.arange(len(ticks.start) + 1)).tolist(), 0
        each_tick = zip(ticks.start.tolist(), ticks.end.tolist(), _class_sums(ticks), strict=True)
        for tick, (start, end, sums) in enumerate(each_tick):
            self.start = start if self.start is None else self.start
            self.class_sums = self.class_sums + sums
            if end - self.start < _LEAST_LENGTH:
                continue
            events, weight, squares, non_events, other_weight, other_squares = self.class_sums.tolist()
            cases = weight**2 / (squares or 1), other_weight**2 / (other_squares or 1)
            if min(cases) < _LEAST_CASES or sum(cases) < min_count:
                continue
            tally = self._with(ticks, slice(edges[taken], edges[tick + 1]))
            area, sizes = auc(tally), (_size(events, non_events), _size(*cases))
            assert area is not None
            yield AucBlock(self.start, end, area - 0.5, *sizes, is_constant=len(tally.cell) == 1)
            self.start, self.class_sums, self.cells, taken = None, np.zeros(6), np.zeros(0), tick + 1
        rest = self._with(ticks, slice(edges[taken], None))
        self.cells = np.concatenate([rest.cell, *rest.sums], dtype=np.float64)

    def _with(self, ticks: TickTallies, entries: slice) -> Tally:
        """The tally of what is held, and of these entries."""
        tally = Tally.gather(ticks.cell[entries], ticks.sums.take(entries))
        if not len(self.cells):
            return tally
        cell, *sums = self.cells.reshape(1 + len(Sums._fields), -1)
        return Tally(cell.astype(np.int64), Sums(*sums)) + tally


def _size(events: float, non_events: float) -> float:
    return 1 / (1 / events + 1 / non_events)


def _class_sums(ticks: TickTallies) -> Floats:
    """A row for each tick: the count, Σw and Σw²m of its events, and then those of its non-events.

    A tally does not split Σw²m by outcome, so both classes of a cell are taken to share its design effect.
    """
    sums = ticks.sums
    design_effect = sums.ww * sums.rows / sums.w**2
    columns = (
        column
        for count, weight in ((sums.events, sums.wy), (sums.rows - sums.events, sums.w - sums.wy))
        for column in (count, weight * (count > 0), weight**2 / np.maximum(count, 1) * design_effect)
    )
    return np.column_stack([np.bincount(ticks.tick, column, len(ticks.start)) for column in columns])
