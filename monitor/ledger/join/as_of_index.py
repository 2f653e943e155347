"""Rows in order of id and time, under one integer key each, so that an as-of join is one search."""

import numpy as np

from monitor.util.arrays import Bools, Hashes, Ints

NEVER = 2**62
"""Above every key and every time."""


class AsOfIndex:
    """The keys of some pairs of an id and a time. Keys rise with the time, and those of an id are a block."""

    def __init__(self, ids: Hashes, times: Ints) -> None:
        self._times, time_rank = np.unique(times, return_inverse=True)
        self._stride = 1 << len(self._times).bit_length()
        self.keys: Ints = np.unique(ids, return_inverse=True)[1] * self._stride + time_rank

    def id_start(self, keys: Ints) -> Ints:
        """The lowest key that each one's id can have."""
        return keys & -self._stride

    def is_followed_by(self, keys: Ints, others: Ints, within: int) -> Bools:
        """Whether one of the others has each key's id, and its time or one at most `within` later."""
        others = np.append(np.sort(others), NEVER)
        following = others[others.searchsorted(keys)]
        return np.asarray(
            (following < self.id_end(keys)) & (self.time_of(following) - self.time_of(keys) <= within)
        )

    def id_end(self, keys: Ints) -> Ints:
        """A key above all of each one's id, and above none of the next id."""
        return self.id_start(keys) + self._stride

    def time_of(self, keys: Ints) -> Ints:
        """The event time of each key, in microseconds."""
        return self._times.take(keys & (self._stride - 1))

    def moved(self, keys: Ints, times: Ints) -> Ints:
        """The lowest possible key of the same ids at or after other times."""
        return self.id_start(keys) + self._times.searchsorted(times)


def latest(keys: Ints, priority: Ints) -> Ints:
    """For each distinct key, in rising order, its row with the highest priority. No two may tie.

    >>> latest(np.array([7, 3, 7]), np.array([0, 1, 2]))
    array([1, 2])
    """
    order = keys.argsort()
    is_first = np.diff(keys[order], prepend=-1) != 0
    if is_first.all():
        return order
    ranked = priority[order]
    highest = np.maximum.reduceat(ranked, np.flatnonzero(is_first))
    return order.compress(ranked == highest[is_first.cumsum() - 1])
