"""What the latest scores promise before their labels come, and how far they have moved.

See docs/methods/expected-performance.md.
"""

from datetime import datetime

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Findings, Result
from monitor.assessment.calibration.measures import Decision, decision, withheld
from monitor.assessment.history.view import History, TickSpan
from monitor.assessment.inputs import SCORES
from monitor.assessment.labels.coverage import COVERAGE_SETTINGS
from monitor.assessment.labels.covered_ticks import CoveredTicks
from monitor.periods import DAY, from_micros
from monitor.stats.calibration import performance
from monitor.stats.calibration.expected import with_expected_labels
from monitor.stats.calibration.logistic import LogisticFit, fit_logistic
from monitor.summaries.tally import Tally

CAVEAT = "It shows the effect of a changed case mix, and cannot show miscalibration."

_SHORTEST_WINDOW = 7 * DAY  # since the case mix has a weekly rhythm
_CALIBRATION_STRATA = 1, 4  # the second is for outcomes that are too rare for the first


class SettledCalibration(Result):
    """logit risk = intercept + slope · logit score, as fitted on the settled ticks of [start, end)."""

    start: datetime
    end: datetime
    intercept: float
    slope: float


class ExpectedPerformance(Result):
    """What the predictions of [start, end) should achieve, if the last known calibration still holds."""

    start: datetime
    end: datetime
    n: int
    cases: int
    calibration: SettledCalibration | None = None
    """What the scores were passed through. None if they were taken as calibrated, for want of labels."""
    event_rate: float | None = None
    auc: float | None = None
    brier: float | None = None
    decisions: tuple[Decision, ...] = ()
    score_psi: float | None = None
    """Against the version's first scores. None until their stratum is over."""
    reason: str | None = None
    """Why the figures are withheld."""
    caveat: str = CAVEAT


class ExpectedFindings(Findings):
    """The performance that is expected of the latest predictions. None if there are none."""

    expected: ExpectedPerformance | None


class _Fit(Result):
    calibration: SettledCalibration | None


class _FirstScores(Result):
    deciles: performance.Deciles | None


def assess_expected(history: History) -> ExpectedFindings:
    """Estimate the performance of the latest predictions from their scores."""
    if not len(history.ticks.start):
        return ExpectedFindings(expected=None)
    return _expect(history, *_window(history), _first_deciles(history))


def _strata_before(history: History, end: int, strata: int) -> int:
    """The edge of a tick that is this many stratum-lengths before `end`, but not before the first."""
    middle = end - strata * history.calendar.length + history.tick_calendar.length // 2
    return max(history.tick_calendar.span(middle)[0], history.start)


def _window(history: History) -> tuple[int, int]:
    """The pending ticks, or more if it takes that for a week and `min_rows` rows, up to a stratum-length."""
    ticks, end = history.ticks, int(history.ticks.end[-1])
    rows_after = ticks.rows.sum() - ticks.rows.cumsum()
    wanted = ~ticks.settled | (ticks.end > end - _SHORTEST_WINDOW) | (rows_after < history.settings.min_rows)
    return max(int(ticks.start[wanted.argmax()]), _strata_before(history, end, 1)), end


def _settled_calibration(history: History) -> SettledCalibration | None:
    if (end := history.settled_end) is None:
        return None
    spans = (history.span(_strata_before(history, end, strata), end) for strata in _CALIBRATION_STRATA)
    fits = (_fit(history, tried, span).calibration for tried, span in enumerate(spans))
    return next(filter(None, fits), None)


@analysis("expected/fit-{0}", inputs=[], settings=[*COVERAGE_SETTINGS, "min_rows", "min_events", "min_count"])
def _fit(history: History, tried: int, span: TickSpan) -> _Fit:
    """`tried` gives each of the spans a place in the cache."""
    settings = history.settings
    tally = Tally.total(ticks.total() for ticks in CoveredTicks(history, span.start, span.end))
    size = tally.sums.size
    if size.cases < max(settings.min_rows, settings.min_count) or size.events < settings.min_events:
        return _Fit(calibration=None)
    if not (fit := fit_logistic(tally) or fit_logistic(tally, "intercept")):
        return _Fit(calibration=None)
    start, end = from_micros(span.start), from_micros(span.end)
    return _Fit(
        calibration=SettledCalibration(start=start, end=end, intercept=fit.intercept, slope=fit.slope)
    )


@analysis("expected", inputs=[SCORES], settings=["thresholds", "stratum"], uses=[_fit])
def _expect(history: History, start: int, end: int, first: performance.Deciles | None) -> ExpectedFindings:
    scores, settings = history.scores(start, end), history.settings
    cases = scores.sums.size.cases
    size = ExpectedPerformance(start=from_micros(start), end=from_micros(end), n=scores.rows, cases=cases)
    if cases < settings.min_count:
        return ExpectedFindings(expected=size.model_copy(update={"reason": withheld(settings.min_count)}))
    calibration = _settled_calibration(history)
    fit = LogisticFit(calibration.intercept, calibration.slope, np.zeros((2, 2))) if calibration else None
    tally = with_expected_labels(scores, fit.predict if fit else None)
    figures = {
        "calibration": calibration,
        "event_rate": float(tally.sums.wy.sum() / tally.sums.w.sum()),
        "auc": performance.auc(tally),
        "brier": performance.brier(tally.sums),
        "decisions": tuple(decision(tally, each, settings.min_count) for each in settings.thresholds),
        "score_psi": performance.score_psi(first, scores) if first else None,
    }
    return ExpectedFindings(expected=ExpectedPerformance.model_validate(dict(size) | figures))


def _first_deciles(history: History) -> performance.Deciles | None:
    """Of the first stratum, or as many as it takes to have `min_rows` rows, once later predictions follow."""
    ticks = history.ticks
    filled = min(int(ticks.rows.cumsum().searchsorted(history.settings.min_rows)), len(ticks.start) - 1)
    span = history.span(history.start, history.calendar.span(int(ticks.start[filled]))[1])
    if span.end > ticks.start[-1]:
        return None
    # Once they have settled, new predictions are no reason to read them again.
    return _first_scores(history, span, None if span.closed else SCORES.key(history)).deciles


@analysis("first_scores", inputs=[], settings=["min_count"])
def _first_scores(history: History, span: TickSpan, pending_revision: object) -> _FirstScores:
    scores = history.scores(span.start, span.end)
    is_shown = scores.sums.size.cases >= history.settings.min_count
    return _FirstScores(deciles=performance.score_deciles(scores) if is_shown else None)
