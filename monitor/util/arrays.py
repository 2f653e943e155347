"""Names for the array types in use, and a few small tools for them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def ratio(above: Floats, below: Floats) -> Floats:
    """One over the other, and 0 where `below` is not positive."""
    quotient = np.zeros(np.broadcast_shapes(above.shape, below.shape))
    return np.divide(above, below, out=quotient, where=below > 0)


def sum_by(group: Ints | Bools, values: Floats, groups: int) -> Floats:
    """The sum of the values in each group, of which there are so many."""
    return np.bincount(group, values, groups).astype(np.float64, copy=False)


def groups(codes: Ints) -> Iterator[tuple[int, Ints]]:
    """Each distinct code, from the lowest up, with the indices at which it stands."""
    order = codes.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else ():
        yield int(codes[rows[0]]), rows
