"""Mean embeddings in random Fourier features (Rahimi and Recht, 2007).

A row becomes z = (cos ωx, sin ωx)/√J for J fixed, normal ω, so that z·z' is about the Gaussian kernel. A
sample's mean z is a few hundred numbers that outlive its rows, and the squared distance of two is their MMD².
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monitor.stats.drift.mmd import Matrix
from monitor.util.arrays import Floats, Hashes

_FREQUENCIES = 128


class Embedding(NamedTuple):
    """The mean embedding of a sample, or a weighted sum of such means."""

    mean: Floats
    noise: float
    """What sampling adds, on average, to the squared length of `mean`."""
    noise_sd: float
    """The standard deviation of what it adds."""

    @property
    def mmd2(self) -> float:
        """The unbiased squared length, which for a difference of two means is their MMD²."""
        return float(self.mean @ self.mean - self.noise)


def combined(weights: Sequence[float], parts: Sequence[Embedding]) -> Embedding:
    """The weighted sum of the embeddings of independent samples."""
    means, noises, sds = (np.array(field) for field in zip(*parts, strict=True))
    squares = np.square(weights)
    return Embedding(np.asarray(weights) @ means, float(squares @ noises), float(squares @ sds))


def embed(points: Matrix, ids: Hashes) -> Embedding:
    """The mean embedding of one or more rows, with its sampling noise.

    `points` are in units of the bandwidth, with a column for each row. Rows of one id may be alike, so the
    noise is that of independent rows or that of independent ids, whichever is larger.
    """
    rows = _fourier(points)
    mean = rows.mean(axis=0)
    errors = (rows - mean) / len(rows)
    by_id = _by_id(errors, ids)
    noise, noise_sd = _noise(errors) if by_id is errors else max(_noise(errors), _noise(by_id))
    return Embedding(mean.astype(float), noise, noise_sd)


def repeat_noise(x: Matrix, y: Matrix, ids: Hashes) -> tuple[float, float]:
    """What ids with many rows add to MMD² by chance, and the factor by which they widen its spread.

    `ids` are those of x and then of y. An id's errors are summed before they are squared, as in a
    cluster-robust variance, so one that weighs alike on both sides cancels.
    """
    left, right = ((rows - rows.mean(axis=0)) / len(rows) for rows in map(_fourier, (x, y)))
    errors = np.vstack([left, -right])
    (apart, apart_sd), (together, together_sd) = _noise(errors), _noise(_by_id(errors, ids))
    return max(together - apart, 0), max(together_sd / apart_sd, 1) if apart_sd else 1


def _fourier(points: Matrix) -> Matrix:
    angles = points.T.astype(np.float32) @ _frequencies(len(points))
    return np.asarray(np.hstack([np.cos(angles), np.sin(angles)]) / math.sqrt(_FREQUENCIES))


@functools.lru_cache(maxsize=8)
def _frequencies(dimensions: int) -> Matrix:
    """Embeddings are stored, so these come from the generator whose stream numpy never changes."""
    return np.random.RandomState(0).standard_normal((dimensions, _FREQUENCIES)).astype(np.float32)


def _by_id(errors: Matrix, ids: Hashes) -> Matrix:
    """The errors, summed over the rows of each id."""
    order = ids.argsort()
    firsts = np.flatnonzero(np.append(True, np.diff(ids[order]) > 0))
    return errors if len(firsts) == len(ids) else np.add.reduceat(errors[order], firsts)


def _noise(errors: Matrix) -> tuple[float, float]:
    """The mean and the sd of the squared length of a sum of independent errors."""
    squares = np.vecdot(errors, errors)
    pairs = np.square(errors.T @ errors).sum() - squares @ squares
    return float(squares.sum()), math.sqrt(2 * max(float(pairs), 0))
