"""How a sample of features differs from the reference, as a whole and one feature at a time."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, kolmogorov, rel_entr

from monitor.arrays import Floats, Ints
from monitor.stats.features import Feature, Row
from monitor.stats.mmd import Kernel, Matrix, MMDTest, Scale, tail_probability

_SHORT_RUN, _FULL_RUN = 31, 199
_CODE_BITS = 32
_SMALLEST_CELL = 5  # rows expected on the smaller side, for χ² to hold

# One feature's MMD² is taken on a grid of standard scores, with a bandwidth of 1. The last cell is
# for blanks, which stand at the mean and one step aside, as they do among all features.
_STEPS_PER_SD, _REACH = 16, 8
_GRID = np.append(np.linspace(-_REACH, _REACH, 2 * _REACH * _STEPS_PER_SD + 1), 1j)
_GRID_KERNEL = np.exp(-(np.abs(_GRID[:, None] - _GRID) ** 2) / 2)


class Difference(NamedTuple):
    """How one feature differs."""

    place: int
    share: float | None
    """Its own MMD², floored at 0, over the sum of them all."""
    p_value: float
    """With Bonferroni's correction."""
    psi: float


class Numbers:
    """A numeric feature of the reference."""

    def __init__(self, values: Floats) -> None:
        present = np.sort(values[~np.isnan(values)])
        self.scale = Scale.of(present)
        self._ordered = _ordered(values)
        self._cells = self._grid_counts(values)
        self._smoothed = _GRID_KERNEL @ self._cells
        self._edges = np.unique(np.append(present[np.arange(1, 10) * len(present) // 10], [-np.inf, np.inf]))

    def points(self, values: Floats) -> Matrix:
        blank = np.isnan(values)
        return np.array([np.where(blank, 0, self.scale(values)), blank], np.float32)

    def mmd2(self, values: Floats) -> float:
        cells = self._grid_counts(values)
        return _mmd2(self._cells, cells, self._smoothed, _GRID_KERNEL @ cells)

    def test(self, values: Floats) -> tuple[float, float]:
        """The p-value of Kolmogorov-Smirnov, with blanks below every number, and PSI on deciles."""
        before, now = self._ordered, _ordered(values)
        m, n = len(before), len(now)
        # The sample's distribution leads most at one of its values, and lags most just before one.
        steps = np.arange(n + 1) / n
        lead = steps[1:] - before.searchsorted(now, "right") / m
        lag = before.searchsorted(now, "left") / m - steps[:-1]
        root = math.sqrt(m * n / (m + n))
        p_value = kolmogorov(max(lead.max(), lag.max()) * root + 1 / (6 * root))
        deciles = (np.diff(side.searchsorted(self._edges, "right"), prepend=0) for side in (before, now))
        return float(p_value), _psi(*deciles)

    def _grid_counts(self, values: Floats) -> Ints:
        cell = np.rint((self.scale(values).clip(-_REACH, _REACH) + _REACH) * _STEPS_PER_SD)
        return np.bincount(np.fmin(cell, len(_GRID) - 1).astype(np.int64), minlength=len(_GRID))


class Categories:
    """A categorical feature of the reference. A blank is a category, and any two are √2 apart."""

    def __init__(self, codes: Floats) -> None:
        self._codes = _whole(codes)
        self._levels = np.unique(self._codes)

    def points(self, values: Floats) -> Matrix:
        codes = _whole(values)
        if len(self._levels) < _CODE_BITS:
            known = self._levels[:, None] == codes
            return np.vstack([known, ~known.any(axis=0)], dtype=np.float32)
        # With many categories, pooling those that the reference happens to lack would look like drift.
        # The bits of their hashes set them about as far apart, whatever the reference holds.
        bits = (codes >> np.arange(_CODE_BITS)[:, None]) & 1
        return np.array((2 * bits - 1) / math.sqrt(_CODE_BITS), np.float32)

    def mmd2(self, values: Floats) -> float:
        table = self._counts(values)
        return _mmd2(*table, *(table + (table.sum(axis=1, keepdims=True) - table) / math.e))

    def test(self, values: Floats) -> tuple[float, float]:
        """The p-value of χ², and PSI, with the categories that are rare on both sides together pooled."""
        m, n, table = len(self._codes), len(values), self._counts(values)
        rare = table.sum(axis=0) * min(m, n) < _SMALLEST_CELL * (m + n)
        table = np.column_stack([table[:, ~rare], table[:, rare].sum(axis=1)])
        table = table[:, table.any(axis=0)]
        expected = np.outer([m, n], table.sum(axis=0)) / (m + n)
        freedom = table.shape[1] - 1
        p_value = float(chdtrc(freedom, ((table - expected) ** 2 / expected).sum())) if freedom else 1.0
        return p_value, _psi(*table)

    def _counts(self, values: Floats) -> Ints:
        levels, level = np.unique(np.append(self._codes, _whole(values)), return_inverse=True)
        return np.array(
            [np.bincount(side, minlength=len(levels)) for side in np.split(level, [len(self._codes)])]
        )


class Reference:
    """The reference's features. A table has a row for each feature and a column for each sampled event."""

    def __init__(self, features: Sequence[Feature], rows: Sequence[Row]) -> None:
        self.features = features
        self.table = self.read(rows)
        self.columns = [
            Numbers(values) if feature.numeric else Categories(values)
            for feature, values in zip(features, self.table, strict=True)
        ]
        self._kernel = Kernel(self._points(self.table))

    def read(self, rows: Sequence[Row]) -> Floats:
        return np.array([feature.read(rows) for feature in self.features])

    def measure(self, table: Floats) -> MMDTest:
        """MMD² and its spread under no drift, without the cost of a p-value."""
        return self._kernel.test(self._points(table), 0)

    def test(self, table: Floats) -> MMDTest:
        """A short run of permutations, and the full one unless that leaves no doubt either way.

        One seed serves all samples, since their rows stand in the order of a hash of their identity.
        """
        points = self._points(table)
        short = self._kernel.test(points, _SHORT_RUN)
        if short.p_value > 0.25:
            return short
        if short.p_value == 1 / (_SHORT_RUN + 1) and tail_probability(short.mmd2, short.null_sd) < 1e-9:
            return short._replace(p_value=1 / (_FULL_RUN + 1))
        return self._kernel.test(points, _FULL_RUN)

    def compare(self, table: Floats) -> Iterator[Difference]:
        """The features from the largest MMD² down. Each is tested only when it is asked for."""
        effects = [
            max(round(column.mmd2(values), 12), 0) for column, values in zip(self.columns, table, strict=True)
        ]
        total = sum(effects)
        for index in sorted(range(len(effects)), key=lambda index: -effects[index]):
            p_value, psi = self.columns[index].test(table[index])
            yield Difference(
                index, effects[index] / total if total else None, min(1, p_value * len(effects)), psi
            )

    def gone_missing(self, table: Floats) -> list[tuple[str, int, int]]:
        """The features that are blank far more often than they were, with both counts of blanks."""
        m, n = self.table.shape[1], table.shape[1]
        before, now = np.isnan(self.table).mean(axis=1), np.isnan(table).mean(axis=1)
        pooled = (m * before + n * now) / (m + n)
        surprise = m * _divergence(before, pooled) + n * _divergence(now, pooled)  # a log likelihood ratio
        gone = (now > np.minimum(np.maximum(0.1, 10 * before), (1 + before) / 2)) & (surprise > 20)
        return [
            (self.features[i].name, round(m * before[i]), round(n * now[i]))
            for i in range(len(gone))
            if gone[i]
        ]

    def describe(self, place: int, values: Floats, min_count: int) -> str:
        """How one feature changed, in words that hold none of its values."""
        before, column = self.table[place], self.columns[place]
        was, now = np.isnan(before).mean(), np.isnan(values).mean()
        present = values[~np.isnan(values)]
        if abs(now - was) >= 0.1 or len(present) < min_count:
            return f"blank {'more' if now > was else 'less'} often"
        if isinstance(column, Categories):
            unseen = np.isin(present, before, invert=True).sum()
            is_new = unseen >= max(min_count, len(values) / 10)
            return f"{unseen / len(values):.0%} of rows have a new value" if is_new else "its mix has changed"
        scores = column.scale(present)
        if not column.scale.sd:
            return "no longer constant"
        if abs(shift := scores.mean()) >= max(0.1, abs(scores.std() - 1)):
            size = f"{abs(shift):.1f}" if abs(shift) < 5 else "over 5"
            return f"{'up' if shift > 0 else 'down'} {size} sd"
        if abs(scores.std() - 1) >= 0.15:
            return f"{'more' if scores.std() > 1 else 'less'} spread out"
        return "its shape has changed"

    def _points(self, table: Floats) -> Matrix:
        return np.vstack(
            [column.points(values) for column, values in zip(self.columns, table, strict=True)]
        ).T


def _ordered(values: Floats) -> Floats:
    return np.sort(np.fmax(values, -np.inf))


def _whole(codes: Floats) -> Ints:
    return np.fmax(codes, 0).astype(np.int64)


def _mmd2(x: Ints, y: Ints, kernel_x: Floats, kernel_y: Floats) -> float:
    """The unbiased MMD² from two sets of counts, and their products with the kernel."""
    m, n = x.sum(), y.sum()
    within = (x @ kernel_x - m) / (m * (m - 1)) + (y @ kernel_y - n) / (n * (n - 1))
    return float(within - 2 * (x @ kernel_y) / (m * n))


def _psi(x: Ints, y: Ints) -> float:
    """The population stability index Σ(q − p)·ln(q/p). An empty side of a bin is given half a row."""
    used = x + y > 0
    p, q = (np.maximum(counts[used], 0.5) / counts.sum() for counts in (x, y))
    return float((q - p) @ np.log(q / p))


def _divergence(p: Floats, q: Floats) -> Floats:
    return rel_entr(p, q) + rel_entr(1 - p, 1 - q)
