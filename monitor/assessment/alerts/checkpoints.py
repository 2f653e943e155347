"""The calibration alerts of one version, resumed from a checkpoint so that a new tick costs little."""

from functools import partial

from monitor.assessment.alerts.calibration import (
    PAGE,
    RULE_SETTINGS,
    SEGMENT,
    WARNING,
    CalibrationAlertState,
    label_wait,
)
from monitor.assessment.analysis import analysis
from monitor.assessment.base import Alert, Findings, Note, Result
from monitor.assessment.history.checkpoints import Checkpoints
from monitor.assessment.history.view import History
from monitor.assessment.inputs import RETIREMENT, SETTLED_TICKS
from monitor.assessment.labels.coverage import COVERAGE_SETTINGS, Coverage, CoverageGate
from monitor.assessment.labels.lost_events import REASON
from monitor.periods import from_micros, to_micros
from monitor.summaries.fates import ALL
from monitor.util.text import first_few


class RuleEvidence(Result):
    """How near one rule is to firing, for the whole model or for a segment or risk band."""

    alert: str
    segment: str | None = None
    progress: float
    """From 0 to 1, at which the alert fires."""


class CalibrationAlerts(Findings):
    """How near each rule is to firing, and whether the labels can be believed."""

    evidence: tuple[RuleEvidence, ...]
    coverage: Coverage

    @property
    def page(self) -> Alert | None:
        """The RecalibrationNeeded that is firing."""
        return next((alert for alert in self.alerts if alert.name == PAGE and not alert.resolved_at), None)

    @property
    def onset(self) -> int | None:
        """When the fault behind the firing page seems to have begun, in microseconds."""
        return to_micros(page.since or page.fired_at) if (page := self.page) else None


@analysis(
    "calibration_alerts",
    inputs=[SETTLED_TICKS, RETIREMENT],
    settings=[*RULE_SETTINGS, *COVERAGE_SETTINGS, "min_count", "stratum", "maturity", "labels_final"],
)
def assess_calibration_alerts(history: History) -> CalibrationAlerts:
    """The incidents of the page rule, of its early warning, and of each segment and risk band."""
    state = _catch_up(history)
    gate = state.gates.get(ALL) or CoverageGate(history.start)
    raised = [*state.alerts, *state.discrimination.alerts]
    alerts = [_with_end(alert, history, state) for alert in raised if _was_known(alert, history)]
    alerts.sort(key=lambda alert: (alert.fired_at, alert.name, alert.segment or ""))
    coverage, notes = gate.coverage(history.settings), gate.notes(history.settings)
    if not coverage.blind_since and (since := _suspected_since(state, gate.through)):
        coverage = coverage.model_copy(update={"blind_since": from_micros(since), "reason": REASON})
        notes.append(Note(code="lost_events", text=REASON))
    return CalibrationAlerts(
        alerts=alerts,
        evidence=_evidence(state, history.settings.min_count),
        coverage=coverage,
        notes=notes or _blind_segments(state),
    )


def _suspected_since(state: CalibrationAlertState, now: int) -> int | None:
    """Since when lost events have repeatedly kept the page or the warning from firing, or None."""
    suspicions = (
        each for name, each in state.suspicions.items() if name in (PAGE, WARNING) and now <= each.lapses
    )
    return min((each.recurs_since for each in suspicions if each.recurs_since), default=None)


def _catch_up(history: History) -> CalibrationAlertState:
    """Run the rules over the settled ticks, from the newest checkpoint that still holds."""
    key, revision = assess_calibration_alerts.settings_key(history), partial(history.revision, history.start)
    return Checkpoints(history.cache, "checkpoint", key, CalibrationAlertState, revision).catch_up(
        history.start,
        history.ticks.end[history.ticks.settled],
        lambda state, start, end: state.advance(history, start, end),
    )


def _was_known(alert: Alert, history: History) -> bool:
    """An alert is raised only if its evidence was complete while the version was in use.

    Retirement also settles ticks early, when their zeros may be provisional.
    """
    version, known = history.version, to_micros(alert.known)
    if version.stopped_at is None or not label_wait(history):
        return True
    # A trickle that still reaches a stopped version can have a fault of its own.
    is_own = known <= version.stopped_at or to_micros(alert.since or alert.fired_at) >= version.stopped_at
    return is_own and known <= (version.outcome_clock or known)


def _with_end(alert: Alert, history: History, state: CalibrationAlertState) -> Alert:
    """An incident also ends when its version retires, or its segment has had no rows for a stratum."""
    ends = [] if history.version.retired_at is None else [history.version.retired_at]
    if alert.segment and alert.segment in state.gates:
        gone = state.gates[alert.segment].through + history.calendar.length
        ends += [gone] if gone <= state.gates[ALL].through else []
    if alert.resolved_at or not ends:
        return alert
    return alert.model_copy(update={"resolved_at": max(from_micros(min(ends)), alert.fired_at)})


def _evidence(state: CalibrationAlertState, min_count: int) -> list[RuleEvidence]:
    parts = [(SEGMENT, name, part) for name, part in sorted(state.parts.items()) if part.cases >= min_count]
    is_shown = state.page.cases >= min_count
    whole = [(PAGE, None, state.page), (WARNING, None, state.warning)] if is_shown else []
    return [
        RuleEvidence(alert=alert, segment=segment, progress=round(evidence.progress, 6))
        for alert, segment, evidence in [*whole, *parts]
    ]


def _blind_segments(state: CalibrationAlertState) -> list[Note]:
    names = sorted(name for name, gate in state.gates.items() if not gate.is_open)
    if not names:
        return []
    text = (
        f"SegmentMiscalibrated is paused for {first_few(names, 5)}: too many of their labels are "
        "missing, censored or late. See `absent`, `min_coverage`, `max_censored` and `outcome_times`."
    )
    return [Note(code="segment_coverage", text=text)]
