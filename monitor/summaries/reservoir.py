"""Reservoirs: uniform samples of features that merge, and that ignore order and duplicates.

A row's rank is a hash of its identity, and a reservoir keeps the `SIZE` rows of lowest rank. So the same rows
are kept however they arrive.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from monitor.util.arrays import Hashes, Ints

SIZE = 1000


def lowest(rank: Hashes, size: int = SIZE) -> Ints:
    """The indices of the `size` lowest distinct ranks, in rising order of rank. The last of equals wins."""
    order = rank.argsort()
    is_first = np.append(True, np.diff(rank[order]) > 0)[: len(rank)]
    return np.maximum.reduceat(order, np.flatnonzero(is_first))[:size]


@dataclass(frozen=True)
class Reservoir:
    """The rows of lowest rank, in rising order, so that the first n of them are a uniform sample too."""

    rank: Hashes
    features: list[str]  # a JSON object for each row
    id: Hashes | None = None
    """The hash of each row's id. Without it, each row is a case of its own."""
    seq: Ints | None = None
    """Each row's number in the store, if it was read from there."""
    labels: Mapping[str, Mapping[int, str]] = field(default_factory=dict)
    """In a stored reference: the version's named categories, by folded feature and by code."""

    @property
    def identity(self) -> str:
        """A text that changes when a row is replaced, but not when a stored one is named or scrubbed."""
        if self.seq is None:
            return "\n".join(self.features)
        return f"{self.rank.tolist()} {self.seq.tolist()}"

    @property
    def ids(self) -> Hashes:
        """A number for each row, which the rows of one case share."""
        return self.rank if self.id is None else self.id

    @classmethod
    def total(cls, parts: Iterable["Reservoir"]) -> "Reservoir":
        """The reservoir of all the parts' rows, without `seq` and `labels`. It is empty if there are none."""
        parts = [Reservoir(np.empty(0, np.uint64), []), *parts]
        rank, ids = (
            np.concatenate(each) for each in zip(*((part.rank, part.ids) for part in parts), strict=True)
        )
        features = [row for part in parts for row in part.features]
        kept = lowest(rank)
        return Reservoir(rank[kept], [features[row] for row in kept.tolist()], ids[kept])

    def __len__(self) -> int:
        return len(self.rank)
