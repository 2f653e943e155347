"""Rival forms for the growth of calibration error with age t, in years, compared by BIC."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.special import stdtrit

from monitor.util.arrays import Floats

Form = Literal["none", "logarithmic", "linear", "square_root", "power", "piecewise"]
FORMS: tuple[Form, ...] = get_args(Form)

_SUPPORTED_BIC = 6
"""A form is supported when its BIC is within this of the best."""
_BAND_LEVEL = 0.8

_EXPONENTS = np.geomspace(0.1, 3, 69)
_STRATA_EACH_SIDE = 2
"""Strata needed on each side of a changepoint."""

BasisFunction = Callable[[Floats], list[Floats]]


@dataclass(frozen=True)
class DecayCurve:
    """A fitted form: error = beta + alpha · g(t), and for `piecewise` a step on top of the logarithm."""

    form: Form
    basis: BasisFunction
    """Gives the columns g(t) of the regression, without the constant."""
    coefficients: Floats
    """beta, then alpha and the step where the form has them."""
    band_factor: Floats
    """A square root of the coefficients' covariance, times the t quantile of the band."""
    mean_square: float
    """The weighted mean of the squared residuals."""
    bic: float
    shape: float | None
    """The exponent of `power`, or the age at which `piecewise` steps."""

    def band(self, t: Floats) -> Floats:
        """Three rows: the lower edge of the 80% band, the curve, and the upper edge."""
        design = _design(self.basis, t)
        middle, reach = design @ self.coefficients, np.linalg.norm(design @ self.band_factor, axis=1)
        return np.array([middle - reach, middle, middle + reach])


def _design(basis: BasisFunction, t: Floats) -> Floats:
    return np.array([np.ones(len(t)), *basis(t)]).T


def fit_forms(t: Floats, error: Floats, rows: Floats, variance: Floats) -> list[DecayCurve]:
    """Fit each form by least squares weighted by `rows`, and return the curves from the lowest BIC up.

    `variance` is each error's sampling variance. It needs three strata; `power` is fitted from five on, and
    `piecewise` from six.

    For n strata, k parameters and a mean squared residual m, BIC = n·(ln s + m/s) + k·ln n. The scatter s is
    m or the mean sampling variance, whichever is larger. Without that floor, a form that passed through a few
    strata by chance would win outright.
    """
    t = np.maximum(t, 1e-12)
    share = rows / rows.sum()
    root, strata, noise = np.sqrt(share), len(t), max(float(share @ variance), 1e-18)

    def fit(form: Form, basis: BasisFunction, parameters: int, shape: float | None = None) -> DecayCurve:
        design = _design(basis, t)
        left, singular, right = np.linalg.svd(design * root[:, None], full_matrices=False)
        band_factor = right.T / np.where(singular > 1e-14 * singular[0], singular, np.inf)
        coefficients = band_factor @ (error * root @ left)
        if form == "power":  # its last column only widens the band for the error in the exponent
            coefficients = np.append(np.linalg.lstsq(design[:, :2] * root[:, None], error * root)[0], 0)
        mean_square = float(share @ (error - design @ coefficients) ** 2)
        scatter, df = max(mean_square, noise), strata - min(parameters, 4)
        bic = strata * (math.log(scatter) + mean_square / scatter) + parameters * math.log(strata)
        scale = stdtrit(df, (1 + _BAND_LEVEL) / 2) * math.sqrt(max(mean_square / df, noise / strata))
        return DecayCurve(form, basis, coefficients, band_factor * scale, mean_square, bic, shape)

    curves = [
        fit("none", lambda t: [], 1),
        fit("logarithmic", lambda t: [np.log1p(t)], 2),
        fit("linear", lambda t: [t], 2),
        fit("square_root", lambda t: [np.sqrt(t)], 2),
    ]
    if strata >= 5:
        power = _best_exponent(t, error, share)
        curves.append(fit("power", lambda t: [t**power, t**power * np.log(np.maximum(t, 1e-12))], 3, power))
    if strata >= 6:
        change = _best_changepoint(t, error, share)
        # The changepoint is the best of many tries, and so counts as two parameters.
        curves.append(fit("piecewise", lambda t: [np.log1p(t), 1.0 * (t >= change)], 5, change))
    return sorted(curves, key=lambda curve: round(curve.bic, 9))


def supported(curves: list[DecayCurve]) -> list[DecayCurve]:
    """The curves that the data cannot rule out, from a list that has the best first."""
    return [curve for curve in curves if curve.bic <= curves[0].bic + _SUPPORTED_BIC]


def _best_exponent(t: Floats, error: Floats, share: Floats) -> float:
    """The γ among `_EXPONENTS` for which t^γ explains most of the error."""
    x = (t / t[-1]) ** _EXPONENTS[:, None]
    x -= (x @ share)[:, None]
    return float(_EXPONENTS[np.argmax((x @ (share * error)) ** 2 / (x**2 @ share))])


def _best_changepoint(t: Floats, error: Floats, share: Floats) -> float:
    """Midway between the two strata where a step explains most of what the logarithm leaves.

    For each place, that is the step's covariance with the residual, squared, over the variance of the step
    that the logarithm does not explain.
    """
    x, y = np.log1p(t) - share @ np.log1p(t), error - share @ error
    residual = y - x * (share @ (x * y)) / (share @ x**2)
    share_before, step_on_residual, step_on_x = (
        np.cumsum(share * column)[_STRATA_EACH_SIDE - 1 : -_STRATA_EACH_SIDE] for column in (1, residual, x)
    )
    step_variance = np.maximum(share_before * (1 - share_before) - step_on_x**2 / (share @ x**2), 1e-18)
    first_after = _STRATA_EACH_SIDE + int(np.argmax(step_on_residual**2 / step_variance))
    return float(t[first_after - 1] + t[first_after]) / 2
