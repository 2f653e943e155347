"""Finding the drops in a model's events that are the feed's."""

import functools
from dataclasses import dataclass, field
from datetime import timedelta

import numpy as np

from monitor.assessment.history.checkpoints import Checkpoints
from monitor.assessment.history.losses import MATERIAL, Loss, Losses
from monitor.assessment.history.model import ModelHistory
from monitor.periods import DAY, HOUR, WEEKLY_BATCH_ALLOWANCE, to_micros
from monitor.stats.follow_up.loss_watch import Context, Drop, LossWatch, Scale
from monitor.stats.follow_up.triangle import POOLED, Triangle
from monitor.stats.follow_up.usual_rates import Days, UsualRates, Week
from monitor.summaries.fates import ALL
from monitor.summaries.follow_up import NO_ENTRIES, Entry, FollowUp
from monitor.util.arrays import ratio, sum_by

_SEGMENT_PENALTY = 3
_NOTE_REACH = 90 * DAY
_USUAL_SPAN = 56 * DAY
_DAYS_AT_ONCE = 4000


@dataclass
class _Watches:
    by_segment: dict[str, LossWatch] = field(default_factory=dict)


def find_losses(model: ModelHistory) -> Losses:
    """The model's losses, as far as its events have been reported."""
    with model.cache.lock("losses"):
        return model.cache.get("losses", Losses, model.key) or model.cache.put(
            "losses", _find(model), model.key
        )


