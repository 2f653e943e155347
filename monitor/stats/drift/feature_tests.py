"""How a sample of features differs from the reference, as a whole and one feature at a time.

A table is an array with a row for each feature and a column for each sampled event, and NaN for a blank. Each
side of a comparison needs two events.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, kolmogorov

from monitor.features.rows import Feature, Row
from monitor.stats.drift.embedding import Embedding, embed, repeat_noise
from monitor.stats.drift.mmd import Kernel, Matrix, MMDTest, PreparedRows, Scale, tail_probability
from monitor.util.arrays import Floats, Hashes, Ints

_FEW_PERMUTATIONS, _ALL_PERMUTATIONS = 31, 199
_CODE_BITS = 32
_INDEPENDENT_IDS_PER_ROW = 0.98  # above this, ids repeat too seldom to matter
_SMALLEST_CELL = 5  # rows expected on the smaller side, for χ² to hold

# One feature's MMD² is taken on a grid of standard scores, with a bandwidth of 1. The last cell is
# for blanks, which stand at the mean and one step aside, as they do among all features.
_STEPS_PER_SD, _REACH = 16, 8
_GRID = np.append(np.linspace(-_REACH, _REACH, 2 * _REACH * _STEPS_PER_SD + 1), 1j)
_GRID_KERNEL = np.exp(-(np.abs(_GRID[:, None] - _GRID) ** 2) / 2)


class FeatureTest(NamedTuple):
    """How one feature differs."""

    place: int
    """The feature's index in `Reference.features`."""
    share: float | None
    """Its own MMD², floored at 0, over the sum of them all. None if that sum is 0."""
    p_value: float
    """By Kolmogorov-Smirnov or χ², with Bonferroni's correction for the number of features."""
    psi: float
    """The population stability index."""


