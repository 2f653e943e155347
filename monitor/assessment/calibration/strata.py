"""Each stratum measured once, with the sums that the decay fit needs of it later."""

import zlib
from datetime import datetime

import numpy as np
from pydantic import ConfigDict, Field

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Result
from monitor.assessment.calibration.measures import Measures, measure, residuals_by_binning
from monitor.assessment.history.view import History, TickSpan
from monitor.assessment.inputs import CLOSED_STRATA
from monitor.periods import from_micros
from monitor.stats.calibration.ece import BINS, equal_width
from monitor.stats.calibration.performance import Deciles, score_deciles, score_psi
from monitor.stats.decay.line import MIN_STRATA, StratumErrors
from monitor.summaries.fates import ALL
from monitor.summaries.risk_bands import RISK_BANDS
from monitor.summaries.tally import Size, Sums, Tally
from monitor.util.arrays import Floats


class StratumCalibration(Measures):
    """The calibration of one stratum. It is `closed` once all its ticks have settled."""

    start: datetime
    end: datetime
    closed: bool
    in_fit: bool
    """Whether it is closed and enters the decay fit, alone or joined with its neighbours."""
    t: float | None
    """Its mean prediction time, in years since the model was developed."""


class MeasuredStratum(Result):
    """A stratum's statistics, and the sums that later analyses need of it.

    The arrays are packed, because there is one of these in memory for every stratum of every model.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    calibration: StratumCalibration
    deciles: Deciles | None = None
    """The deciles of its scores, if it is the baseline."""
    segments: dict[str, bytes] = Field(default_factory=dict)
    """Bins by segment, `ALL` among them. These and the rest are empty until the stratum closes."""
    risk_bands: dict[str, bytes] = Field(default_factory=dict)
    residuals: tuple[bytes, ...] = ()
    """Those of `residuals_by_binning`, in the order of `ece_by_binning`."""


def _pack(values: Floats | Sums) -> bytes:
    return zlib.compress(np.array(values, "<f8").tobytes(), 1)


def unpack(packed: bytes) -> Floats:
    """The numbers in a packed field of a `MeasuredStratum`."""
    return np.frombuffer(zlib.decompress(packed), "<f8")


def unpack_bins(packed: bytes) -> Sums:
    """The sums in each bin of equal width, from a packed segment or risk band."""
    return Sums(*unpack(packed).reshape(-1, BINS))


def by_risk_band(tally: Tally) -> dict[str, Sums]:
    """The sums in each bin of equal width, for the scores of each risk band."""
    return {band.name: equal_width(tally.within(band.low, band.high)) for band in RISK_BANDS}


def with_psi(measures: Measures, tally: Tally, baseline: Deciles | None) -> dict[str, object]:
    """The fields of `measures`, with `score_psi` where it can be given."""
    psi = score_psi(baseline, tally) if baseline and measures.ece is not None else None
    return vars(measures) | {"score_psi": psi}


@analysis(
    "stratum/{0.start}-{0.end}", inputs=[], settings=["thresholds", "min_count", "min_rows", "min_events"]
)
def measure_stratum(history: History, span: TickSpan, baseline: Deciles | None) -> MeasuredStratum:
    """The statistics of a span of ticks. `baseline` gives the scores against which its PSI is taken."""
    settings, min_count = history.settings, history.settings.min_count
    totals = history.totals(span.start, span.end, segments=span.closed)
    fates = history.fates(span.start, span.end, segments=span.closed)  # as the page rule will read them
    tally = totals[ALL]
    size = tally.sums.size
    is_large = span.closed and _can_be_fitted(size, history)
    measures = measure(tally, settings.thresholds, min_count, bootstrap=span.closed)
    fields = with_psi(measures, tally, baseline) | {
        "start": from_micros(span.start),
        "end": from_micros(span.end),
        "closed": span.closed,
        "in_fit": is_large and size.events >= settings.min_events and not history.is_spoiled(span),
        "t": history.age(fates[ALL]) if size.cases >= min_count else None,
    }
    calibration = StratumCalibration.model_validate(fields)
    if not span.closed:
        return MeasuredStratum(calibration=calibration)
    return MeasuredStratum(
        calibration=calibration,
        deciles=score_deciles(tally) if is_large and baseline is None else None,
        segments={name: _pack(equal_width(total)) for name, total in sorted(totals.items())},
        risk_bands={name: _pack(bins) for name, bins in by_risk_band(tally).items()},
        residuals=tuple(map(_pack, residuals_by_binning(tally).values())) if calibration.in_fit else (),
    )


def measured_strata(history: History) -> list[MeasuredStratum]:
    """One for each of `history.strata`. The baseline is the first closed one with `min_rows` rows."""
    strata, baseline = [], None
    for span in history.strata:
        strata.append(measure_stratum(history, span, baseline))
        baseline = baseline or strata[-1].deciles
    return strata


def calibration_by_stratum(history: History) -> list[StratumCalibration]:
    """One for each of `history.strata`, as it is shown. A small one may be in the fit with its neighbours."""
    fitted = {place for run in fit_runs(history).runs for place in run}
    return [
        each.calibration.model_copy(update={"in_fit": True}) if place in fitted else each.calibration
        for place, each in enumerate(measured_strata(history))
    ]


class FitRuns(Result):
    """The closed strata behind each point of the decay fit."""

    runs: list[list[int]]
    """Places among the closed strata, which come first among all strata."""


@analysis("fit_runs", inputs=[CLOSED_STRATA], uses=[measure_stratum])
def fit_runs(history: History) -> FitRuns:
    """Small strata are left out, unless they hold most of the cases or leave too few points.

    Then each is joined with those after it until they are large enough together.
    """
    strata = [each for each in measured_strata(history) if each.calibration.closed]
    large = [place for place, each in enumerate(strata) if each.calibration.in_fit]
    cases = np.array([each.calibration.cases for each in strata])
    if len(large) >= MIN_STRATA and 2 * cases[large].sum() >= cases.sum():
        return FitRuns(runs=[[place] for place in large])
    runs, first = [], 0
    nothing = total = np.array(equal_width(Tally.total([])))
    for place, each in enumerate(strata):
        if history.is_spoiled(history.strata[place]):
            first, total = place + 1, nothing
            continue
        total = total + unpack_bins(each.segments[ALL])
        is_large = _can_be_fitted(Sums(*total).size, history, history.settings.min_events)
        # Under censoring, strata can tell less together than their sizes add up to.
        if is_large and _as_one(history, strata, first, place).calibration.in_fit:
            runs.append(list(range(first, place + 1)))
            first, total = place + 1, nothing
    return FitRuns(runs=runs)


def fit_points(history: History) -> list[MeasuredStratum]:
    """Each of `fit_runs`, measured as one stratum."""
    alone = measured_strata(history)
    return [_as_one(history, alone, run[0], run[-1]) for run in fit_runs(history).runs]


def _as_one(history: History, alone: list[MeasuredStratum], first: int, last: int) -> MeasuredStratum:
    if first == last:
        return alone[first]
    return measure_stratum(history, history.span(history.strata[first].start, history.strata[last].end), None)


def _can_be_fitted(size: Size, history: History, events: int = 0) -> bool:
    return size.cases >= max(history.settings.min_rows, history.settings.min_count) and size.events >= events


def stratum_errors(strata: list[MeasuredStratum]) -> StratumErrors:
    """The ages and the errors of closed strata, as the decay fit takes them."""
    ages = [stratum.calibration.t or 0 for stratum in strata]
    return StratumErrors.of(ages, [unpack_bins(stratum.segments[ALL]) for stratum in strata])
