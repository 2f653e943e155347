"""Putting together the parts of an `Assessment`, from findings and from the ledger's records."""

from collections.abc import Iterable
from datetime import datetime

from monitor.assessment.alerts.status import PipelineStatus
from monitor.assessment.fleet import FleetFindings, assess_fleet
from monitor.assessment.result import (
    EventClocks,
    EventCount,
    Events,
    Kafka,
    ModelAssessment,
    PartitionLag,
    ReportingDelay,
    VersionFindings,
)
from monitor.assessment.verdict import VerdictBasis, make_verdict
from monitor.config import Settings
from monitor.events import FeedStatus
from monitor.ledger.records import OutcomeDays, Version
from monitor.ledger.settling.clocks import BEFORE_ALL
from monitor.periods import DAY, SECOND, Unit, from_micros


def model_assessment(
    version: Version, settings: Settings, findings: VersionFindings, stratum: Unit, failure: str | None
) -> ModelAssessment:
    """A version's findings, with its clocks and its verdict. `stratum` is the unit that they used."""
    firing = [alert for alert in findings.alerts if alert.resolved_at is None]
    cases = sum(each.cases for each in findings.strata) if findings.coverage else None
    basis = VerdictBasis(
        firing,
        findings.online,
        findings.early,
        findings.forecast,
        findings.mismatch,
        findings.coverage,
        cases,
    )
    verdict, delay = make_verdict(version, settings, basis), version.reporting_delay
    return ModelAssessment(
        model=version.model,
        version=version.version,
        verdict=verdict,
        developed=from_micros(version.developed),
        retired_at=_moment(version.retired_at),
        stratum=stratum,
        tick=version.tick,
        tolerance=settings.of(version.model).tolerance,
        clocks=EventClocks(
            first_prediction=from_micros(version.first),
            last_prediction=from_micros(version.last),
            outcome=_moment(version.outcome_clock),
            settled_through=_moment(version.settled_through),
        ),
        stopped_at=_moment(version.stopped_at),
        reporting_delay=delay
        and ReportingDelay(
            median_seconds=delay.median / SECOND, nearly_all_seconds=delay.nearly_all / SECOND
        ),
        pending=version.pending,
        strays=version.strays,
        failure=failure,
        **dict(findings),
    )


def fleet_findings(models: Iterable[ModelAssessment]) -> FleetFindings | None:
    """What these versions show together. None unless three have a CDI."""
    return assess_fleet((model.cdi, model.forecast, _mmd_slope(model)) for model in models)


def event_counts(status: PipelineStatus, days: OutcomeDays) -> Events:
    """The arrivals by kind, fate and reason, with the totals that were accepted and rejected."""
    counts = tuple(
        EventCount(kind=kind, fate=fate, reason=reason, total=count.total)
        for (kind, fate, reason), count in status.counts.items()
    )
    accepted, rejected = (
        sum(each.total for each in counts if each.fate == fate) for fate in ("accepted", "rejected")
    )
    recent = days.day > days.day.max(initial=BEFORE_ALL) - 7 * DAY
    return Events(
        accepted=accepted,
        rejected=rejected,
        counts=counts,
        unjoined=int(days.unjoined.sum()),
        recent_unjoined_share=float(days.unjoined[recent].sum() / days.outcomes[recent].sum())
        if recent.any()
        else None,
    )


def kafka_status(feed: FeedStatus) -> Kafka:
    """How far the feed has read, with its partitions in order."""
    lag = (
        PartitionLag(topic=topic, partition=part, records=n) for (topic, part), n in sorted(feed.lag.items())
    )
    read_through = _moment(feed.read_through and feed.read_through * SECOND)
    return Kafka(waiting_for=feed.waiting_for, lag=tuple(lag), read_through=read_through)


def _mmd_slope(model: ModelAssessment) -> float | None:
    return model.drift.trajectory.slope if model.drift and model.drift.trajectory else None


def _moment(time: float | None) -> datetime | None:
    return None if time is None else from_micros(time)
