"""Expected calibration error (ECE) and its uncertainty.

Bin b has weight n_b, events k_b and predictions S_b, each summed with the rows' weights. Its residual is d_b
= k_b − S_b, and N = Σn_b. "The paper" is Spike and Tyke, The Calibration Decay Index.
"""

import functools
import zlib

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from monitor.summaries.tally import Sums, Tally, bin_of_cells
from monitor.util.arrays import Floats, Ints, ratio

BINS = 15
Z = 1.96
"""The normal quantile of every 95% interval."""


def equal_edges(bins: int = BINS) -> Floats:
    """The `bins` + 1 edges that cut [0, 1] into bins of equal width."""
    return np.arange(bins + 1) / bins


@functools.cache
def _bin_of_every_cell(bins: int) -> Ints:
    return bin_of_cells(equal_edges(bins))


def width_bin(tally: Tally, bins: int) -> Ints:
    """The bin of equal width that holds each cell."""
    return _bin_of_every_cell(bins)[tally.cell]


def equal_width(tally: Tally, bins: int = BINS) -> Sums:
    """Sums for bins of equal width, closed on the left. Exact for any number of bins that divides 1200."""
    return tally.sums.grouped(width_bin(tally, bins), bins)


def quantile_bin(tally: Tally, bins: int) -> Ints:
    """The bin of equal mass that holds the middle of each cell's weight."""
    weight = tally.sums.w
    middle = (weight.cumsum() - weight / 2) / weight.sum()
    place: Ints = np.minimum((middle * bins).round(9).astype(np.int64), bins - 1)
    return place


def equal_mass(tally: Tally, bins: int = BINS) -> Sums:
    """Sums for bins of nearly equal weight. Tied scores stay together, which can leave bins empty."""
    return tally.sums.grouped(quantile_bin(tally, bins), bins)


def occupied(bins: Sums) -> Sums:
    """The bins that hold at least one row."""
    return bins.take(bins.rows > 0)


def binned_ece(bins: Sums) -> float:
    """ECE = Σ|d_b| / N. NaN if there are no rows."""
    return float(np.abs(bins.wy - bins.wp).sum() / bins.w.sum())


def ece(tally: Tally, bins: int = BINS) -> float | None:
    """ECE on bins of equal width. None for an empty tally.

    >>> ece(Tally.of([0.96, 1], [1, 0]))
    0.48
    """
    return binned_ece(equal_width(tally, bins)) if len(tally.cell) else None


def shrunk_rate(bins: Sums) -> Floats:
    """r_b = (k_b + 2·S_b/n_b) / (n_b + 2), or 0 in an empty bin.

    This is the event rate with two made-up rows at the bin's mean prediction, so that a bin without events
    still has a variance.
    """
    two_rows = 2 * np.divide(bins.ww, bins.w, out=np.ones_like(bins.w), where=bins.w > 0)
    mean = np.divide(bins.wp, bins.w, out=np.zeros_like(bins.w), where=bins.w > 0)
    rate: Floats = np.clip((bins.wy + two_rows * mean) / (bins.w + two_rows), 0, 1)
    return rate


def residual_variance(bins: Sums) -> Floats:
    """The variance of each d_b: v_b = Σw²·r_b(1 − r_b), with r_b the `shrunk_rate`. 0 in an empty bin."""
    rate = shrunk_rate(bins)
    return bins.ww * rate * (1 - rate)


def ece_interval(bins: Sums) -> tuple[float, float]:
    """A 95% interval for the true ECE, within [0, 1]. It is the whole of that if there are no rows.

    With se = √(Σv_b) / N:

        upper = ECE + 1.96·se
        lower = max(ECE − 0.798·Σ√v_b / N − 1.351·se,  |Σd_b| / N − 2.5·se)

    Noise only inflates ECE. So the lower end takes off the most that noise adds on average (0.798 is √(2/π)),
    and falls back on the overall residual, which has no such bias.
    """
    total, variance, estimate = bins.w.sum(), residual_variance(bins), binned_ece(bins)
    se = np.sqrt(variance.sum()) / total
    largest_bias = 0.798 * np.sqrt(variance).sum() / total
    overall = abs((bins.wy - bins.wp).sum()) / total
    lower = max(0, estimate - largest_bias - 1.351 * se, overall - 2.5 * se)
    return float(lower), float(min(1, estimate + Z * se))


