"""The calibration alerts of one version, resumed from a checkpoint so that a new tick costs little."""

import pickle

from monitor.assessment.alerts.calibration import PAGE, SEGMENT, WARNING, Watch
from monitor.assessment.base import Alert, Note, Result
from monitor.assessment.history.view import History
from monitor.assessment.labels.coverage import Coverage, Gate
from monitor.assessment.labels.lost_events import REASON
from monitor.periods import micros, moment
from monitor.summaries.fates import ALL

_LATEST = "pages"
# Besides the latest checkpoint, those at the last two multiples of each step are kept, so that restating a
# recent tick does not replay all history.
_STEPS = (64, 4096)
_WINDOW_TICKS = 512


class RuleEvidence(Result):
    alert: str
    segment: str | None = None
    progress: float
    """From 0 to 1, at which the alert fires."""


class PageFindings(Result):
    alerts: list[Alert]
    """Every incident, resolved ones too, in order of firing."""
    evidence: list[RuleEvidence]
    coverage: Coverage
    onset: int | None
    """When the fault behind the firing page seems to have begun, in microseconds."""
    notes: list[Note]


class _Checkpoint(Result):
    through: int
    revision: int
    watch: Watch


def assess_pages(history: History) -> PageFindings:
    watch = _catch_up(history)
    gate = watch.gates.get(ALL) or Gate(history.start)
    alerts = [_with_end(alert, history, watch) for alert in watch.alerts if _was_known(alert, history)]
    alerts.sort(key=lambda alert: (alert.fired_at, alert.name, alert.segment or ""))
    onsets = [alert.since for alert in alerts if alert.name == PAGE and not alert.resolved_at]
    coverage, notes = gate.coverage(history.settings), gate.notes(history.settings)
    if not coverage.blind_since and (since := _doubted_since(watch, gate.through)):
        coverage = coverage.model_copy(update={"blind_since": moment(since), "reason": REASON})
        notes.append(Note(code="lost_events", text=REASON))
    return PageFindings(
        alerts=alerts,
        evidence=_evidence(watch, history.shared.min_count),
        coverage=coverage,
        onset=next((micros(onset) for onset in onsets if onset), None),
        notes=notes or _blind_segments(watch),
    )


def _doubted_since(watch: Watch, now: int) -> int | None:
    doubts = (each for name, each in watch.doubts.items() if name in (PAGE, WARNING) and now <= each.lapses)
    return min((each.recurs_since for each in doubts if each.recurs_since), default=None)


def _catch_up(history: History) -> Watch:
    ends = history.ticks.end[history.ticks.settled]
    known = _resume(history)
    start = known.through if known else history.start
    done, count = int(ends.searchsorted(start, side="right")), len(ends)
    if done == count:
        return known.watch if known else Watch()

    saves: dict[int, list[str]] = {count: [_LATEST]}
    for step in _STEPS:
        for multiple in (count // step - 1, count // step):
            saves.setdefault(multiple * step, []).append(_slot(step, multiple))
    watch = _copy(known.watch) if known else Watch()
    for stop in sorted(stop for stop in {*saves, *range(0, count, _WINDOW_TICKS)} if stop > done):
        end = int(ends[stop - 1])
        watch.advance(history, start, end)
        for name in saves.get(stop, ()):
            saved = watch if stop == count else _copy(watch)
            history.remember(
                name, _Checkpoint(through=end, revision=history.revision(history.start, end), watch=saved)
            )
        start = end
    return watch


def _copy(watch: Watch) -> Watch:
    """As `copy.deepcopy`, in a fifth of the time."""
    copied: Watch = pickle.loads(pickle.dumps(watch, pickle.HIGHEST_PROTOCOL))
    return copied


def _slot(step: int, multiple: int) -> str:
    return f"{_LATEST}-{step}-{multiple % 2}"


def _resume(history: History) -> _Checkpoint | None:
    """The newest checkpoint that no restatement has overtaken."""

    def valid(name: str) -> _Checkpoint | None:
        saved = history.recall(name, _Checkpoint)
        return saved if saved and saved.revision == history.revision(history.start, saved.through) else None

    older = (valid(_slot(step, multiple)) for step in _STEPS for multiple in (0, 1))
    return valid(_LATEST) or max(filter(None, older), key=lambda saved: saved.through, default=None)


def _was_known(alert: Alert, history: History) -> bool:
    """Retirement settles ticks early, when their zeros may be provisional. Those raise no alert."""
    retired_at, maturity = history.version.retired_at, history.settings.maturity
    if retired_at is None or maturity is None or history.settings.labels_final:
        return True
    return micros(alert.fired_at + maturity) <= (history.version.outcome_clock or retired_at)


def _with_end(alert: Alert, history: History, watch: Watch) -> Alert:
    """An incident also ends when its version retires, or its segment has had no rows for a stratum."""
    ends = [] if history.version.retired_at is None else [history.version.retired_at]
    if alert.segment and alert.segment in watch.gates:
        gone = watch.gates[alert.segment].through + history.calendar.length
        ends += [gone] if gone <= watch.gates[ALL].through else []
    if alert.resolved_at or not ends:
        return alert
    return alert.model_copy(update={"resolved_at": max(moment(min(ends)), alert.fired_at)})


def _evidence(watch: Watch, min_count: int) -> list[RuleEvidence]:
    parts = [(SEGMENT, name, part) for name, part in sorted(watch.parts.items()) if part.cases >= min_count]
    whole = (
        [(PAGE, None, watch.page), (WARNING, None, watch.warning)] if watch.page.cases >= min_count else []
    )
    return [
        RuleEvidence(alert=alert, segment=segment, progress=round(evidence.progress, 6))
        for alert, segment, evidence in [*whole, *parts]
    ]


def _blind_segments(watch: Watch) -> list[Note]:
    names = sorted(name for name, gate in watch.gates.items() if not gate.is_open)
    if not names:
        return []
    others = f" and {len(names) - 5} more" if len(names) > 5 else ""
    text = (
        f"SegmentMiscalibrated is paused for {', '.join(names[:5])}{others}: too many of their labels are "
        "missing, censored or late. See `absent`, `min_coverage`, `max_censored` and `outcome_times`."
    )
    return [Note(code="segment_coverage", text=text)]
