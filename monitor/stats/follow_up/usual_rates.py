"""The rates at which a feed's events usually come: by step of age, and by time of the week.

Days are ticks of outcome time, by number.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from monitor.stats.sequential.page_rule import Vector
from monitor.util.arrays import Floats, ratio

_FADING, _AFTER_NEW_SCORES = 0.85, 0.1  # in each epoch
_FEWEST_EVENTS = 10
_CYCLE_EVENTS = 10  # what "no weekly cycle" counts for in each slot of the week
_MOST_SURPRISE = 3  # one epoch's scatter counts for at most this many times the usual


class Days(NamedTuple):
    """Cells by day and step, in cases, from the day numbered `first` on."""

    first: int
    events: Floats
    by_risk: Floats
    by_count: Floats
    """The exposure as a sum of predicted risks, and as a count of predictions."""

    def between(self, start: int, end: int) -> "Days":
        """Only the days in [start, end)."""
        start = max(start, self.first)
        return Days(start, *(column[start - self.first : end - self.first] for column in self[1:]))

    @property
    def end(self) -> int:
        """The day after its last."""
        return self.first + len(self.events)


class Week(NamedTuple):
    """The length of a week in days, and of the slots by which its cycle is learned."""

    days: int
    slot: int


@dataclass(frozen=True)
class UsualRates:
    """Fading sums over the epochs that it has learned from."""

    by_step: Vector = field(default_factory=lambda: np.zeros(0))
    """The three arrays of `Days`."""
    by_slot: Vector = field(default_factory=lambda: np.zeros(0))
    """The events, and those expected."""
    scatter: Vector = field(default_factory=lambda: np.zeros(2))
    """The weeks' squared residuals, and what chance alone would make them."""
    empty_weeks: float = 0

    @property
    def is_ready(self) -> bool:
        """Whether it rests on enough events to expect anything."""
        return bool(self.by_step[: len(self.by_step) // 3].sum() >= _FEWEST_EVENTS)

    @property
    def dispersion(self) -> float:
        """The variance of a week's events, over that of a Poisson count."""
        return float(max(1, self.scatter[0] / max(self.scatter[1], 1e-9)))

    @property
    def timing(self) -> Floats:
        """The events in each step, for each event that is predicted."""
        return ratio(*self.by_step.reshape(3, -1)[:2])

    def cycle(self, days: Days, week: Week) -> Floats:
        """The factor for each day's time of the week."""
        events, expected = self.by_slot.reshape(2, -1)
        level = expected * events.sum() / max(expected.sum(), 1e-9)
        factors = (events + _CYCLE_EVENTS) / (level + _CYCLE_EVENTS)
        return np.asarray(factors[np.arange(days.first, days.end) % week.days // week.slot])

    def compare(self, days: Days, week: Week) -> tuple[Floats, Floats]:
        """Each day's events, and those expected. Neither a rise nor a fall of the scores makes a drop."""
        events, *expected = self._both_ways(days)
        return events, np.minimum(*expected) * self.cycle(days, week)

    def _both_ways(self, days: Days) -> tuple[Floats, Floats, Floats]:
        events, by_risk, by_count = self.by_step.reshape(3, -1)
        is_known = by_count >= 0.2 * by_count.max()  # a young model has yet to reach the later steps
        events = events * is_known
        return (
            days.events @ is_known,
            days.by_risk @ ratio(events, by_risk),
            days.by_count @ ratio(events, by_count),
        )

    def after(self, epoch: Days, week: Week) -> "UsualRates":
        """With an epoch of whole weeks learned."""
        sums = [column.sum(axis=0) for column in epoch[1:]]
        # Rates that were fitted to this very epoch would hide its scatter.
        before = self if self.is_ready else replace(self, by_step=_faded(self.by_step, sums))
        events, *both = before._both_ways(epoch)
        expected, lower, higher = max(both, key=np.sum), *sorted(each.sum() for each in both)
        # New scores part the two ways. The lower would hide a loss for as long as the old scores count.
        has_new_scores = higher > 1.15 * lower and events.sum() > lower + 3 * np.sqrt(lower)
        expected = expected * events.sum() / max(higher, 1e-9)

        slots = [
            each.reshape(-1, week.days // week.slot, week.slot).sum(axis=(0, 2))
            for each in (events, expected)
        ]
        events, expected = (each.reshape(-1, week.days).sum(axis=1) for each in (events, expected))
        squares, by_chance = ((events - expected) ** 2).sum(), expected.sum() * (1 - 1 / len(events))
        if self.scatter[1] > 2 * by_chance:
            squares = min(squares, _MOST_SURPRISE * self.dispersion * by_chance)
        return UsualRates(
            _faded(self.by_step, sums, _AFTER_NEW_SCORES if has_new_scores else _FADING),
            _faded(self.by_slot, slots),
            _faded(self.scatter, [squares, by_chance]),
            _FADING * self.empty_weeks + int((events == 0).sum()),
        )

    def without_level(self) -> "UsualRates":
        """For a feed whose rates have changed for good. Its rhythm stays."""
        return replace(self, by_step=np.zeros(0))


def _faded(old: Floats, new: list[Floats] | list[float], fading: float = _FADING) -> Floats:
    return np.asarray(np.ravel(new) + (fading * old if len(old) else 0))
