"""Numbering identical rows across tasks, for a table without ids. It takes one more reading of the table."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from monitor.errors import UsageError
from monitor.sources.tables.row_ids import DuplicateCounter
from monitor.util.arrays import Hashes, Ints, groups

if TYPE_CHECKING:
    from pyspark import RDD

Earlier = tuple[int, tuple[Hashes, Ints]]
"""A task, with hashes of its rows and how often each occurs in the tasks before it."""
_Seen = tuple[int, tuple[Hashes, Ints, Ints]]


class HashRecorder(DuplicateCounter):
    """Stands in for the counter on a first reading, to learn the hashes of the rows."""

    def __init__(self) -> None:
        super().__init__()
        self.hashes: list[Hashes] = []

    def number(self, hashes: Hashes) -> Ints:
        """Record the hashes, and give every row the number 0."""
        self.hashes.append(hashes)
        return np.zeros(len(hashes), np.int64)


class ResumedCounter(DuplicateCounter):
    """Numbers identical rows on from where the earlier tasks left off."""

    def __init__(self, earlier: Iterable[Earlier]) -> None:
        super().__init__()
        last = np.array([2**64 - 1], np.uint64), np.zeros(1, np.int64)  # so that every search ends on a row
        hashes, counts = map(np.concatenate, zip(*(found for _, found in earlier), last, strict=True))
        order = hashes.argsort(kind="stable")
        self._hashes, self._counts = hashes[order], counts[order]

    def number(self, hashes: Hashes) -> Ints:
        """For each row, how many identical ones came before it, in this task and in the earlier ones."""
        found = self._hashes.searchsorted(hashes)
        return super().number(hashes) + np.where(self._hashes[found] == hashes, self._counts[found], 0)


def count_earlier(
    tasks: "RDD[Earlier]", shards: int, read: Callable[[int, DuplicateCounter], Iterable[object]]
) -> "RDD[Earlier]":
    """For each partition of `tasks`, what its numbering must continue from."""

    def seen(task: int, _: object) -> Iterator[_Seen]:
        recorder = HashRecorder()
        with contextlib.suppress(UsageError):  # the second reading reports it
            deque(read(task, recorder), maxlen=0)
        hashes, counts = np.unique(
            np.concatenate([np.empty(0, np.uint64), *recorder.hashes]), return_counts=True
        )
        for shard, rows in groups((hashes % shards).astype(np.int64)):
            yield shard, (hashes[rows], np.full(len(rows), task), counts[rows])

    by_hash = tasks.mapPartitionsWithIndex(seen).partitionBy(shards, int)
    return by_hash.mapPartitions(_earlier).partitionBy(tasks.getNumPartitions(), int)


def _earlier(seen: Iterable[_Seen]) -> Iterator[Earlier]:
    if parts := [part for _, part in seen]:
        hashes, task, count = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((task, hashes))
        hashes, task, before = hashes[order], task[order], count[order].cumsum() - count[order]
        before -= before[hashes.searchsorted(hashes)]
        repeated = np.flatnonzero(before)
        for number, rows in groups(task[repeated]):
            yield number, (hashes[repeated[rows]], before[repeated[rows]])
