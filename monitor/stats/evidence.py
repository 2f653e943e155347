"""The page rule: evidence of miscalibration that stays valid however often it is read.

The budget of false pages is paid into a purse, and a page fires when bets against "within tolerance" have
raised the purse to 1. docs/page-rule.md has the proof.
"""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from monitor.arrays import Bools, Floats, Ints
from monitor.config import ModelSettings
from monitor.periods import YEAR
from monitor.stats.bets import BIN_OF_CELL, BINS, CELL_EDGES, CELLS, SIZES, Shape, bets_for
from monitor.summaries.tally import TickTallies

MAX_GAIN = 3.0
"""In logarithms, for one tick, so that one bad day cannot page."""
MAX_VARIANCE = 50.0
"""A tick with a larger Σp(1 − p) is scaled down to this, so that one good day cannot erase the rest."""
_HALF_LIFE_ROWS = 2000
_CALM = 1.0  # the suspicion that a calibrated model seldom exceeds
_HALF_STAKE = 1.4  # the suspicion at which half of the purse is staked
_CONVINCED = 100.0  # the least suspicion that pages, however full the purse
_MAX_SAVINGS = 0.05
_CHUNK_TICKS = 128
_EMPTY = np.zeros(0)
_IN_BIN = np.eye(BINS)[BIN_OF_CELL]

Vector = Annotated[
    Floats,
    PlainValidator(lambda v: np.frombuffer(base64.b64decode(v)).copy() if isinstance(v, str) else v),
    PlainSerializer(lambda v: base64.b64encode(v.tobytes()).decode(), return_type=str),
]
"""An array that pydantic stores bit for bit."""


class Labels(NamedTuple):
    """Sums with a row for each tick and a column for each cell of `CELL_EDGES`."""

    start: Ints
    end: Ints
    rows: Floats
    w: Floats
    wy: Floats
    wp: Floats
    wpp: Floats
    wpy: Floats

    @classmethod
    def of(cls, ticks: TickTallies) -> "Labels":
        sums = ticks.binned(CELL_EDGES)
        return cls(ticks.start, ticks.end, sums.rows, sums.w, sums.wy, sums.wp, sums.wpp, sums.wpy)

    def take(self, ticks: Ints | Bools | slice) -> "Labels":
        return Labels._make(column[ticks] for column in self)

    def by_outcome(self) -> Floats:
        return np.hstack([self.wy, self.wpy, self.w - self.wy, self.wp - self.wpy])

    def totals(self) -> Floats:
        return np.hstack([self.rows, self.w, self.wy, self.wp])

    def within(self, low: float, high: float) -> "Labels":
        """Only the predictions in [low, high)."""
        inside = (CELL_EDGES[:-1] >= low) & (CELL_EDGES[:-1] < high)
        return Labels(self.start, self.end, *(column * inside for column in self[2:]))


class Page(NamedTuple):
    """The rule fired at the end of a tick."""

    at: int
    onset: int
    sums: Floats
    """The rows, Σw, Σwy and Σwp of each cell since the onset; then those of the whole, if one was given."""


class Resolution(NamedTuple):
    at: int


@dataclass
class Recovery:
    """The evidence that the fault which paged is back within tolerance."""

    u: Vector
    v: Vector
    d: float
    wealth: Vector


@dataclass
class Evidence:
    """All that a rule remembers. It starts empty, and can be pickled or be a field of a pydantic model."""

    support: Vector = field(default_factory=lambda: np.zeros(0))
    """For each bet, what it would have won, summed over the ticks at which a fault may have begun."""
    suspicion: float = 0
    """The prior mean of `support`. It steers the stakes."""
    purse: float = 0
    recent: Vector = field(default_factory=lambda: np.zeros(BINS + 4))
    """Fading sums: the residual of each bin, then Σw, Σwp, Σwp(1 − p) and the rows."""
    onset: int = 0
    since_onset: Vector = field(default_factory=lambda: np.zeros(0))
    rows: int = 0
    through: int | None = None
    recovery: Recovery | None = None

    @property
    def firing(self) -> bool:
        return self.recovery is not None

    @property
    def progress(self) -> float:
        """From 0 to 1, at which the rule fires."""
        return 1.0 if self.firing else min(self.purse, self.suspicion / _CONVINCED)