def _find(model: ModelHistory) -> Losses:
    if not model.has_ages or model.reported <= 0:
        return Losses()
    scale = _scale(model)
    epoch = scale.epoch

    def revision(day: int) -> int:
        return model.revision(day, [time for time in model.confirmed if model.number(time) < day])

    advance = functools.partial(_advance, model, scale)
    ends = np.arange(epoch, min(model.settled, model.reported) + 1, epoch)
    checkpoints = Checkpoints(model.cache, "loss_watch", model.basis, _Watches, revision, strides=(4,))
    watches = checkpoints.catch_up(0, ends, advance, max(_DAYS_AT_ONCE // epoch, 1))
    advance(watches, int(ends.max(initial=0)), min(model.reported, model.spent + 2 * epoch))
    losses = [
        _loss(model, scale, segment, drop)
        for segment, watch in watches.by_segment.items()
        for drop in (*watch.drops, watch.suspected)
        if drop and (drop.cause != "pause" or segment == ALL)
    ]
    return Losses(losses=tuple(sorted(losses, key=lambda each: (each.start, each.segment))))


def _scale(model: ModelHistory) -> Scale:
    week, horizon = model.ticks_in(7 * DAY), to_micros(model.settings.horizon or timedelta())
    shortest = max(model.ticks_in(min(WEEKLY_BATCH_ALLOWANCE, horizon * 8 // 7)), 8)
    epoch, longest = (4, 26) if model.calendar.unit == "day" else (2, 4)
    return Scale(model.ends, Week(week, model.ticks_in(HOUR)), epoch * week, shortest, longest * week)


def _advance(model: ModelHistory, scale: Scale, watches: _Watches, start: int, end: int) -> None:
    """Move over the days in [start, end), of which the first begins an epoch."""

    @functools.cache
    def entries(first: int) -> dict[str, FollowUp]:
        return model.by_segment(first - int(model.ends[-1]) + 1, end) if first < end else {}

    @functools.lru_cache(maxsize=2)
    def days(segment: str, first: int) -> Days:
        return _by_day(model, entries(first).get(segment, NO_ENTRIES), first, end)

    confirmed = [model.number(time) for time in model.confirmed]
    whole: dict[int, UsualRates] = {}
    for segment in sorted({ALL, *entries(start), *watches.by_segment}):  # `ALL` comes first
        watch = watches.by_segment.setdefault(segment, LossWatch())
        # Segments are many, and each is one more chance of a false alert.
        own = scale._replace(significant=scale.significant + _SEGMENT_PENALTY * (segment != ALL))
        earlier = functools.partial(days, segment, max(start - scale.lookback, 0))
        for day in range(start, end, scale.epoch):
            epoch, stop = days(segment, start).between(day, day + scale.epoch), min(day + scale.epoch, end)
            rates = whole.setdefault(day, watch.usual)
            watch.advance(epoch, own, Context(rates, earlier, lambda *span: _unjoined(model, *span)[0]))
            if watch.loss and any(watch.loss.start - scale.shortest <= each < stop for each in confirmed):
                watch.accept(stop)
            if stop == day + scale.epoch:
                watch.learn(epoch, scale)


def _weight(model: ModelHistory, segment: str, drop: Drop) -> float:
    """The segment's share of the expected events: before the drop, or during it if that is more."""
    if segment == ALL:
        return 1
    entries = model.by_segment(drop.start - model.ticks_in(_USUAL_SPAN), drop.known)
    parts = [entries.get(each, NO_ENTRIES).of(Entry.ENTERED) for each in (segment, ALL)]
    own, whole = (sum_by(model.numbers(each.tick) >= drop.start, each.wp, 2) for each in parts)
    return float(ratio(own, whole).max())


def _by_day(model: ModelHistory, entries: FollowUp, first: int, end: int) -> Days:
    oldest = first - int(model.ends[-1]) + 1
    entries = model.within(entries, oldest, end)
    triangle = Triangle(entries, model.numbers(entries.tick) - oldest, end - oldest, model.ends, POOLED)
    tick, step = np.arange(first, end)[:, None] - model.ends + 1 - oldest, np.arange(len(model.ends))
    # Events are counted without their weights, so that chance has its usual size. The rates allow for that.
    cells = triangle.events(entries.rows), triangle.exposure(entries.wp), triangle.exposure(entries.w)
    share = (1 / triangle.scores_per_case)[tick]
    return Days(first, *(each[tick, 0, step] * share for each in cells))


def _unjoined(model: ModelHistory, start: int, end: int) -> tuple[float, float]:
    """The outcomes of the days in [start, end) that join nothing, beyond the share of the weeks before and
    beyond chance; and all the outcomes of those days.
    """
    begins = model.time(start)
    days = model.outcome_days(begins)
    before, first, stop = days.day.searchsorted([begins - _USUAL_SPAN, begins - DAY + 1, model.time(end)])
    usual = days.unjoined[before:first].sum() / max(days.outcomes[before:first].sum(), 1)
    unjoined, outcomes = days.unjoined[first:stop].sum(), days.outcomes[first:stop].sum()
    return float(max(unjoined - usual * outcomes - 3 * np.sqrt(unjoined), 0)), float(outcomes)


def is_unjoined(model: ModelHistory, loss: Loss) -> bool:
    """Whether outcomes that join nothing became common when the loss began."""
    excess, outcomes = _unjoined(model, loss.start, loss.known)
    return excess > max(MATERIAL * outcomes, 0)


def _loss(model: ModelHistory, scale: Scale, segment: str, drop: Drop) -> Loss:
    # A step that no prediction had reached yet is taken to have the mean rate of the others.
    widths, reached = np.diff(model.ends, prepend=0), np.flatnonzero(drop.rates).max(initial=0) + 1
    rates = np.append(drop.rates[:reached], widths[reached:] * drop.rates.sum() / model.ends[reached - 1])
    earliest = model.time(drop.start - scale.shortest)
    # A note is not taken to speak of a loss that was over long before.
    latest = (
        np.inf
        if drop.end is None
        else model.time(max(drop.end, drop.known)) + max(2 * model.maturity, _NOTE_REACH)
    )
    return Loss(
        segment=segment,
        cause=drop.cause,
        start=drop.start,
        known=drop.known,
        end=drop.end,
        lost=drop.lost,
        weight=round(_weight(model, segment, drop), 6),
        timing=tuple((rates / rates.sum()).round(6).tolist()),
        confirmed_at=min((time for time in model.confirmed if earliest <= time <= latest), default=None),
    )
