"""The Calibration Decay Index (CDI) of Spike and Tyke: the slope of calibration error on ln(t + 1).

t is a stratum's age in years. `StratumErrors` gives the signed errors that take the place of plain ECE in the
corrected CDI.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from monitor.stats.calibration.ece import residual_variance
from monitor.summaries.tally import Sums
from monitor.util.arrays import Floats

MIN_STRATA = 3
NEVER_YEARS = 100
"""Years beyond which a crossing counts as never."""


class Line(NamedTuple):
    """The fit error = alpha · ln(t + 1) + beta, whose alpha is the CDI."""

    alpha: float
    beta: float
    se: float
    """The standard error of alpha, from the scatter about the line."""
    interval: tuple[float, float]
    r2: float | None
    """None if the errors are all the same."""
    influence: Floats
    """The weight of each stratum's error in alpha: alpha = influence @ error."""


def explained(residual: float, total: float) -> float | None:
    """R² = 1 − residual / total, from two mean squares, and at least 0. None if the total is 0."""
    return max(0, 1 - residual / total) if total > 1e-24 else None


def fit_line(t: Floats, error: Floats, rows: Floats) -> Line:
    """Fit the line by least squares weighted by `rows`, with the 95% t interval of alpha.

    It needs three distinct ages. Equal errors give an alpha of 0 and no R².

    >>> t = np.array([1.0, 2, 3])
    >>> round(fit_line(t, 0.03 * np.log1p(t), np.ones(3)).alpha, 9)
    0.03
    """
    share, x, df = rows / rows.sum(), np.log1p(t), len(t) - 2
    dx, dy = x - share @ x, error - share @ error
    influence = share * dx / (share @ dx**2)
    alpha = float(influence @ dy)
    scatter = float(share @ (dy - alpha * dx) ** 2)
    se = math.sqrt(scatter / df / (share @ dx**2))
    reach = float(stdtrit(df, 0.975)) * se
    beta = float(share @ (error - alpha * x))
    return Line(
        alpha, beta, se, (alpha - reach, alpha + reach), explained(scatter, float(share @ dy**2)), influence
    )


def t_star(alpha: float, beta: float, tolerance: float) -> float | None:
    """The age exp((δ − β) / α) − 1 at which the line reaches the tolerance δ.

    0 if it starts there, and None for never.

    >>> round(t_star(0.03, 0.02, 0.05), 4), t_star(1e-9, 0.02, 0.05), t_star(0.03, 0.06, 0.05)
    (1.7183, None, 0.0)
    """
    if beta >= tolerance:
        return 0.0
    return (
        math.expm1((tolerance - beta) / alpha) if alpha * math.log1p(NEVER_YEARS) > tolerance - beta else None
    )


class StratumErrors(NamedTuple):
    """The calibration errors of the strata of a fit, in order of their ages `t`."""

    t: Floats
    rows: Floats
    """(Σw)² / Σw², the number of unweighted rows that would tell as much. It weights the fits."""
    residuals: Floats
    """(events − predictions) / the stratum's weight, by stratum (rows) and bin (columns)."""
    variance: Floats
    """The sampling variance of each stratum's signed error."""

    @classmethod
    def of(cls, t: list[float], strata: list[Sums]) -> Self:
        """From the age and the binned sums of each stratum. There must be one, and none may be empty."""
        bins = Sums(*np.array(strata).swapaxes(0, 1))
        total = bins.w.sum(axis=1)
        residuals = (bins.wy - bins.wp) / total[:, None]
        return cls(
            np.array(t),
            total**2 / bins.ww.sum(axis=1),
            residuals,
            residual_variance(bins).sum(axis=1) / total**2,
        )

    def first(self, count: int) -> "StratumErrors":
        """The oldest `count` strata, which are all that an earlier fit could see."""
        return StratumErrors(*(column[:count] for column in self))

    def plain_errors(self) -> Floats:
        """Each stratum's ECE: the sum of its residuals' absolute values."""
        errors: Floats = np.abs(self.residuals).sum(axis=1)
        return errors

    def signed_errors(self, latest: int | None = None) -> Floats:
        """E_t = Σ_b s_b · residual_tb: ECE with each bin's sign fixed by all the strata, or the `latest` few.

        s_b = sign(D_{b−1} + 2D_b + D_{b+1}), where D pools the residuals by rows. Plain ECE takes the sign
        that each stratum's noise suggests, and so grows as strata shrink. E_t does not, and noise can take it
        below 0.
        """
        first = -latest if latest else 0
        pooled = self.rows[first:] @ self.residuals[first:]
        # Rounding gives residuals that cancel exactly the sign 0, in whatever order they were added.
        smoothed = np.convolve(pooled, [1, 2, 1], "same").round(7)
        errors: Floats = self.residuals @ np.sign(smoothed)
        return errors

    def reverses(self, errors: Floats, margin: float = 0) -> bool:
        """Whether one of these signed errors is more than 3 + `margin` standard errors below 0.

        Past 37 strata the 3 rises, so that chance alone passes it in no more than 5% of histories.
        """
        limit = max(3, float(ndtri(1 - 0.05 / len(errors)))) + margin
        return bool((errors < -limit * np.sqrt(self.variance) - 1e-12).any())

    def errors_since_turn(self) -> Floats | None:
        """Errors signed as the model errs now, if it clearly erred the other way before. Else None."""
        pooled = self.signed_errors()
        turned_just_now = pooled[-1] < -4 * math.sqrt(self.variance[-1])
        errors = self.signed_errors(1 if turned_just_now else math.ceil(len(self.t) / 3))
        return errors if turned_just_now or self.reverses(errors, margin=1) else None

    def current_errors(self) -> Floats:
        """What a forecast follows: the errors since a clear turn, or else those under the pooled signs."""
        since_turn = self.errors_since_turn()
        return self.signed_errors() if since_turn is None else since_turn

    def changed_direction(self) -> bool:
        """Whether the model has erred both ways, so that the CDI is not the growth of its ECE."""
        return self.reverses(self.signed_errors()) or self.errors_since_turn() is not None
