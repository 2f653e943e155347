"""Watching the events of a model or a segment for a drop, and deciding whether it is the feed's.

A CUSUM compares each day's events with the usual rates. Once it is high, `attribute` weighs the explanations.
Days are ticks of outcome time, by number. docs/methods/lost-events.md has the details.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from monitor.stats.follow_up.attribution import attribute
from monitor.stats.follow_up.usual_rates import Days, UsualRates, Week
from monitor.stats.sequential.page_rule import Vector
from monitor.util.arrays import Floats, Ints

NEARLY_ALL = 0.9
"""No model is so wrong overnight, so a drop of this share is the feed's whatever its shape."""

_WATCHED_SHARE = 0.7  # the CUSUM is tuned to a feed that keeps so many of its events
_UNEASY, _SUSPICIOUS, _RECOVERED = 3, 5, 8  # levels of a CUSUM
_MARGIN, _LIKELY = 4, 8  # in log likelihood
_LEAST_LOST = 0.2

Cause = Literal["feed", "suspected", "pause", "unclear"]
"""A drop is suspected while it is being weighed. A pause is the first days of one that looks like the feed's,
and stands even if the events then come after all, as they do after a holiday."""


class Scale(NamedTuple):
    """What the watch goes by. Lengths are in ticks."""

    ends: Ints
    week: Week
    epoch: int
    shortest: int
    """A drop that has not lasted so long may be a holiday, or a batch that is late."""
    longest: int
    """A drop that cannot be explained after so long is taken as the new normal."""
    significant: float = 13
    """The log likelihood that a drop needs, over that of no change."""

    @property
    def lookback(self) -> int:
        """How many days an explanation may read."""
        return self.longest + 8 * self.week.days


class Context(NamedTuple):
    """What a watch reads besides its epoch. The functions are called only to explain a drop."""

    whole: UsualRates
    """The whole model's rates, by which a segment is judged until it has its own."""
    days: Callable[[], Days]
    """They reach back from the epoch by `Scale.lookback`."""
    unjoined: Callable[[int, int], float]
    """The outcomes of the days in [start, end) that join nothing, beyond the usual share."""


@dataclass
class Drop:
    """A drop in events that is not shown to be the model's."""

    cause: Cause
    start: int
    known: int
    """The day after the one that decided it."""
    lost: float
    rates: Vector
    """The usual events in each step, for each event that is predicted."""
    end: int | None = None


class _Weighed(NamedTuple):
    """The feed's best loss. `gain` is its log likelihood, and `lead` is that less the model's best."""

    start: int
    lost: float
    gain: float
    lead: float
    is_evident: bool
    """Whether more than its shape points to the feed."""


