"""The rule behind DiscriminationLost. docs/methods/alert-rules.md states it.

After each block, every window of the latest blocks is held against a bar for its margin, AUC − 0.5.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from monitor.stats.sequential.auc_blocks import AucBlock, OpenBlock
from monitor.stats.sequential.page_rule import Resolution, Vector
from monitor.summaries.tally import TickTallies
from monitor.util.arrays import Floats

_KEPT_SHARE = 2 / 3  # of the first margin
_LEAST_MARGIN = 0.025  # data are ample once they rule this out
_CLEARLY = 4  # standard errors, since thousands of windows are tested
_TO_RECOVER = 2  # standard errors above the bar
_FIRST_BLOCKS = 50
_SHORTEST, _LONGEST = 3, 512  # windows, in blocks; with three, one odd day or a weekend is diluted
# Where risk rises with the score, a case's rank in the other class has a unimodal density on [0, 1], and so a
# variance of at most 1/9. An estimated variance would be far too low whenever a few events happen to tie.
_RANK_VARIANCE = 1 / 9
_COLUMNS = 5


class Loss(NamedTuple):
    """The rule fired at the end of a tick, on the ticks from `onset` on. Times are in microseconds."""

    at: int
    onset: int
    auc: float
    first_auc: float | None
    """None if the scores were not shown to rank before."""


def _terms(block: AucBlock) -> list[float]:
    spread = block.size**2 / block.effective_size
    return [block.start, block.size, block.size * block.margin, spread, 0 if block.is_constant else spread]


class _Pooled(NamedTuple):
    """The mean margin of the first k blocks, and its variance, for each k from 1 on."""

    margin: Floats
    variance: Floats

    @classmethod
    def of(cls, blocks: Floats) -> "_Pooled":
        """Pool blocks, each given as a row of `_terms`."""
        size, margin, spread, varied_spread = blocks[:, 1:].cumsum(axis=0).T
        # Constant scores have no variance. The last term is for a rare score that has not yet been seen.
        return cls(margin / size, _RANK_VARIANCE * varied_spread / size**2 + (spread / size**2) ** 2)

    def above(self, bar: float) -> Floats:
        """By how many standard errors each margin exceeds the bar."""
        return np.asarray((self.margin - bar) / np.sqrt(self.variance))


@dataclass
class AucRule:
    """All that the rule remembers, which is bounded. It can be pickled or be a field of a pydantic model.

    `first` and `recent` are flat, with the `_terms` of each block in turn.
    """

    open_block: OpenBlock = field(default_factory=OpenBlock)
    first: Vector = field(default_factory=lambda: np.zeros(0))
    """The first blocks, without those of an incident."""
    recent: Vector = field(default_factory=lambda: np.zeros(0))
    """The blocks since the rule last fired or resolved, the newest first."""
    bar: float | None = None
    """While it fires, the margin that the scores must regain."""

    def update(self, ticks: TickTallies, min_count: int) -> Iterator[Loss | Resolution]:
        """Move over the next ticks, and give each firing and resolution."""
        for block in self.open_block.update(ticks, min_count):
            terms = _terms(block)
            self.recent = np.concatenate([terms, self.recent[: _COLUMNS * (_LONGEST - 1)]])
            if self.bar is None and len(self.first) < _COLUMNS * _FIRST_BLOCKS:
                self.first = np.append(self.first, terms)
            if change := self._loss(block) if self.bar is None else self._recovery(block, self.bar):
                self.recent = np.zeros(0)
                yield change

    def _loss(self, newest: AucBlock) -> Loss | None:
        first, recent = self.first.reshape(-1, _COLUMNS), self.recent.reshape(-1, _COLUMNS)
        firsts = _Pooled.of(first)
        if newest.margin >= max(_KEPT_SHARE * firsts.margin.max(), _LEAST_MARGIN):
            return None  # the newest block is above any bar, as it usually is
        windows = _Pooled.of(recent)
        # While the first blocks still gather, each window is held against those that precede it.
        preceding = first[:, 0].searchsorted(recent[:, 0])
        before = _Pooled(firsts.margin[preceding - 1], firsts.variance[preceding - 1])
        ranked = (preceding > 0) & (before.above(0) > _CLEARLY)
        excess = _Pooled(
            windows.margin - _KEPT_SHARE * before.margin, windows.variance + _KEPT_SHARE**2 * before.variance
        )
        shortfall = np.maximum(
            -excess.above(0) * ranked, -windows.above(_LEAST_MARGIN) * (windows.above(0) < _CLEARLY)
        )
        if not (shortfall[_SHORTEST - 1 :] > _CLEARLY).any():
            return None
        worst = shortfall.argmax()
        first_margin = float(before.margin[worst]) if ranked[worst] else None
        self.bar = _LEAST_MARGIN if first_margin is None else _KEPT_SHARE * first_margin
        self.first = first[: preceding[worst]].ravel()
        first_auc = None if first_margin is None else 0.5 + first_margin
        return Loss(newest.end, int(recent[worst, 0]), 0.5 + float(windows.margin[worst]), first_auc)

    def _recovery(self, newest: AucBlock, bar: float) -> Resolution | None:
        windows = _Pooled.of(self.recent.reshape(-1, _COLUMNS))
        if not ((windows.above(bar) > _TO_RECOVER) & (windows.above(0) > _CLEARLY))[_SHORTEST - 1 :].any():
            return None
        self.bar = None
        return Resolution(newest.end)
