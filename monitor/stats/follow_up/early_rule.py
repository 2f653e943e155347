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


class EarlyRule(NamedTuple):
    """The rules on some cohorts, read on their last `days` days. `ticks_a_year` gives the ticks' length."""

    rule: Rule
    ends: Ints
    ticks_a_year: float
    days: int

    def excess(self, cohorts: Cohorts, curve: EventCurve) -> Strength:
        """The warning of more events than the curve allows by now."""
        return self._warning(self._excess_gains(cohorts, curve.high), np.full(len(_UP_SIZES), 0.08))

    def page(self, cohorts: Cohorts) -> Strength:
        """The page for more events than the whole horizon allows, which needs no curve."""
        gains = self._excess_gains(cohorts, np.ones((GROUPS, len(self.ends))))
        np.minimum(gains, MAX_GAIN * cohorts.spacing[:, None, None], out=gains)
        # Every onset is tried on its own, so each has one tick's share of the budget.
        budget = PAGE_SHARE * self.rule.budget / self.ticks_a_year / len(_UP_SIZES)
        lasting, onset, end = self._worst_run(self._from_onsets(gains), np.log(budget))
        return Strength(lasting, lasting, onset, end)

    def shortfall(self, cohorts: Cohorts, curve: EventCurve) -> Strength:
        """The warning of too few events, in all groups or on one side of a cut."""
        events = cohorts.events.cumsum(axis=2).transpose(0, 2, 1)
        low, high = (expected_so_far(cohorts, each).transpose(0, 2, 1) for each in (curve.low, curve.high))
        w, wp = cohorts.w.sum(axis=1)[:, None], cohorts.wp.sum(axis=1)[:, None]
        all_low, all_high = low.sum(axis=2), high.sum(axis=2)
        allowed = np.minimum(ratio(self.rule.tolerance * w, wp), 1 - 1 / self.rule.oe_tolerance)
        slope_edges = high @ (_SLOPES > 0).T - low @ (_SLOPES < 0).T
        slope_edges += (all_high * ratio(self.rule.tolerance * w, wp))[..., None]
        edges = np.concatenate([(all_low * (allowed - 1))[..., None], slope_edges], axis=2)
        signs = np.vstack([-np.ones(GROUPS), _SLOPES])
        gains = events @ np.log1p(signs.T[..., None] * _SIZES).reshape(GROUPS, -1)
        gains -= (edges[..., None] * _SIZES).reshape(gains.shape)
        gains *= self._damping(cohorts, all_high)[..., None]
        prior = np.repeat([0.4, *[0.2 / len(_SLOPES)] * len(_SLOPES)], len(_SIZES)) / len(_SIZES)
        return self._warning(gains, prior)

    def _excess_gains(self, cohorts: Cohorts, shares: Floats) -> Floats:
        events, expected = cohorts.events.sum(axis=1).cumsum(axis=1), expected_so_far(cohorts, shares).sum(axis=1)
        w, wp = cohorts.w.sum(axis=1)[:, None], cohorts.wp.sum(axis=1)[:, None]
        edge = expected * (1 + np.minimum(ratio(self.rule.tolerance * w, wp), self.rule.oe_tolerance - 1))
        gains = events[..., None] * np.log1p(_UP_SIZES) - edge[..., None] * _UP_SIZES
        return np.asarray(gains * self._damping(cohorts, expected)[..., None])

    def _damping(self, cohorts: Cohorts, expected: Floats) -> Floats:
        """As in the page rule, a tick counts by its cases, and a large one for no more than a fair one."""
        is_filled = cohorts.w.any(axis=1)
        # A tick's own figure alone would favour the stays that an event cuts short.
        usual = ratio((cohorts.scores_per_case * is_filled).cumsum(), is_filled.cumsum() * 1.0)
        share = 1 / np.maximum(cohorts.scores_per_case, usual)[:, None]
        most = MAX_VARIANCE * cohorts.spacing[:, None]
        return np.asarray(share * most / np.maximum(expected * share, most))

    def _warning(self, gains: Floats, prior: Floats) -> Strength:
        widths = np.diff(self.ends, append=self.ends[-1] + 1)
        weights = np.log(np.outer(widths, prior) * WARNINGS_PER_YEAR / self.ticks_a_year)
        sums = self._from_onsets(gains)
        firing = np.log(np.exp((sums + weights).clip(-50, 50)).sum(axis=(1, 2)))
        lasting, onset, end = self._worst_run(sums, weights)
        return Strength(firing, np.maximum(firing, lasting), onset, end)

    @property
    def _older_edges(self) -> Ints:
        """For each step, the age that the ticks which have just got through it are under."""
        return np.append(self.ends[1:], self.ends[-1] + 1)

    def _from_onsets(self, gains: Floats) -> Floats:
        """By day, step and bet: the gains of all the ticks that have got no further than that step."""
        ticks, steps = len(gains), np.arange(len(self.ends))
        before = np.concatenate([np.zeros_like(gains[:1]), gains.cumsum(axis=0)])
        after_day = np.arange(ticks - self.days, ticks)[:, None] + 2
        youngest, oldest = ((after_day - ages).clip(min=0) for ages in (self.ends, self._older_edges))
        return np.asarray((before[youngest, steps] - before[oldest, steps]).cumsum(axis=1))

    def _worst_run(self, sums: Floats, weights: Floats | float) -> tuple[Floats, Ints, Ints]:
        """Its strength, onset and end on each day. Ticks are numbered from the first of those days."""
        days, (_, steps, bets) = np.arange(self.days), sums.shape
        younger = np.concatenate([np.zeros_like(sums[:, :1]), sums[:, :-1]], axis=1)
        runs = (sums - np.minimum.accumulate(younger, axis=1) + weights).reshape(self.days, -1)
        oldest, bet = np.divmod(runs.argmax(axis=1), bets)
        youngest = np.where(np.arange(steps) <= oldest[:, None], younger[days, :, bet], np.inf).argmin(axis=1)
        return runs.max(axis=1), days + 2 - self._older_edges[oldest], days + 2 - self.ends[youngest]


def expected_so_far(cohorts: Cohorts, shares: Floats) -> Floats:
    """By tick, group and step: the events that a calibrated model has by then, if they follow this curve."""
    return np.asarray((cohorts.exposure * np.diff(shares, prepend=0, axis=1)).cumsum(axis=2))
