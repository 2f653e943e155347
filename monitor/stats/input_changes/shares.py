"""How far a span's values of one input are from a reference, as three shares of its rows.

Values are the codes of `features/codes.py`. A histogram has `BINS` bins of equal count, and holds the middle
value of each, so that it needs no grid and suits any unit.
"""

import numpy as np

from monitor.features.codes import BLANK, LARGEST_NUMBER, Codes
from monitor.util.arrays import Floats, Ints

BINS = 16
BEYOND, GAIN, DISTANCE = range(3)
"""The places of the three shares."""

_EDGES = np.linspace(0, 1, BINS + 1, dtype=np.float32)[:, None]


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


def shares(spans: Codes, references: Codes, sizes: Ints, which: Ints) -> Floats:
    """The three shares of each histogram in `spans`, with shape (3, spans).

    `which` gives each a sorted row of `references`, of which the first `sizes` values count.

    - `BEYOND`: numbers that lie outside the reference's range by over half its length, and unseen text.
    - `GAIN`: the most that any one value has gained.
    - `DISTANCE`: the Kolmogorov-Smirnov distance of the numbers, or the total variation of text and blanks.

    >>> before = np.arange(16, dtype=np.float32)[None]
    >>> shares(before + 4, before, np.array([16]), np.array([0])).T.tolist()
    [[0.0, 0.0625, 0.25]]
    """
    values, size = np.ascontiguousarray(spans.T), sizes[which].astype(np.float32)
    below = _search(references, which, values, np.less)
    # Most numbers are unique, and then need no second search.
    is_known = references.take(which * references.shape[1] + below, mode="clip") == values
    through = _search(references, which, values, np.less_equal) if is_known.any() else below
    under, upto = (np.minimum(each.astype(np.float32) / size, 1) for each in (below, through))

    is_number, is_edge = values <= LARGEST_NUMBER, np.ones((BINS + 1, len(spans)), bool)
    is_edge[1:-1] = values[1:] != values[:-1]
    own_under = np.maximum.accumulate(_EDGES[:-1] * is_edge[:-1])
    gain = (_EDGES[1:] - own_under - (upto - under)).clip(0) * is_edge[1:]
    kolmogorov = (np.maximum(_EDGES[1:] - upto, under - _EDGES[:-1]) * is_number).max(0)
    variation = (gain * ~is_number).sum(0)

    low, high = (each[which] for each in _reach(references))
    is_beyond = np.where(is_number, (values < low) | (values > high), upto == under)
    return np.stack([is_beyond.sum(0) / BINS, gain.max(0), np.maximum(kolmogorov, variation)])


def _reach(references: Codes) -> tuple[Codes, Codes]:
    """The range of each row's numbers, widened by half its length each way. With none it holds nothing."""
    rows = np.arange(len(references))
    numbers = _search(references, rows, np.full(len(rows), LARGEST_NUMBER), np.less_equal)
    low, high = (references[rows, at].clip(max=LARGEST_NUMBER) for at in (0, numbers - 1))
    return np.where(numbers > 0, low - (high - low) / 2, BLANK), high + (high - low) / 2


def _search(ordered: Codes, which: Ints, values: Codes, precedes: np.ufunc) -> Ints:
    """A binary search in many rows at once, which numpy lacks."""
    flat, left = ordered.ravel(), ordered.shape[1]
    first = left * which
    place = np.broadcast_to(first, values.shape).copy()
    while half := left // 2:
        place += precedes(flat[half:].take(place, mode="clip"), values) * np.int16(half)
        left -= half
    return np.asarray(place + precedes(flat.take(place), values) - first)
