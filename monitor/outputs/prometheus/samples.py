"""The samples of each part of an assessment. `catalog.py` says what they mean."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import get_args

from monitor.assessment.alerts.checkpoints import RuleEvidence
from monitor.assessment.base import Interval
from monitor.assessment.calibration.windows import CalibrationWindow, GroupCalibration
from monitor.assessment.decay.cdi import Cdi
from monitor.assessment.decay.forecast import Forecast
from monitor.assessment.drift.result import DriftSummary
from monitor.assessment.drift.strata import Stratum
from monitor.assessment.early.vintages import Early
from monitor.assessment.expected import ExpectedPerformance
from monitor.assessment.input_changes.result import InputChanges
from monitor.assessment.labels.coverage import Coverage
from monitor.assessment.result import Assessment, ModelAssessment
from monitor.ledger.intake.intake import INTAKE_REJECTIONS
from monitor.outputs.prometheus.catalog import MAX_FEATURES, MAX_STRATA, MAX_VINTAGES
from monitor.periods import SECOND, YEAR
from monitor.sources.rejections import RejectionReason

Sample = tuple[str, float | None, *tuple[str, ...]]
"""A metric's name, a value that may be unknown, and the values of the metric's own labels."""
MetricSamples = Iterator[Sample]

# A counter must be seen at 0 for its first rise to show in `rate`.
_KNOWN_COUNTS = [
    *(
        (kind, fate, reason)
        for kind in ("predictions", "outcomes")
        for fate, reasons in {
            "accepted": [""],
            "sampled_out": [""],
            "rejected": get_args(RejectionReason),
        }.items()
        for reason in reasons
    ),
    *(("predictions", "rejected", reason) for reason in INTAKE_REJECTIONS),
    ("predictions", "unsegmented", ""),
    ("outcomes", "unmatched", ""),
    ("records", "lost", ""),
]


def seconds(time: datetime | None) -> float | None:
    """A time in seconds since 1970, or None if it is unknown."""
    return time.timestamp() if time else None


def moment(time: datetime) -> str:
    """A time in UTC for a label, as its date alone if it is midnight."""
    return f"{time:%F %R} UTC".removesuffix(" 00:00 UTC")


def _estimate(name: str, value: float | None, interval: Interval | None, *labels: str) -> MetricSamples:
    """The sample of a value, and those of its interval's ends under the metric `<name>_bound`."""
    yield name, value, *labels
    if interval:
        lower, upper = (*labels, "lower"), (*labels, "upper")
        yield f"{name}_bound", interval[0], *lower
        yield f"{name}_bound", interval[1], *upper


def standing(model: ModelAssessment) -> MetricSamples:
    """A version's verdict, pending predictions and clocks, which may change with every event."""
    yield "cdi_urgency", model.verdict.urgency
    yield "cdi_verdict_info", 1, model.verdict.standing, model.verdict.headline
    yield "cdi_ece_tolerance", model.tolerance
    yield "cdi_pending_predictions", model.pending
    yield "cdi_assessment_failed", model.failure is not None
    yield "cdi_clock_timestamp_seconds", seconds(model.developed), "developed"
    yield "cdi_clock_timestamp_seconds", seconds(model.clocks.last_prediction), "prediction"
    yield "cdi_clock_timestamp_seconds", seconds(model.clocks.outcome), "outcome"
    yield "cdi_clock_timestamp_seconds", seconds(model.clocks.settled_through), "settled"
    yield "cdi_clock_timestamp_seconds", seconds(model.stopped_at), "stopped"
    if delay := model.reporting_delay:
        yield "cdi_reporting_delay_seconds", delay.median_seconds, "median"
        yield "cdi_reporting_delay_seconds", delay.nearly_all_seconds, "nearly_all"


