"""The calibration statistics of one tally, as they appear in the assessment.

docs/methods/calibration.md defines them.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from monitor.assessment.base import Interval, Result
from monitor.stats.calibration import ece as calibration
from monitor.stats.calibration import levels, performance
from monitor.stats.calibration.logistic import CLIP, LogisticFit, fit_logistic, why_unfittable
from monitor.stats.calibration.small_groups import hosts
from monitor.summaries.tally import Sums, Tally
from monitor.util.arrays import Floats, Ints, sum_by

Binning = Literal["equal_width", "equal_mass"]
BIN_COUNTS = (10, 15, 20, 30)
_BINNINGS: dict[Binning, Callable[[Tally, int], Ints]] = {
    "equal_width": calibration.width_bin,
    "equal_mass": calibration.quantile_bin,
}


class ReliabilityBin(Result):
    """One bin of a reliability curve. Bins of under `min_count` cases are left out, or join a neighbour."""

    bin: int
    """Its place among the bins, from 0."""
    n: int
    predicted: float
    observed: float
    interval: Interval


class BinnedEce(Result):
    """The ECE under one way of binning the scores."""

    binning: Binning
    bins: int
    ece: float


class PaperError(Result):
    """The uncertainty of ECE as the paper gives it. `ece_interval` is the one to rely on."""

    se: float
    """By the paper's formula."""
    bootstrap_se: float | None = None
    """From 1,000 resamples stratified by outcome, once the stratum has closed."""
    bootstrap_interval: Interval | None = None


class BrierParts(Result):
    """Murphy's decomposition: Brier = reliability − resolution + uncertainty + within_bins."""

    reliability: float
    resolution: float
    uncertainty: float
    within_bins: float


class HosmerLemeshow(Result):
    """The Hosmer–Lemeshow test: its statistic Ĉ, the degrees of freedom and the p-value."""

    c: float
    df: int
    p_value: float


class LevelTests(Result):
    """The p-value of each level of calibration."""

    mean: float
    weak: float
    moderate: float


class Decision(Result):
    """The result of acting on scores at or above a threshold. Withheld if that flags too few rows."""

    threshold: float
    flag_rate: float
    sensitivity: float | None = None
    ppv: float | None = None
    net_benefit: float | None = None
    net_benefit_of_all: float
    """The net benefit of acting on every row."""


class BasicMeasures(Result):
    """The statistics that segments and risk bands get too. Intervals are at 95%."""

    n: int
    """Settled, labelled predictions."""
    cases: int
    """The number of independent predictions that would tell as much. Below `n` where ids repeat."""
    events: int | None = None
    ece: float | None = None
    ece_interval: Interval | None = None
    noise_floor: float | None = None
    """The mean ECE of a perfectly calibrated model of this size and case mix."""
    oe_ratio: float | None = None
    oe_interval: Interval | None = None
    reason: str | None = None
    """Why some of the statistics are unknown."""


class Measures(BasicMeasures):
    """All the calibration statistics of some predictions. Where one is None, `reason` says why."""

    predicted: float | None = None
    """The mean prediction."""
    observed: float | None = None
    """The event rate."""
    ece_by_binning: tuple[BinnedEce, ...] = ()
    debiased_error: float | None = None
    """Root mean square calibration error, less its sampling bias."""
    paper: PaperError | None = None
    brier: float | None = None
    brier_parts: BrierParts | None = None
    auc: float | None = None
    citl: float | None = None
    """The intercept with the slope fixed at 1."""
    citl_interval: Interval | None = None
    slope: float | None = None
    slope_interval: Interval | None = None
    slope_intercept: float | None = None
    """The intercept fitted together with the slope."""
    slope_intercept_interval: Interval | None = None
    hosmer_lemeshow: HosmerLemeshow | None = None
    level: levels.Level | None = None
    """The highest level of calibration that the data do not reject."""
    level_p_values: LevelTests | None = None
    decisions: tuple[Decision, ...] = ()
    score_psi: float | None = None
    """The population stability index of the score, on the deciles of the baseline stratum."""
    curve: tuple[ReliabilityBin, ...] = ()
    """The reliability curve on 15 bins of equal width."""


def withheld(min_count: int) -> str:
    """The reason that is given for the missing figures of a small group."""
    return f"withheld: fewer cases than min_count ({min_count})"


def basic_measures(bins: Sums, min_count: int) -> BasicMeasures:
    """ECE and O/E from the sums in each bin. With fewer than `min_count` cases, only the size is given."""
    rows, cases = int(bins.rows.sum()), bins.size.cases
    if not rows:
        return BasicMeasures(n=0, cases=0, events=0, reason="there are no settled, labelled rows")
    if cases < min_count:
        return BasicMeasures(n=rows, cases=cases, reason=withheld(min_count))
    ratio = performance.observed_over_expected(bins)
    return BasicMeasures(
        n=rows,
        cases=cases,
        events=int(bins.events.sum()),
        ece=calibration.binned_ece(bins),
        ece_interval=calibration.ece_interval(bins),
        noise_floor=calibration.noise_floor(bins),
        oe_ratio=ratio.value if ratio else None,
        oe_interval=ratio.interval if ratio else None,
        reason=None if ratio else "no event was predicted",
    )


