"""What the labels behind a page say about the fault.

Sums come as in `Firing.sums`: four rows, with the cases, Σw, Σwy and Σwp of each of the rule's cells.
"""

import numpy as np

from monitor.stats.sequential.bets import CELL_EDGES
from monitor.summaries.risk_bands import RISK_BANDS
from monitor.util.arrays import Floats

_BAND_STARTS = CELL_EDGES.searchsorted([band.low for band in RISK_BANDS])
_SIXTIETHS = (CELL_EDGES[:-1] * 60).round(6)
_CUTS = np.flatnonzero((_SIXTIETHS % 1 > 0) | (_SIXTIETHS % 3 == 0))[1:].tolist()
"""The cells at which a description may split the scores: multiples of 0.05, and edges between sixtieths."""
_CASES = 0  # the row of the sums that counts cases


def _squared_z(sums: Floats) -> Floats:
    """The squared error, in standard errors, of each column of cases, Σw, Σwy and Σwp."""
    cases, w, wy, wp = sums
    return np.asarray((wy - wp) ** 2 * cases / np.maximum(wp * (w - wp), 1e-12))


def describe(sums: Floats, min_count: int) -> str:
    """The fault in words, for an alert's summary. With under `min_count` cases it gives no figures.

    The scores are split at one risk if that raises the sum of squared z-scores by 9 or more. A side is then
    described only if its error is at least two standard errors.

    >>> sums = np.zeros((4, len(CELL_EDGES) - 1))
    >>> sums[:, CELL_EDGES.searchsorted([0.25, 0.42])] = [[900, 900], [900, 900], [225, 270], [225, 378]]
    >>> describe(sums, 11)
    'overpredicts by 40% above 0.3 (predicted 42%, observed 30%)'
    """
    total = sums.sum(axis=1)
    below = np.cumsum(sums, axis=1)[:, np.array(_CUTS) - 1]
    above = total[:, None] - below
    fit = np.where(
        np.minimum(below[_CASES], above[_CASES]) >= min_count, _squared_z(below) + _squared_z(above), 0
    )
    best = int(fit.argmax())
    if fit[best] < _squared_z(total) + 9:
        return _phrase(total, "") if total[_CASES] >= min_count else "is miscalibrated"
    cut = f"{CELL_EDGES[_CUTS[best]]:g}"
    sides = (below[:, best], f" below {cut}"), (above[:, best], f" above {cut}")
    return " and ".join(_phrase(side, where) for side, where in sides if _squared_z(side) >= 4)


def _phrase(sums: Floats, where: str) -> str:
    _, w, observed, expected = sums
    verb = "overpredicts" if expected > observed else "underpredicts"
    size = f" by {abs(expected / observed - 1):.0%}" if observed > 1e-9 * w else ""
    return f"{verb}{size}{where} (predicted {100 * expected / w:.3g}%, observed {100 * observed / w:.3g}%)"


def stands_out(part: Floats, whole: Floats) -> bool:
    """Whether a part's error is over twice that of the other rows, and above it by four standard errors.

    False if the whole has no other rows.
    """
    if (whole[_CASES] - part[_CASES]).sum() < 1:
        return False
    (error, variance), (rest_error, rest_variance) = _error(part), _error(whole - part)
    return error > 2 * rest_error and (error - rest_error) ** 2 > 16 * (variance + rest_variance)


def _error(sums: Floats) -> tuple[float, float]:
    """ECE with the three risk bands as its bins, and a rough variance for it."""
    cases, w, wy, wp = np.add.reduceat(sums, _BAND_STARTS, axis=1)
    rate = max(wy.sum(), wp.sum()) / w.sum()
    return float(np.abs(wy - wp).sum() / w.sum()), float(min(rate, 0.25) / cases.sum())
