"""The event curve F: the share of a horizon's events that have happened by each age."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitor.stats.follow_up.triangle import GROUP_CUTS, Cohorts
from monitor.stats.sequential.page_rule import Vector
from monitor.util.arrays import Floats, Ints, ratio

GROUPS = len(GROUP_CUTS) + 1

_Z = 2
_POOLED_EVENTS = 20  # what the pooled curve counts for in that of each group
_FEW_TICKS = 8
_HALF_LIFE_EVENTS = 2000
_FASTEST_FADING = 0.6  # in one lesson, so that heavy traffic still remembers many weeks
_HIGHEST_RISKS = np.array([*GROUP_CUTS, 0.9])[:, None]


class EventCurve(NamedTuple):
    """F by group of risk and step, with a band around it."""

    low: Floats
    middle: Floats
    high: Floats

    @classmethod
    def banded(cls, low: Floats, middle: Floats, high: Floats) -> "EventCurve":
        """With each part made to rise from 0 to 1. A part may be given once for all groups."""
        parts = np.array([np.broadcast_to(each, (GROUPS, each.shape[-1])) for each in (low, middle, high)])
        parts[..., -1] = 1
        return cls(*np.maximum.accumulate(parts.clip(0, 1), axis=2))

    @classmethod
    def unknown(cls, steps: int) -> "EventCurve":
        """The band that always holds: it can prove an excess, and never a shortfall."""
        return cls.banded(np.zeros(steps), np.ones(steps), np.ones(steps))

    @classmethod
    def declared(cls, ages: Floats, shares: Floats, ends: Ints, slack: float) -> "EventCurve":
        """From the shares at some ages, in ticks. Events may come `slack` ticks sooner or later."""
        low, middle, high = (np.interp(ends - 0.5 + shift, ages, shares) for shift in (-slack, 0, slack))
        # If the shares are those of the hazard, a high risk uses up its cases and so has its events sooner.
        return cls.banded(low, middle, (1 - (1 - _HIGHEST_RISKS) ** high) / _HIGHEST_RISKS)

    def allowing_for(self, coverage: float) -> "EventCurve":
        """For a feed that labels only this share of the cases, and so may lack as many events."""
        return self._replace(low=self.low * coverage)


@dataclass
class Lessons:
    """Fading sums over settled ticks, in cases, from which the curve is learned."""

    by_group: Vector = field(default_factory=lambda: np.zeros(0))
    """The events and the exposure, by group and step."""
    moments: Vector = field(default_factory=lambda: np.zeros(0))
    """By step, with c a tick's events so far and n all its events: Σc, Σc² and Σcn."""
    ticks: float = 0
    unlabelled: float = 0
    """The exposure that never got a label."""

    @property
    def events(self) -> float:
        """How many events it rests on."""
        return float(self.moments.reshape(3, -1)[0, -1]) if len(self.moments) else 0

    def add(self, cohorts: Cohorts) -> None:
        """Learn from some more ticks."""
        share = 1 / cohorts.scores_per_case
        so_far = (cohorts.events.sum(axis=1) * share[:, None]).cumsum(axis=1)
        by_group = np.ravel([np.tensordot(share, each, 1) for each in (cohorts.events, cohorts.exposure)])
        moments = np.ravel([so_far.sum(axis=0), (so_far**2).sum(axis=0), so_far[:, -1] @ so_far])
        fading = max(0.5 ** (so_far[:, -1].sum() / _HALF_LIFE_EVENTS), _FASTEST_FADING)
        self.by_group = by_group + (fading * self.by_group if len(self.by_group) else 0)
        self.moments = moments + (fading * self.moments if len(self.moments) else 0)
        self.unlabelled = fading * self.unlabelled + float(share @ cohorts.unlabelled.sum(axis=1))
        self.ticks = fading * self.ticks + int((so_far[:, -1] > 0).sum())

    def curve(self) -> EventCurve:
        """The curve, in a band that allows for chance and for how much ticks differ. It needs an event."""
        events, exposure = self.by_group.reshape(2, GROUPS, -1)
        # As if none had been censored.
        seen = (events * np.maximum(ratio(exposure[:, :1], exposure), 1)).cumsum(axis=1)
        pooled = seen.sum(axis=0) / seen[:, -1].sum()
        middle = (seen + _POOLED_EVENTS * pooled) / (seen[:, -1:] + _POOLED_EVENTS)
        # Wilson's interval. The groups' errors average out in any bet, so each takes the size of all.
        shift = _Z**2 / self.events / 2
        reach = np.sqrt(shift * (2 * middle * (1 - middle).clip(min=0) + shift))
        low, high = ((middle + shift + side * reach) / (1 + 2 * shift) for side in (-1, 1))
        # A few ticks cannot show that a cluster of events may fall into the step beside its usual one.
        by_step = np.diff(middle, prepend=0, append=1) * min(_FEW_TICKS / self.ticks, 1)
        low, high, spread = low - by_step[:, :-1], high + by_step[:, 1:], _Z * self._spread()
        coverage = max(1 - self.unlabelled / max(exposure[:, 0].sum(), 1e-9), 0)
        return EventCurve.banded(low - spread, middle, high + spread).allowing_for(coverage)

    def _spread(self) -> Floats:
        """The standard deviation of F between ticks beyond chance, as weekends or monthly dates give."""
        so_far, squares, products = self.moments.reshape(3, -1)
        share = so_far / so_far[-1]
        residuals = squares - 2 * share * products + share**2 * squares[-1]
        by_chance = share * (1 - share) * so_far[-1] * (1 + _Z * np.sqrt(2 / self.ticks))
        return np.asarray(np.sqrt(np.maximum(residuals - by_chance, 0) / squares[-1]))
