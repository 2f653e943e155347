"""Maximum mean discrepancy with a Gaussian kernel (Gretton et al., 2012).

MMD² = mean k(x, x') + mean k(y, y') − 2·mean k(x, y) over distinct rows, which is unbiased and so can be
negative. k(a, b) = exp(−|a − b|² / 2σ²), where σ is the median distance between unequal reference rows, or 1
if all are equal.

The test pools the m rows of the reference and the n of the sample, and splits them at random into m and n
again. The kernel matrix is made in tiles, and each tile is summed for all the splits at once.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.errors import UsageError
from monitor.util.arrays import Bools, Floats, Ints

Matrix = NDArray[np.floating[Any]]

_BLOCK = 256  # kernel rows at a time: memory stays linear, and few calls must wait for the interpreter
_BELOW_DIAGONAL = np.tri(_BLOCK, k=-1, dtype=np.float32)
_BANDWIDTH_ROWS = 1000
_TIE = 1e-3  # squared distances below this are rounding, or as good as equal
_HUGE = 1e150  # its square is still finite


class MMDTest(NamedTuple):
    """The result of a permutation test of whether two samples come from one distribution."""

    mmd2: float
    p_value: float
    """The share of permutations, the observed one included, with an MMD² at least as large."""
    null_sd: float
    """The exact standard deviation of MMD² over all permutations."""
    bandwidth: float
    """The kernel's σ, in standard scores."""


