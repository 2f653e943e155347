"""Which map to apply to a version's scores, fitted on its recent settled predictions."""

from typing import Literal

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Result
from monitor.assessment.calibration.mismatch import find_mismatch
from monitor.assessment.history.view import History, TickSpan
from monitor.assessment.labels.coverage import COVERAGE_SETTINGS
from monitor.assessment.labels.covered_ticks import CoveredTicks
from monitor.periods import from_micros
from monitor.stats.calibration.ece import equal_width, noise_floor
from monitor.stats.calibration.logistic import fit_logistic
from monitor.stats.recalibration.backtest import WINDOW
from monitor.stats.recalibration.fit import FEWEST_CASES, FEWEST_EVENTS, enough_to_fit, fit_map, mapped
from monitor.stats.recalibration.map import FitWindow, RecalibrationMap
from monitor.stats.recalibration.model_choice import MapChoice, Trial, compare, shortlist
from monitor.stats.sequential.adwin import last_change
from monitor.summaries.tally import Sums, Tally

_HELD_OUT = 1 / 3
_FLAT = 0.25
_FLAT_CAUTION = (
    "The scores now say little about the outcome (calibration slope {:.2f}). "
    "A map makes them honest but nearly constant; only retraining makes them useful again."
)
_SHORT_CAUTION = (
    "The map left ECE at {:.3f} on later data, above the tolerance of {:g}. "
    "The fault may still be growing, or need retraining: check again soon after applying it."
)

WindowBasis = Literal["two_years", "history", "onset", "change"]


class Candidate(Result):
    """One choice, fitted on the window before the held-out part and scored on that part."""

    method: MapChoice
    ece: float | None = None
    log_loss: float | None = None
    as_good: bool | None = None
    """Whether its log loss is within noise of the best, or negligibly above it."""
    reason: str | None = None
    """Why it could not be fitted."""


class Recalibration(Result):
    """The map that is recommended for a version, and how it was chosen. See docs/methods/recalibration.md."""

    model: str
    version: str
    recommended: MapChoice | None = None
    """The simplest choice that is as good as the best. `none` leaves the scores alone; null is unknown."""
    reason: str | None = None
    """Why the recommendation is unknown."""
    caution: str | None = None
    """What a map cannot mend."""
    map: RecalibrationMap | None = None
    """The recommended method, fitted on the whole window."""
    window: FitWindow | None = None
    basis: WindowBasis | None = None
    """What sets the window's start: two years, the start of the history, a page's onset or ADWIN's change."""
    held_out: FitWindow | None = None
    candidates: tuple[Candidate, ...] = ()


def recalibrate(history: History, onset: int | None = None, end: int | None = None) -> Recalibration:
    """Choose and fit a map, or give the reason why there is none. Times are in microseconds.

    `onset` is that of the firing page. Only ticks that end by `end` are used, if it is given.
    """
    unknown = Recalibration(model=history.version.model, version=history.version.version)
    ticks = history.ticks
    settled = ticks.end[ticks.settled & (end is None or ticks.end <= end)]
    if not len(settled):
        return _with(unknown, reason="no prediction has settled yet")
    if mismatch := find_mismatch(history):
        reason = f"the labels may not belong to the scores. {mismatch.detail} {mismatch.advice}"
        return _with(unknown, reason=reason.removesuffix("."))
    # A request on demand must not push the standing recommendation out of the cache.
    fit = _fit_and_compare.compute if end is None else _fit_and_compare
    return fit(history, history.span(int(ticks.start[0]), int(settled[-1])), onset)


