"""Early and settled evidence as one story: a fault gives one warning, and then one page."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from monitor.assessment.alerts.calibration import PAGE, WARNING, label_wait
from monitor.assessment.alerts.checkpoints import CalibrationAlerts, assess_calibration_alerts
from monitor.assessment.base import Alert
from monitor.assessment.early.episodes import early_episodes
from monitor.assessment.early.evidence import Episode
from monitor.assessment.history.view import History
from monitor.assessment.labels.losses import with_unclear_cause
from monitor.periods import from_micros

EARLY = "EarlyMiscalibration"

_NEAR = 0.85  # a total so near to what was expected leaves only the slope to be wrong


def assess_incidents(history: History) -> CalibrationAlerts:
    """The version's calibration alerts, on settled labels and on the events so far."""
    settled, found = assess_calibration_alerts(history), early_episodes(history)
    own = [each for each in found.episodes if each.series == history.version.series]
    early_pages = [each for each in own if each.finding == "page" and found.may_page]
    wait, pages = label_wait(history), [alert for alert in settled.alerts if alert.name == PAGE]
    pages = _merged([*pages, *(_early_page(each, history) for each in early_pages)], wait)
    warnings = _merged((_warning(each, history) for each in own if each not in early_pages), timedelta())
    alerts = [
        *(with_unclear_cause(page, history) for page in pages),
        *(part for alert in warnings for part in _outside_pages(alert, pages, wait, timedelta())),
        *(
            part
            for alert in settled.alerts
            if alert.name == WARNING
            for part in _outside_pages(alert, pages, wait, wait)
        ),
        *(alert for alert in settled.alerts if alert.name not in (PAGE, WARNING)),
    ]
    return settled.model_copy(update={"alerts": tuple(alerts)})


def _merged(alerts: Iterable[Alert], wait: timedelta) -> list[Alert]:
    """Incidents that overlap, as one. An end is known `wait` after its date."""
    merged: list[Alert] = []
    for alert in sorted(alerts, key=lambda each: each.known):
        if not merged or ((ended := merged[-1].resolved_at) and ended + wait < alert.known):
            merged.append(alert)
        else:
            end = ended and alert.resolved_at and max(ended, alert.resolved_at)
            merged[-1] = merged[-1].model_copy(update={"resolved_at": end})
    return merged


def _outside_pages(warning: Alert, pages: list[Alert], wait: timedelta, lag: timedelta) -> Iterator[Alert]:
    """A page takes a warning's place. Its dates are known `lag` later, and a page's end `wait` later."""
    for page in pages:
        if warning.resolved_at and warning.resolved_at + lag <= page.known:
            break
        if warning.known < page.known:
            warning = warning.model_copy(update={"resolved_at": page.known - lag})
            break
        if page.resolved_at is None:
            return
        if warning.known < (freed := page.resolved_at + wait):
            if warning.resolved_at and warning.resolved_at + lag <= freed:
                return
            warning = warning.model_copy(update={"fired_at": freed - lag, "known_at": freed})
    yield warning


def _early_page(episode: Episode, history: History) -> Alert:
    """It lasts until its ticks have settled, when the page rule either takes over or clears them."""
    fired_at, retired_at = _date(episode.end, history), history.version.retired_at
    ends = [from_micros(retired_at)] if retired_at else []
    if episode.over and history.model.settled >= episode.latest_end:
        ends.append(_date(episode.latest_end, history))
    return Alert.of(
        PAGE,
        fired_at=fired_at,
        known_at=_date(episode.known, history),
        since=_date(episode.onset, history),
        resolved_at=max(min(ends), fired_at) if ends else None,
        summary=f"The model underpredicts: {_count(episode, history)}.",
    )


def _warning(episode: Episode, history: History) -> Alert:
    model, stopped_at = history.model, history.version.stopped_at
    ends = [from_micros(stopped_at)] if stopped_at else []
    if episode.over and not episode.has_matured:
        ends.append(_date(episode.over, history))
    elif episode.over and model.settled >= episode.latest_end:
        ends.append(
            max(_date(episode.over, history), _date(episode.latest_end, history) + label_wait(history))
        )
    fired_at = _date(episode.known, history)
    return Alert.of(
        EARLY,
        fired_at=fired_at,
        since=_date(episode.onset, history),
        resolved_at=max(min(ends), fired_at) if ends else None,
        summary=_describe(episode, history),
    )


def _describe(episode: Episode, history: History) -> str:
    count = _count(episode, history)
    if episode.onset < history.model.number(history.start):
        count += ", counting the versions that it replaced"
    if not episode.is_timed:
        return f"The model seems to underpredict: {count}."
    if episode.finding == "excess" or _NEAR * episode.events > episode.expected:
        return f"The model seems to underpredict: {count}. Or else events now come sooner than they did."
    if episode.events < _NEAR * episode.expected:
        return f"The model seems to overpredict: {count}. Or else events now come later than they did."
    return f"The events so far do not follow the predicted risks, though in all {count}."


def _count(episode: Episode, history: History) -> str:
    if episode.cases < history.settings.min_count:
        return "recent predictions have had an unlikely number of events"
    expected = f"{episode.expected:,.0f} " + ("by now" if episode.is_timed else "in the whole horizon")
    return f"recent predictions have had {episode.events:,.0f} events, where it expects {expected}"


def _date(number: int, history: History) -> datetime:
    return from_micros(history.model.time(number))
