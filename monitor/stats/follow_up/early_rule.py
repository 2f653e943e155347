"""Early evidence: bets that the events so far, among ticks that have not matured, are out of tolerance.

A bet has a sign s for each group of risk, and a size λ. A tick that has had O events so far gains

    G = Σ_groups O·ln(1 + λs) − λ·edge

where the edge is the most that Σ s·O can be expected to be within tolerance. A fault begins with some tick's
predictions, so gains are summed from each possible onset. docs/methods/early-evidence.md has the details.
"""

from typing import NamedTuple

import numpy as np

from monitor.stats.follow_up.event_curve import GROUPS, EventCurve
from monitor.stats.follow_up.triangle import Cohorts
from monitor.stats.sequential.page_rule import MAX_GAIN, MAX_VARIANCE, Rule
from monitor.util.arrays import Floats, Ints, ratio

PAGE_SHARE = 0.1
"""The early page's share of the budget of false pages. The settled rule has the rest."""
WARNINGS_PER_YEAR = 0.5
"""The budget of warnings for a model at the very edge of tolerance. A calibrated one stays far below it."""

_UP_SIZES = np.array([0.1, 0.2, 0.4, 0.8, 1.6])
_SIZES = np.array([0.1, 0.2, 0.35, 0.55])
_CUTS = np.where(np.arange(1, GROUPS)[:, None] <= np.arange(GROUPS), 1.0, -1.0)
_SLOPES = np.vstack([_CUTS, -_CUTS])


class Strength(NamedTuple):
    """The evidence at the end of each day, as a logarithm. A rule fires at 0. Ticks are given by number."""

    firing: Floats
    lasting: Floats
    """That of the worst run of ticks, which need not reach to the present."""
    onset: Ints
    end: Ints
    """The first tick of that run, and the one after its last."""


