"""Maximum mean discrepancy with a Gaussian kernel (Gretton et al., 2012).

MMD² = mean k(x, x') + mean k(y, y') − 2·mean k(x, y) over distinct rows, which is unbiased and so can be
negative. k(a, b) = exp(−|a − b|² / 2σ²), where σ is the median distance between unequal reference rows.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.arrays import Floats
from monitor.errors import UsageError

Matrix = NDArray[np.floating[Any]]

_BLOCK = 128  # kernel rows at a time: they stay in the processor's cache, and memory stays linear
_BELOW_DIAGONAL = np.tri(_BLOCK, k=-1, dtype=np.float32)
_BANDWIDTH_ROWS = 1000
_TIE = 1e-3  # squared distances below this are rounding, or as good as equal
_HUGE = 1e150  # its square is still finite


class MMDTest(NamedTuple):
    mmd2: float
    p_value: float
    """The share of permutations, the observed one included, with an MMD² at least as large."""
    null_sd: float
    """The exact standard deviation of MMD² over all permutations."""
    bandwidth: float


class Scale(NamedTuple):
    """Standard scores by the reference. Wild values are clipped, so that one cannot hide the rest."""

    low: float
    high: float
    mean: float
    sd: float

    @classmethod
    def of(cls, reference: Floats) -> "Scale":
        ordered = np.sort(reference).clip(-_HUGE, _HUGE)
        tail = len(ordered) // 100
        low, high = ordered[tail], ordered[-1 - tail]
        if low == high:
            return cls(low, high, low, 0.0)
        low, high = low - 3 * (high - low), high + 3 * (high - low)
        clipped = ordered.clip(low, high)
        return cls(low, high, clipped.mean(), clipped.std())

    def __call__(self, values: Floats) -> Floats:
        if self.sd:
            return np.asarray((values.clip(self.low, self.high) - self.mean) / self.sd)
        # A constant has no unit: all that counts is whether a value left it.
        return np.asarray(np.sign(values.clip(-_HUGE, _HUGE) - self.mean))


class _Sums(NamedTuple):
    """Sums of the kernel over a set of unordered pairs."""

    by_row: Floats
    squares: float
    by_split: Floats


class Kernel:
    """A scaled reference, with the work that every comparison with it shares."""

    def __init__(self, reference: Matrix) -> None:
        self._reference = reference
        self.bandwidth = _median_distance(reference[:: math.ceil(len(reference) / _BANDWIDTH_ROWS)])
        self._own: dict[tuple[int, int, int] | None, _Sums] = {}

    def test(self, sample: Matrix, permutations: int, seed: int = 0) -> MMDTest:
        """Both sides need two rows. With no permutations the p-value is 1."""
        m, n = len(self._reference), len(sample)
        points = np.concatenate([self._reference, sample]) / self.bandwidth
        splits = _splits(m, n, permutations, seed) if permutations else np.empty((m + n, 0), np.float32)
        key = (n, permutations, seed) if permutations else None
        if key not in self._own:
            self._own[key] = _sweep(points[:m], 0, splits)
        own, rest = self._own[key], _sweep(points, m, splits)
        by_row = rest.by_row + np.pad(own.by_row, (0, n))
        total = by_row.sum()

        def statistic(within: Any, touching: Any) -> Any:
            """MMD² from the kernel's sums within the first group, and from it to all rows."""
            across = touching - within
            return within / (m * (m - 1)) + (total - touching - across) / (n * (n - 1)) - 2 * across / (m * n)

        mmd2 = float(statistic(own.by_row.sum(), by_row[:m].sum()))
        null_sd = _null_sd(m, n, by_row, 2 * (own.squares + rest.squares))
        # The splits are centred, which keeps single precision exact enough. This undoes the centring.
        share, linear = m / (m + n), (by_row - by_row.mean()).astype(np.float32) @ splits
        within = 2 * (own.by_split + rest.by_split) + 2 * share * linear.astype(float) + share**2 * total
        permuted = statistic(within, linear.astype(float) + share * total)
        reached = np.count_nonzero(permuted >= mmd2 - null_sd / 1000 - 1e-7)  # ties count, despite rounding
        return MMDTest(mmd2, (1 + int(reached)) / (1 + permutations), null_sd, self.bandwidth)


