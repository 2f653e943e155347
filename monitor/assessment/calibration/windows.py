"""How well a version is calibrated: by stratum, in the latest window, by segment and by risk band."""

from collections import defaultdict
from datetime import datetime

import numpy as np

from monitor.assessment.base import Result
from monitor.assessment.calibration.groups import measure_risk_bands, measure_segments
from monitor.assessment.calibration.measures import (
    BasicMeasures,
    Measures,
    ReliabilityBin,
    measure,
    reliability_curve,
)
from monitor.assessment.calibration.strata import (
    MeasuredStratum,
    StratumCalibration,
    by_risk_band,
    closed_spans,
    fit_runs,
    measured_strata,
    unpack_bins,
    with_psi,
)
from monitor.assessment.history.view import History, StratumSpan
from monitor.periods import from_micros
from monitor.stats.calibration.ece import equal_mass, equal_width
from monitor.stats.calibration.performance import Deciles
from monitor.summaries.fates import ALL
from monitor.summaries.risk_bands import RISK_BANDS
from monitor.summaries.tally import Sums, Tally


class CalibrationWindow(Measures):
    start: datetime
    end: datetime
    curve_by_decile: tuple[ReliabilityBin, ...]
    """The reliability curve on 10 bins of equal mass, which suits a rare outcome."""
    histogram: tuple[int | None, ...]
    """Rows in each of the 15 bins of the score. None where there are some, but under `min_count`."""


class GroupCalibration(Result):
    """A segment, named `name=value`, or a risk band: `low`, `intermediate` (0.1 to 0.3) or `high`."""

    name: str
    online: BasicMeasures | None
    overall: BasicMeasures | None
    """Over all the closed strata together."""


class CalibrationFindings(Result):
    strata: tuple[StratumCalibration, ...]
    online: CalibrationWindow | None
    """The latest stratum-length of settled ticks. None until a tick has settled."""
    baseline: CalibrationWindow | None
    """The first closed stratum with `min_rows` rows."""
    segments: tuple[GroupCalibration, ...]
    risk_bands: tuple[GroupCalibration, ...]


class _Groups(Result):
    segments: dict[str, BasicMeasures]
    risk_bands: dict[str, BasicMeasures]


class _Online(_Groups):
    window: CalibrationWindow


def assess_calibration(history: History) -> CalibrationFindings:
    strata = measured_strata(history)
    first, deciles = _baseline_scores(history, strata)
    closed = history.cached(
        "calibration/closed", closed_spans(history), _Groups, lambda: _pool(history, strata)
    )
    online = _online(history, deciles)
    fitted = {span for run in fit_runs(history) for span in run}
    return CalibrationFindings(
        strata=tuple(
            each.calibration.model_copy(update={"in_fit": True}) if span in fitted else each.calibration
            for span, each in zip(history.strata, strata, strict=True)
        ),
        online=online.window if online else None,
        baseline=_baseline(history, first) if first else None,
        segments=_pair(online.segments if online else {}, closed.segments, None),
        risk_bands=_pair(
            online.risk_bands if online else {}, closed.risk_bands, [band.name for band in RISK_BANDS]
        ),
    )


def online_window(history: History) -> CalibrationWindow | None:
    """The latest stratum-length of settled ticks. None until a tick has settled."""
    online = _online(history, _baseline_scores(history, measured_strata(history))[1])
    return online.window if online else None


def _baseline_scores(
    history: History, strata: list[MeasuredStratum]
) -> tuple[StratumSpan | None, Deciles | None]:
    with_deciles = ((span, s.deciles) for span, s in zip(history.strata, strata, strict=True) if s.deciles)
    return next(with_deciles, (None, None))


def _pair(
    online: dict[str, BasicMeasures], overall: dict[str, BasicMeasures], order: list[str] | None
) -> tuple[GroupCalibration, ...]:
    names = order or sorted(online | overall)
    return tuple(
        GroupCalibration(name=name, online=online.get(name), overall=overall.get(name)) for name in names
    )


def _window(
    history: History, tally: Tally, start: int, end: int, baseline: Deciles | None
) -> CalibrationWindow:
    min_count = history.shared.min_count
    counts = equal_width(tally).rows.astype(int).tolist()
    fields = with_psi(measure(tally, history.settings.thresholds, min_count), tally, baseline) | {
        "start": from_micros(start),
        "end": from_micros(end),
        "curve_by_decile": reliability_curve(equal_mass(tally, 10), min_count),
        "histogram": [None if 0 < count < min_count else count for count in counts],
    }
    return CalibrationWindow.model_validate(fields)


def _baseline(history: History, span: StratumSpan) -> CalibrationWindow:
    def compute() -> CalibrationWindow:
        return _window(history, history.totals(span.start, span.end)[ALL], span.start, span.end, None)

    return history.cached("calibration/baseline", span, CalibrationWindow, compute)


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
            segments=measure_segments({name: equal_width(each) for name, each in totals.items()}, min_count),
            risk_bands=measure_risk_bands(by_risk_band(tally), min_count),
        )

    stamp = start, end, history.revision(start, end), baseline
    return history.cached("calibration/online", stamp, _Online, compute)


def _pool(history: History, strata: list[MeasuredStratum]) -> _Groups:
    """A stratum that is withheld is left out, or it could be had by taking the others from the total."""
    min_count = history.shared.min_count
    shown = [stratum for stratum in strata if stratum.calibration.cases >= min_count]

    def pooled(groups: list[dict[str, bytes]]) -> dict[str, Sums]:
        parts = defaultdict(list)
        for name, packed in (item for group in groups for item in group.items()):
            parts[name].append(unpack_bins(packed))
        return {name: Sums(*np.sum(bins, axis=0)) for name, bins in parts.items()}

    return _Groups(
        segments=measure_segments(pooled([stratum.segments for stratum in shown]), min_count),
        risk_bands=measure_risk_bands(pooled([stratum.risk_bands for stratum in shown]), min_count),
    )
