"""Which map to apply to a version's scores, fitted on its recent settled predictions."""

from typing import Literal

import numpy as np

from monitor.assessment.base import Result
from monitor.assessment.history import History
from monitor.periods import moment
from monitor.stats.changes import last_change
from monitor.stats.comparison import Choice, Trial, compare, shortlist
from monitor.stats.maps import FEWEST_EVENTS, FEWEST_ROWS, REVERSED, enough_to_fit, fit_map
from monitor.stats.recalibration_map import RecalibrationMap, Window
from monitor.stats.schedules import WINDOW
from monitor.summaries.fates import ALL, LABELLED_FATES
from monitor.summaries.tally import Sums, Tally

_HELD_OUT = 1 / 3

Basis = Literal["two_years", "history", "onset", "change"]


class Candidate(Result):
    """One choice, fitted on the window before the held-out part and scored on that part."""

    method: Choice
    ece: float | None = None
    log_loss: float | None = None
    as_good: bool | None = None
    """Whether its log loss is within noise of the best, or negligibly above it."""
    reason: str | None = None
    """Why it could not be fitted."""


class Recalibration(Result):
    model: str
    version: str
    recommended: Choice | None = None
    """The simplest choice that is as good as the best. `none` leaves the scores alone; null is unknown."""
    reason: str | None = None
    """Why the recommendation is unknown."""
    map: RecalibrationMap | None = None
    """The recommended method, fitted on the whole window."""
    window: Window | None = None
    basis: Basis | None = None
    """What sets the window's start: two years, the start of the history, a page's onset or ADWIN's change."""
    held_out: Window | None = None
    candidates: tuple[Candidate, ...] = ()


def recalibrate(history: History, onset: int | None = None, end: int | None = None) -> Recalibration:
    """`onset` is that of the firing page. Only ticks that end by `end` are used, if it is given."""
    unknown = Recalibration(model=history.version.model, version=history.version.version)
    ticks = history.ticks
    settled = ticks.end[ticks.settled & (end is None or ticks.end <= end)]
    if not len(settled):
        return _with(unknown, reason="no prediction has settled yet")
    end = int(settled[-1])
    start, basis = _window_start(history, onset, end)
    fates = history.fates(start, end)[ALL]
    rows = np.sum(fates.fates[:LABELLED_FATES], axis=0)
    n, events = int(rows.sum()), int(fates.fates.event.sum())
    unknown = _with(
        unknown, window=Window(start=moment(start), end=moment(end), n=n, events=events), basis=basis
    )
    if reason := unfit_labels(history, start, end) or _too_little(n, events):
        return _with(unknown, reason=reason)
    if np.count_nonzero(rows) < 2:
        return _with(
            unknown, reason="the window's labels all lie in one tick, so no later data can test a map"
        )
    starts, before = fates.start[rows > 0], rows[rows > 0].cumsum()
    split = int(starts[1 + np.abs(before[:-1] - (1 - _HELD_OUT) * n).argmin()])
    earlier, later = history.totals(start, split)[ALL], history.totals(split, end)[ALL]
    if later.rows < history.shared.min_count or not 0 < later.events < later.rows:
        return _with(unknown, reason="the last third of the window has too few rows or events to test a map")
    held_out = Window(start=moment(split), end=moment(end), n=later.rows, events=later.events)
    return _recommend(_with(unknown, held_out=held_out), earlier, later, paged=onset is not None)


def _too_little(rows: int, events: int) -> str | None:
    if enough_to_fit(rows, events):
        return None
    return (
        f"the window has {rows:,} labelled rows and {events:,} events; "
        f"a fit needs {FEWEST_ROWS} rows, with {FEWEST_EVENTS} of each outcome"
    )


def unfit_labels(history: History, start: int, end: int) -> str | None:
    """Why a map fitted on [start, end) would learn the gaps in the labels, and not the risk."""
    fates = history.fates(start, end)[ALL].fates
    labelled, missing = int(np.sum(fates[:LABELLED_FATES])), int(fates.unlabelled.sum())
    if missing and (coverage := labelled / (labelled + missing)) < history.settings.min_coverage:
        return (
            f"only {coverage:.1%} of the predictions have a label, and labels seldom go missing at random; "
            "see the settings absent and min_coverage"
        )
    return None


def _window_start(history: History, onset: int | None, end: int) -> tuple[int, Basis]:
    bounds: dict[Basis, int] = {
        "history": history.start,
        "two_years": history.tick_calendar.span(end - WINDOW)[0],
    }
    if onset is not None:
        bounds["onset"] = min(onset, end)
    starts, ticks = _by_tick(history, max(bounds.values()), end)
    if 0 < ticks.events.sum() < ticks.rows.sum() and (change := last_change(ticks)):
        bounds["change"] = starts[change]
    basis = max(bounds, key=bounds.__getitem__)
    return bounds[basis], basis


def _by_tick(history: History, start: int, end: int) -> tuple[list[int], Sums]:
    """The starts of the labelled ticks, and one sum for each."""
    starts: list[int] = []
    parts = [Tally.total([]).sums]
    for block in history.blocks(start, end):
        ticks = block[ALL]
        starts += ticks.start.tolist()
        parts.append(ticks.sums.grouped(ticks.tick, len(ticks.start)))
    return starts, Sums(*map(np.concatenate, zip(*parts, strict=True)))


def _recommend(result: Recalibration, earlier: Tally, later: Tally, *, paged: bool) -> Recalibration:
    trials, whole = compare(earlier, later), earlier + later
    candidates = {
        choice: Candidate(method=choice, **trial._asdict() if isinstance(trial, Trial) else {"reason": trial})
        for choice, trial in trials.items()
    }
    result = _with(result, candidates=tuple(candidates.values()))
    if fit_map("platt", whole) == REVERSED:
        return _with(result, reason=f"{REVERSED}, which no map can mend; check the labels, or retrain")
    if isinstance(reason := trials["intercept"], str):
        return _with(result, reason=f"before the held-out part, {reason}")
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
