"""How well a version is calibrated: by stratum, in the latest window, by segment and by risk band."""

from collections import defaultdict
from datetime import datetime

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Findings, Result
from monitor.assessment.calibration.groups import measure_risk_bands, measure_segments
from monitor.assessment.calibration.measures import (
    BasicMeasures,
    Measures,
    ReliabilityBin,
    measure,
    reliability_curve,
)
from monitor.assessment.calibration.strata import (
    by_risk_band,
    measure_stratum,
    measured_strata,
    unpack_bins,
    with_psi,
)
from monitor.assessment.history.view import History, TickSpan
from monitor.assessment.inputs import CLOSED_STRATA
from monitor.periods import from_micros
from monitor.stats.calibration.ece import equal_mass, equal_width
from monitor.stats.calibration.performance import Deciles
from monitor.summaries.fates import ALL
from monitor.summaries.risk_bands import RISK_BANDS
from monitor.summaries.tally import Sums, Tally


class CalibrationWindow(Measures):
    """The calibration of the ticks in [start, end): the latest ones, or those of the baseline."""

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


class CalibrationFindings(Findings):
    """Calibration now, at the start, and in each group."""

    online: CalibrationWindow | None
    """The latest stratum-length of settled ticks. None until a tick has settled."""
    baseline: CalibrationWindow | None
    """The first closed stratum with `min_rows` rows."""
    segments: tuple[GroupCalibration, ...]
    risk_bands: tuple[GroupCalibration, ...]


class _GroupMeasures(Result):
    segments: dict[str, BasicMeasures]
    risk_bands: dict[str, BasicMeasures]


class _Online(_GroupMeasures):
    window: CalibrationWindow


def assess_calibration(history: History) -> CalibrationFindings:
    """The latest window and the baseline, and each segment and risk band now and over the closed strata."""
    first, deciles = _baseline_scores(history)
    online, closed = _online(history, deciles), _pool_closed_strata(history)
    return CalibrationFindings(
        online=online.window if online else None,
        baseline=_baseline(history, first) if first else None,
        segments=_by_group(online.segments if online else {}, closed.segments, None),
        risk_bands=_by_group(
            online.risk_bands if online else {}, closed.risk_bands, [band.name for band in RISK_BANDS]
        ),
    )


def online_window(history: History) -> CalibrationWindow | None:
    """The latest stratum-length of settled ticks. None until a tick has settled."""
    online = _online(history, _baseline_scores(history)[1])
    return online.window if online else None


def _baseline_scores(history: History) -> tuple[TickSpan | None, Deciles | None]:
    strata = zip(history.strata, measured_strata(history), strict=True)
    with_deciles = ((span, stratum.deciles) for span, stratum in strata if stratum.deciles)
    return next(with_deciles, (None, None))


def _by_group(
    online: dict[str, BasicMeasures], overall: dict[str, BasicMeasures], order: list[str] | None
) -> tuple[GroupCalibration, ...]:
    names = order or sorted(online | overall)
    return tuple(
        GroupCalibration(name=name, online=online.get(name), overall=overall.get(name)) for name in names
    )


def _window(
    history: History, tally: Tally, start: int, end: int, baseline: Deciles | None
) -> CalibrationWindow:
    min_count = history.settings.min_count
    counts = equal_width(tally).rows.astype(int).tolist()
    fields = with_psi(measure(tally, history.settings.thresholds, min_count), tally, baseline) | {
        "start": from_micros(start),
        "end": from_micros(end),
        "curve_by_decile": reliability_curve(equal_mass(tally, 10), min_count),
        "histogram": [None if 0 < count < min_count else count for count in counts],
    }
    return CalibrationWindow.model_validate(fields)


@analysis("baseline", inputs=[], settings=["thresholds", "min_count"])
def _baseline(history: History, span: TickSpan) -> CalibrationWindow:
    return _window(history, history.totals(span.start, span.end)[ALL], span.start, span.end, None)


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
    start = max(_online_start(history, end), history.start)
    return _measure_online(history, history.span(start, end), baseline)


@analysis("online", inputs=[], settings=["thresholds", "min_count"])
def _measure_online(history: History, span: TickSpan, baseline: Deciles | None) -> _Online:
    totals, min_count = history.totals(span.start, span.end, segments=True), history.settings.min_count
    return _Online(
        window=_window(history, totals[ALL], span.start, span.end, baseline),
        segments=measure_segments({name: equal_width(each) for name, each in totals.items()}, min_count),
        risk_bands=measure_risk_bands(by_risk_band(totals[ALL]), min_count),
    )


@analysis("groups", inputs=[CLOSED_STRATA], uses=[measure_stratum])
def _pool_closed_strata(history: History) -> _GroupMeasures:
    """A stratum that is withheld is left out, or it could be had by taking the others from the total."""
    min_count = history.settings.min_count
    shown = [stratum for stratum in measured_strata(history) if stratum.calibration.cases >= min_count]

    def pooled(groups: list[dict[str, bytes]]) -> dict[str, Sums]:
        parts = defaultdict(list)
        for name, packed in (item for group in groups for item in group.items()):
            parts[name].append(unpack_bins(packed))
        return {name: Sums(*np.sum(bins, axis=0)) for name, bins in parts.items()}

    return _GroupMeasures(
        segments=measure_segments(pooled([stratum.segments for stratum in shown]), min_count),
        risk_bands=measure_risk_bands(pooled([stratum.risk_bands for stratum in shown]), min_count),
    )