class Numbers:
    """The numeric features of the reference."""

    def __init__(self, table: Floats) -> None:
        self._scale = Scale.of(table)
        self._ordered = _ordered(table)
        self._cells = self._grid_counts(table)
        self._smoothed = self._cells @ _GRID_KERNEL
        blanks = np.isnan(table).sum(axis=1, keepdims=True)
        deciles = blanks + np.arange(1, 10) * (table.shape[1] - blanks) // 10
        edges = np.take_along_axis(self._ordered, deciles, 1)
        self._edges = np.pad(edges, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        self._deciles = self._decile_counts(self._ordered)

    def points(self, table: Floats) -> list[Matrix]:
        """The coordinates for the joint kernel: standard scores, with 0 for a blank, then marks of blanks."""
        blank = np.isnan(table)
        return [np.where(blank, 0, self._scale(table)), blank]

    def compare(self, table: Floats) -> tuple[Floats, Floats, Floats]:
        """Three arrays by feature: MMD², the p-value of Kolmogorov-Smirnov, and PSI on deciles."""
        cells, ordered = self._grid_counts(table), _ordered(table)
        return (
            _mmd2(self._cells, cells, self._smoothed, cells @ _GRID_KERNEL),
            _kolmogorov_smirnov(self._ordered, ordered),
            _psi(self._deciles, self._decile_counts(ordered)),
        )

    def _grid_counts(self, table: Floats) -> Ints:
        cell = np.rint((self._scale(table).clip(-_REACH, _REACH) + _REACH) * _STEPS_PER_SD)
        return _count(np.fmin(cell, len(_GRID) - 1).astype(np.int64), len(_GRID))

    def _decile_counts(self, ordered: Floats) -> Ints:
        below = [row.searchsorted(edges, "right") for row, edges in zip(ordered, self._edges, strict=True)]
        return np.diff(below, prepend=0)


class Categories:
    """The categorical features of the reference. A blank is a category, and any two are √2 apart."""

    def __init__(self, table: Floats) -> None:
        self._codes = _integer_codes(table)
        self._levels = [np.unique(codes) for codes in self._codes]

    def points(self, table: Floats) -> list[Matrix]:
        """The coordinates for the joint kernel: a block for each feature, one-hot if it has few values."""
        return list(map(_category_points, self._levels, _integer_codes(table)))

    def compare(self, table: Floats) -> tuple[Floats, Floats, Floats]:
        """Three arrays by feature: MMD², the p-value of Pearson's χ², and PSI.

        The last two pool the categories that are too rare for χ². If one category is left, the p-value is 1.
        """
        m, n, counts = self._codes.shape[1], table.shape[1], self._counts(table)
        sizes = np.reshape([m, n], (2, 1, 1))
        mmd2 = _mmd2(*counts, *(counts + (sizes - counts) / math.e))
        rare = counts.sum(axis=0) * min(m, n) < _SMALLEST_CELL * (m + n)
        counts = np.dstack([counts * ~rare, (counts * rare).sum(axis=2)])
        both = counts.sum(axis=0)
        chi2 = ((n * counts[0] - m * counts[1]) ** 2 / both.clip(min=1)).sum(axis=1) / (m * n)
        freedom = np.count_nonzero(both, axis=1) - 1
        return mmd2, np.where(freedom, chdtrc(freedom, chi2), 1), _psi(*counts)

    def _counts(self, table: Floats) -> Ints:
        """The number of events, in an array indexed by side (reference or sample), feature and category."""
        # The last bit tells the side.
        pooled = np.sort(np.hstack([2 * self._codes, 2 * _integer_codes(table) + 1]))
        codes = pooled >> 1
        level = (np.diff(codes, prepend=codes[:, :1]) > 0).cumsum(axis=1)
        counts = _count(2 * level + (pooled & 1), 2 * level.max() + 2)
        return np.array([counts[:, ::2], counts[:, 1::2]])


class Reference:
    """The sample that others are compared with, and the work that all those comparisons share."""

    def __init__(self, features: Sequence[Feature], rows: Sequence[Row]) -> None:
        self.features = features
        self.table = self.read(rows)
        self._blanks = np.isnan(self.table).sum(axis=1).tolist()
        numeric = np.array([feature.numeric for feature in features])
        self._kinds = [
            (places, kind(self.table[places]))
            for kind, places in ((Numbers, numeric), (Categories, ~numeric))
            if places.any()
        ]
        self.kernel = Kernel(self._points(self.table))

    def read(self, rows: Sequence[Row]) -> Floats:
        """The table of the reference's features in these events."""
        return np.array([feature.read(rows) for feature in self.features])

    def prepare(self, table: Floats) -> PreparedRows:
        """The table's events with their kernel against the reference, which several tests can reuse."""
        return self.kernel.rows(self._points(table))

    def embed(self, table: Floats, ids: Hashes) -> Embedding:
        """The table's mean embedding. `ids` tells which events belong to one case."""
        return embed(self.scaled(table), ids)

    def scaled(self, table: Floats) -> Matrix:
        """The events as points, in units of the bandwidth."""
        return self._points(table) / self.kernel.bandwidth

    def compare(self, table: Floats) -> list[FeatureTest]:
        """Test each feature by itself, and list them from the largest MMD² down."""
        figures = np.empty((3, len(table)))
        for places, kind in self._kinds:
            figures[:, places] = kind.compare(table[places])
        mmd2, p_values, psi = figures.tolist()
        effects = [max(round(effect, 12), 0) for effect in mmd2]
        total = sum(effects)
        return [
            FeatureTest(i, effects[i] / total if total else None, min(1, p_values[i] * len(table)), psi[i])
            for i in sorted(range(len(table)), key=lambda i: -effects[i])
        ]

    def gone_missing(self, table: Floats) -> list[tuple[str, int, int]]:
        """The features that are blank far more often than they were, each with its blanks before and now.

        The share of blanks must be over 10% and over ten times what it was, or over halfway from that to all.
        The log likelihood ratio of two rates against one must also be over 20.
        """
        m, n = self.table.shape[1], table.shape[1]
        blanks = zip(self.features, self._blanks, np.isnan(table).sum(axis=1).tolist(), strict=True)
        return [
            (feature.name, before, now)
            for feature, before, now in blanks
            if now / n > min(max(0.1, 10 * (before / m)), (1 + before / m) / 2)
            and _log_likelihood_ratio(before, m, now, n) > 20
        ]

    def describe(self, place: int, values: Floats, min_count: int) -> str:
        """How one feature changed, in words that hold none of its values."""
        before, present = self.table[place], values[~np.isnan(values)]
        was, now = self._blanks[place] / len(before), (len(values) - len(present)) / len(values)
        if abs(now - was) >= 0.1 or len(present) < min_count:
            return f"blank {'more' if now > was else 'less'} often"
        if not self.features[place].numeric:
            unseen = np.isin(present, before, invert=True).sum()
            is_new = unseen >= max(min_count, len(values) / 10)
            return f"{unseen / len(values):.0%} of rows have a new value" if is_new else "its mix has changed"
        scale = Scale(*(field[place : place + 1] for field in self._scale))
        if not scale.sd:
            return "no longer constant"
        scores = scale(present[None])
        shift, spread = scores.mean(), scores.std()
        if abs(shift) >= max(0.1, abs(spread - 1)):
            size = f"{abs(shift):.1f}" if abs(shift) < 5 else "over 5"
            return f"{'up' if shift > 0 else 'down'} {size} sd"
        if abs(spread - 1) >= 0.15:
            return f"{'more' if spread > 1 else 'less'} spread out"
        return "its shape has changed"

    @functools.cached_property
    def _scale(self) -> Scale:
        return Scale.of(self.table)

    def _points(self, table: Floats) -> Matrix:
        parts = [part for places, kind in self._kinds for part in kind.points(table[places])]
        return np.vstack(parts, dtype=np.float32)


class Comparison:
    """One sample against the reference. Each figure is worked out when it is first asked for."""

    def __init__(
        self,
        reference: Reference,
        table: Floats,
        parts: Sequence[PreparedRows],
        places: Ints,
        ids: tuple[Hashes, Hashes] | None = None,
    ) -> None:
        """`parts` are the table's events, prepared. `places` orders them by a hash of their identity.

        `ids` are those of the reference and of the table.
        """
        self.table = table
        self._reference, self._parts, self._places, self._ids = reference, parts, places, ids

    def measure(self) -> tuple[float, float]:
        """MMD² and its standard deviation under no drift, without the cost of a p-value."""
        if "test" in vars(self):
            return self.test.mmd2, self.test.null_sd
        return self._allow_for_repeats(*self._reference.kernel.measure(self._parts))

    @functools.cached_property
    def test(self) -> MMDTest:
        """The permutation test of all the features together.

        Permutations take rows as independent. Where ids repeat, the larger of that p-value and
        `tail_probability` is given.
        """
        test = self._permute()
        mmd2, null_sd = self._allow_for_repeats(test.mmd2, test.null_sd)
        if (mmd2, null_sd) == (test.mmd2, test.null_sd):
            return test
        p_value = max(test.p_value, round(tail_probability(mmd2, null_sd), 3))
        return MMDTest(mmd2, p_value, null_sd, test.bandwidth)

    def _allow_for_repeats(self, mmd2: float, null_sd: float) -> tuple[float, float]:
        if not self._ids or not any(map(_repeat_often, self._ids)):
            return mmd2, null_sd
        x, y = self._reference.scaled(self._reference.table), np.hstack([part.points for part in self._parts])
        bias, widening = repeat_noise(x, y, np.concatenate(self._ids))
        return mmd2 - bias, null_sd * widening

    def _permute(self) -> MMDTest:
        """A short run of permutations, and the full one unless that leaves no doubt either way.

        One seed serves all samples, since the order of their rows is random.
        """
        tests = self._reference.kernel.tests(
            self._parts, self._places, [_FEW_PERMUTATIONS, _ALL_PERMUTATIONS]
        )
        short = next(tests)
        if short.p_value > 0.25:
            return short
        if (
            short.p_value == 1 / (_FEW_PERMUTATIONS + 1)
            and tail_probability(short.mmd2, short.null_sd) < 1e-9
        ):
            return short._replace(p_value=1 / (_ALL_PERMUTATIONS + 1))
        return next(tests)

    @functools.cached_property
    def differences(self) -> list[FeatureTest]:
        """The test of each feature by itself, from the largest MMD² down."""
        return self._reference.compare(self.table)


def _log_likelihood_ratio(before: int, m: int, now: int, n: int) -> float:
    """The evidence that `before` blanks in m rows and `now` in n come from two rates rather than one."""

    def at_own_rate(blanks: int, rows: int) -> float:
        return sum(count * math.log(count / rows) for count in (blanks, rows - blanks) if count)

    return at_own_rate(before, m) + at_own_rate(now, n) - at_own_rate(before + now, m + n)


def _category_points(levels: Ints, codes: Ints) -> Matrix:
    """One feature's coordinates: one for each of the reference's categories, and one for any other."""
    if len(levels) < _CODE_BITS:
        known = levels[:, None] == codes
        return np.vstack([known, ~known.any(axis=0)])
    # With many categories, pooling those that the reference happens to lack would look like drift.
    # The bits of their hashes set them about as far apart, whatever the reference holds.
    bits = (codes >> np.arange(_CODE_BITS)[:, None]) & 1
    return np.asarray((2 * bits - 1) / math.sqrt(_CODE_BITS))


def _ordered(table: Floats) -> Floats:
    """Each feature's values in rising order, with blanks as −∞."""
    return np.sort(np.fmax(table, -np.inf))


def _integer_codes(codes: Floats) -> Ints:
    """The codes of categories as integers, with 0 for a blank."""
    return np.fmax(codes, 0).astype(np.int64)


def _count(cells: Ints, size: int) -> Ints:
    """How often each of `size` cells occurs in each row."""
    apart = cells + size * np.arange(len(cells))[:, None]
    return np.bincount(apart.ravel(), minlength=size * len(cells)).reshape(-1, size)


def _kolmogorov_smirnov(x: Floats, y: Floats) -> Floats:
    """The two-sample p-value for each pair of sorted rows, from the largest gap D between their CDFs.

    It is the tail of Kolmogorov's distribution at D·√k + 1/(6√k), where k = mn/(m + n).
    """
    m, n, pooled = x.shape[1], y.shape[1], np.hstack([x, y])
    order = pooled.argsort(kind="stable")  # this merges the two runs
    lead = np.repeat([n, -m], [m, n])[order].cumsum(axis=1)
    pooled = np.take_along_axis(pooled, order, 1)
    distance = np.abs(lead[:, :-1] * (pooled[:, :-1] != pooled[:, 1:])).max(axis=1) / (m * n)
    root = math.sqrt(m * n / (m + n))
    return np.asarray(kolmogorov(distance * root + 1 / (6 * root)))


def _mmd2(x: Ints, y: Ints, kernel_x: Floats, kernel_y: Floats) -> Floats:
    """The unbiased MMD² from two sets of counts, and their products with the kernel."""
    m, n = x[0].sum(), y[0].sum()
    within = (np.vecdot(x, kernel_x) - m) / (m * (m - 1)) + (np.vecdot(y, kernel_y) - n) / (n * (n - 1))
    return np.asarray(within - 2 * np.vecdot(x, kernel_y) / (m * n))


def _psi(x: Ints, y: Ints) -> Floats:
    """The population stability index Σ(q − p)·ln(q/p). An empty side of a bin is given half a row."""
    p, q = (np.maximum(counts, 0.5) / counts[0].sum() for counts in (x, y))
    return np.asarray(((q - p) * np.log(q / p)).sum(axis=1, where=x + y > 0))


def _repeat_often(ids: Hashes) -> bool:
    distinct = 1 + np.count_nonzero(np.diff(np.sort(ids)))  # several times as quick as `np.unique`
    return bool(distinct <= _INDEPENDENT_IDS_PER_ROW * len(ids))
