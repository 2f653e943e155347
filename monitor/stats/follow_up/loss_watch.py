"""Watching the events of a model or a segment for a drop, and deciding whether it is the feed's.

A CUSUM compares each day's events with what the recent past leads one to expect. It needs no event curve,
since each step of age has a usual rate of its own. Once it is high, `attribute` weighs the explanations.
Days are ticks of outcome time, by number. docs/methods/lost-events.md has the details.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from monitor.stats.follow_up.attribution import attribute
from monitor.stats.sequential.page_rule import Vector
from monitor.util.arrays import Floats, Ints, ratio

_WATCHED_SHARE = 0.7  # the CUSUM is tuned to a feed that keeps so many of its events
_UNEASY, _SUSPICIOUS, _RECOVERED = 3, 5, 8  # levels of a CUSUM
_MARGIN, _LIKELY = 4, 8  # in log likelihood
_LEAST_LOST, _NEARLY_ALL_LOST = 0.2, 0.9
_FADING = 0.85  # of the usual rates, in each epoch
_FEWEST_EVENTS = 10
_CYCLE_EVENTS = 10  # what "no weekly cycle" counts for in each slot of the week

Cause = Literal["feed", "suspected", "pause", "unclear"]
"""A drop is suspected while it is being weighed. A pause is the first days of one that looks like the feed's,
and stands even if the events then come after all, as they do after a holiday."""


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


class Scale(NamedTuple):
    """What the watch goes by. Lengths are in ticks."""

    ends: Ints
    week: int
    slot: int
    """The weekly cycle is learned by slots of this length."""
    epoch: int
    shortest: int
    """A drop that has not lasted so long may be a holiday, or a batch that is late."""
    longest: int
    """A drop that cannot be explained after so long is taken as the new normal."""

    significant: float = 13
    """The log likelihood that chance gives a drop about once in a thousand years."""

    @property
    def lookback(self) -> int:
        """How many days an explanation may read."""
        return self.longest + 8 * self.week


class Context(NamedTuple):
    """What is read only when a drop has to be explained."""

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


@dataclass
class LossWatch:
    """All that the watch remembers. It is advanced an epoch, of whole weeks, at a time."""

    usual: Vector = field(default_factory=lambda: np.zeros(0))
    """Fading sums of the three arrays of `Days`, by step."""
    cycle: Vector = field(default_factory=lambda: np.zeros(0))
    """Fading sums of the events and of those expected, by slot of the week."""
    scatter: Vector = field(default_factory=lambda: np.zeros(2))
    """Fading sums of the weeks' squared residuals, and of what chance alone would make them."""
    empty_weeks: float = 0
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
        if not self._is_ready:
            return
        (events, expected), day, end = self._compare(epoch), epoch.first, epoch.first + len(epoch.events)
        expected *= self._cycle(day, end, scale)
        while day < end and len(self.usual):
            rest = events[day - epoch.first :], expected[day - epoch.first :]
            if self.loss:
                day = self._until_recovery(self.loss, day, *rest, scale)
            elif (day := self._until_look(day, *rest)) <= end and day - self.onset > self._patience(scale):
                self._look(day, scale, context)

    def learn(self, epoch: Days, scale: Scale) -> None:
        """Take a finished epoch into what is usual, unless a drop may have begun in it."""
        if self.loss and not epoch.by_count.any():  # the segment is gone
            self.accept(epoch.first)
        age = epoch.first + len(epoch.events) - self.onset
        if self.loss or (self.cusum >= _UNEASY and age >= self._patience(scale)) or not epoch.by_count.any():
            return
        usual = _faded(self.usual, [column.sum(axis=0) for column in epoch[1:]])
        # Rates that were fitted to this very epoch would hide its scatter.
        self.usual = self.usual if self._is_ready else usual
        (events, expected), self.usual = self._compare(epoch), usual
        slots = (each.reshape(-1, scale.week // scale.slot, scale.slot) for each in (events, expected))
        self.cycle = _faded(self.cycle, [each.sum(axis=(0, 2)) for each in slots])
        events, expected = (each.reshape(-1, scale.week).sum(axis=1) for each in (events, expected))
        self.scatter = _faded(self.scatter, [((events - expected) ** 2).sum(), expected.sum()])
        self.empty_weeks = _FADING * self.empty_weeks + int((events == 0).sum())

    def accept(self, day: int) -> None:
        """Take the present level as the usual one, from the end of this epoch on."""
        if self.loss:
            self.loss.end = max(day, self.loss.start)
        self.usual, self.cusum, self.suspected = np.zeros(0), 0, None

    @property
    def _is_ready(self) -> bool:
        return bool(self.usual[: len(self.usual) // 3].sum() >= _FEWEST_EVENTS)

    def _patience(self, scale: Scale) -> int:
        """A feed that has whole weeks without events may date them by the month."""
        return 5 * scale.week if self.empty_weeks >= 1 else 0

    @property
    def _dispersion(self) -> float:
        return float(max(1, self.scatter[0] / max(self.scatter[1], 1e-9)))

    def _compare(self, days: Days) -> tuple[Floats, Floats]:
        """Each day's events, and those expected. Neither a rise nor a fall of the scores makes a drop."""
        events, by_risk, by_count = self.usual.reshape(3, -1)
        is_known = by_count >= 0.2 * by_count.max()  # a young model has yet to reach the later steps
        rates = (ratio(events * is_known, each) for each in (by_risk, by_count))
        return days.events @ is_known, np.minimum(*map(np.matmul, (days.by_risk, days.by_count), rates))

    def _cycle(self, start: int, end: int, scale: Scale) -> Floats:
        events, expected = self.cycle.reshape(2, -1)
        level = expected * events.sum() / max(expected.sum(), 1e-9)
        factors = (events + _CYCLE_EVENTS) / (level + _CYCLE_EVENTS)
        return np.asarray(factors[np.arange(start, end) % scale.week // scale.slot])

    def _run(self, day: int, gains: Floats, level: float, earliest: int) -> int:
        """Run the CUSUM until it reaches a level. Returns the day after; if it never does, one further."""
        sums = self.cusum + (gains / self._dispersion).cumsum()
        cusum = sums - np.minimum.accumulate(sums).clip(max=0)
        reached = np.flatnonzero((cusum >= level) & (day + 1 + np.arange(len(gains)) >= earliest))
        stop = int(reached[0]) + 1 if len(reached) else len(gains)
        if len(calm := np.flatnonzero(np.append(self.cusum, cusum[:stop]) <= 0)):
            self.onset, self.suspected = day + int(calm[-1]), None
        self.cusum = float(cusum[stop - 1])
        return day + stop + (not len(reached))

    def _until_look(self, day: int, events: Floats, expected: Floats) -> int:
        gains = events * np.log(_WATCHED_SHARE) + expected * (1 - _WATCHED_SHARE)
        return self._run(day, gains, _SUSPICIOUS, self.next_look)

    def _until_recovery(self, loss: Drop, day: int, events: Floats, expected: Floats, scale: Scale) -> int:
        kept = max(1 - loss.lost, 0.1)
        after = self._run(day, -events * np.log(kept) - expected * (1 - kept), _RECOVERED, 0)
        if after <= day + len(events) and after - self.onset >= scale.shortest:
            loss.end, self.cusum = self.onset, 0
        return after

    def _look(self, now: int, scale: Scale, context: Context) -> None:
        """Weigh the explanations. Looks grow rarer as the drop grows older."""
        age = now - self.onset
        self.next_look = now + 1 + age // 8
        drop, gain, lead, is_evident = self._explain(now, scale, context)
        is_significant, is_large = max(gain, gain - lead) >= scale.significant, drop.lost >= _LEAST_LOST
        is_feeds = is_large and lead >= (-1 if is_evident else _MARGIN)
        # The two explanations differ only while the predictions from before the onset are pending.
        can_tell = now - drop.start <= max(1.5 * scale.ends[-1], 2 * scale.shortest)
        is_suspected = gain >= _LIKELY and (is_feeds or (is_large and lead > 0 and can_tell))
        self.suspected = drop if is_suspected else None
        if is_feeds and is_significant and now - drop.start >= scale.shortest:
            self.drops.append(replace(drop, cause="feed"))
            self.suspected, self.cusum = None, 0
        elif is_feeds and is_suspected and now - drop.start < scale.shortest:
            self.next_look = min(self.next_look, drop.start + scale.shortest)
            if not self.drops or (self.drops[-1].end or 0) <= drop.start:
                self.drops.append(replace(drop, cause="pause", end=drop.start + scale.shortest))
        elif age > scale.longest or (is_significant and (lead <= -_MARGIN or not can_tell)):
            if is_significant and is_large and lead > -_MARGIN:
                self.drops.append(replace(drop, cause="unclear", end=now))
            self.accept(now)

    def _explain(self, now: int, scale: Scale, context: Context) -> tuple[Drop, float, float, bool]:
        """The feed's best loss, its log likelihood, its lead over the model's fault, and whether more than
        its shape points to the feed.
        """
        window = context.days().between(max(self.onset - 8 * scale.week, now - scale.lookback), now)
        days = np.arange(window.first, now)
        is_usual = np.ones(len(days), bool)
        for earlier in self.drops:
            is_usual &= earlier.cause != "feed" or (days < earlier.start) | (days >= (earlier.end or now))
        exposure = window.by_risk * (self._cycle(window.first, now, scale) * is_usual)[:, None]
        earliest = max(self.onset - 2 * scale.week - window.first, 1)
        feed, model = attribute(window.events * is_usual[:, None], exposure, scale.ends, earliest)
        start = int(days[feed.onset + is_usual[feed.onset :].argmax()])
        missing = feed.lost * self._compare(window.between(start, now))[1].sum()
        # No model is so wrong overnight; and outcomes that join nothing show where the events went.
        is_evident = feed.lost >= _NEARLY_ALL_LOST or context.unjoined(start, now) >= missing / 2 > 0
        drop = Drop("suspected", start, now, feed.lost, ratio(*self.usual.reshape(3, -1)[:2]))
        return drop, feed.gain / self._dispersion, (feed.gain - model.gain) / self._dispersion, is_evident


def _faded(old: Floats, new: list[Floats] | list[float]) -> Floats:
    return np.asarray(np.ravel(new) + (_FADING * old if len(old) else 0))
