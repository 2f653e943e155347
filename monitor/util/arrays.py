"""Names for the array types in use, and grouping by code."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def groups(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct code, from the lowest up, with the indices at which it stands."""
    order = codes.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else ():
        yield int(codes[rows[0]]), rows
