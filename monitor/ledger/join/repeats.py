"""Scores of one id: which of them count, and how far they repeat one another."""

import numpy as np

from monitor.config.joining import JoinSettings
from monitor.ledger.join.as_of_index import AsOfIndex, latest
from monitor.periods import to_micros
from monitor.util.arrays import Bools, Hashes, Ints


def pairs_of(line: AsOfIndex, keys: Ints, model_settings: JoinSettings) -> Ints:
    """What each score adds to a tally's `pairs`, or 0 if it does not count. The keys are distinct and rise.

    A score pairs with itself, and both ways with each score of its id in the horizon before it. So k
    scores close together add up to k², and no score's figure changes when later ones arrive.
    """
    is_first = np.diff(line.id_start(keys), prepend=-1) > 0
    if is_first.all():
        return np.ones(len(keys), np.int64)
    if model_settings.horizon is None:
        since = line.id_start(keys)
    elif model_settings.repeats == "first":
        return _a_horizon_apart(line, keys, is_first, to_micros(model_settings.horizon)).astype(np.int64)
    else:
        since = line.moved(keys, line.time_of(keys) - to_micros(model_settings.horizon) + 1)
    return 1 + 2 * (np.arange(len(keys)) - keys.searchsorted(since))


def _a_horizon_apart(line: AsOfIndex, keys: Ints, is_first: Bools, horizon: int) -> Bools:
    """A score counts unless one of its id that counts is less than a horizon older."""
    counted = np.append(is_first, True)
    following = keys.searchsorted(line.moved(keys, line.time_of(keys) + horizon))
    reached = np.flatnonzero(is_first)
    while len(reached := following[reached][~counted[following[reached]]]):
        counted[reached] = True
    return counted[:-1]


def still_needed(ids: Hashes, times: Ints, first_kept: Ints, model_settings: JoinSettings) -> Bools:
    """Which expired scores their ids' later ones depend on, given the time of the first of those.

    They are the scores in the horizon before it, and back to the last one before that which counts.
    """
    line = AsOfIndex(ids, times)
    keys = line.keys[latest(line.keys, np.arange(len(ids)))]
    counted = np.append(-1, keys[pairs_of(line, keys, model_settings) > 0])
    since = line.moved(
        line.keys, first_kept - (to_micros(model_settings.horizon) if model_settings.horizon else 0)
    )
    return np.asarray(line.keys >= counted[counted.searchsorted(since) - 1])