def mmd_test(reference: ArrayLike, sample: ArrayLike, *, permutations: int = 999, seed: int = 0) -> MMDTest:
    """Test whether two arrays of rows by features come from one distribution.

    Columns are standardised by the reference. Memory grows with the rows, and time with their square.

    >>> x, y = np.random.default_rng(0).normal(size=(2, 300, 4))
    >>> mmd_test(x, y).p_value > 0.05, mmd_test(x, y + 0.5).p_value
    (True, 0.001)
    """
    try:
        x, y = np.asarray(reference, dtype=float), np.asarray(sample, dtype=float)
    except (TypeError, ValueError):
        raise UsageError("the reference and the sample must be arrays of numbers") from None
    if x.ndim != 2 or y.ndim != 2 or x.shape[1] != y.shape[1] or not x.shape[1] or min(len(x), len(y)) < 2:
        raise UsageError(
            f"give two arrays of two or more rows by the same features, not {x.shape} and {y.shape}"
        )
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise UsageError("the arrays hold NaN or infinity; fill in or drop those rows")
    if permutations < 1 or seed < 0:
        raise UsageError("permutations must be 1 or more, and the seed 0 or more")
    pooled = np.concatenate([x, y])
    points = np.column_stack([Scale.of(column[: len(x)])(column) for column in pooled.T])
    return Kernel(points[: len(x)]).test(points[len(x) :], permutations, seed)


def tail_probability(mmd2: float, null_sd: float) -> float:
    """A cautious p-value that, unlike a count of permutations, has no floor.

    With no drift MMD² tends to a centred, weighted sum of χ²₁ variables. Of all such sums with a given
    variance, a single χ²₁ has the heaviest far tail.

    >>> round(tail_probability(0.007, 0.001), 5)
    0.00096
    """
    return math.erfc(math.sqrt(0.5 + mmd2 / null_sd / math.sqrt(2))) if min(mmd2, null_sd) > 0 else 1.0


def _factors(points: Matrix) -> tuple[Matrix, Matrix]:
    """Two matrices whose product is −|a − b|²/2 for each pair of rows."""
    half = -0.5 * np.einsum("ij,ij->i", points, points)[:, None]
    precision = np.float32 if half.min() > -500 else np.float64  # far points would cancel to noise
    one = np.ones_like(half)
    return np.hstack([points, half, one], dtype=precision), np.hstack([points, one, half], dtype=precision)


def _median_distance(points: Matrix) -> float:
    left, right = _factors(points)
    squared = ((-2 * left) @ right.T).ravel()
    ties = int(np.count_nonzero(squared < _TIE))
    if ties == len(squared):
        return 1.0
    middle = (ties + len(squared)) // 2
    squared.partition(middle)
    return math.sqrt(squared[middle])


def _sweep(points: Matrix, first: int, splits: Matrix) -> _Sums:
    """Sum over the pairs whose later row is `first` or beyond."""
    left, right = _factors(points)
    ones = np.ones(len(points), np.float32)
    by_row, squares, by_split = np.zeros(len(points)), 0.0, np.zeros(splits.shape[1])
    for low in range(first, len(points), _BLOCK):
        high = min(low + _BLOCK, len(points))
        block = left[low:high] @ right[:high].T
        np.exp(block, out=block)
        block[:, low:] *= _BELOW_DIAGONAL[: high - low, : high - low]
        by_row[low:high] += block @ ones[:high]
        by_row[:high] += ones[low:high] @ block
        squares += float(np.vecdot(block, block).sum(dtype=float))
        by_split += np.einsum("ij,ij->j", block @ splits[:high], splits[low:high])
    return _Sums(by_row, squares, by_split)


@functools.lru_cache(maxsize=4)
def _splits(m: int, n: int, permutations: int, seed: int) -> Matrix:
    """A column for each random split into m and n rows: membership of the first group, less its mean."""
    keys = np.random.default_rng(seed).random((permutations, m + n))
    first = keys < np.partition(keys, m, axis=1)[:, m, None]
    return np.subtract(first.T, m / (m + n), dtype=np.float32, order="C")


def _null_sd(m: int, n: int, by_row: Floats, squares: float) -> float:
    """Mantel's permutation variance, which is one product once both matrices are centred."""
    rows = m + n
    kernel = squares - 2 * (by_row @ by_row) / (rows - 2) + by_row.sum() ** 2 / ((rows - 1) * (rows - 2))
    weights = 1 / (m * (m - 1)) + 1 / (n * (n - 1)) + 2 / (m * n)
    return math.sqrt(2 * max(kernel, 0) * weights / (rows * (rows - 3)))
