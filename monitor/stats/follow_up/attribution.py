"""Feed or model? Telling by its shape what has caused a shortfall of events.

A fault of the feed begins on one day's outcomes, and hits predictions of every age at once. A fault of the
model begins with one day's predictions, or creeps in. Each explanation multiplies some cells' events by a
factor under 1, and is scored by its Poisson likelihood with each step's usual rate left free.
"""

from typing import NamedTuple

import numpy as np

from monitor.util.arrays import Floats, Ints, ratio

_LOST_SHARES = np.array([0.08, 0.14, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.995])
_MOST_ONSETS = 48


class Explanation(NamedTuple):
    """The best shortfall of one kind."""

    gain: float
    """Its log likelihood, less that of no change."""
    onset: int
    """A day of outcomes or a tick of predictions, counted from the first day given."""
    lost: float
    """The share of the events that it takes away."""


class Attribution(NamedTuple):
    """The two rivals. The model's is the better of a step and a slow decay."""

    feed: Explanation
    model: Explanation


def attribute(events: Floats, exposure: Floats, ends: Ints, earliest: int) -> Attribution:
    """Both arrays are by day and step. The feed's fault may have begun on any day from `earliest` on."""
    middles = (np.diff(ends, prepend=0) - 1) // 2
    feed = _best(events, exposure, middles, earliest, slowly=False)
    # A model's fault shows in few cells at first, so it can be much older than the first sign of it.
    first = earliest - int(ends[-1])
    step, decay = (_best(events, exposure, ends - 1, first, slowly=each) for each in (False, True))
    return Attribution(feed, max(step, decay))


def _best(events: Floats, exposure: Floats, lags: Ints, earliest: int, *, slowly: bool) -> Explanation:
    """A cell is hit if its day, less its step's lag, is at or after the onset."""
    days, steps = events.shape
    place, positions = np.arange(days)[:, None] - lags + lags.max(), np.arange(-lags.max(), days)
    by_position = np.bincount(place.ravel(), events.ravel(), len(positions))
    shares = np.zeros((len(positions), steps))
    shares[place, np.arange(steps)] = ratio(exposure, exposure.sum(axis=0))

    def search(onsets: Ints) -> Explanation:
        since = positions - onsets[:, None] + 1.0
        hit = (since / (days - onsets[:, None])).clip(0, 1) if slowly else (since > 0) * 1.0
        lost = _LOST_SHARES[:, None, None]
        seen = np.log1p(-lost * hit) @ by_position if slowly else np.log1p(-lost[..., 0]) * (hit @ by_position)
        gains = seen - np.log1p(-lost * (hit @ shares).clip(max=1)) @ events.sum(axis=0)
        share, onset = np.unravel_index(gains.argmax(), gains.shape)
        return Explanation(float(gains.max()), int(onsets[onset]), float(_LOST_SHARES[share]))

    stride = -(-(days - earliest) // (_MOST_ONSETS // 4 if slowly else _MOST_ONSETS))
    best = search(np.arange(earliest, days, stride))
    while stride > 1 and not slowly:
        around, stride = (max(best.onset - stride, earliest), min(best.onset + stride, days)), -(-stride // 8)
        best = max(best, search(np.arange(*around, stride)))
    return best
