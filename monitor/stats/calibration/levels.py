"""Tests of mean, weak and moderate calibration (Van Calster and others, 2019).

Every function needs at least one row.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import chdtrc

from monitor.stats.calibration.ece import equal_mass, occupied
from monitor.stats.calibration.logistic import CLIP, clipped_logit
from monitor.summaries.tally import Sums, Tally
from monitor.util.arrays import Floats

Level = Literal["none", "mean", "weak", "moderate"]

SIGNIFICANCE = 0.05


class ChiSquare(NamedTuple):
    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.df, self.statistic))


def _variance_if_calibrated(sums: Sums) -> Floats:
    p = np.clip(sums.wp / sums.w, CLIP, 1 - CLIP)
    return sums.ww * p * (1 - p)


def hosmer_lemeshow(tally: Tally, groups: int = 10) -> ChiSquare:
    """Ĉ on groups of equal mass. The model was not fitted on these rows, so no degree of freedom is lost.

    >>> hosmer_lemeshow(Tally.of([0.5] * 4, [1, 1, 1, 0]))
    ChiSquare(statistic=1.0, df=1)
    """
    bins = occupied(equal_mass(tally, groups))
    return ChiSquare(float(((bins.wy - bins.wp) ** 2 / _variance_if_calibrated(bins)).sum()), len(bins.w))


def score_tests(tally: Tally) -> tuple[ChiSquare, ChiSquare]:
    """Of intercept 0, and of intercept 0 with slope 1. They need no fit, so one class is no obstacle."""
    sums = tally.sums
    residual, variance = sums.wy - sums.wp, _variance_if_calibrated(sums)
    mean = ChiSquare(float(residual.sum() ** 2 / variance.sum()), 1)
    x = clipped_logit(sums.wp / sums.w)
    if np.ptp(x) < 1e-9:
        return mean, mean
    x -= np.average(x, weights=variance)
    return mean, ChiSquare(mean.statistic + float((residual @ x) ** 2 / (variance @ x**2)), 2)


def highest_level(mean: float, weak: float, moderate: float) -> Level:
    """From the three p-values: the highest level that is not rejected, and has none rejected below it.

    >>> highest_level(0.4, 0.01, 0.3)
    'mean'
    """
    if mean < SIGNIFICANCE:
        return "none"
    if weak < SIGNIFICANCE:
        return "mean"
    return "weak" if moderate < SIGNIFICANCE else "moderate"
