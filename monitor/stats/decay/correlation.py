"""Pearson's r, with Fisher's interval."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betainc

from monitor.stats.calibration.ece import Z
from monitor.util.arrays import Floats


class Pearson(NamedTuple):
    """A correlation, with its two-sided p-value against 0."""

    r: float
    interval: tuple[float, float] | None
    """Fisher's 95% interval, tanh(atanh r ± 1.96/√(n − 3)). None for three pairs."""
    p_value: float


def pearson(x: Floats, y: Floats) -> Pearson | None:
    """r = cov(x, y) / (sd x · sd y). None for fewer than three pairs, or if either side is constant.

    >>> round(pearson(np.array([1.0, 2, 3]), np.array([1.0, 3, 2])).r, 9)
    0.5
    """
    if len(x) < 3 or not np.ptp(x) or not np.ptp(y):
        return None
    r = float(np.corrcoef(x, y)[0, 1])
    p_value = float(betainc((len(x) - 2) / 2, 0.5, 1 - r * r))
    if len(x) == 3:
        return Pearson(r, None, p_value)
    reach = math.tanh(Z / math.sqrt(len(x) - 3))
    # tanh(atanh r ± c), in a form that holds at r = ±1.
    return Pearson(r, ((r - reach) / (1 - r * reach), (r + reach) / (1 + r * reach)), p_value)
