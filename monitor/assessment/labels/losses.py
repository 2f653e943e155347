"""OutcomesMissing for a feed that has lost some of its events, and what is known of late reports."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from monitor.assessment.base import Alert, Findings, Note
from monitor.assessment.history.feed_losses import is_unjoined
from monitor.assessment.history.losses import MATERIAL, Loss
from monitor.assessment.history.view import History
from monitor.periods import DAY, from_micros, to_micros
from monitor.stats.follow_up.loss_watch import NEARLY_ALL
from monitor.summaries.fates import ALL
from monitor.util.text import first_few

MISSING = "OutcomesMissing"

_SHORTEST_PATIENCE = 180 * DAY
_STANDS_OUT = 1.5
_UNCLEAR = (
    "Events fell around {}, and the data cannot tell whether the model changed or the feed began to lose "
    "them. Check the feed first."
)


def assess_losses(history: History) -> Findings:
    """An incident for each loss of events during the version's service. Losses that overlap are one."""
    alerts = (_alert(together, history) for together in _overlapping(history))
    recent = (history.settled_end or history.start) - history.calendar.length
    notes = {"unclear_drop": unclear_cause(history, recent), "late_reports": _late_reports(history)}
    return Findings(
        alerts=tuple(filter(None, alerts)),
        notes=tuple(Note(code=code, text=text) for code, text in notes.items() if text),
    )


def _late_reports(history: History) -> str | None:
    delay, grace = history.version.reporting_delay, history.settings.grace
    if (
        delay is None
        or grace is None
        or delay.nearly_all <= max(to_micros(grace), history.tick_calendar.length)
    ):
        return None
    return (
        "Events take longer to arrive than `grace` allows, so ticks settle without some of them and the "
        "model may seem to overpredict. Lengthen `grace`, or leave it unset so that it is measured."
    )


def unclear_cause(history: History, start: int, end: int | None = None) -> str | None:
    """A caution, if events dropped for no known reason while the ticks in [start, end) were pending."""
    model = history.model
    known = [each for each in history.losses.losses if each.cause == "feed"]
    for loss in history.losses.losses:
        is_unclear = loss.cause == "unclear" and loss.segment == ALL and loss.confirmed_at is None
        is_unclear &= not any(each.covers(np.array([loss.known - 1])) for each in known)
        if (
            is_unclear
            and start <= model.time(loss.known)
            and (end is None or model.time(loss.start) <= end + model.maturity)
        ):
            return _UNCLEAR.format(_day(loss.start, history))
    return None


def with_unclear_cause(page: Alert, history: History) -> Alert:
    """The page, which says so if it may be the feed's."""
    caution = "overpredicts" in page.summary and unclear_cause(
        history, to_micros(page.since or page.fired_at), to_micros(page.fired_at)
    )
    return page.model_copy(update={"summary": f"{page.summary} {caution}"}) if caution else page


def _overlapping(history: History) -> Iterator[list[Loss]]:
    together: list[Loss] = []
    for loss in sorted(
        (each for each in history.losses.losses if each.cause == "feed"), key=lambda each: each.known
    ):
        ends = [_end(each, history) for each in together]
        if together and all(end is not None and end < history.model.time(loss.known) for end in ends):
            yield together
            together = []
        together.append(loss)
    if together:
        yield together


def _end(loss: Loss, history: History) -> int | None:
    """When it was confirmed; or when the feed was whole again, and the ticks that it spoiled had settled."""
    model = history.model
    ends = [] if loss.confirmed_at is None else [loss.confirmed_at]
    if loss.end is not None:
        ticks = np.arange(loss.start - model.ends[-1], loss.end)
        after = int(ticks[loss.lost_from(ticks, model.ends) >= MATERIAL].max(initial=ticks[0])) + 1
        if model.settled >= after:
            ends.append(max(model.time(after) + model.maturity, model.time(max(loss.end, loss.known))))
    return min(ends, default=None)


def _alert(losses: Sequence[Loss], history: History) -> Alert | None:
    model, version = history.model, history.version
    fired_at, ends = max(model.time(losses[0].known), history.start), [_end(each, history) for each in losses]
    ended = None if None in ends else max(filter(None, ends))
    resolved_at = min(filter(None, (ended, version.stopped_at)), default=None)
    if resolved_at is not None and resolved_at < fired_at:
        return None
    whole = max((each.lost for each in losses if each.segment == ALL), default=0)
    named = [each for each in losses if each.segment != ALL and each.lost >= _STANDS_OUT * whole]
    first, segments = (
        (named or [each for each in losses if each.segment == ALL])[0],
        sorted({each.segment for each in named}),
    )
    where = f" of {first_few(segments, 5)}" if segments else ""
    amount = "nearly all" if first.lost > NEARLY_ALL else f"about {first.lost:.0%} of"
    summary = f"Since {_day(first.start, history)}, {amount} the events{where} are missing."
    if is_unjoined(model, first):
        summary += " Many more outcomes now join no prediction, so check their ids."
    lasted = min(filter(None, (resolved_at, model.time(max(each.end or model.reported for each in losses)))))
    is_overdue = lasted - model.time(losses[0].known) >= max(model.maturity, _SHORTEST_PATIENCE)
    summary += (
        " That is still unexplained: either the feed loses them, or the model now overpredicts."
        if is_overdue
        else " Such a drop points to the feed, and not to the model."
    )
    return Alert.of(
        MISSING,
        segment=segments[0] if len(segments) == 1 else None,
        fired_at=from_micros(fired_at),
        since=from_micros(min(model.time(first.start), fired_at)),
        resolved_at=resolved_at and from_micros(resolved_at),
        summary=summary,
        **({"severity": "critical"} if is_overdue else {}),
    )


def _day(number: int, history: History) -> str:
    moment: datetime = from_micros(history.model.time(number)).astimezone(
        ZoneInfo(history.tick_calendar.zone)
    )
    return f"{moment:%F %R}" if history.tick_calendar.length < DAY else f"{moment:%F}"