@dataclass(frozen=True)
class Rule:
    """Within tolerance, the chance of a page in the first Y years is at most Y times `budget`.

    >>> from monitor.periods import DAY
    >>> from monitor.summaries.tally import Sums, cell_of
    >>> day, p, y = np.arange(2000) // 200, np.full(2000, 0.2), np.arange(2000) % 2.0
    >>> start = np.arange(10) * DAY
    >>> ticks = TickTallies(start, start + DAY, day, cell_of(p), Sums.of_rows(p, y, np.ones(2000)))
    >>> evidence = Evidence()
    >>> [page] = Rule().update(evidence, Labels.of(ticks))
    >>> page.onset, page.at // DAY, evidence.firing
    (0, 4, True)
    """

    tolerance: float = 0.05
    oe_tolerance: float = 1.5
    budget: float = 0.05
    max_weight: float = 1

    @classmethod
    def of(cls, settings: ModelSettings) -> "Rule":
        return cls(
            settings.tolerance, settings.oe_tolerance, settings.false_pages_per_year, settings.max_weight
        )

    def early(self) -> "Rule":
        """The early warning: the same rule at 70% of both tolerances."""
        return Rule(0.7 * self.tolerance, 1 + 0.7 * (self.oe_tolerance - 1), self.budget, self.max_weight)

    def update(
        self,
        evidence: Evidence,
        labels: Labels,
        *,
        share: Floats | float = 1,
        whole: Labels | None = None,
        accept: Callable[[Page], bool] = lambda page: True,
    ) -> list[Page | Resolution]:
        """Move `evidence` over the next ticks. Pages and resolutions alternate.

        A segment passes its `share` of the budget and the `whole` model's labels of the same ticks.
        A page that `accept` refuses is dropped together with its evidence.
        """
        labelled = np.flatnonzero(labels.rows.any(axis=1))
        budget = np.broadcast_to(self.budget * share, len(labels.start))
        changes = []
        for first in range(0, len(labelled), _CHUNK_TICKS):
            chunk = labelled[first : first + _CHUNK_TICKS]
            own = labels.take(chunk)
            totals = np.hstack([own.totals(), whole.take(chunk).totals()]) if whole else own.totals()
            changes += self._bet(evidence, own, totals, budget[chunk], accept)
        return changes

    def _bet(
        self, state: Evidence, labels: Labels, totals: Floats, budget: Floats, accept: Callable[[Page], bool]
    ) -> list[Page | Resolution]:
        bets = bets_for(self.tolerance, self.oe_tolerance)
        signs, damping, hazards = _learn(self, state, labels)
        # By concavity ln(1 + λωZ) ≥ ω·ln(1 + λZ) for a weight ω ≤ 1, so weighted sums serve as they are.
        sums = labels.by_outcome() * (damping / self.max_weight)[:, None]
        growth = _growth(bets.gains(sums, signs))

        previous = labels.start[0] if state.through is None else state.through
        income = budget * np.diff(labels.end, prepend=previous) / YEAR
        state.rows, state.through = state.rows + int(labels.rows.sum()), int(labels.end[-1])

        support = state.support if len(state.support) else np.zeros_like(bets.prior)
        state.support, payoffs = support, None
        changes: list[Page | Resolution] = []
        steps = zip(hazards.tolist(), income.tolist(), np.minimum(budget, _MAX_SAVINGS).tolist(), strict=True)
        for tick, (hazard, paid, savings) in enumerate(steps):
            before = state.suspicion
            support += hazard
            support *= growth[tick]
            if recovery := state.recovery:
                np.minimum(support, _CONVINCED, out=support)  # or a long fault would take as long to forget
                state.suspicion = float(support.dot(bets.prior))
                if payoffs is None:
                    payoffs = Shape(recovery.u, recovery.v, recovery.d).payoffs()
                recovery.wealth = np.minimum((recovery.wealth + paid) * _growth(sums[tick] @ payoffs), 100)
                if state.suspicion <= _CALM and recovery.wealth.mean() >= 1:
                    changes.append(Resolution(int(labels.end[tick])))
                    state.recovery = payoffs = None
                continue

            state.suspicion = float(support.dot(bets.prior))
            staked = before**4 / (before**4 + _HALF_STAKE**4)
            purse = (state.purse + paid) * (1 - staked + staked * state.suspicion / (before + hazard))
            state.purse = min(purse, max(savings, state.suspicion / _CONVINCED))
            if state.suspicion <= _CALM:
                state.since_onset = _EMPTY
            elif before <= _CALM:
                state.onset, state.since_onset = int(labels.start[tick]), totals[tick].copy()
            else:
                state.since_onset = state.since_onset + totals[tick]
            if state.purse >= 1:
                page = Page(int(labels.end[tick]), state.onset, state.since_onset.reshape(-1, CELLS))
                state.purse, state.since_onset = 0, _EMPTY
                if accept(page):
                    changes.append(page)
                    fault = bets.leader(support, signs[tick])
                    state.recovery = Recovery(*fault.opposite(), np.zeros(len(SIZES)))
                else:
                    support[:] = state.suspicion = 0
        return changes


def _growth(gains: Floats) -> Floats:
    return np.exp(np.minimum(gains, MAX_GAIN))


def _learn(rule: Rule, state: Evidence, labels: Labels) -> tuple[Floats, Floats, Floats]:
    """Each tick's learned signs, damping and hazard. To be fair, they rest on earlier labels and a count."""
    rows = labels.rows.sum(axis=1)
    moments = [
        column.sum(axis=1) / rule.max_weight for column in (labels.w, labels.wp, labels.wp - labels.wpp)
    ]
    news = np.column_stack([(labels.wy - labels.wp) @ _IN_BIN, *moments, rows])
    past = np.empty_like(news)
    for tick, fading in enumerate((0.5 ** (rows / _HALF_LIFE_ROWS)).tolist()):
        past[tick] = state.recent
        state.recent = state.recent * fading + news[tick]
    # One made-up row with p = 0.5 stands in for the past of the first tick.
    weight, events, variance = (past[:, BINS:-1] + [1, 0.5, 0.25]).T * rows / (past[:, -1] + 1)
    damping = np.minimum(1, MAX_VARIANCE / variance)
    # A fault is as likely to begin in a tick as the tick can tell, so that suspicion has one scale.
    margin = np.minimum(rule.tolerance * weight, (1 - 1 / rule.oe_tolerance) * events)
    return np.where(past[:, :BINS] < 0, -1.0, 1.0), damping, np.minimum(1, 0.2 * damping * margin)
