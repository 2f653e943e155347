"""What a model's ECE would have been, had it been recalibrated at certain dates or on each page.

Times are in microseconds. Here a tick belongs to the moment at which it ends, so a stretch of time is (start,
end].
"""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from monitor.periods import YEAR
from monitor.stats.calibration.ece import BINS, equal_edges
from monitor.stats.recalibration.fit import enough_to_fit, fit_map, rescored
from monitor.stats.recalibration.map import MapCurve
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.stats.sequential.page_rule import Evidence, Firing, Rule
from monitor.summaries.tally import EDGES, Tally, TickTallies, cell_of
from monitor.util.arrays import Floats, Ints

WINDOW = 2 * YEAR
"""How much of the past a refit uses, in microseconds."""

_MIDDLES = (EDGES[:-1] + EDGES[1:]) / 2


class Refit(NamedTuple):
    """A recalibration in a backtest: the map, and the time at which it comes into use."""

    at: int
    curve: MapCurve


class Backtest:
    """A version's history, on which schedules of refits can be tried. Call `read` first.

    It keeps a tally for each stretch between `edges`, so that memory does not grow with the number of ticks.
    `dates` are those at which a schedule may refit. A label is known `delay_us` after its tick ends.
    """

    def __init__(self, edges: Iterable[int], dates: Iterable[int], delay_us: int) -> None:
        self._edges = sorted({*edges, *(date - lag for date in dates for lag in (0, delay_us))})
        self._delay_us = delay_us
        self._ends: list[int] = []
        self._tallies: list[Tally] = []

    def read(self, blocks: Iterable[TickTallies], rule: Rule) -> list[Refit]:
        """Take in all the ticks, and give the refits of a team that answers each page.

        It fits from the page's onset, as `recalibrate` does, or on two years if that leaves too little.
        After a refit the rule starts afresh on the recalibrated scores, as it would for a new version.
        """
        refits: list[Refit] = []
        evidence, resumes = Evidence(), None
        for ticks in blocks:
            while len(ticks.start):
                if resumes is not None and ticks.end[0] <= resumes:  # predictions that the old map scored
                    ticks = self._add(ticks, resumes)
                    continue
                scored = _rescored(ticks, refits[-1].curve) if refits else ticks
                changes = rule.update(evidence, BinnedTicks.of(scored))
                page = next((change for change in changes if isinstance(change, Firing)), None)
                onset = page.onset if page else evidence.onset  # its page may come in a later block
                if ticks.start[0] < onset <= ticks.start[-1]:
                    ticks = self._add(ticks, onset)
                ticks = self._add(ticks, page.at if page else int(ticks.end[-1]))
                if page:
                    evidence, resumes = Evidence(), page.at + self._delay_us
                    refits += self.refits([resumes], page.onset) or self.refits([resumes])
        return refits

    def refits(self, dates: Iterable[int], onset: int | None = None) -> list[Refit]:
        """Platt's map on the labels known at each date. A date at which none can be fitted is passed over."""
        refits = []
        for date in dates:
            known = date - self._delay_us
            window = Tally.total(self._tallies[self._between(max(known - WINDOW, onset or -math.inf), known)])
            if enough_to_fit(window.sums.size):
                curve = fit_map("platt", window)
                refits += [] if isinstance(curve, str) else [Refit(date, curve)]
        return refits

    def periods(self, ends: Iterable[int], cases: int) -> list[slice]:
        """The stretches up to each of `ends`, joined until they hold `cases`. The last takes what is left."""
        before = np.cumsum([0, *(tally.sums.size.cases for tally in self._tallies)])
        cuts = [0]
        for end in ends:
            cut = bisect.bisect_right(self._ends, end)
            if before[cut] - before[cuts[-1]] >= cases:
                cuts.append(cut)
        cuts[-1] = len(self._ends)
        return [slice(*pair) for pair in itertools.pairwise(cuts)]

    def ece(self, refits: Sequence[Refit], periods: Sequence[slice]) -> Floats:
        """The ECE of each period, every prediction going through the map that was then in use."""
        dates, edges = [refit.at for refit in refits], equal_edges()[1:-1]
        gaps, weights = [], []
        for end, tally in zip(self._ends, self._tallies, strict=True):
            sums = tally.sums
            risk = np.maximum(sums.wp / sums.w, EDGES[tally.cell])  # rounding must not change a score's bin
            if made := bisect.bisect_left(dates, end):
                risk = refits[made - 1].curve(risk)
            gaps.append(np.bincount(edges.searchsorted(risk, side="right"), sums.wy - sums.w * risk, BINS))
            weights.append(sums.w.sum())
        return np.array([np.abs(np.sum(gaps[part], axis=0)).sum() / sum(weights[part]) for part in periods])

    def _between(self, start: float, end: int) -> slice:
        return slice(bisect.bisect_right(self._ends, start), bisect.bisect_right(self._ends, end))

    def _add(self, ticks: TickTallies, through: int) -> TickTallies:
        """Store the ticks that end by `through`, as a tally for each stretch, and return the other ticks."""
        inner = slice(bisect.bisect_left(self._edges, ticks.end[0]), bisect.bisect_left(self._edges, through))
        for edge in [*self._edges[inner], through]:
            done, ticks = _split(ticks, edge)
            if len(done.start):
                self._ends.append(int(done.end[-1]))
                self._tallies.append(done.total())
        return ticks


def drift_dates(ends: Iterable[int], mmd2: Iterable[float], threshold: float) -> Iterator[int]:
    """The `ends` at which a team would refit, if it did so whenever the features drifted from its last fit.

    That is when MMD² against the cohort of the latest refit passes `threshold`, but `mmd2` is against the
    fixed reference. MMD is a distance, so that between two cohorts is at least the difference of theirs to
    the reference, and equal to it while the features keep moving one way.

    >>> list(drift_dates([1, 2, 3, 4, 5], [0.5, 1.5, 4, 6, 0.5], threshold=1))
    [2, 4, 5]
    """
    calibrated_at = 0.0
    for end, square in zip(ends, mmd2, strict=True):
        distance = max(square, 0) ** 0.5
        if (distance - calibrated_at) ** 2 > threshold:
            calibrated_at = distance
            yield end


def mean_difference(first: Floats, second: Floats) -> tuple[float, tuple[float, float]]:
    """The mean of first − second, with its paired 95% t interval. One period gives an interval of NaN."""
    difference = first - second
    mean, periods = float(difference.mean()), len(difference)
    margin = float(stdtrit(periods - 1, 0.975) * difference.std(ddof=1) / periods**0.5)
    return mean, (mean - margin, mean + margin)


def _split(ticks: TickTallies, time: int) -> tuple[TickTallies, TickTallies]:
    """The ticks that end by `time`, and the others."""
    bounds: Ints = np.append(ticks.start, np.iinfo(np.int64).max)
    pivot = bounds[ticks.end.searchsorted(time, side="right")]
    return ticks.between(bounds[0], pivot), ticks.between(pivot, bounds[-1])


def _rescored(ticks: TickTallies, curve: MapCurve) -> TickTallies:
    """The ticks under a map. Scoring each cell once, at its middle, is exact enough for the page rule."""
    risks = curve(_MIDDLES)
    sums = rescored(ticks.sums, risks[ticks.cell])
    return TickTallies(ticks.start, ticks.end, ticks.tick, cell_of(risks)[ticks.cell], sums)
