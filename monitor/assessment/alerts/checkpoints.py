"""The calibration alerts of one version, resumed from a checkpoint so that a new tick costs little."""

import pickle

from monitor.assessment.alerts.calibration import PAGE, RULE_SETTINGS, SEGMENT, WARNING, CalibrationAlertState
from monitor.assessment.analysis import analysis
from monitor.assessment.base import Alert, Findings, Note, Result
from monitor.assessment.history.view import History
from monitor.assessment.inputs import RETIREMENT, SETTLED_TICKS
from monitor.assessment.labels.coverage import COVERAGE_SETTINGS, Coverage, CoverageGate
from monitor.assessment.labels.lost_events import REASON
from monitor.periods import from_micros, to_micros
from monitor.summaries.fates import ALL
from monitor.util.text import first_few

_LATEST = "checkpoint"
# Besides the latest checkpoint, those at the last two multiples of each step are kept, so that restating a
# recent tick does not replay all history.
_STEPS = (64, 4096)
_WINDOW_TICKS = 512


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


class _Checkpoint(Result):
    through: int
    revision: int
    state: CalibrationAlertState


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
    ends, key = history.ticks.end[history.ticks.settled], assess_calibration_alerts.settings_key(history)
    resumed = _resume(history, key) or _Checkpoint(
        through=history.start, revision=0, state=CalibrationAlertState()
    )
    done, count = int(ends.searchsorted(resumed.through, side="right")), len(ends)
    saves: dict[int, list[str]] = {count: [_LATEST]}
    for step in _STEPS:
        for multiple in (count // step - 1, count // step):
            saves.setdefault(multiple * step, []).append(_slot(step, multiple))
    start, state = resumed.through, _copy(resumed.state)
    for stop in sorted(stop for stop in {*saves, *range(0, count, _WINDOW_TICKS)} if stop > done):
        end = int(ends[stop - 1])
        state.advance(history, start, end)
        for name in saves.get(stop, ()):
            saved = state if stop == count else _copy(state)
            checkpoint = _Checkpoint(through=end, revision=history.revision(history.start, end), state=saved)
            history.cache.put(name, checkpoint, key)
        start = end
    return state


def _copy(state: CalibrationAlertState) -> CalibrationAlertState:
    """As `copy.deepcopy`, in a fifth of the time."""
    copied: CalibrationAlertState = pickle.loads(pickle.dumps(state, pickle.HIGHEST_PROTOCOL))
    return copied


def _slot(step: int, multiple: int) -> str:
    return f"{_LATEST}-{step}-{multiple % 2}"


def _resume(history: History, key: object) -> _Checkpoint | None:
    """The newest checkpoint that no restatement has overtaken."""

    def valid(name: str) -> _Checkpoint | None:
        saved = history.cache.get(name, _Checkpoint, key)
        return saved if saved and saved.revision == history.revision(history.start, saved.through) else None

    older = (valid(_slot(step, multiple)) for step in _STEPS for multiple in (0, 1))
    return valid(_LATEST) or max(filter(None, older), key=lambda saved: saved.through, default=None)


def _was_known(alert: Alert, history: History) -> bool:
    """Retirement settles ticks early, when their zeros may be provisional. Those raise no alert."""
    retired_at, maturity = history.version.retired_at, history.settings.maturity
    if retired_at is None or maturity is None or history.settings.labels_final:
        return True
    return to_micros(alert.fired_at + maturity) <= (history.version.outcome_clock or retired_at)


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
