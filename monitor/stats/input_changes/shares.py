"""How far a block's values of one input are from a reference, as three shares of its rows.

Values are the codes of `features/codes.py`. A histogram has `BINS` bins of equal count, and holds the middle
value of each, so that it needs no grid and suits any unit.
"""

import numpy as np

from monitor.features.codes import LARGEST_NUMBER, Codes
from monitor.util.arrays import Floats, Ints

BINS = 16
BEYOND, GAIN, DISTANCE = range(3)
"""The places of the three shares."""


def histograms(values: Codes, ends: Ints) -> Codes:
    """The histograms, with shape (blocks, `BINS`), of the runs of values that end before these places.

    >>> histograms(np.arange(64, dtype=np.float32), np.array([32, 64]))[:, :3].tolist()
    [[1.0, 3.0, 5.0], [33.0, 35.0, 37.0]]
    """
    sizes = np.diff(ends, prepend=0)[:, None]
    padded = np.full((len(ends), sizes.max(initial=0)), np.inf, np.float32)
    padded[np.arange(padded.shape[1]) < sizes] = values[: sizes.sum()]
    padded.sort()
    return np.take_along_axis(padded, (2 * np.arange(BINS) + 1) * sizes // (2 * BINS), 1)


def shares(blocks: Codes, references: Codes, sizes: Ints) -> Floats:
    """The three shares of each block, with shape (3, blocks).

    Each block has a sorted row of `references`, of which the first `sizes` values count.

    - `BEYOND`: numbers that lie outside the reference's range by over half its length, and unseen text.
    - `GAIN`: the most that any one value has gained.
    - `DISTANCE`: the Kolmogorov-Smirnov distance of the numbers, or the total variation of text and blanks.

    >>> before = np.arange(16, dtype=np.float32)[None]
    >>> shares(before + 4, before, np.array([16])).T.tolist()
    [[0.0, 0.0625, 0.25]]
    """
    size, is_number = sizes[:, None], blocks <= LARGEST_NUMBER
    below, through = (np.minimum(each, size) for each in _counts(references, blocks))
    own_below, own_through = _counts(blocks, blocks)
    lead_below, lead_through = own_below / BINS - below / size, own_through / BINS - through / size
    gain = lead_through - lead_below
    kolmogorov = (np.maximum(abs(lead_below), abs(lead_through)) * is_number).max(1)
    variation = (gain.clip(0) / (own_through - own_below) * ~is_number).sum(1)

    numbers = _search(references, np.full((len(blocks), 1), LARGEST_NUMBER), np.less_equal)
    ends = np.take_along_axis(references, np.hstack([0 * numbers, (numbers - 1).clip(0)]), 1)
    low, high = ends.clip(max=LARGEST_NUMBER).astype(float).T[..., None]
    is_far = (blocks < low - (high - low) / 2) | (blocks > high + (high - low) / 2)
    beyond = np.where(is_number & (numbers > 0), is_far, through == below).mean(1)
    return np.stack([beyond, gain.max(1), np.maximum(kolmogorov, variation)])


def _counts(ordered: Codes, values: Codes) -> tuple[Ints, Ints]:
    """How many of its row of `ordered` are below each value, and how many are at most it."""
    return _search(ordered, values, np.less), _search(ordered, values, np.less_equal)


def _search(ordered: Codes, values: Codes, precedes: np.ufunc) -> Ints:
    """A binary search in every row at once, which numpy lacks."""
    flat, left = ordered.ravel(), ordered.shape[1]
    first = left * np.arange(len(ordered))[:, None]
    place = first.repeat(values.shape[1], 1)
    while half := left // 2:
        place += precedes(flat[half:].take(place), values) * half
        left -= half
    return np.asarray(place + precedes(flat.take(place), values) - first)
