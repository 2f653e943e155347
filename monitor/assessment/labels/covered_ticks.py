"""The ticks that a map may be fitted on. One fitted on a leaky outcome feed would learn the leak."""

from collections.abc import Iterator

import numpy as np

from monitor.assessment.history.view import History
from monitor.assessment.labels.coverage import CoverageGate
from monitor.summaries.fates import ALL
from monitor.summaries.tally import TickTallies


class CoveredTicks:
    """The settled ticks of [start, end) whose labels are complete enough for the page rule."""

    def __init__(self, history: History, start: int, end: int) -> None:
        self._history, self._start, self._end = history, start, end
        self._gate = CoverageGate(start)
        fates = history.fates(start, end)[ALL]
        admitted = self._gate.update(fates, history) if len(fates.start) else np.zeros(0, np.bool_)
        self._starts, self._admitted = fates.start, admitted

    def __iter__(self) -> Iterator[TickTallies]:
        """Their tallies, a bounded number of ticks at a time."""
        for block in self._history.blocks(self._start, self._end):
            ticks = block[ALL]
            is_admitted = self._admitted[self._starts.searchsorted(ticks.start)]
            if is_admitted.any():
                yield ticks.take(is_admitted)

    def explain(self, shortage: str) -> str:
        """Add to a complaint of too little data why ticks were left out, if they were."""
        if not self._gate.ticks_without_evidence:
            return shortage
        cause = self._gate.coverage(self._history.settings).reason or ""
        left_out = f"{self._gate.ticks_without_evidence:,} ticks are left out for missing labels"
        return f"{shortage}. {left_out}. {cause}".rstrip(". ")