def online(window: CalibrationWindow | None) -> MetricSamples:
    """The calibration of the online window, with its reliability curve. Nothing if there is no window."""
    if window is None:
        return
    yield from _estimate("cdi_ece", window.ece, window.ece_interval)
    yield from _estimate("cdi_oe_ratio", window.oe_ratio, window.oe_interval)
    yield from _estimate("cdi_calibration_intercept", window.citl, window.citl_interval)
    yield from _estimate("cdi_calibration_slope", window.slope, window.slope_interval)
    yield "cdi_ece_noise_floor", window.noise_floor
    yield "cdi_online_rows", window.n
    yield "cdi_online_events", window.events
    yield "cdi_brier_score", window.brier
    yield "cdi_auc", window.auc
    for point in window.curve_by_decile:
        yield "cdi_reliability_predicted", point.predicted, str(point.bin)
        yield from _estimate("cdi_reliability_observed", point.observed, point.interval, str(point.bin))


def early(found: Early | None) -> MetricSamples:
    """The events so far against those expected, and the curves of the latest vintages."""
    if found is None:
        return
    yield "cdi_event_curve_info", 1, found.event_curve or "none"
    for which, each in (("pending", found), ("newest", found.newest)):
        if each:
            yield "cdi_early_events", each.events, which
            yield "cdi_early_expected_events", each.expected, which
            yield "cdi_early_horizon_events", each.expected_in_horizon, which
            yield from _estimate(
                "cdi_projected_oe_ratio", each.projected_oe, each.projected_oe_interval, which
            )
    for vintage in found.vintages[-MAX_VINTAGES:]:
        name = moment(vintage.start)
        for point in vintage.points:
            yield "cdi_vintage_event_ratio", point.observed, name, str(point.age_days), "observed"
            yield "cdi_vintage_event_ratio", point.expected, name, str(point.age_days), "expected"


def expected(latest: ExpectedPerformance | None, window: CalibrationWindow | None) -> MetricSamples:
    """What the latest scores imply. Where their PSI is unknown, that of the online window stands in."""
    shifts = (each.score_psi for each in (latest, window) if each and each.score_psi is not None)
    yield "cdi_score_psi", next(shifts, None)
    if latest is None:
        return
    yield "cdi_expected_event_ratio", latest.event_rate
    yield "cdi_expected_auc", latest.auc
    yield "cdi_expected_brier_score", latest.brier
    for threshold, decision in {str(each.threshold): each for each in latest.decisions}.items():
        yield "cdi_expected_sensitivity", decision.sensitivity, threshold
        yield "cdi_expected_ppv", decision.ppv, threshold
        yield "cdi_expected_net_benefit", decision.net_benefit, threshold


_Dated = tuple[datetime, datetime, float | None, Interval | None]
"""A stratum's start and end, and a value with its interval."""


def latest_strata(strata: Sequence[Stratum]) -> tuple[list[_Dated], list[_Dated]]:
    """The ECE and the MMD² of the latest strata, as tuples, which compare far quicker than strata do."""
    errors: list[_Dated] = [(s.start, s.end, s.ece, s.ece_interval) for s in strata if s.ece is not None]
    drifts: list[_Dated] = [(s.start, s.end, s.drift.mmd2, None) for s in strata if s.drift]
    return errors[-MAX_STRATA:], drifts[-MAX_STRATA:]


def dated(name: str, values: Sequence[_Dated]) -> MetricSamples:
    """A sample for each stratum, whose label `at` is the stratum's middle in Unix milliseconds."""
    for start, end, value, interval in values:
        yield from _estimate(name, value, interval, f"{500 * (start.timestamp() + end.timestamp()):.0f}")


