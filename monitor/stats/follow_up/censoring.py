"""Allowing for censoring, by crediting each censored case with the risk that it still ran.

That risk is estimated from the cases of its bin that were followed further. Summed over a bin, the result is
the Kaplan-Meier estimate (Efron, 1967), or with competing events that of Aalen and Johansen.
"""

from typing import NamedTuple

import numpy as np

from monitor.summaries.follow_up import RISK_BINS, Entry, FollowUp
from monitor.summaries.tally import Sums
from monitor.util.arrays import Bools, Floats, Ints, ratio, sum_by

_LARGEST_INFLATION = 100


class LifeTables(NamedTuple):
    """One life table for each of some pools of ticks, and each bin of risk."""

    ends: Ints
    is_known: Bools
    """Whether the pool has cases in the bin."""
    remaining: Floats
    """The risk of an event by the horizon, for a case that has got through 0, 1, 2 or more steps."""
    inflation: Floats
    """Greenwood's variance of the bin's risk, over what it would be with no censoring."""

    @classmethod
    def of(cls, entries: FollowUp, pool: Ints, pools: int, ends: Ints) -> "LifeTables":
        """`pool` numbers the pool of each entry, from 0 up to `pools`."""
        steps, place = len(ends), pool * RISK_BINS + entries.bin

        def total(kind: Entry, values: Floats, step: Ints | int = 0, width: int = 1) -> Floats:
            sums = np.bincount(
                place * width + step, values * (entries.kind == kind), pools * RISK_BINS * width
            )
            return sums.reshape(pools, RISK_BINS, width).astype(np.float64)

        rows, w, wp = (
            total(Entry.ENTERED, each) - total(Entry.UNLABELLED, each)
            for each in (entries.rows, entries.w, entries.wp)
        )
        events, competing = (
            total(kind, entries.w, entries.step(ends), steps) for kind in (Entry.EVENT, Entry.COMPETING)
        )
        censored = total(Entry.CENSORED, entries.w, entries.steps_survived(ends), steps + 1)[..., :-1]
        ended = events + competing
        at_risk = np.maximum(w - (ended + censored).cumsum(axis=2) + ended, 0)

        # Where nobody was followed so far, the model's own risk stands in, which is no evidence either way.
        modelled = _risk_within(ratio(wp, w), np.diff(ends, prepend=0) / ends[-1])
        unit = np.maximum(ratio(w, rows), 1e-200)
        # Cases that are filed as censored at a step's start were at risk for up to half of it. If all were,
        # as when a study ends, the few events of that time must not pass for a hazard of 1.
        exposed = np.maximum(at_risk, ended + censored / 4) + 1e-9 * unit
        hazard = (events + 1e-9 * unit * modelled) / exposed
        survival = np.maximum(1 - hazard - competing / exposed, 0)
        remaining = np.zeros((pools, RISK_BINS, steps + 1))
        for step in reversed(range(steps)):
            remaining[..., step] = hazard[..., step] + survival[..., step] * remaining[..., step + 1]

        uncensored = (1 - ratio(censored, at_risk + censored)).cumprod(axis=2)
        uncensored = np.maximum(uncensored, 1 / rows.clip(1, _LARGEST_INFLATION))
        smoothed = ((events + unit * modelled) / (at_risk + 2 * unit)).clip(1e-12, 0.99)
        terms = smoothed / (1 - smoothed).cumprod(axis=2).clip(min=1e-6)
        inflation = 1 + np.average(1 / uncensored - 1, axis=2, weights=terms)
        return cls(ends, rows[..., 0] > 0, remaining, inflation)

    def remaining_events(self, censored: FollowUp, pool: Ints) -> Floats:
        """The events that each entry of censored cases would still have had, by its pool's table."""
        steps = censored.steps_survived(self.ends)
        left = 1 - np.append(0, self.ends)[steps] / self.ends[-1]
        modelled = _risk_within(censored.wp / censored.w, left)
        is_known = self.is_known[pool, censored.bin]
        return censored.w * np.where(is_known, self.remaining[pool, censored.bin, steps], modelled)


def _risk_within(risk: Floats, share: Floats) -> Floats:
    """The risk in a share of the horizon, at a steady hazard."""
    return np.asarray(1 - (1 - risk.clip(0, 1)) ** share)


def with_events(censored: Sums, place: Ints, events: Floats) -> Sums:
    """Cells of censored cases, with the `events` of each place shared among its cells by predicted risk."""
    expected, weight = (sum_by(place, each, len(events)) for each in (censored.wp, censored.w))
    share = np.where(expected[place] > 0, ratio(censored.wp, expected[place]), censored.w / weight[place])
    wy = np.minimum(events[place] * share, censored.w)
    return censored._replace(wy=wy, wpy=wy * censored.wp / censored.w)


def inflated(sums: Sums, inflation: Floats) -> Sums:
    """Sums that count as fewer cases, and so give wider intervals and less evidence."""
    return sums._replace(ww=sums.ww * inflation, pairs=sums.pairs * inflation)
