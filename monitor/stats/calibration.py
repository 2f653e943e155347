"""Expected calibration error. Bin b has weight n_b, events k_b and predictions S_b; d_b = k_b − S_b."""

import numpy as np

from monitor.arrays import Floats
from monitor.summaries.tally import Sums, Tally

BINS = 15


def equal_edges(bins: int = BINS) -> Floats:
    return np.arange(bins + 1) / bins


def equal_width(tally: Tally, bins: int = BINS) -> Sums:
    """Bins closed on the left, the last including 1. Exact for any number that divides 1200."""
    return tally.binned(equal_edges(bins))


def binned_ece(bins: Sums) -> float:
    """Σ|d_b| / N, for bins that hold at least one row between them."""
    return float(np.abs(bins.wy - bins.wp).sum() / bins.w.sum())


def ece(tally: Tally, bins: int = BINS) -> float | None:
    """ECE on bins of equal width. None for an empty tally.

    >>> ece(Tally.of([0.96, 1], [1, 0]))
    0.48
    """
    return binned_ece(equal_width(tally, bins)) if len(tally.cell) else None