def noise_floor(bins: Sums) -> float:
    """The mean ECE of a perfectly calibrated model with these predictions. It needs at least one row.

    Each bin gives the mean absolute deviation of a binomial count by de Moivre's formula, 2k·C(n, k)·p^k·(1 −
    p)^(n − k + 1) with k = ⌊np⌋ + 1. Unlike the normal approximation, it holds when few events are expected.

    >>> round(noise_floor(equal_width(Tally.of([0.5, 0.5], [0, 1]))), 6)
    0.25
    """
    bins = occupied(bins)
    n, p = np.maximum(bins.w**2 / bins.ww, 1), np.clip(bins.wp / bins.w, 1e-15, 1 - 1e-15)
    k = np.floor(n * p) + 1
    log_mass = gammaln(n + 1) - gammaln(k) - gammaln(n - k + 1) + xlogy(k, p) + xlog1py(n - k + 1, -p)
    return float(np.average(2 * np.exp(log_mass) / n, weights=bins.w))


def debiased_error(bins: Sums) -> float:
    """Root mean square calibration error less its sampling bias (Kumar, Liang and Ma, 2019).

    Its square is Σ (n_b/N)·((ȳ_b − p̄_b)² − ȳ_b(1 − ȳ_b)/(n_b − 1)), for event rates ȳ_b and mean predictions
    p̄_b. A bin of under two cases adds nothing. The result is 0 if the sum is negative or there are no rows.
    """
    total, bins = bins.w.sum(), bins.take(bins.cases >= 2)
    rate, spare_rows = bins.wy / bins.w, np.maximum(bins.w**2 / bins.ww - 1, 1e-12)
    squares = (rate - bins.wp / bins.w) ** 2 - rate * (1 - rate) / spare_rows
    return float(np.sqrt(max(0, bins.w @ squares / total)))


def paper_se(bins: Sums) -> float:
    """The paper's standard error of ECE: √(mean of p̄_b(1 − p̄_b) / n_b) over the occupied bins.

    p̄_b is the bin's mean prediction. NaN if there are no rows.
    """
    bins = occupied(bins)
    p = np.clip(bins.wp / bins.w, 0, 1)
    return float(np.sqrt(np.mean(p * (1 - p) * bins.ww / bins.w**2)))


def bootstrap_ece(tally: Tally, draws: int = 1000) -> Floats:
    """The ECE of each of `draws` resamples that keep the number of events, as in the paper.

    The rows that a resample takes from each bin are multinomial. Which of the bin's rows they are matters far
    less, and is drawn as a normal term with the spread of the bin's cells. The seed comes from the counts, so
    one tally always gives the same draws. It needs at least one row.
    """
    sums = tally.sums
    rng = np.random.default_rng(zlib.crc32(np.array([tally.cell, sums.rows, sums.events], "<i8").tobytes()))
    counts = sums.rows_by_outcome
    weights = np.array([sums.wy, sums.w - sums.wy])
    misses = np.array([sums.wy - sums.wpy, sums.wp - sums.wpy])  # Σw|y − p|
    # A cell's Σw² is not kept by outcome, so both outcomes get the same spread of weights.
    weight_spread = sums.ww / ratio(weights**2, counts).sum(axis=0)
    _, bin_of = np.unique(width_bin(tally, BINS), return_inverse=True)

    def resampled(cells: Floats, count: Floats, taken: Ints, noise: Floats) -> Floats:
        terms = count, cells, ratio(cells**2, count) * weight_spread
        rows, *totals = (np.bincount(bin_of, each).astype(np.float64) for each in terms)
        mean, square = (ratio(each, rows) for each in totals)
        return np.asarray(taken * mean + noise * np.sqrt(np.maximum(square - mean**2, 0)))

    residual, total = np.zeros((draws, bin_of[-1] + 1)), np.zeros(draws)
    for sign, count, weight, miss in zip((1, -1), counts, weights, misses, strict=True):
        if rows := round(count.sum()):
            taken = rng.multinomial(rows, np.bincount(bin_of, count) / count.sum(), draws)
            noise = np.sqrt(taken) * rng.standard_normal(taken.shape)
            residual += sign * resampled(miss, count, taken, noise)
            total += resampled(weight, count, taken, noise).sum(axis=1)
    errors: Floats = np.abs(residual).sum(axis=1) / total
    return errors.clip(0, 1)
