"""The bets against "the model is within tolerance", and what they win on a tick's sums.

A bet is a shape, which is one way of being wrong, and a size λ. Each label multiplies the bet's stake by 1 +
λZ, where Z is the shape's score of that label. `page_rule.py` combines the bets into one test.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.util.arrays import Floats

RULE_BINS = 15
_RARE_CUTS = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)
CELL_EDGES = np.unique(np.concatenate([np.arange(61) / 60, _RARE_CUTS]))
"""The rule's cells of predicted risk: sixtieths, and finer below 0.1. Every edge lies on the tally's grid."""
RULE_CELLS = len(CELL_EDGES) - 1
_LOW, _HIGH = CELL_EDGES[:-1], CELL_EDGES[1:]
BIN_OF_CELL = ((_LOW + _HIGH) / 2 * RULE_BINS).astype(np.int64)
_BIN_OF_SUM = BIN_OF_CELL.repeat(4)

SIZES = np.array([0.05, 0.1, 0.2, 0.4, 0.8])
"""The sizes λ at which every shape is bet on."""
_SIZE_PRIOR = np.array([1, 2, 4, 4, 4]) / 15
_LEARNED_PRIOR = 0.10


class Shape(NamedTuple):
    """One way of being wrong. A label scores Z = u·y + v·p − d, whose mean within tolerance is at most 0.

    `u` and `v` have a value for each cell.
    """

    u: Floats
    v: Floats
    d: float

    @classmethod
    def absolute(cls, signs: Floats, tolerance: float) -> "Shape":
        """Z = s(y − p) − tolerance, which wins if errors with each cell's sign s exceed the tolerance."""
        return cls(signs, -signs, tolerance)

    @classmethod
    def relative(cls, signs: Floats, factor: float) -> "Shape":
        """Z = (s(y − p) − (factor − 1)p) / factor, which holds the error to a share of the mean risk."""
        return cls(signs / factor, (1 - signs - factor) / factor, 0)

    def opposite(self) -> "Shape":
        """The shape that wins once this one's fault is back within tolerance."""
        return Shape(-self.u, -self.v, -self.d)

    def payoffs(self) -> Floats:
        """A column for each size λ, such that `sums @ payoffs` never exceeds Σ ln(1 + λZ) over the rows.

        `sums` holds Σy, Σpy, Σ(1 − y) and Σp(1 − y) of each cell in turn. The logarithm is concave in p,
        so its chord bounds it within a cell.
        """
        size = np.minimum(SIZES, 0.9 / (1 + abs(self.d)))[:, None]  # no label may take a whole stake
        chords = []
        for y in (1, 0):
            low, high = (np.log1p(size * (self.u * y + self.v * p - self.d)) for p in (_LOW, _HIGH))
            slope = (high - low) / (_HIGH - _LOW)
            chords += [low - slope * _LOW, slope]
        return np.transpose(chords, (2, 0, 1)).reshape(-1, len(SIZES))


def _fixed_shapes(tolerance: float, factor: float) -> Iterator[tuple[Shape, float]]:
    """Each shape with its prior weight: that of its family, over the number of shapes in the family."""
    ones = np.ones(RULE_CELLS)
    for sign in (1, -1):
        yield Shape.absolute(sign * ones, tolerance), 0.24 / 2
        for edge in (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14):
            yield Shape.absolute(sign * np.where(edge <= BIN_OF_CELL, 1.0, -1.0), tolerance), 0.28 / 22
        for edge in (2, 5, 8):
            for side in (edge <= BIN_OF_CELL, edge > BIN_OF_CELL):
                yield Shape.absolute(sign * ones * side, tolerance), 0.04 / 12
        # A rare outcome's scores share one bin, where no error reaches the tolerance on ECE.
        for cut in _RARE_CUTS:
            yield Shape.relative(sign * np.where(cut <= _LOW, 1.0, -1.0), factor), 0.08 / 12
    yield Shape(ones / factor, -ones, 0), 0.26 / 2
    yield Shape(-ones, ones / factor, 0), 0.26 / 2


class Bets:
    """Every fixed shape at every size, and last a shape whose signs are learned from past ticks."""

    def __init__(self, tolerance: float, factor: float) -> None:
        self._tolerance = tolerance
        self._shapes, weights = zip(*_fixed_shapes(tolerance, factor), strict=True)
        self.prior: Floats = np.outer([*weights, _LEARNED_PRIOR], _SIZE_PRIOR).ravel()
        up, down = (Shape.absolute(np.full(RULE_CELLS, s), tolerance).payoffs() for s in (1.0, -1.0))
        # The learned shape is paid as if its signs were all down, and then the difference where they are up.
        self._payoffs = np.hstack([*(shape.payoffs() for shape in self._shapes), down])
        self._if_up = up - down

    def gains(self, sums: Floats, signs: Floats) -> Floats:
        """The log gain of each bet in each tick, given the ticks' sums and learned signs by bin."""
        filled = np.flatnonzero(sums.any(axis=0))  # a risk band or a rare outcome leaves most cells empty
        used = slice(filled[0], filled[-1] + 1) if len(filled) else slice(0)
        gains: Floats = sums[:, used] @ self._payoffs[used]
        gains[:, -len(SIZES) :] += (sums[:, used] * (signs > 0)[:, _BIN_OF_SUM[used]]) @ self._if_up[used]
        return gains

    def leader(self, statistic_by_bet: Floats, signs: Floats) -> Shape:
        """The shape that adds most to the mixture statistic, which is the best guess at the fault."""
        index = int((statistic_by_bet * self.prior).reshape(-1, len(SIZES)).sum(axis=1).argmax())
        shapes: list[Shape] = [*self._shapes, Shape.absolute(signs[BIN_OF_CELL], self._tolerance)]
        return shapes[index]


bets_for = functools.lru_cache(maxsize=32)(Bets)
