"""Alerts about the way in: events that are rejected, lost, refused or not yet read."""

from collections.abc import Iterator, Sequence

from monitor.assessment.alerts.status import PipelineStatus
from monitor.assessment.base import Alert
from monitor.ledger.records import Count
from monitor.periods import SECOND, from_micros

_HOLD_SECONDS = 26 * 3600  # so that the fault of a nightly job is one incident, not one a night
_REJECTED_SHARE = 0.001
_WAITING_SECONDS = 30
_LAG_SECONDS = 600
_FIRST_PREDICTION_SECONDS = 24 * 3600


def assess_pipeline(
    status: PipelineStatus, firing: Sequence[Alert] = (), silent_models: Sequence[str] | None = ()
) -> list[Alert]:
    """What fires now, given what last did. A replay has no pipeline, and reports its rejections itself.

    `silent_models` are those in the settings that have sent nothing, or None if there is no model at all.
    """
    if status.now is None:
        return []
    lagging = list(_lagging(status, status.now))
    if not lagging and status.feed and status.feed.read_through is None:
        # A restart mends nothing until the feed has caught up.
        lagging = [alert for alert in firing if alert.name == "ConsumerLagging"]
    is_overdue = status.now - (status.started_s or status.now) >= _FIRST_PREDICTION_SECONDS
    was_firing = any(alert.name == "NoPredictions" for alert in firing)
    silent = _silent_models(silent_models, status.now) if is_overdue or was_firing else ()
    return [
        *_rejected(status, status.now),
        *_lost(status, status.now),
        *_refused(status, status.now),
        *_unsegmented(status, status.now),
        *lagging,
        *silent,
    ]


def _alert(name: str, now: float, summary: str) -> Alert:
    return Alert.of(name, fired_at=from_micros(now * SECOND), summary=summary)


def _rejected(status: PipelineStatus, now: float) -> Iterator[Alert]:
    troubles = []
    for kind in ("predictions", "outcomes"):
        rejected = {
            reason: count.recent_at(now)
            for (of, fate, reason), count in status.counts.items()
            if (of, fate) == (kind, "rejected") and now - count.last_at < _HOLD_SECONDS
        }
        accepted = status.counts.get((kind, "accepted", ""), Count(0, now)).recent_at(now)
        total = sum(rejected.values())
        if rejected and (share := total / (total + accepted)) >= _REJECTED_SHARE:
            reason = max(rejected, key=rejected.__getitem__)
            troubles.append(f"{share:.1%} of recent {kind} were rejected, mostly as {reason}.")
    if troubles:
        yield _alert(
            "EventsRejected", now, " ".join([*troubles, "The log names the field and the position."])
        )


def _lost(status: PipelineStatus, now: float) -> Iterator[Alert]:
    lost = status.counts.get(("records", "lost", ""))
    if lost and now - lost.last_at < _HOLD_SECONDS:
        summary = (
            f"The broker deleted records before they were read: {lost.total:,} in all. "
            "Send the missing events again, and lengthen the topic's retention."
        )
        yield _alert("EventsLost", now, summary)


def _refused(status: PipelineStatus, now: float) -> Iterator[Alert]:
    if status.refusing_seconds >= _WAITING_SECONDS:
        summary = "The store cannot be written, so no new event is being watched. Is its disk full?"
        yield _alert("StoreFailing", now, summary)


def _unsegmented(status: PipelineStatus, now: float) -> Iterator[Alert]:
    rows = status.counts.get(("predictions", "unsegmented", ""))
    if rows and status.full_models and now - rows.last_at < _HOLD_SECONDS:
        summary = (
            f"The limit on segments is reached for {', '.join(status.full_models[:10])}, so further "
            "segments are not watched apart. Their rows count in the totals only."
        )
        yield _alert("SegmentLimitReached", now, summary)


def _silent_models(models: Sequence[str] | None, now: float) -> Iterator[Alert]:
    if models is None:
        yield _alert("NoPredictions", now, "No prediction has ever arrived, so nothing is being watched.")
    elif models:
        names = ", ".join(models[:10])
        yield _alert(
            "NoPredictions", now, f"No prediction has ever arrived for {names}, named in the settings."
        )


def _lagging(status: PipelineStatus, now: float) -> Iterator[Alert]:
    if (feed := status.feed) is None:
        return
    behind = now - (feed.read_through or status.started_s or now)
    if feed.waiting_for and behind >= _WAITING_SECONDS:
        yield _alert("ConsumerLagging", now, f"The monitor is waiting for {feed.waiting_for}.")
    elif behind >= _LAG_SECONDS:
        unread = sum(feed.lag.values())
        summary = f"The monitor is {behind / 60:.0f} minutes behind Kafka, with {unread:,} records unread."
        if unread:
            topic, number = max(feed.lag, key=feed.lag.__getitem__)
            summary += f" The longest backlog is on {topic} partition {number}."
        yield _alert("ConsumerLagging", now, summary)
