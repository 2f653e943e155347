"""Tests of mean, weak and moderate calibration (Van Calster and others, 2019).

Mean calibration is the right average risk, weak calibration adds a slope of 1, and moderate calibration is
the right event rate at every score. The tests need at least one row.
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
    """A test statistic that follows χ² with `df` degrees of freedom if the model is calibrated."""

    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        """The chance of a statistic at least this large."""
        return float(chdtrc(self.df, self.statistic))


def _variance_if_calibrated(sums: Sums) -> Floats:
    p = np.clip(sums.wp / sums.w, CLIP, 1 - CLIP)
    return sums.ww * p * (1 - p)


def hosmer_lemeshow(tally: Tally, groups: int = 10) -> ChiSquare:
    """The test of moderate calibration: Ĉ = Σ d_b² / (n_b·p̄_b(1 − p̄_b)), over groups of equal mass.

    The model was not fitted on these rows, so there is a degree of freedom for every occupied group.

    >>> hosmer_lemeshow(Tally.of([0.5] * 4, [1, 1, 1, 0]))
    ChiSquare(statistic=1.0, df=1)
    """
    bins = occupied(equal_mass(tally, groups))
    return ChiSquare(float(((bins.wy - bins.wp) ** 2 / _variance_if_calibrated(bins)).sum()), len(bins.w))


def score_tests(tally: Tally) -> tuple[ChiSquare, ChiSquare]:
    """The tests of mean and of weak calibration: score tests of intercept 0, and of that with slope 1.

    With v = p(1 − p), the first is (Σ(y − p))² / Σv. The second adds (Σx(y − p))² / Σvx², where x is logit p
    less its mean under v. They need no fit, so they work when every outcome is the same. If every score is
    the same, both are the first.
    """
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