def residuals_by_binning(tally: Tally) -> dict[tuple[Binning, int], Floats]:
    """For each way of binning, each bin's observed less expected events, over the total weight."""
    residual = (tally.sums.wy - tally.sums.wp) / tally.sums.w.sum()
    return {
        (name, count): sum_by(bin_of(tally, count), residual, count)
        for name, bin_of in _BINNINGS.items()
        for count in BIN_COUNTS
    }


def measure(
    tally: Tally, thresholds: tuple[float, ...], min_count: int, *, bootstrap: bool = False
) -> Measures:
    """Every statistic of a tally but `score_psi`, which needs a baseline."""
    bins = calibration.equal_width(tally)
    basics = basic_measures(bins, min_count)
    if basics.ece is None:
        return Measures(**dict(basics))
    shift, with_slope, why_unfitted = _logistic_fits(tally)
    reason = why_unfitted or basics.reason
    grouped = levels.hosmer_lemeshow(tally)
    mean, weak, moderate = (test.p_value for test in (*levels.score_tests(tally), grouped))
    return Measures(
        **dict(basics) | {"reason": reason},
        predicted=float(bins.wp.sum() / bins.w.sum()),
        observed=float(bins.wy.sum() / bins.w.sum()),
        ece_by_binning=tuple(
            BinnedEce(binning=name, bins=count, ece=float(np.abs(residuals).sum()))
            for (name, count), residuals in residuals_by_binning(tally).items()
        ),
        debiased_error=calibration.debiased_error(bins),
        paper=_paper_error(tally, bins, bootstrap),
        brier=performance.brier(bins),
        brier_parts=BrierParts(**performance.murphy(bins)._asdict()),
        auc=performance.auc(tally),
        citl=shift.intercept if shift else None,
        citl_interval=_wald(shift, 0),
        slope=with_slope.slope if with_slope else None,
        slope_interval=_wald(with_slope, 1),
        slope_intercept=with_slope.intercept if with_slope else None,
        slope_intercept_interval=_wald(with_slope, 0),
        hosmer_lemeshow=HosmerLemeshow(c=grouped.statistic, df=grouped.df, p_value=moderate),
        level=levels.highest_level(mean, weak, moderate),
        level_p_values=LevelTests(mean=mean, weak=weak, moderate=moderate),
        decisions=tuple(decision(tally, threshold, min_count) for threshold in thresholds),
        curve=reliability_curve(bins, min_count),
    )


def _logistic_fits(tally: Tally) -> tuple[LogisticFit | None, LogisticFit | None, str | None]:
    """With the slope fixed, with it free, and why either is missing."""
    # The coefficients would tell of the clip inside the logit, and nothing of the model.
    if (np.abs(tally.sums.wp / tally.sums.w - 0.5) > 0.5 - CLIP).all():
        return None, None, f"every score is 0 or 1, to within {CLIP:f}"
    shift, with_slope = fit_logistic(tally, "intercept"), fit_logistic(tally)
    if shift and with_slope:
        return shift, with_slope, None
    return shift, with_slope, why_unfittable(tally) or "the logistic fit did not converge"


def reliability_curve(bins: Sums, min_count: int) -> tuple[ReliabilityBin, ...]:
    """The bins that can be shown, after small ones have joined a neighbour. There may be none."""
    bins = bins.grouped(hosts(bins, min_count), len(bins.rows))
    places = np.flatnonzero(bins.cases > min_count - 1)
    shown = bins.take(places)
    columns = places, shown.rows, shown.wp / shown.w, shown.wy / shown.w, *performance.rate_intervals(shown)
    return tuple(
        ReliabilityBin(bin=place, n=int(rows), predicted=predicted, observed=observed, interval=(low, high))
        for place, rows, predicted, observed, low, high in zip(*(c.tolist() for c in columns), strict=True)
    )


def _wald(fit: LogisticFit | None, index: Literal[0, 1]) -> Interval | None:
    if fit is None:
        return None
    value, reach = fit[index], calibration.Z * math.sqrt(abs(fit.covariance[index, index]))
    return value - reach, value + reach


def _paper_error(tally: Tally, bins: Sums, bootstrap: bool) -> PaperError:
    se = calibration.paper_se(bins)
    if not bootstrap:
        return PaperError(se=se)
    draws = calibration.bootstrap_ece(tally)
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return PaperError(se=se, bootstrap_se=float(draws.std(ddof=1)), bootstrap_interval=(low, high))


def decision(tally: Tally, threshold: float, min_count: int) -> Decision:
    """The result of acting at one threshold, without what would tell of fewer than `min_count` cases."""
    found = performance.decisions(tally, threshold)._asdict()
    is_flagged = found.pop("is_flagged")
    # The events on one side of the threshold give away those on the other.
    if any(0 < tally.sums.take(side).size.cases < min_count for side in (is_flagged, ~is_flagged)):
        found |= dict.fromkeys(("sensitivity", "ppv", "net_benefit"))
    return Decision(threshold=threshold, **found)