@dataclass
class LossWatch:
    """All that the watch remembers. It is advanced an epoch, of whole weeks, at a time."""

    usual: UsualRates = field(default_factory=UsualRates)
    is_new: bool = True
    """Whether it has never had a level of its own."""
    cusum: float = 0
    onset: int = 0
    """The day on which the CUSUM last left 0."""
    next_look: int = 0
    suspected: Drop | None = None
    drops: list[Drop] = field(default_factory=list)

    @property
    def loss(self) -> Drop | None:
        """The feed's loss that still lasts."""
        return self.drops[-1] if self.drops and self.drops[-1].end is None else None

    def advance(self, epoch: Days, scale: Scale, context: Context) -> None:
        """Watch the days of an epoch, or of as much of it as is over."""
        rates, own = context.whole if self.is_new else self.usual, self.usual
        if not rates.is_ready:
            return
        (events, expected), day = rates.compare(epoch, scale.week), epoch.first
        gains = (events * np.log(_WATCHED_SHARE) + expected * (1 - _WATCHED_SHARE)) / rates.dispersion
        while day < epoch.end and self.usual is own:
            if self.loss:
                day = self._run(day, -gains[day - epoch.first :], _RECOVERED, 0)
                if day <= epoch.end and day - self.onset >= scale.shortest:
                    self.loss.end, self.cusum = self.onset, 0
                continue
            day = self._run(day, gains[day - epoch.first :], _SUSPICIOUS, self.next_look)
            if day <= epoch.end and day - self.onset > _patience(rates, scale):
                self._look(day, rates, scale, context)

    def learn(self, epoch: Days, scale: Scale) -> None:
        """Take a finished epoch into what is usual, unless a drop may have begun in it."""
        if not epoch.by_count.any():
            if self.loss:  # the segment is gone
                self.accept(epoch.first)
        elif not self.loss and (
            self.cusum < _UNEASY or epoch.end - self.onset < _patience(self.usual, scale)
        ):
            self.usual = self.usual.after(epoch, scale.week)
            self.is_new &= not self.usual.is_ready

    def accept(self, day: int) -> None:
        """Take the present level as the usual one, from the end of this epoch on."""
        if self.loss:
            self.loss.end = max(day, self.loss.start)
        self.usual, self.is_new, self.cusum, self.suspected = self.usual.without_level(), False, 0, None

    def _run(self, day: int, gains: Floats, level: float, earliest: int) -> int:
        """Run the CUSUM until it reaches a level. Returns the day after; if it never does, one further."""
        sums = self.cusum + gains.cumsum()
        cusum = sums - np.minimum.accumulate(sums).clip(max=0)
        reached = np.flatnonzero((cusum >= level) & (day + 1 + np.arange(len(gains)) >= earliest))
        stop = int(reached[0]) + 1 if len(reached) else len(gains)
        if len(calm := np.flatnonzero(np.append(self.cusum, cusum[:stop]) <= 0)):
            self.onset, self.suspected = day + int(calm[-1]), None
        self.cusum = float(cusum[stop - 1])
        return day + stop + (not len(reached))

    def _look(self, now: int, rates: UsualRates, scale: Scale, context: Context) -> None:
        """Weigh the explanations. Looks grow rarer as the drop grows older."""
        age = now - self.onset
        self.next_look = now + 1 + age // 8
        window = context.days().between(max(self.onset - 8 * scale.week.days, now - scale.lookback), now)
        weigh = self._against_the_whole if self.is_new else self._against_its_past
        start, lost, gain, lead, is_evident = weigh(window, rates, scale, context)
        drop = Drop("suspected", start, now, lost, rates.timing)
        is_significant, is_large = max(gain, gain - lead) >= scale.significant, lost >= _LEAST_LOST
        is_feeds = is_large and lead >= (-1 if is_evident else _MARGIN)
        # The two explanations differ only while the predictions from before the onset are pending.
        can_tell = now - start <= max(1.5 * scale.ends[-1], 2 * scale.shortest)
        is_suspected = gain >= _LIKELY and (is_feeds or (is_large and lead > 0 and can_tell))
        self.suspected = drop if is_suspected else None
        if is_feeds and is_significant and now - start >= scale.shortest:
            self.drops.append(replace(drop, cause="feed"))
            self.suspected, self.cusum = None, 0
        elif is_feeds and is_suspected and now - start < scale.shortest:
            self.next_look = min(self.next_look, start + scale.shortest)
            if not self.drops or (self.drops[-1].end or 0) <= start:
                self.drops.append(replace(drop, cause="pause", end=start + scale.shortest))
        elif age > scale.longest or (is_significant and (lead <= -_MARGIN or not can_tell)):
            if is_significant and is_large and lead > -_MARGIN:
                self.drops.append(replace(drop, cause="unclear", end=now))
            self.accept(now)

    def _against_its_past(self, window: Days, rates: UsualRates, scale: Scale, context: Context) -> _Weighed:
        days, now = np.arange(window.first, window.end), window.end
        is_usual = np.ones(len(days), bool)
        for earlier in self.drops:
            is_usual &= earlier.cause != "feed" or (days < earlier.start) | (days >= (earlier.end or now))
        exposure = window.by_risk * (rates.cycle(window, scale.week) * is_usual)[:, None]
        earliest = max(self.onset - 2 * scale.week.days - window.first, 1)
        feed, step, decay, slide = attribute(
            window.events * is_usual[:, None], exposure, scale.ends, earliest
        )
        # A slide is no fault of the model, so a loss need only match it.
        gradual = max(decay, slide._replace(gain=slide.gain - _MARGIN * rates.dispersion))
        events, expected = rates.compare(window.between(self.onset, now), scale.week)
        # Outcomes that join nothing, about as many as are missing, show where the events went.
        is_unjoined = 0.5 <= context.unjoined(self.onset, now) / max((expected - events).sum(), 1) <= 2
        best, rival = feed, max(step, gradual)
        if step.gain > feed.gain and (is_unjoined or step.lost > NEARLY_ALL):  # as when new ids stop joining
            best, rival = step, gradual
        start = window.first + best.onset + int(is_usual[max(best.onset, 0) :].argmax())
        gain, lead = (each / rates.dispersion for each in (best.gain, best.gain - rival.gain))
        return _Weighed(start, best.lost, gain, lead, is_unjoined or best.lost >= NEARLY_ALL)

    def _against_the_whole(self, window: Days, rates: UsualRates, scale: Scale, context: Context) -> _Weighed:
        """A new segment has no past to show an onset, so only a silence can be put down to its feed."""
        events, expected = (
            each.sum() for each in rates.compare(window.between(self.onset, window.end), scale.week)
        )
        lost = float(1 - events / expected)
        gain = float(xlogy(events, events / expected) + expected - events) / rates.dispersion * (lost > 0)
        return _Weighed(self.onset, lost, gain, 0 if lost >= NEARLY_ALL else -_MARGIN, lost >= NEARLY_ALL)


def _patience(rates: UsualRates, scale: Scale) -> int:
    """A feed that has whole weeks without events may date them by the month."""
    return 5 * scale.week.days if rates.empty_weeks >= 1 else 0
