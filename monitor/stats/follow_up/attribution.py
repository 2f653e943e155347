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
    """The best of each kind."""

    feed: Explanation
    step: Explanation
    """It begins with one tick's predictions."""
    decay: Explanation
    """It creeps in over the predictions."""
    slide: Explanation
    """It creeps in over the days, as late reports and seasons do."""


def attribute(events: Floats, exposure: Floats, ends: Ints, earliest: int) -> Attribution:
    """Both arrays are by day and step. The feed's fault may have begun on any day from `earliest` on."""
    days, by_day = len(events), (events, exposure, (np.diff(ends, prepend=0) - 1) // 2)
    # A model's fault shows in few cells at first, so it can be much older than the first sign of it.
    by_tick = events, exposure, ends - 1, range(earliest - int(ends[-1]), days)
    feed, slide = (
        _best(*by_day, range(earliest, days), slowly=False),
        _best(*by_day, range(earliest), slowly=True),
    )
    return Attribution(feed, _best(*by_tick, slowly=False), _best(*by_tick, slowly=True), slide)


def _best(events: Floats, exposure: Floats, lags: Ints, among: range, *, slowly: bool) -> Explanation:
    """A cell is hit if its day, less its step's lag, is at or after an onset `among` these."""
    days, steps = events.shape
    place, positions = np.arange(days)[:, None] - lags + lags.max(), np.arange(-lags.max(), days)
    by_position = np.bincount(place.ravel(), events.ravel(), len(positions))
    shares = np.zeros((len(positions), steps))
    shares[place, np.arange(steps)] = ratio(exposure, exposure.sum(axis=0))

    def search(onsets: Ints) -> Explanation:
        since = positions - onsets[:, None] + 1.0
        hit = (since / (days - onsets[:, None])).clip(0, 1) if slowly else (since > 0) * 1.0
        lost = _LOST_SHARES[:, None, None]
        seen = (
            np.log1p(-lost * hit) @ by_position if slowly else np.log1p(-lost[..., 0]) * (hit @ by_position)
        )
        gains = seen - np.log1p(-lost * (hit @ shares).clip(max=1)) @ events.sum(axis=0)
        share, onset = np.unravel_index(gains.argmax(), gains.shape)
        return Explanation(float(gains.max()), int(onsets[onset]), float(_LOST_SHARES[share]))

    stride = -(-len(among) // (_MOST_ONSETS // 4 if slowly else _MOST_ONSETS))
    best = search(np.arange(among.start, among.stop, stride))
    while stride > 1 and not slowly:
        around, stride = (
            (max(best.onset - stride, among.start), min(best.onset + stride, among.stop)),
            -(-stride // 8),
        )
        best = max(best, search(np.arange(*around, stride)))
    return best