def decay(cdi: Cdi | None, forecast: Forecast | None, developed: datetime) -> MetricSamples:
    """The CDI, the forecast's dates and the best curve. Nothing until both have been fitted."""
    if cdi is None or forecast is None:
        return
    yield from _estimate("cdi_decay_rate", cdi.alpha, cdi.alpha_interval)
    yield "cdi_decay_intercept", cdi.beta
    yield "cdi_paper_decay_rate", cdi.paper.alpha
    for group in (*cdi.by_risk_band, *cdi.by_segment):
        yield "cdi_segment_decay_rate", group.alpha, group.name
    yield "cdi_decay_established", forecast.established
    for estimate in ("earliest", "expected", "latest"):
        yield "cdi_forecast_timestamp_seconds", seconds(getattr(forecast, estimate)), estimate
    if curve := forecast.forms[0].curve:
        for place, t in enumerate(curve.t):
            # A step has two points at one age, and `place` keeps them a millisecond apart.
            at = 1000 * round(developed.timestamp() + t * YEAR / SECOND) + place
            band = curve.lower[place], curve.upper[place]
            yield from _estimate("cdi_fitted_ece", curve.ece[place], band, str(at))


def features(drift: DriftSummary | None) -> MetricSamples:
    """The counts of features, and the drift of the rolling window. Nothing if drift is not assessed."""
    if drift is None:
        return
    yield "cdi_features", drift.features, "watched"
    yield "cdi_features", len(drift.missing), "missing"
    yield "cdi_features", len(drift.ignored), "ignored"
    yield "cdi_features", drift.features_over_limit, "over_limit"
    if drift.threshold:
        yield "cdi_mmd_squared_threshold", drift.threshold.mmd2
    if drift.rolling:
        yield "cdi_mmd_squared", drift.rolling.mmd2
        yield "cdi_mmd_p_value", drift.rolling.p_value
        for feature in drift.rolling.features[:MAX_FEATURES]:
            yield "cdi_feature_drift_share", feature.share, feature.name
            yield "cdi_feature_p_value", feature.p_value, feature.name


def changed_inputs(inputs: InputChanges | None) -> MetricSamples:
    """The first few inputs whose sudden change is not over."""
    for each in inputs.changed[:MAX_FEATURES] if inputs else ():
        yield "cdi_input_changed", 1, each.feature or "", each.kind


def groups(every: Sequence[GroupCalibration]) -> MetricSamples:
    """The online calibration of each segment or risk band that has one."""
    for group in every:
        if measures := group.online:
            yield "cdi_segment_rows", measures.n, group.name
            yield "cdi_segment_oe_ratio", measures.oe_ratio, group.name
            yield from _estimate("cdi_segment_ece", measures.ece, measures.ece_interval, group.name)


def labels(coverage: Coverage | None, evidence: Sequence[RuleEvidence]) -> MetricSamples:
    """Label coverage, the fates of settled predictions, and each calibration alert's progress."""
    if coverage:
        yield "cdi_label_coverage_ratio", coverage.recent
        for fate, count in coverage.fates.items():
            yield "cdi_settled_predictions", count, fate
    for rule in evidence:
        yield "cdi_alert_evidence_ratio", rule.progress, rule.alert, rule.segment or ""


def pipeline(assessment: Assessment, now: float) -> MetricSamples:
    """The samples that belong to no version: counts of events and versions, freshness and Kafka's lag."""
    counts = {(count.kind, count.fate, count.reason): count.total for count in assessment.events.counts}
    for (kind, fate, reason), total in sorted((dict.fromkeys(_KNOWN_COUNTS, 0) | counts).items()):
        yield "cdi_events_total", total, kind, fate, reason
    yield "cdi_unjoined_outcomes", assessment.events.unjoined
    yield "cdi_recent_unjoined_ratio", assessment.events.recent_unjoined_share
    retired = sum(model.retired_at is not None for model in assessment.models)
    yield "cdi_versions", len(assessment.models) - retired, "active"
    yield "cdi_versions", retired, "retired"
    if assessed_at := seconds(assessment.assessed_at):
        yield "cdi_assessment_timestamp_seconds", assessed_at
        yield "cdi_assessment_age_seconds", max(now - assessed_at, 0)
    if kafka := assessment.kafka:
        yield "cdi_kafka_waiting", kafka.waiting_for is not None
        yield "cdi_kafka_read_through_timestamp_seconds", seconds(kafka.read_through)
        for lag in kafka.lag:
            yield "cdi_kafka_lag_records", lag.records, lag.topic, str(lag.partition)
