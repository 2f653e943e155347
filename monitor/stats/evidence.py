"""The page rule: evidence of miscalibration that stays valid however often it is read.

The budget of false pages is paid into a purse, and a page fires when bets against "within tolerance" have
raised the purse to 1. docs/methods/page-rule.md has the proof.
"""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from monitor.arrays import Bools, Floats, Ints
from monitor.config import ModelSettings
from monitor.periods import DAY, YEAR, micros
from monitor.stats.bets import BIN_OF_CELL, BINS, CELL_EDGES, CELLS, SIZES, Shape, bets_for
from monitor.summaries.tally import TickTallies, bin_of_cells

MAX_GAIN = 3.0
"""In logarithms, for one tick, so that one bad tick cannot page."""
MAX_VARIANCE = 50.0
"""A tick with a larger Σp(1 − p) is scaled down to this, so that one good tick cannot erase the rest."""
_HALF_LIFE_ROWS = 2000
_CALM = 1.0  # the suspicion that a calibrated model seldom exceeds
_HALF_STAKE = 1.4  # the suspicion at which half of the purse is staked
_CONVINCED = 100.0  # the least suspicion that pages, however full the purse
_MAX_SAVINGS = 0.05
_FORGOTTEN = 1e-300  # a smaller residual may have underflowed to 0 or not, depending on the batching
_CHUNK_TICKS = 256
_EMPTY = np.zeros(0)
_EVERY_CELL = np.ones(CELLS)  # a product with this is the quickest sum of short rows
_CELL_OF_GRID = bin_of_cells(CELL_EDGES)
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
    pairs: Floats

    @classmethod
    def of(cls, ticks: TickTallies) -> "Labels":
        sums, shape = ticks.sums, (len(ticks.start), CELLS)
        place = ticks.tick * CELLS + _CELL_OF_GRID[ticks.cell]
        columns = sums.rows, sums.w, sums.wy, sums.wp, sums.wpp, sums.wpy, sums.pairs
        binned = (np.bincount(place, column, shape[0] * CELLS).reshape(shape) for column in columns)
        return cls(ticks.start, ticks.end, *(column.astype(np.float64, copy=False) for column in binned))

    def take(self, ticks: Ints | Bools | slice) -> "Labels":
        return Labels._make(column[ticks] for column in self)

    @property
    def scores_per_case(self) -> Floats:
        """By how much each tick's rows overstate the number of independent cases."""
        return np.asarray(np.maximum(self.pairs @ _EVERY_CELL, 1) / np.maximum(self.rows @ _EVERY_CELL, 1))

    def by_outcome(self) -> Floats:
        return np.stack([self.wy, self.wpy, self.w - self.wy, self.wp - self.wpy], -1).reshape(-1, 4 * CELLS)

    def totals(self) -> Floats:
        """The cases, Σw, Σwy and Σwp of each cell, over all the ticks."""
        cases = self.rows / self.scores_per_case[:, None]
        return np.concatenate([column.sum(axis=0) for column in (cases, self.w, self.wy, self.wp)])

    def within(self, low: float, high: float) -> "Labels":
        """Only the predictions in [low, high)."""
        inside = (CELL_EDGES[:-1] >= low) & (CELL_EDGES[:-1] < high)
        return Labels(self.start, self.end, *(column * inside for column in self[2:]))


