"""Calibration statistics of plain arrays. Nothing is withheld here, however few the rows.

Arrays that are empty, of unequal length or out of range raise a UsageError.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from monitor.assessment.calibration.measures import Measures, measure
from monitor.errors import UsageError
from monitor.stats.calibration.ece import binned_ece, equal_edges, equal_mass
from monitor.stats.decay.line import MIN_STRATA, fit_line, t_star
from monitor.summaries.tally import Sums, Tally, checked_rows
from monitor.util.arrays import Floats


def check_bins(bins: int) -> None:
    """Raise a UsageError unless this is a usable number of bins."""
    if not (isinstance(bins, int | np.integer) and 1 <= bins <= 10_000):
        raise UsageError("bins must be a whole number from 1 to 10,000")


def ece(
    y_true: ArrayLike, y_prob: ArrayLike, *, bins: int = 15, by_mass: bool = False, weight: ArrayLike = 1
) -> float:
    """Expected calibration error: the sum over bins of |events − predictions|, over the total weight.

    The bins have equal width and are closed on the left, or with `by_mass` have about equal weight.

    >>> round(ece([1, 0], [0.96, 1.0]), 6)
    0.48
    """
    p, y, w = checked_rows(*_vectors(y_prob=y_prob, y_true=y_true, weight=weight))
    check_bins(bins)
    if by_mass:
        return binned_ece(equal_mass(Tally.of(p, y, w), bins))
    return binned_ece(Sums.of_rows(p, y, w).grouped(equal_edges(bins)[1:-1].searchsorted(p, "right"), bins))


def calibration(
    y_true: ArrayLike, y_prob: ArrayLike, *, weight: ArrayLike = 1, thresholds: Iterable[float] = ()
) -> Measures:
    """All that the monitor reports on one stratum. What the data cannot tell is None, and `reason` says why.

    >>> found = calibration([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> found.auc, round(found.brier, 4)
    (0.75, 0.1581)
    """
    p, y, w = checked_rows(*_vectors(y_prob=y_prob, y_true=y_true, weight=weight))
    # Only ratios of weights matter, and their squares must stay in range. A power of two changes no digit.
    w = np.ldexp(w, -np.frexp(w.max())[1])
    if w.min() < 1e-100 * w.max():
        raise UsageError("the largest weight must be at most 1e100 times the smallest")
    tally, cuts = Tally.of(p, y, w), tuple(thresholds)
    if not all(0 < cut < 1 for cut in cuts):
        raise UsageError("thresholds must lie between 0 and 1")
    return measure(tally, cuts, min_count=1, bootstrap=True)


class DecayFit(NamedTuple):
    """The fit ECE = alpha · ln(t + 1) + beta, whose alpha is the Calibration Decay Index (CDI)."""

    alpha: float
    beta: float
    alpha_interval: tuple[float, float]
    r2: float | None
    t_star: float | None
    """The age in years at which the line meets the tolerance: 0 if it starts there, None for never."""


def fit_decay(t: ArrayLike, ece: ArrayLike, *, rows: ArrayLike = 1, tolerance: float = 0.05) -> DecayFit:
    """The CDI as Spike and Tyke define it, from each stratum's age in years, its ECE and its size.

    The line is fitted by least squares weighted by `rows`, and needs three different ages. Plain ECE rises as
    strata shrink. `assess` corrects for that, which takes the rows themselves.

    >>> t = np.arange(5)
    >>> fit = fit_decay(t, 0.02 + 0.03 * np.log1p(t))
    >>> round(fit.alpha, 6), round(fit.t_star, 3)
    (0.03, 1.718)
    """
    ages, errors, sizes = columns = _vectors(t=t, ece=ece, rows=rows)
    if not (np.isfinite(columns).all() and (ages >= 0).all() and (sizes > 0).all()):
        raise UsageError("t must be 0 or more, rows positive, and every value finite")
    if len(np.unique(ages)) < MIN_STRATA:
        raise UsageError(f"the fit needs {MIN_STRATA} different values of t")
    line = fit_line(ages, errors, sizes)
    return DecayFit(line.alpha, line.beta, line.interval, line.r2, t_star(line.alpha, line.beta, tolerance))


def _vectors(**named: ArrayLike) -> list[Floats]:
    """Arrays of one length, of which the last may be one number for all."""
    try:
        *data, last = (np.asarray(values, np.float64) for values in named.values())
    except (TypeError, ValueError):
        raise UsageError(f"{', '.join(named)} must hold numbers, with none missing") from None
    shapes = {each.shape for each in (*data, last)[: len(data) + bool(last.ndim)]}
    if len(shapes) > 1 or data[0].ndim != 1 or not data[0].size:
        raise UsageError(f"{', '.join(named)} must be one-dimensional, equally long and not empty")
    return [*data, np.broadcast_to(last, data[0].shape)]
