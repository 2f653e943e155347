"""How well a version is calibrated: by stratum, in the latest window, by segment and by risk band."""

from collections import defaultdict
from datetime import datetime
from typing import get_args

import numpy as np

from monitor.assessment.base import Note, Result
from monitor.assessment.history import History, Span
from monitor.assessment.measures import Brief, Measures, Point, brief, measure, reliability_curve
from monitor.assessment.strata import (
    RISK_BANDS,
    MeasuredStratum,
    StratumCalibration,
    by_risk_band,
    closed_spans,
    measured_strata,
    unpack_bins,
    with_psi,
)
from monitor.config.settings import Stratum
from monitor.periods import Calendar, moment
from monitor.stats.calibration import equal_mass, equal_width
from monitor.stats.decay import MIN_STRATA
from monitor.stats.performance import Deciles
from monitor.summaries.fates import ALL
from monitor.summaries.tally import Sums, Tally

__all__ = ["CalibrationFindings", "GroupCalibration", "StratumCalibration", "Window", "assess_calibration"]


class Window(Measures):
    start: datetime
    end: datetime
    curve_by_decile: tuple[Point, ...]
    """The reliability curve on 10 bins of equal mass, which suits a rare outcome."""
    histogram: tuple[int | None, ...]
    """Rows in each of the 15 bins of the score. None where there are some, but under `min_count`."""


class GroupCalibration(Result):
    """A segment, named `name=value`, or a risk band: `low`, `intermediate` (0.1 to 0.3) or `high`."""

    name: str
    online: Brief | None
    overall: Brief | None
    """Over all the closed strata together."""


class CalibrationFindings(Result):
    strata: tuple[StratumCalibration, ...]
    online: Window | None
    """The latest stratum-length of settled ticks. None until a tick has settled."""
    baseline: Window | None
    """The first closed stratum with `min_rows` rows."""
    segments: tuple[GroupCalibration, ...]
    risk_bands: tuple[GroupCalibration, ...]
    notes: tuple[Note, ...]


class _Groups(Result):
    segments: dict[str, Brief]
    risk_bands: dict[str, Brief]


class _Online(_Groups):
    window: Window


class _Closed(_Groups):
    notes: tuple[Note, ...]


def assess_calibration(history: History) -> CalibrationFindings:
    strata = measured_strata(history)
    with_deciles = ((span, s.deciles) for span, s in zip(history.strata, strata, strict=True) if s.deciles)
    first, deciles = next(with_deciles, (None, None))
    closed = history.cached(
        "calibration/closed", closed_spans(history), _Closed, lambda: _pool(history, strata)
    )
    online = _online(history, deciles)
    return CalibrationFindings(
        strata=tuple(stratum.calibration for stratum in strata),
        online=online.window if online else None,
        baseline=_baseline(history, first) if first else None,
        segments=_pair(online.segments if online else {}, closed.segments, None),
        risk_bands=_pair(online.risk_bands if online else {}, closed.risk_bands, list(RISK_BANDS)),
        notes=closed.notes,
    )


def _pair(
    online: dict[str, Brief], overall: dict[str, Brief], order: list[str] | None
) -> tuple[GroupCalibration, ...]:
    names = order or sorted(online | overall)
    return tuple(
        GroupCalibration(name=name, online=online.get(name), overall=overall.get(name)) for name in names
    )


def _window(history: History, tally: Tally, start: int, end: int, baseline: Deciles | None) -> Window:
    min_count = history.shared.min_count
    counts = equal_width(tally).rows.astype(int).tolist()
    fields = with_psi(measure(tally, history.settings.thresholds, min_count), tally, baseline) | {
        "start": moment(start),
        "end": moment(end),
        "curve_by_decile": reliability_curve(equal_mass(tally, 10), min_count),
        "histogram": [None if 0 < count < min_count else count for count in counts],
    }
    return Window.model_validate(fields)


def _baseline(history: History, span: Span) -> Window:
    def compute() -> Window:
        return _window(history, history.totals(span.start, span.end)[ALL], span.start, span.end, None)

    return history.cached("calibration/baseline", span, Window, compute)


def _online_start(history: History, end: int) -> int:
    """As far into the stratum before as `end` is into its own, so a full stratum is its own window."""
    own_start, own_end = history.calendar.span(end - 1)
    if end == own_end:
        return own_start
    start = min(own_start, history.calendar.span(own_start - 1)[0] + end - own_start)
    # The nearest edge of a tick, since a change of the clocks can leave it an hour off.
    return history.tick_calendar.span(start + history.tick_calendar.length // 2)[0]


def _online(history: History, baseline: Deciles | None) -> _Online | None:
    if (end := history.settled_end) is None:
        return None
    start, min_count = max(_online_start(history, end), history.start), history.shared.min_count

    def compute() -> _Online:
        totals = history.totals(start, end, segments=True)
        tally = totals[ALL]
        return _Online(
            window=_window(history, tally, start, end, baseline),
            segments={
                name: brief(equal_width(total), min_count) for name, total in totals.items() if name != ALL
            },
            risk_bands={name: brief(bins, min_count) for name, bins in by_risk_band(tally).items()},
        )

    stamp = start, end, history.revision(start, end), baseline
    return history.cached("calibration/online", stamp, _Online, compute)


def _pool(history: History, strata: list[MeasuredStratum]) -> _Closed:
    def pooled(groups: list[dict[str, bytes]]) -> dict[str, Brief]:
        parts = defaultdict(list)
        for name, packed in (item for group in groups for item in group.items() if item[0] != ALL):
            parts[name].append(unpack_bins(packed))
        return {
            name: brief(Sums(*np.sum(bins, axis=0)), history.shared.min_count) for name, bins in parts.items()
        }

    note = _note_on_small_strata(history, [stratum for stratum in strata if stratum.calibration.closed])
    return _Closed(
        segments=pooled([stratum.segments for stratum in strata]),
        risk_bands=pooled([stratum.risk_bands for stratum in strata]),
        notes=(note,) if note else (),
    )


def _note_on_small_strata(history: History, closed: list[MeasuredStratum]) -> Note | None:
    """Speaks when most strata are too small, or when leaving the small ones out leaves no fit."""
    settings, large = history.settings, sum(stratum.calibration.in_fit for stratum in closed)
    if 2 * large >= len(closed) and not large < MIN_STRATA <= len(closed):
        return None
    text = (
        f"{len(closed) - large} of {len(closed)} closed strata have under {settings.min_rows} labelled rows "
        f"or {settings.min_events} events, and are left out of the decay fit. "
    )
    spans = closed_spans(history)
    starts = np.array([span.start for span in spans])
    bins = [unpack_bins(stratum.segments[ALL]) for stratum in closed]
    sizes = np.array([[each.rows.sum(), each.events.sum()] for each in bins])
    units = get_args(Stratum)
    for unit in units[units.index(settings.stratum) + 1 :]:
        ends, period = np.unique(
            Calendar(unit, history.shared.timezone).spans(starts)[1], return_inverse=True
        )
        rows, events = (np.bincount(period, column) for column in sizes.T)
        enough = (rows >= settings.min_rows) & (events >= settings.min_events)
        if 2 * enough.sum() >= len(ends):
            ready = int(enough[ends <= spans[-1].end].sum())
            outcome = (
                f"give a fit on {ready} strata"
                if ready >= MIN_STRATA
                else f"give a fit once {MIN_STRATA} have closed"
            )
            return Note(code="longer_stratum", text=f'{text}Setting `stratum` to "{unit}" would {outcome}.')
    return Note(
        code="small_strata", text=f"{text}The settings `stratum`, `min_rows` and `min_events` decide this."
    )