class Page(NamedTuple):
    """The rule fired at the end of a tick."""

    at: int
    onset: int
    sums: Floats
    """The cases, Σw, Σwy and Σwp of each cell since the onset; then those of the whole, if one was given."""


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
    recent: Vector = field(default_factory=lambda: np.zeros(BINS + 5))
    """Fading sums: the residual of each bin, then Σw, Σwp, Σwp(1 − p), the rows and their pairs."""
    settled_signs: Vector = field(default_factory=lambda: np.ones(2 * BINS))
    """The learned signs as they stood when the block before `block` began, and when that one did."""
    block: int = 0
    """Blocks of time are a horizon and a day long, so ticks that are two blocks apart share no outcome."""
    onset: int = 0
    since_onset: Vector = field(default_factory=lambda: np.zeros(0))
    cases: float = 0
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
    horizon: int = 1000 * YEAR
    """In microseconds."""

    @classmethod
    def of(cls, settings: ModelSettings) -> "Rule":
        rule = cls(
            settings.tolerance, settings.oe_tolerance, settings.false_pages_per_year, settings.max_weight
        )
        return replace(rule, horizon=micros(settings.horizon)) if settings.horizon else rule

    def early(self) -> "Rule":
        """The early warning: the same rule at 70% of both tolerances."""
        return replace(self, tolerance=0.7 * self.tolerance, oe_tolerance=1 + 0.7 * (self.oe_tolerance - 1))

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

        A segment passes its `share` of the budget and the `whole` model's labels, which must have its ticks.
        A page that `accept` refuses is dropped together with its evidence.
        """
        labelled = np.flatnonzero(labels.rows @ _EVERY_CELL)
        budget = np.full(len(labels.start), self.budget * share)
        changes = []
        for first in range(0, len(labelled), _CHUNK_TICKS):
            chunk = labelled[first : first + _CHUNK_TICKS]
            changes += self._bet(evidence, labels.take(chunk), whole, budget[chunk], accept)
        return changes

    def _bet(
        self,
        state: Evidence,
        labels: Labels,
        whole: Labels | None,
        budget: Floats,
        accept: Callable[[Page], bool],
    ) -> list[Page | Resolution]:
        bets = bets_for(self.tolerance, self.oe_tolerance)
        signs, damping, hazards = _learn(self, state, labels)
        # By concavity ln(1 + λωZ) ≥ ω·ln(1 + λZ) for a weight ω ≤ 1, so weighted sums serve as they are.
        sums = labels.by_outcome()
        sums *= (damping / self.max_weight)[:, None]

        previous = labels.start[0] if state.through is None else state.through
        income = budget * (labels.end - np.append(previous, labels.end[:-1])) / YEAR
        state.through = int(labels.end[-1])

        def since_onset(first: int, stop: int) -> Floats:
            own = labels.take(slice(first, stop))
            sums = np.append(
                own.totals(), whole.take(whole.start.searchsorted(own.start)).totals() if whole else []
            )
            return state.since_onset + sums if len(state.since_onset) else sums

        state.support = support = state.support if len(state.support) else np.zeros_like(bets.prior)
        suspicion, purse, weigh, regrowth = state.suspicion, state.purse, bets.prior.dot, None
        first = 0  # the first tick that `since_onset` lacks
        changes: list[Page | Resolution] = []
        steps = hazards.tolist(), income.tolist(), np.minimum(budget, _MAX_SAVINGS).tolist()
        for tick, growth, hazard, paid, savings in zip(count(), _growth(bets.gains(sums, signs)), *steps):
            before = suspicion
            support += hazard
            support *= growth
            if recovery := state.recovery:
                np.minimum(support, _CONVINCED, out=support)  # or a long fault would take as long to forget
                suspicion, first = float(weigh(support)), tick + 1
                if regrowth is None:
                    regrowth = _growth(sums @ Shape(recovery.u, recovery.v, recovery.d).payoffs())
                recovery.wealth = np.minimum((recovery.wealth + paid) * regrowth[tick], 100)
                if suspicion <= _CALM and recovery.wealth.mean() >= 1:
                    changes.append(Resolution(int(labels.end[tick])))
                    state.recovery = regrowth = None
                continue

            suspicion = float(weigh(support))
            staked = (power := before**4) / (power + _HALF_STAKE**4)
            purse = (purse + paid) * (1 - staked + staked * suspicion / (before + hazard))
            if purse > savings:
                purse = min(purse, max(savings, suspicion / _CONVINCED))
            if suspicion <= _CALM:
                state.since_onset, first = _EMPTY, tick + 1
            elif before <= _CALM:
                state.onset = int(labels.start[tick])
            if purse >= 1:
                page = Page(
                    int(labels.end[tick]), state.onset, since_onset(first, tick + 1).reshape(-1, CELLS)
                )
                purse, state.since_onset, first = 0, _EMPTY, tick + 1
                if accept(page):
                    changes.append(page)
                    fault = bets.leader(support, signs[tick])
                    state.recovery = Recovery(*fault.opposite(), np.zeros(len(SIZES)))
                else:
                    support[:] = suspicion = 0
        state.suspicion, state.purse = suspicion, purse
        if first < len(hazards):
            state.since_onset = since_onset(first, len(hazards))
        return changes


def _growth(gains: Floats) -> Floats:
    """In place."""
    return np.exp(np.minimum(gains, MAX_GAIN, out=gains), out=gains)


def _fade(sums: Floats, fading: Floats) -> None:
    """Add to each row the finished row before it times `fading`. Rows go in pairs, to need no loop."""
    if len(sums) > 1:
        sums[1::2] += fading[1::2] * sums[:-1:2]
        _fade(sums[1::2], fading[1::2] * fading[:-1:2])
        sums[2::2] += fading[2::2] * sums[1:-1:2]


def _learn(rule: Rule, state: Evidence, labels: Labels) -> tuple[Floats, Floats, Floats]:
    """Each tick's learned signs, damping and hazard. To be fair, they rest on earlier labels and a count."""
    columns = labels.rows, labels.pairs, labels.w, labels.wp, labels.wpp
    rows, pairs, w, wp, wpp = (column @ _EVERY_CELL for column in columns)
    recent = np.empty((len(rows) + 1, len(state.recent)))
    recent[0], recent[1:, :BINS] = state.recent, (labels.wy - labels.wp) @ _IN_BIN
    recent[1:, BINS:-2] = np.array([w, wp, wp - wpp]).T / rule.max_weight
    recent[1:, -2], recent[1:, -1] = rows, pairs
    _fade(recent, np.exp2(np.append(0, rows * (rows / pairs)) / -_HALF_LIFE_ROWS)[:, None])
    past, state.recent = recent[:-1], recent[-1].copy()
    # One made-up row with p = 0.5 stands in for the past of the first tick.
    past_rows, past_pairs = past[:, -2:].T + 1
    # A tick's own figure alone would favour the stays that an event cuts short.
    scores_per_case = np.maximum(pairs / rows, past_pairs / past_rows)
    cases = rows / scores_per_case
    state.cases += float(cases.sum())
    weight, events, variance = (past[:, BINS:-2] + [1, 0.5, 0.25]).T * cases / past_rows
    damping = np.minimum(1, MAX_VARIANCE / variance)
    # A fault is as likely to begin in a tick as the tick can tell, so that suspicion has one scale.
    margin = np.minimum(rule.tolerance * weight, (1 - 1 / rule.oe_tolerance) * events)
    signs = np.where(past[:, :BINS] < -_FORGOTTEN, -1.0, 1.0)
    settled = _a_horizon_old(signs, labels.start // (rule.horizon + DAY), state)
    signs = np.where((pairs > rows)[:, None], settled, signs)
    return signs, damping / scores_per_case, np.minimum(1, 0.2 * damping * margin)


def _a_horizon_old(signs: Floats, block: Ints, state: Evidence) -> Floats:
    """For each tick, signs that cannot have been learned from the outcomes that its repeated scores share."""
    begins = np.diff(block, prepend=state.block) != 0
    known = np.vstack([state.settled_signs.reshape(2, BINS), signs[begins]])
    state.settled_signs, state.block = known[-2:].flatten(), int(block[-1])
    return np.asarray(known[begins.cumsum()])
