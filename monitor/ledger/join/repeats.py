"""Scores of one id: which of them count, and how far they repeat one another."""

import numpy as np

from monitor.config.joining import JoinSettings
from monitor.ledger.join.as_of_index import AsOfIndex, latest
from monitor.periods import to_micros
from monitor.util.arrays import Bools, Hashes, Ints


def pairs_of(index: AsOfIndex, keys: Ints, settings: JoinSettings) -> Ints:
    """What each score adds to a tally's `pairs`, or 0 if it does not count. The keys are distinct and rise.

    A score pairs with itself, and both ways with each score of its id in the horizon before it. So k
    scores close together add up to k², and no score's figure changes when later ones arrive.
    """
    is_first = np.diff(index.id_start(keys), prepend=-1) > 0
    if is_first.all():
        return np.ones(len(keys), np.int64)
    if settings.horizon is None:
        since = index.id_start(keys)
    elif settings.repeats == "first":
        return _a_horizon_apart(index, keys, is_first, to_micros(settings.horizon)).astype(np.int64)
    else:
        since = index.moved(keys, index.time_of(keys) - to_micros(settings.horizon) + 1)
    return 1 + 2 * (np.arange(len(keys)) - keys.searchsorted(since))


def _a_horizon_apart(index: AsOfIndex, keys: Ints, is_first: Bools, horizon: int) -> Bools:
    """A score counts unless one of its id that counts is less than a horizon older."""
    counted = np.append(is_first, True)
    following = keys.searchsorted(index.moved(keys, index.time_of(keys) + horizon))
    reached = np.flatnonzero(is_first)
    while len(reached := following[reached][~counted[following[reached]]]):
        counted[reached] = True
    return counted[:-1]


def still_needed(ids: Hashes, times: Ints, first_unexpired: Ints, settings: JoinSettings) -> Bools:
    """Which expired scores their ids' later ones depend on, given the time of the first of those.

    They are the scores in the horizon before it, and back to the last one before that which counts.
    """
    index = AsOfIndex(ids, times)
    keys = index.keys[latest(index.keys, np.arange(len(ids)))]
    counted = np.append(-1, keys[pairs_of(index, keys, settings) > 0])
    since = index.moved(
        index.keys, first_unexpired - (to_micros(settings.horizon) if settings.horizon else 0)
    )
    return np.asarray(index.keys >= counted[counted.searchsorted(since) - 1])
