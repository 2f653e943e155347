"""The follow-up table: each tick's predictions by risk, and how they ended by age.

An age is counted in ticks from the start of the prediction's own tick. Ages are grouped into steps, and an
entry is filed under the age at which its step ends. So the entry of age a in the tick that starts at t is
complete once the outcomes have reached t + a ticks.
"""

import enum
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple, Self

import numpy as np

from monitor.config.joining import JoinSettings
from monitor.periods import to_micros
from monitor.summaries.tally import bin_of_cells
from monitor.util.arrays import Bools, Floats, Ints

RISK_EDGES = np.unique([*np.arange(16) / 15, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3])
"""The bins of ECE, cut finer for rare outcomes and at the risk bands. Stored entries depend on them."""
RISK_BINS = len(RISK_EDGES) - 1
BIN_OF_CELL = bin_of_cells(RISK_EDGES)

AT_ONCE = 1 / 32
"""An outcome comes at once if it comes within this share of the horizon."""
_MOST_STEPS = 48


class Entry(enum.IntEnum):
    """What an entry counts. The numbers are stored."""

    ENTERED = 0
    """Every prediction that can have an outcome. This kind, like all but the next three, has age 0."""
    EVENT = 1
    CENSORED = 2
    COMPETING = 3
    UNLABELLED = 4
    # The rest tell how the feed behaves. They are kept for the whole model alone, and all in bin 0.
    ASSUMED = 5
    """No outcome has come, in a feed that reports only events."""
    PROVISIONAL = 6
    """A 0 came at once."""
    UNDATED = 7
    """An event has no time of its own."""
    WITHDRAWN = 8
    """An event was sent, and then taken back."""


def step_ends(settings: JoinSettings, tick_length: int) -> Ints:
    """The age at which each step ends. Young ages get the shortest steps, since early evidence lies there.

    >>> from monitor.periods import DAY
    >>> step_ends(JoinSettings(horizon="365d"), DAY)[[0, 1, 2, -2, -1]]
    array([  2,   4,   6, 355, 366])
    """
    # A report may come as late as the end of the grace.
    reach = (settings.maturity if settings.outcome_times == "reported" else settings.horizon) or timedelta()
    oldest = -(-to_micros(reach) // tick_length) + 1
    ends = np.ceil(oldest * (np.arange(1, _MOST_STEPS + 1) / _MOST_STEPS) ** 1.5)
    return np.unique(ends.astype(np.int64))


class FollowUp(NamedTuple):
    """Entries of the table, in order of tick. The last four are sums, as in a tally."""

    tick: Ints
    """The start of the entry's tick, in microseconds."""
    kind: Ints
    bin: Ints
    age: Ints
    rows: Floats
    w: Floats
    wp: Floats
    pairs: Floats

    def take(self, index: Ints | Bools | slice) -> "FollowUp":
        """Only the entries that an index, a mask or a slice selects."""
        return FollowUp._make(column[index] for column in self)

    def of(self, kind: Entry) -> "FollowUp":
        """Only the entries of one kind."""
        return self.take(np.flatnonzero(self.kind == kind))

    def between(self, start: int, end: int) -> "FollowUp":
        """Only the ticks that start in [start, end)."""
        return self.take(slice(*self.tick.searchsorted([start, end])))

    def step(self, ends: Ints) -> Ints:
        """The step of each entry. One that was filed under an earlier horizon goes into the nearest."""
        return ends.searchsorted(self.age).clip(max=len(ends) - 1)

    def steps_survived(self, ends: Ints) -> Ints:
        """For an entry of censored cases, how many steps they got through."""
        return ends.searchsorted(self.age, side="right")

    def scaled(self, factor: Floats | float) -> "FollowUp":
        """With each entry's weight multiplied."""
        return self._replace(w=self.w * factor, wp=self.wp * factor)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> "FollowUp":
        """The entries of all the parts, in order of tick. There may be none."""
        whole = FollowUp._make(map(np.concatenate, zip(NO_ENTRIES, *parts, strict=True)))
        return whole.take(whole.tick.argsort(kind="stable"))


NO_ENTRIES = FollowUp._make([np.empty(0, np.int64)] * 4 + [np.empty(0)] * 4)
