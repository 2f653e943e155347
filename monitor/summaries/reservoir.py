"""Reservoirs: uniform samples that merge, and that ignore order and duplicates."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from monitor.arrays import Hashes, Ints

SIZE = 1000


def lowest(rank: Hashes, size: int = SIZE) -> Ints:
    """Where the `size` lowest distinct ranks stand, in rising order. The last of equals wins."""
    order = rank.argsort()
    is_first = np.append(True, np.diff(rank[order]) > 0)[: len(rank)]
    return np.maximum.reduceat(order, np.flatnonzero(is_first))[:size]


@dataclass(frozen=True)
class Reservoir:
    """The rows whose identities have the lowest hashes, in rising order: any head is a uniform sample."""

    rank: Hashes
    features: list[str]  # a JSON object for each row

    @classmethod
    def total(cls, parts: Iterable["Reservoir"]) -> "Reservoir":
        parts = [cls(np.empty(0, np.uint64), []), *parts]
        rank = np.concatenate([part.rank for part in parts])
        features = [row for part in parts for row in part.features]
        kept = lowest(rank)
        return cls(rank[kept], [features[row] for row in kept.tolist()])

    def __len__(self) -> int:
        return len(self.rank)
