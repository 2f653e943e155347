"""Logistic regression of the outcome on logit p (Cox, 1958), from a tally."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

from monitor.summaries.tally import Tally
from monitor.util.arrays import Floats

Free = Literal["intercept", "slope", "both"]
"""Which coefficients a fit may move."""

CLIP = 1e-6
"""How near to 0 or 1 a probability may be inside a logit."""

SEPARATED = "the scores separate the outcomes completely"

_COLUMNS = {"intercept": [0], "slope": [1], "both": [0, 1]}
_MAX_STEPS = 100


class LogisticFit(NamedTuple):
    """logit P(y = 1) = intercept + slope · logit p."""

    intercept: float
    slope: float
    covariance: Floats
    """The sandwich covariance of (intercept, slope), which allows for weights. Zeros for a fixed one."""

    def predict(self, probability: Floats) -> Floats:
        """The risk that the fit gives to each of these scores."""
        return expit(self.intercept + self.slope * clipped_logit(probability))


def clipped_logit(probability: Floats) -> Floats:
    """ln(p / (1 − p)), with p held `CLIP` away from 0 and 1 so that the result is finite."""
    return logit(np.clip(probability, CLIP, 1 - CLIP))


def why_unfittable(tally: Tally, free: Free = "both") -> str | None:
    """Why the likelihood has no finite maximum, or None if it has one."""
    sums = tally.sums
    x = clipped_logit(sums.wp / sums.w)
    ones, zeros = x[sums.events > 0], x[sums.events < sums.rows]
    if not len(ones) or not len(zeros):
        return "every outcome is the same" if len(x) else "there are no labelled rows"
    if free == "intercept":
        return None
    if np.ptp(x) < 1e-9:
        return "every score is the same"
    pivot = [0.0] if free == "slope" else []  # without an intercept, the curve can only turn about p = 0.5
    for below, above in ((zeros, ones), (ones, zeros)):
        if max([below.max(), *pivot]) <= min([above.min(), *pivot]):
            return SEPARATED
    return None


def fit_logistic(tally: Tally, free: Free = "both") -> LogisticFit | None:
    """Maximise the likelihood over the `free` coefficients, leaving the intercept at 0 or the slope at 1.

    It takes Newton's steps. None if they do not converge, or if `why_unfittable` gives a reason, as it does
    for an empty tally.

    >>> fit = fit_logistic(Tally.of([0.5] * 4, [1, 1, 1, 0]), "intercept")
    >>> round(fit.intercept, 4), fit.slope  # ln 3
    (1.0986, 1.0)
    """
    if why_unfittable(tally, free):
        return None
    sums, columns = tally.sums, _COLUMNS[free]
    x = clipped_logit(sums.wp / sums.w)
    design = np.array([np.ones_like(x), x])[columns]
    offset = x if free == "intercept" else 0

    def loss(z: Floats) -> float:
        return float(sums.w @ np.logaddexp(0, z) - sums.wy @ z)

    # Starting from the prevalence keeps the information away from 0, however wrong the scores are.
    base = logit(sums.wy.sum() / sums.w.sum())
    start = {
        "intercept": [base - logit(np.average(expit(x), weights=sums.w))],
        "slope": [0],
        "both": [base, 0],
    }
    theta = np.array(start[free], np.float64)
    z = theta @ design + offset
    for _ in range(_MAX_STEPS):
        risk = expit(z)
        spread = design * (risk * (1 - risk))
        try:
            inverse = np.linalg.inv((spread * sums.w) @ design.T)
        except np.linalg.LinAlgError:
            return None
        step = inverse @ (design @ (sums.wy - sums.w * risk))
        change = step @ design
        largest = np.abs(change).max()
        if largest < 1e-6:
            coefficients, covariance = np.array([0.0, 1.0]), np.zeros((2, 2))
            coefficients[columns] = theta + step
            covariance[np.ix_(columns, columns)] = inverse @ (spread * sums.ww) @ design.T @ inverse
            return LogisticFit(float(coefficients[0]), float(coefficients[1]), covariance)
        size = 1.0
        while size * largest > 1 and loss(z + size * change) > loss(z):  # a short step cannot overshoot far
            size /= 2
        theta, z = theta + size * step, z + size * change
    return None