class EarlyRule:
    """The rules on some cohorts, read on their last `days` days. `ticks_a_year` gives the ticks' length.

    On each day, the ticks that have just got through a step make a block. Arrays of cells are by row and
    step, and hold for each step only the ticks that are in its block on one of the days.
    """

    def __init__(self, rule: Rule, cohorts: Cohorts, ends: Ints, ticks_a_year: float, days: int) -> None:
        self._rule, self.cohorts, self._ends, self._ticks_a_year = rule, cohorts, ends, ticks_a_year
        self._days, self._steps, ticks = np.arange(days), np.arange(len(ends)), len(cohorts.w)
        self._widths = np.diff(ends, append=ends[-1] + 1)
        tick = ticks - days + 2 - ends - self._widths + np.arange(days + self._widths.max())[:, None]
        self._tick, self._exists = tick.clip(0, ticks - 1), (tick >= 0) & (tick < ticks)
        self._events = self._cells(cohorts.events.cumsum(axis=2))
        self._tolerance = ratio(rule.tolerance * cohorts.w.sum(axis=1), cohorts.wp.sum(axis=1))[self._tick]
        """The tolerance on ECE, as a share of the expected events."""
        is_filled = cohorts.w.any(axis=1)
        # A tick's own figure alone would favour the stays that an event cuts short.
        usual = ratio((cohorts.scores_per_case * is_filled).cumsum(), is_filled.cumsum() * 1.0)
        self._share = self._exists / np.maximum(cohorts.scores_per_case, usual)[self._tick]

    def excess(self, curve: EventCurve) -> Strength:
        """The warning of more events than the curve allows by now."""
        expected = self._cells(expected_so_far(self.cohorts, curve.high)).sum(axis=2)
        return self._warning(self._excess_gains(expected), np.full(len(_UP_SIZES), 0.4 / len(_UP_SIZES)))

    def page(self) -> Strength:
        """The page for more events than the whole horizon allows, which needs no curve."""
        gains = self._excess_gains(self.cohorts.wp.sum(axis=1)[self._tick])
        np.minimum(gains, MAX_GAIN * self.cohorts.spacing[self._tick, None], out=gains)
        # Every onset is tried on its own, so each has one tick's share of the budget.
        budget = PAGE_SHARE * self._rule.budget / self._ticks_a_year / len(_UP_SIZES)
        lasting, onset, end = self._worst_run(self._from_onsets(gains), np.log(budget))
        return Strength(lasting, lasting, onset, end)

    def shortfall(self, curve: EventCurve) -> Strength:
        """The warning of too few events, in all groups or on one side of a cut."""
        low, high = (self._cells(expected_so_far(self.cohorts, each)) for each in (curve.low, curve.high))
        all_low, all_high = low.sum(axis=2), high.sum(axis=2)
        allowed = np.minimum(self._tolerance, 1 - 1 / self._rule.oe_tolerance)
        slope_edges = high @ (_SLOPES > 0).T - low @ (_SLOPES < 0).T + (all_high * self._tolerance)[..., None]
        edges = np.concatenate([(all_low * (allowed - 1))[..., None], slope_edges], axis=2)
        signs = np.vstack([-np.ones(GROUPS), _SLOPES])
        gains = self._events @ np.log1p(signs.T[..., None] * _SIZES).reshape(GROUPS, -1)
        gains -= (edges[..., None] * _SIZES).reshape(gains.shape)
        prior = np.repeat([0.4, *[0.2 / len(_SLOPES)] * len(_SLOPES)], len(_SIZES)) / len(_SIZES)
        return self._warning(gains * self._damping(all_high), prior)

    def _cells(self, by_tick: Floats) -> Floats:
        """By row, step and group, from an array by tick, group and step."""
        return np.asarray(by_tick[self._tick, :, self._steps])

    def _excess_gains(self, expected: Floats) -> Floats:
        edge = expected * (1 + np.minimum(self._tolerance, self._rule.oe_tolerance - 1))
        gains = self._events.sum(axis=2)[..., None] * np.log1p(_UP_SIZES) - edge[..., None] * _UP_SIZES
        return np.asarray(gains * self._damping(expected))

    def _damping(self, expected: Floats) -> Floats:
        """As in the page rule, a tick counts by its cases, and a large one for no more than a fair one."""
        most = MAX_VARIANCE * self.cohorts.spacing[self._tick]
        return np.asarray(self._share * most / np.maximum(expected * self._share, most))[..., None]

    def _warning(self, gains: Floats, prior: Floats) -> Strength:
        # Each onset has its share of a year's budget, or of all the onsets' if they span more than a year.
        onsets = self._by_block(self._exists.astype(np.float64))
        onsets /= np.maximum(onsets.sum(axis=1, keepdims=True), self._ticks_a_year)
        weights = np.log(WARNINGS_PER_YEAR * onsets + 1e-30)[..., None] + np.log(prior)
        sums = self._from_onsets(gains)
        firing = np.log(np.exp((sums + weights).clip(-50, 50)).sum(axis=(1, 2)))
        return Strength(firing, *self._worst_run(sums, weights))

    def _by_block(self, cells: Floats) -> Floats:
        before = np.concatenate([np.zeros_like(cells[:1]), cells.cumsum(axis=0)])
        return np.asarray(before[self._days[:, None] + self._widths, self._steps] - before[: len(self._days)])

    def _from_onsets(self, gains: Floats) -> Floats:
        """By day, step and bet: the gains of all the ticks that have got no further than that step."""
        return self._by_block(gains).cumsum(axis=1)

    def _worst_run(self, sums: Floats, weights: Floats | float) -> tuple[Floats, Ints, Ints]:
        """Its strength, onset and end on each day. Ticks are numbered from the first of those days."""
        days, younger = self._days, np.concatenate([np.zeros_like(sums[:, :1]), sums[:, :-1]], axis=1)
        runs = (sums - np.minimum.accumulate(younger, axis=1) + weights).reshape(len(days), -1)
        oldest, bet = np.divmod(runs.argmax(axis=1), sums.shape[2])
        youngest = np.where(self._steps <= oldest[:, None], younger[days, :, bet], np.inf).argmin(axis=1)
        onset = days + 2 - self._ends[oldest] - self._widths[oldest]
        return runs.max(axis=1), onset, days + 2 - self._ends[youngest]


def expected_so_far(cohorts: Cohorts, shares: Floats) -> Floats:
    """By tick, group and step: the events that a calibrated model has by then, if they follow this curve."""
    return np.asarray((cohorts.exposure * np.diff(shares, prepend=0, axis=1)).cumsum(axis=2))
