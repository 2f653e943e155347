"""The losses of a model's feed, and the ticks that they put in doubt."""

import numpy as np

from monitor.assessment.base import Result
from monitor.stats.follow_up.loss_watch import NEARLY_ALL, Cause
from monitor.stats.follow_up.triangle import days_of_cells
from monitor.summaries.fates import ALL, kind_of
from monitor.util.arrays import Bools, Floats, Ints

MATERIAL = 0.05
"""A tick is in doubt if it may have lost this share of its events."""
_MOST_SILENT = 0.5
_UNEXPLAINED = 0.12


class Loss(Result):
    """A drop that is, or may be, the feed's. Days are numbered as the model's ticks are."""

    segment: str
    cause: Cause
    start: int
    known: int
    end: int | None
    lost: float
    """The share of the segment's events that went missing."""
    weight: float
    """The segment's share of the model's expected events."""
    timing: tuple[float, ...]
    """The usual share of a tick's events in each step."""
    confirmed_at: int | None
    """The time at which an operator said that the drop is real."""

    @property
    def raises_doubt(self) -> bool:
        """Whether the labels that it touches are not to be believed."""
        return self.cause in ("feed", "suspected") and self.confirmed_at is None

    @property
    def is_silence(self) -> bool:
        """Whether a segment is known to have lost nearly all its events."""
        return self.segment != ALL and self.cause == "feed" and self.raises_doubt and self.lost >= NEARLY_ALL

    @property
    def hides_shortfall(self) -> bool:
        """Whether its days are left out of the early evidence of too few events."""
        return (self.raises_doubt or self.cause == "pause") and self.lost * self.weight >= MATERIAL

    def covers(self, days: Ints) -> Bools:
        """Which of these days lie in it."""
        return (days >= self.start) & (self.end is None or days < self.end)

    def lost_from(self, ticks: Ints, ends: Ints) -> Floats:
        """The share of each tick's events, within the segment, that it takes away."""
        lost, near = np.zeros(len(ticks)), ticks + ends[-1] > self.start
        near &= self.end is None or ticks < self.end
        lost[near] = self.lost * (self.covers(days_of_cells(ticks[near], ends)) @ np.array(self.timing))
        return lost


class Losses(Result):
    """All of one model's, in order of their start."""

    losses: tuple[Loss, ...] = ()

    def in_doubt(self, ticks: Ints, ends: Ints, segment: str = ALL) -> Bools:
        """Which ticks, of the whole model or of a segment, have lost too many events to be evidence."""
        lost = np.zeros(len(ticks))
        for loss in self.losses:
            # One site's loss takes nothing from another site, but something from every sex or age group.
            is_apart = kind_of(loss.segment) == kind_of(segment) or (
                segment != ALL and self._is_explained(loss, kind_of(segment))
            )
            if loss.raises_doubt and (
                share := 1 if loss.segment == segment else 0 if is_apart else loss.weight
            ):
                lost = np.maximum(lost, share * loss.lost_from(ticks, ends))
        return lost >= MATERIAL

    def apart_from_silence(self) -> tuple[tuple[Loss, ...], "Losses"]:
        """The silent segments without which the rest of the model can be judged; and the other losses."""
        silent = [each for each in self.losses if each.is_silence]
        kind = kind_of(max(silent, key=lambda each: each.weight).segment) if silent else None
        silent = [
            each
            for each in silent
            if kind_of(each.segment) == kind and self._silent_share(each, kind) <= _MOST_SILENT
        ]
        others = (
            each
            for each in self.losses
            if each not in silent and not (silent and self._is_explained(each, kind))
        )
        return tuple(silent), Losses(losses=tuple(others))

    def _silent_share(self, during: Loss, kind: str | None) -> float:
        """The share of the events that the segments of a kind lost by silence, when this loss was known."""
        day = np.array([during.known - 1])
        return sum(
            each.weight
            for each in self.losses
            if each.is_silence and kind_of(each.segment) == kind and each.covers(day)
        )

    def _is_explained(self, loss: Loss, kind: str | None) -> bool:
        """Whether a loss of the whole model is no more than the silence of some segments of a kind."""
        silent = self._silent_share(loss, kind)
        return loss.segment == ALL and 0 < silent <= _MOST_SILENT and loss.lost <= silent + _UNEXPLAINED

    def before(self, day: int) -> list[object]:
        """What is known of the days before this one, for a checkpoint's revision."""
        return [
            (
                each.segment,
                each.start,
                min(each.end or day, day),
                each.lost,
                each.raises_doubt,
                each.hides_shortfall,
            )
            for each in self.losses
            if each.start < day
        ]