class Scale(NamedTuple):
    """Standard scores by the reference. Wild values are clipped, so that one cannot hide the rest."""

    low: Floats
    high: Floats
    mean: Floats
    sd: Floats

    @classmethod
    def of(cls, reference: Floats) -> "Scale":
        """Measure a reference that has a row for each feature, leaving out NaN.

        Values are clipped at three times the distance between the 1st and 99th percentiles beyond those.
        """
        ordered = np.sort(reference).clip(-_HUGE, _HUGE)
        present = ~np.isnan(ordered)
        count = present.sum(axis=1, keepdims=True)
        low, high = (np.take_along_axis(ordered, at, 1) for at in (count // 100, count - 1 - count // 100))
        reach = 3 * (high - low)
        clipped = ordered.clip(low - reach, high + reach)
        mean = np.where(reach, clipped.mean(axis=1, keepdims=True, where=present), low)
        sd = clipped.std(axis=1, keepdims=True, where=present, mean=mean)
        return cls(np.where(sd, low - reach, -_HUGE), np.where(sd, high + reach, _HUGE), mean, sd)

    def __call__(self, values: Floats) -> Floats:
        """(value − mean) / sd. For a feature that was constant it is −1, 0 or 1."""
        scores: Floats = (values.clip(self.low, self.high) - self.mean) / np.where(self.sd, self.sd, 1)
        # A constant has no unit: all that counts is whether a value left it.
        constant = self.sd[:, 0] == 0
        scores[constant] = np.sign(scores[constant])
        return scores


class _Tile(NamedTuple):
    """A part of the pooled rows' kernel matrix. Each pair of rows is in one tile, once."""

    rows: slice
    columns: slice
    values: Matrix


class _KernelSums(NamedTuple):
    """Sums of the kernel over a set of unordered pairs."""

    by_row: Floats
    """For each row, over the pairs that hold it."""
    squares: float
    """Of the kernel's squares."""
    by_split: Floats
    """For each split, with every pair weighted by the product of its rows' centred memberships."""


class PreparedRows(NamedTuple):
    """Some rows of a sample, with their kernel against the reference, which is most of a test's work."""

    points: Matrix
    across: Matrix
    """The kernel, with a row for each of these rows and a column for each of the reference's."""

    def head(self, count: int) -> "PreparedRows":
        """The first `count` rows, which are a uniform sample if the whole is a reservoir."""
        return PreparedRows(self.points[:, :count], self.across[:count])


class Kernel:
    """A scaled reference, with the work that every comparison with it shares.

    Points have a column for each row of data. Both sides of a comparison need two.
    """

    def __init__(self, reference: Matrix) -> None:
        self.bandwidth = _median_distance(reference)
        points = reference / self.bandwidth
        self._size, self._used = points.shape[1], _in_use(points)
        self._partner = _partner(_lift(points, self._used))
        self._tiles = list(_triangle(points))
        self._own: dict[tuple[int, range] | None, _KernelSums] = {}

    def rows(self, points: Matrix) -> PreparedRows:
        """Scale some points by the bandwidth, and compute their kernel against the reference."""
        points = points / self.bandwidth
        return PreparedRows(points, _exp(_lift(points, self._used).T @ self._partner))

    def measure(self, parts: Sequence[PreparedRows]) -> tuple[float, float]:
        """MMD² between the reference and the parts together, and its standard deviation under no drift."""
        rows = np.arange(sum(len(part.across) for part in parts))
        return self._run(self._pairs(parts), rows, range(0))[:2]

    def tests(self, parts: Sequence[PreparedRows], places: Ints, runs: Sequence[int]) -> Iterator[MMDTest]:
        """The test after each of a rising number of permutations. `places` gives the rows their order."""
        tiles, reached = list(self._pairs(parts)), 0
        for done, permutations in itertools.pairwise([0, *runs]):
            mmd2, null_sd, more = self._run(tiles, places, range(done, permutations))
            reached += more
            yield MMDTest(mmd2, (1 + reached) / (1 + permutations), null_sd, self.bandwidth)

    def _pairs(self, parts: Sequence[PreparedRows]) -> Iterator[_Tile]:
        """The tiles of every pair that holds a row of the sample."""
        low = self._size
        for part in parts:
            yield _Tile(slice(low, low := low + len(part.across)), slice(self._size), part.across)
        yield from _triangle(np.hstack([part.points for part in parts]), offset=self._size)

    def _run(self, tiles: Iterable[_Tile], places: Ints, run: range) -> tuple[float, float, int]:
        m, n = self._size, len(places)
        splits = _splits(m, n, run, 0).take(np.append(np.arange(m), m + places), axis=1)
        key = (n, run) if run else None
        if key not in self._own:
            self._own[key] = _sum_tiles(self._tiles, splits[:, :m])
        return _compare(m, self._own[key], _sum_tiles(tiles, splits), splits)


def mmd_test(reference: ArrayLike, sample: ArrayLike, *, permutations: int = 999, seed: int = 0) -> MMDTest:
    """Test whether two arrays of rows by features come from one distribution.

    Columns are standardised by the reference. Memory grows with the rows, and time with their square. If all
    rows are equal, MMD² is 0 and the p-value 1. Fewer than two rows on a side, NaN or infinity raise a
    UsageError.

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
    m, points = len(x), Scale.of(x.T)(np.concatenate([x, y]).T)
    bandwidth = _median_distance(points[:, :m])
    points, splits = points / bandwidth, _splits(m, len(y), range(permutations), seed)
    own = _sum_tiles(_triangle(points[:, :m]), splits[:, :m])
    mmd2, null_sd, reached = _compare(m, own, _sum_tiles(_triangle(points, first=m), splits), splits)
    return MMDTest(mmd2, (1 + reached) / (1 + permutations), null_sd, bandwidth)


def tail_probability(mmd2: float, null_sd: float) -> float:
    """A cautious p-value that, unlike a count of permutations, has no floor.

    With no drift MMD² tends to a centred, weighted sum of χ²₁ variables. Of all such sums with a given
    variance, a single χ²₁ has the heaviest far tail, so this is P(χ²₁ > 1 + √2·mmd2/null_sd). It is 1 unless
    both arguments are positive.

    >>> round(tail_probability(0.007, 0.001), 5)
    0.00096
    """
    return math.erfc(math.sqrt(0.5 + mmd2 / null_sd / math.sqrt(2))) if min(mmd2, null_sd) > 0 else 1.0


def _lift(points: Matrix, used: Bools) -> Matrix:
    """Each point's coordinates in use, then −|a|²/2 and 1, so that one matrix product gives all distances."""
    half = -0.5 * np.einsum("ij,ij->j", points, points)
    precision = np.float32 if half.min() > -500 else np.float64  # far points would cancel to noise
    return np.vstack([points[used], half, np.ones_like(half)], dtype=precision)


def _partner(lifted: Matrix) -> Matrix:
    """Lifted points with their last two coordinates swapped: lifted a · partner b = −|a − b|²/2."""
    return np.vstack([lifted[:-2], lifted[:-3:-1]])


def _in_use(points: Matrix) -> Bools:
    """The coordinates that are not 0 throughout. The others, such as most marks of blanks, add nothing."""
    return np.asarray((points != 0).any(axis=1))


def _exp(exponents: Matrix) -> Matrix:
    return np.exp(exponents, out=exponents).astype(np.float32, copy=False)


def _triangle(
    points: Matrix, through: Callable[[Matrix], Matrix] = _exp, *, first: int = 0, offset: int = 0
) -> Iterator[_Tile]:
    """The pairs whose later row is `first` or beyond. `offset` pooled rows come before these."""
    lifted = _lift(points, _in_use(points))
    left, right = lifted.T, _partner(lifted)
    for low in range(first, len(left), _BLOCK):
        high = min(low + _BLOCK, len(left))
        values = through(left[low:high] @ right[:, :high])
        values[:, low:] *= _BELOW_DIAGONAL[: high - low, : high - low]
        yield _Tile(slice(offset + low, offset + high), slice(offset, offset + high), values)


def _median_distance(points: Matrix) -> float:
    """The median distance between unequal points, of `_BANDWIDTH_ROWS` at most. 1 if all are equal."""
    tiles = _triangle(points[:, :: math.ceil(points.shape[1] / _BANDWIDTH_ROWS)], lambda half: -2 * half)
    squared = np.concatenate([tile.values.ravel() for tile in tiles])
    ties = int(np.count_nonzero(squared < _TIE))
    if ties == len(squared):
        return 1.0
    middle = (ties + len(squared)) // 2
    squared.partition(middle)
    return math.sqrt(squared[middle])


def _sum_tiles(tiles: Iterable[_Tile], splits: Matrix) -> _KernelSums:
    ones = np.ones(splits.shape[1], np.float32)
    by_row, squares, by_split = np.zeros(len(ones)), 0.0, np.zeros(len(splits))
    for rows, columns, values in tiles:
        by_row[rows] += values @ ones[columns]
        by_row[columns] += ones[rows] @ values
        squares += float(np.vecdot(values, values).sum(dtype=float))
        if len(splits):
            by_split += np.vecdot(splits[:, rows] @ values, splits[:, columns])
    return _KernelSums(by_row, squares, by_split)


def _compare(m: int, own: _KernelSums, rest: _KernelSums, splits: Matrix) -> tuple[float, float, int]:
    """MMD², its sd under no drift, and how many splits reach it. `own` is over the first m rows' pairs."""
    by_row = rest.by_row.copy()
    by_row[:m] += own.by_row
    n, total = len(by_row) - m, by_row.sum()

    def statistic(within: Any, touching: Any) -> Any:
        """MMD² from the kernel's sums within the first group, and from it to all rows."""
        across = touching - within
        return within / (m * (m - 1)) + (total - touching - across) / (n * (n - 1)) - 2 * across / (m * n)

    mmd2 = float(statistic(own.by_row.sum(), by_row[:m].sum()))
    null_sd = _null_sd(m, n, by_row, 2 * (own.squares + rest.squares))
    # The splits are centred, which keeps single precision exact enough. This undoes the centring.
    share, linear = m / (m + n), (splits @ (by_row - total / (m + n)).astype(np.float32)).astype(float)
    within = 2 * (own.by_split + rest.by_split) + 2 * share * linear + share**2 * total
    permuted = statistic(within, linear + share * total)
    reached = np.count_nonzero(permuted >= mmd2 - null_sd / 1000 - 2e-6)  # ties count, despite rounding
    return mmd2, null_sd, int(reached)


@functools.lru_cache(maxsize=6)
def _splits(m: int, n: int, run: range, seed: int) -> Matrix:
    """A row for each of the seed's splits in `run`: membership of a random m rows, less its mean."""
    stream = np.random.PCG64(seed).advance(run.start * (m + n))
    keys = np.random.Generator(stream).random((len(run), m + n))
    first = keys < np.partition(keys, m, axis=1)[:, m, None]
    return np.subtract(first, m / (m + n), dtype=np.float32)


def _null_sd(m: int, n: int, by_row: Floats, squares: float) -> float:
    """Mantel's permutation variance, which is one product once both matrices are centred."""
    rows = m + n
    kernel = squares - 2 * (by_row @ by_row) / (rows - 2) + by_row.sum() ** 2 / ((rows - 1) * (rows - 2))
    weights = 1 / (m * (m - 1)) + 1 / (n * (n - 1)) + 2 / (m * n)
    return math.sqrt(2 * max(kernel, 0) * weights / (rows * (rows - 3)))