@analysis("recalibration", inputs=[], settings=["tolerance", "min_count", *COVERAGE_SETTINGS])
def _fit_and_compare(history: History, settled: TickSpan, onset: int | None) -> Recalibration:
    result, end = Recalibration(model=history.version.model, version=history.version.version), settled.end
    # The window starts at the latest bound, since sound months before a fault would dilute its correction.
    bounds: dict[WindowBasis, int] = {
        "history": settled.start,
        "two_years": history.tick_calendar.span(end - WINDOW)[0],
    }
    if onset is not None:
        bounds["onset"] = min(onset, end)
    covered = CoveredTicks(history, max(bounds.values()), end)
    starts, sums = _by_tick(covered)
    if 0 < sums.events.sum() < sums.rows.sum() and (change := last_change(sums)):
        bounds["change"], starts, sums = starts[change], starts[change:], sums.take(slice(change, None))
    basis = max(bounds, key=bounds.__getitem__)
    window = _window(bounds[basis], end, sums)
    if sums.size.cases < (min_count := history.settings.min_count):
        return _with(result, reason=covered.explain(f"the window has under {min_count} labelled cases"))
    result = _with(result, window=window, basis=basis)
    if not enough_to_fit(sums.size):
        shortage = (
            f"the window has {sums.size.cases:,} labelled cases and {sums.size.events:,} events, "
            f"and a fit needs {FEWEST_CASES} cases with {FEWEST_EVENTS} of each outcome"
        )
        return _with(result, reason=covered.explain(shortage))
    if len(starts) < 2:
        return _with(result, reason="the window's labels lie in one tick, so no later data can test a map")

    split = starts[1 + np.abs(sums.rows.cumsum()[:-1] - (1 - _HELD_OUT) * window.n).argmin()]
    earlier, later = _total(covered, bounds[basis], split), _total(covered, split, end)
    if later.sums.size.cases < min_count or not 0 < later.events < later.rows:
        return _with(result, reason="the last part of the window has too few rows or events to test a map")
    result = _with(result, held_out=_window(split, end, later.sums))
    result = _recommend(result, earlier, later, paged=onset is not None)
    return _with(result, caution=result.caution or _shortfall(result, later, history.settings.tolerance))


def _shortfall(result: Recalibration, later: Tally, tolerance: float) -> str | None:
    """The best of the maps can still be a poor one."""
    chosen = result.map
    if chosen and chosen.ece_after > tolerance + noise_floor(equal_width(mapped(later, chosen.curve))):
        return _SHORT_CAUTION.format(chosen.ece_after, tolerance)
    return None


def _window(start: int, end: int, sums: Sums) -> FitWindow:
    return FitWindow(
        start=from_micros(start), end=from_micros(end), n=int(sums.rows.sum()), events=int(sums.events.sum())
    )


def _by_tick(covered: CoveredTicks) -> tuple[list[int], Sums]:
    """The starts of the ticks, and one sum for each."""
    starts: list[int] = []
    parts = [Tally.total([]).sums]
    for ticks in covered:
        starts += ticks.start.tolist()
        parts.append(ticks.sums.grouped(ticks.tick, len(ticks.start)))
    return starts, Sums(*map(np.concatenate, zip(*parts, strict=True)))


def _total(covered: CoveredTicks, start: int, end: int) -> Tally:
    return sum((ticks.between(start, end).total() for ticks in covered), Tally.total([]))


def _recommend(result: Recalibration, earlier: Tally, later: Tally, *, paged: bool) -> Recalibration:
    trials, whole = compare(earlier, later), earlier + later
    candidates = {
        choice: Candidate(method=choice, **trial._asdict() if isinstance(trial, Trial) else {"reason": trial})
        for choice, trial in trials.items()
    }
    result = _with(result, candidates=tuple(candidates.values()))
    if fit := fit_logistic(whole):
        margin = 2 * fit.covariance[1, 1] ** 0.5
        if fit.slope + margin < 0:
            reason = "risk falls as the score rises, which no map can mend; the class may be reversed"
            return _with(result, reason=reason)
        if fit.slope < _FLAT and fit.slope + margin < 1:
            result = _with(result, caution=_FLAT_CAUTION.format(fit.slope))
    if isinstance(why_unfitted := trials["intercept"], str):
        return _with(result, reason=f"before the held-out part, {why_unfitted}")
    for choice in shortlist(trials, miscalibrated=paged):
        if choice == "none":
            return _with(result, recommended=choice)
        if not isinstance(curve := fit_map(choice, whole), str):
            chosen = RecalibrationMap.model_validate(
                {
                    **result.model_dump(include={"model", "version", "window"}),
                    "method": choice,
                    "ece_before": candidates["none"].ece,
                    "ece_after": candidates[choice].ece,
                    "curve": curve,
                }
            )
            return _with(result, recommended=choice, map=chosen)
    return _with(result, reason="the best maps cannot be fitted on the whole window")


def _with(result: Recalibration, **fields: object) -> Recalibration:
    return result.model_copy(update=fields)
