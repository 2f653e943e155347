"""The follow-up table as dense arrays, by tick, group of risk and step of age.

Ticks are numbered by the calendar, so one without predictions is a row of zeros. The cell of tick t in a
step that ends at age a is complete at the end of tick t + a − 1, which is called the cell's day.
"""

from typing import NamedTuple

import numpy as np

from monitor.summaries.follow_up import RISK_BINS, RISK_EDGES, Entry, FollowUp
from monitor.util.arrays import Bools, Floats, Ints, ratio, sum_by

GROUP_CUTS = (0.1, 0.3, 0.6)
BY_RISK = np.searchsorted(GROUP_CUTS, RISK_EDGES[:-1] + 1e-9)
"""The group of each bin. High risks have their events sooner, so each group has an event curve of its own."""
POOLED = np.zeros(RISK_BINS, np.int64)


class Triangle:
    """Sums up some entries. `number` gives the tick of each, from 0 up to `ticks`."""

    def __init__(self, entries: FollowUp, number: Ints, ticks: int, ends: Ints, group_of_bin: Ints) -> None:
        self._entries, self._ends, self._shape = entries, ends, (ticks, int(group_of_bin.max()) + 1)
        self._place = number * self._shape[1] + group_of_bin[entries.bin]

    def entered(self, values: Floats, kind: Entry = Entry.ENTERED) -> Floats:
        """A column of the entries, summed by tick and group."""
        return self._total(kind, values, np.zeros_like(self._place), 1)[..., 0]

    def events(self, values: Floats) -> Floats:
        """The same over the events, by tick, group and step."""
        return self._total(Entry.EVENT, values, self._entries.step(self._ends), len(self._ends))

    def exposure(self, values: Floats) -> Floats:
        """By tick, group and step: the sum over those whose event would have been seen in that step."""
        entries, ends = self._entries, self._ends
        whole = np.broadcast_to(self.entered(values)[..., None], (*self._shape, len(ends)))
        if not (entries.kind == Entry.CENSORED).any():
            return whole
        step, steps = entries.step(ends), len(ends)
        ended = sum(self._total(kind, values, step, steps) for kind in (Entry.EVENT, Entry.COMPETING))
        censored = self._total(Entry.CENSORED, values, entries.steps_survived(ends), steps + 1)[..., :-1]
        at_risk = whole - (ended + censored).cumsum(axis=2) + ended + censored
        # The chance of staying uncensored, by Kaplan-Meier with the roles reversed.
        return np.asarray(whole * (1 - ratio(censored, at_risk)).round(9).clip(min=0).cumprod(axis=2))

    @property
    def scores_per_case(self) -> Floats:
        """By how much each tick's rows overstate the number of independent cases."""
        pairs, rows = (self.entered(each).sum(axis=1) for each in (self._entries.pairs, self._entries.rows))
        return np.maximum(ratio(pairs, rows), 1)

    def _total(self, kind: Entry, values: Floats, step: Ints, steps: int) -> Floats:
        own, (ticks, groups) = np.flatnonzero(self._entries.kind == kind), self._shape
        sums = sum_by(self._place[own] * steps + step[own], values[own], ticks * groups * steps)
        return sums.reshape(ticks, groups, steps)


class Cohorts(NamedTuple):
    """What early evidence reads of a run of ticks. Weights are in units of the model's `max_weight`."""

    w: Floats
    wp: Floats
    unlabelled: Floats
    """These three are by tick and group. The last is a sum of wp."""
    events: Floats
    exposure: Floats
    """These two are by tick, group and step. The exposure is a sum of wp."""
    scores_per_case: Floats
    spacing: Floats
    """For how many ticks each one stands, which is 30 for a monthly batch."""

    @classmethod
    def of(cls, entries: FollowUp, number: Ints, spacing: Floats, ends: Ints) -> "Cohorts":
        """From entries whose weights have been scaled, and the number of each one's tick."""
        triangle = Triangle(entries, number, len(spacing), ends, BY_RISK)
        w, wp = triangle.entered(entries.w), triangle.entered(entries.wp)
        unlabelled, events = triangle.entered(entries.wp, Entry.UNLABELLED), triangle.events(entries.w)
        return cls(
            w, wp, unlabelled, events, triangle.exposure(entries.wp), triangle.scores_per_case, spacing
        )

    def take(self, ticks: Bools | slice) -> "Cohorts":
        """Only the ticks that a mask or a slice selects."""
        return Cohorts._make(column[ticks] for column in self)

    def only(self, is_kept: Bools) -> "Cohorts":
        """With the cells emptied where `is_kept`, by tick and step, is false."""
        return self._replace(events=self.events * is_kept[:, None], exposure=self.exposure * is_kept[:, None])


def days_of_cells(ticks: Ints, ends: Ints) -> Ints:
    """The day of each cell, by tick and step."""
    return ticks[:, None] + ends - 1
