"""The page rule: a sequential test of "the model is within tolerance" that may be read after every tick.

It tests by betting. Each bet j of `bets.py` has a growth factor G_j in each tick, whose mean is at most 1
within tolerance. With h the weight given to a fault that begins in the tick, and b the yearly budget of false
pages:

    R_j ← (R_j + h) · G_j                                 `statistic_by_bet`
    S′  = Σ prior_j · R_j                                 `mixture_statistic`, which was S before the tick
    W   ← (W + b·years) · (1 − f + f·S′/(S + h))          `wealth`, of which f = S⁴/(S⁴ + 1.4⁴) is staked

The page fires when W reaches 1. By Ville's inequality, a model within tolerance gets there in Y years with a
chance of at most b·Y. The manual's page on the rule has the proof.
"""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from monitor.config import ModelSettings
from monitor.periods import DAY, YEAR, to_micros
from monitor.stats.sequential.bets import (
    BIN_OF_CELL,
    RULE_BINS,
    RULE_CELLS,
    SIZES,
    Shape,
    bets_for,
)
from monitor.stats.sequential.binned_ticks import EVERY_CELL, BinnedTicks
from monitor.util.arrays import Floats, Ints

MAX_GAIN = 3.0
"""The cap on the logarithm of a bet's growth in one tick, so that one bad tick cannot page."""
MAX_VARIANCE = 50.0
"""A tick with a larger Σp(1 − p) is scaled down to this, so that one good tick cannot erase the rest."""
_HALF_LIFE_CASES = 2000  # of the fading sums
_CALM = 1.0  # the S that a calibrated model seldom exceeds
_HALF_STAKE = 1.4  # the S at which half of the wealth is staked
_LEAST_TO_PAGE = 100.0  # no smaller S pages, however much wealth was saved
_MAX_SAVINGS = 0.05  # the most wealth that a calm model keeps
_MAX_RECOVERY_WEALTH = 100
_FORGOTTEN = 1e-300  # a smaller residual may have underflowed to 0 or not, depending on the batching
_CHUNK_TICKS = 256
_EMPTY = np.zeros(0)
_IN_BIN = np.eye(RULE_BINS)[BIN_OF_CELL]
# The parts of `Evidence.recent`.
_RESIDUALS, _MOMENTS, _COUNTS = slice(RULE_BINS), slice(RULE_BINS, -2), slice(-2, None)

Vector = Annotated[
    Floats,
    PlainValidator(lambda v: np.frombuffer(base64.b64decode(v)).copy() if isinstance(v, str) else v),
    PlainSerializer(lambda v: base64.b64encode(v.tobytes()).decode(), return_type=str),
]
"""An array that pydantic stores bit for bit."""


class Firing(NamedTuple):
    """A page: the rule fired at the end of a tick. Times are in microseconds."""

    at: int
    onset: int
    """The start of the tick in which S last rose above 1, which is when the fault seems to have begun."""
    sums: Floats
    """Four rows, with the cases, Σw, Σwy and Σwp of each cell since the onset."""
    whole_sums: Floats
    """The same for the whole model. They are `sums` again, unless the rule ran on a part."""


class Resolution(NamedTuple):
    """The end of a page, at the end of a tick, in microseconds."""

    at: int


@dataclass
class Recovery:
    """The evidence that the fault which paged is back within tolerance.

    `u`, `v` and `d` are the opposite of the `Shape` that led when the page fired.
    """

    u: Vector
    v: Vector
    d: float
    wealth: Vector
    """What betting on that shape has made of the budget, for each size of bet."""


@dataclass
class Evidence:
    """All that a rule remembers. It starts empty, and can be pickled or be a field of a pydantic model."""

    statistic_by_bet: Vector = field(default_factory=lambda: np.zeros(0))
    """R_j: for each bet, what it would have won, summed over the ticks at which a fault may have begun."""
    mixture_statistic: float = 0
    """S, the prior mean of `statistic_by_bet`. It decides how much of the wealth is staked."""
    wealth: float = 0
    """W: the budget paid in so far, with what the bets have won or lost. The rule fires at 1."""
    recent: Vector = field(default_factory=lambda: np.zeros(RULE_BINS + 5))
    """Fading sums: the residual of each bin, then Σw, Σwp, Σwp(1 − p), the rows and their pairs."""
    block_signs: Vector = field(default_factory=lambda: np.ones(2 * RULE_BINS))
    """The learned signs as they stood when the block before `block` began, and when that one did."""
    block: int = 0
    """Blocks of time are a horizon and a day long, so ticks that are two blocks apart share no outcome."""
    onset: int = 0
    """The start of the tick in which S last rose above 1, in microseconds."""
    since_onset: Vector = field(default_factory=lambda: np.zeros(0))
    """`BinnedTicks.totals` since the onset, then those of the whole model if the rule runs on a part."""
    cases: float = 0
    """How many cases the rule has seen."""
    through: int | None = None
    """The end of the last tick that it has seen, in microseconds."""
    recovery: Recovery | None = None

    @property
    def firing(self) -> bool:
        """Whether a page has fired and is not yet resolved."""
        return self.recovery is not None

    @property
    def progress(self) -> float:
        """How near a page is, from 0 to 1: min(W, S/100), and 1 while it fires."""
        return 1.0 if self.firing else min(self.wealth, self.mixture_statistic / _LEAST_TO_PAGE)


@dataclass(frozen=True)
class Rule:
    """The rule's settings. Within tolerance, a page in Y years has a chance of at most Y times `budget`.

    >>> from monitor.summaries.tally import Sums, TickTallies, cell_of
    >>> day, p, y = np.arange(2000) // 200, np.full(2000, 0.2), np.arange(2000) % 2.0
    >>> start = np.arange(10) * DAY
    >>> ticks = TickTallies(start, start + DAY, day, cell_of(p), Sums.of_rows(p, y, np.ones(2000)))
    >>> evidence = Evidence()
    >>> [page] = Rule().update(evidence, BinnedTicks.of(ticks))
    >>> page.onset, page.at // DAY, evidence.firing
    (0, 4, True)
    """

    tolerance: float = 0.05
    oe_tolerance: float = 1.5
    budget: float = 0.05
    max_weight: float = 1
    horizon_us: int = 1000 * YEAR
    """How far apart two scores of an id can share an outcome. The default stands for no limit."""

    @classmethod
    def of(cls, settings: ModelSettings) -> "Rule":
        """The rule for a model with these settings."""
        rule = cls(
            settings.tolerance, settings.oe_tolerance, settings.false_pages_per_year, settings.max_weight
        )
        return replace(rule, horizon_us=to_micros(settings.horizon)) if settings.horizon else rule

    def early(self) -> "Rule":
        """The early warning: the same rule at 70% of both tolerances."""
        return replace(self, tolerance=0.7 * self.tolerance, oe_tolerance=1 + 0.7 * (self.oe_tolerance - 1))

    def update(
        self,
        evidence: Evidence,
        labels: BinnedTicks,
        *,
        share: Floats | float = 1,
        whole: BinnedTicks | None = None,
        accept: Callable[[Firing], bool] = lambda page: True,
    ) -> list[Firing | Resolution]:
        """Advance `evidence` in place over the next ticks, and return the pages and resolutions in turn.

        Ticks without labels are passed over. A segment passes its `share` of the budget and the `whole`
        model's labels, which must have its ticks. A page that `accept` refuses is dropped together with its
        evidence.
        """
        labelled = np.flatnonzero(labels.rows @ EVERY_CELL)
        budget = np.full(len(labels.start), self.budget * share)
        changes = []
        for first in range(0, len(labelled), _CHUNK_TICKS):
            chunk = labelled[first : first + _CHUNK_TICKS]
            changes += _Betting(self, evidence, labels.take(chunk), whole, budget[chunk]).run(accept)
        return changes


class _Betting:
    """One pass of a rule over some ticks that have labels, which changes the evidence in place.

    All that does not depend on the wealth is computed first, for every tick at once. Only the recursions are
    left to the two loops: one while the rule is quiet, and one while it fires.
    """

    def __init__(
        self, rule: Rule, evidence: Evidence, labels: BinnedTicks, whole: BinnedTicks | None, budget: Floats
    ) -> None:
        self._evidence, self._labels, self._whole = evidence, labels, whole
        self._bets = bets_for(rule.tolerance, rule.oe_tolerance)
        if not len(evidence.statistic_by_bet):
            evidence.statistic_by_bet = np.zeros_like(self._bets.prior)

        terms = _learn(rule, evidence, labels)
        self._signs, self._hazards = terms.signs, terms.hazard.tolist()
        # By concavity ln(1 + λωZ) ≥ ω·ln(1 + λZ) for a weight ω ≤ 1, so weighted sums serve as they are.
        self._sums = labels.by_outcome()
        self._sums *= (terms.damping / rule.max_weight)[:, None]
        self._growth = _capped_growth(self._bets.gains(self._sums, terms.signs))

        previous_end = labels.start[0] if evidence.through is None else evidence.through
        self._incomes = (budget * (labels.end - np.append(previous_end, labels.end[:-1])) / YEAR).tolist()
        self._savings_limits = np.minimum(budget, _MAX_SAVINGS).tolist()
        evidence.through = int(labels.end[-1])

    def run(self, accept: Callable[[Firing], bool]) -> list[Firing | Resolution]:
        """Go through all the ticks, and return the pages and resolutions among them."""
        evidence, ends = self._evidence, self._labels.end
        changes: list[Firing | Resolution] = []
        start = 0
        while start < len(ends):
            recovery = evidence.recovery
            tick = self._until_resolution(start, recovery) if recovery else self._until_page(start)
            if tick is None:
                break
            if recovery:
                changes.append(Resolution(int(ends[tick])))
                evidence.recovery = None
            else:
                changes += self._page(tick, accept)
            start = tick + 1
        return changes

    def _until_page(self, start: int) -> int | None:
        """Bet from the tick `start` on. Returns the tick that brings the wealth to 1, if there is one."""
        evidence, prior_mean = self._evidence, self._bets.prior.dot
        by_bet, statistic, wealth = evidence.statistic_by_bet, evidence.mixture_statistic, evidence.wealth
        steps = (
            self._growth[start:],
            self._hazards[start:],
            self._incomes[start:],
            self._savings_limits[start:],
        )
        first_unsummed = start  # the first tick that `evidence.since_onset` lacks
        for tick, growth, hazard, income, savings_limit in zip(count(start), *steps):
            before = statistic
            by_bet += hazard
            by_bet *= growth
            statistic = float(prior_mean(by_bet))

            staked = (power := before**4) / (power + _HALF_STAKE**4)
            wealth = (wealth + income) * (1 - staked + staked * statistic / (before + hazard))
            if wealth > savings_limit:  # savings alone must never page
                wealth = min(wealth, max(savings_limit, statistic / _LEAST_TO_PAGE))

            if statistic <= _CALM:
                evidence.since_onset, first_unsummed = _EMPTY, tick + 1
            elif before <= _CALM:
                evidence.onset = int(self._labels.start[tick])
            if wealth >= 1:
                break
        evidence.mixture_statistic, evidence.wealth = statistic, wealth
        if first_unsummed <= tick:
            self._add_since_onset(slice(first_unsummed, tick + 1))
        return tick if wealth >= 1 else None

    def _page(self, tick: int, accept: Callable[[Firing], bool]) -> list[Firing]:
        """Spend the wealth on a page. If it is accepted a recovery begins, and if not its evidence goes."""
        evidence = self._evidence
        totals = evidence.since_onset.reshape(-1, 4, RULE_CELLS)
        page = Firing(int(self._labels.end[tick]), evidence.onset, sums=totals[0], whole_sums=totals[-1])
        evidence.wealth, evidence.since_onset = 0, _EMPTY
        if not accept(page):
            evidence.statistic_by_bet[:] = evidence.mixture_statistic = 0
            return []
        fault = self._bets.leader(evidence.statistic_by_bet, self._signs[tick])
        evidence.recovery = Recovery(*fault.opposite(), wealth=np.zeros(len(SIZES)))
        return [page]

    def _until_resolution(self, start: int, recovery: Recovery) -> int | None:
        """Bet against the fault from the tick `start` on. Returns the tick that resolves the page, if any."""
        evidence, prior_mean = self._evidence, self._bets.prior.dot
        by_bet = evidence.statistic_by_bet
        recovery_growths = _capped_growth(self._sums @ Shape(recovery.u, recovery.v, recovery.d).payoffs())
        steps = self._growth[start:], self._hazards[start:], self._incomes[start:], recovery_growths[start:]
        for tick, growth, hazard, income, recovery_growth in zip(count(start), *steps):
            by_bet += hazard
            by_bet *= growth
            np.minimum(by_bet, _LEAST_TO_PAGE, out=by_bet)  # or a long fault would take as long to forget
            evidence.mixture_statistic = float(prior_mean(by_bet))
            recovery.wealth = np.minimum((recovery.wealth + income) * recovery_growth, _MAX_RECOVERY_WEALTH)
            if evidence.mixture_statistic <= _CALM and recovery.wealth.mean() >= 1:
                return tick
        return None

    def _add_since_onset(self, ticks: slice) -> None:
        """Add the totals of these ticks to those that will describe the fault, if it comes to a page."""
        own, whole, earlier = self._labels.take(ticks), self._whole, self._evidence.since_onset
        totals = np.append(
            own.totals(), whole.take(whole.start.searchsorted(own.start)).totals() if whole else []
        )
        self._evidence.since_onset = earlier + totals if len(earlier) else totals


def _capped_growth(gains: Floats) -> Floats:
    """The growth factors G = exp(min(gain, `MAX_GAIN`)), written over `gains`."""
    return np.exp(np.minimum(gains, MAX_GAIN, out=gains), out=gains)


def _fade(sums: Floats, fading: Floats) -> None:
    """Compute sums[i] += fading[i] · sums[i − 1] for each row in turn, in place.

    The odd rows follow the same recursion at half the length, so no loop over the rows is needed.
    """
    if len(sums) > 1:
        sums[1::2] += fading[1::2] * sums[:-1:2]
        _fade(sums[1::2], fading[1::2] * fading[:-1:2])
        sums[2::2] += fading[2::2] * sums[1:-1:2]


class _TickTerms(NamedTuple):
    """The terms of the bets in each tick."""

    signs: Floats
    """For each bin, the sign of its earlier residuals, on which the learned shape bets."""
    damping: Floats
    """The factor on the tick's log growth: c, divided by the number of scores that make one case."""
    hazard: Floats
    """h, the weight given to a fault that begins in this tick."""


def _learn(rule: Rule, evidence: Evidence, labels: BinnedTicks) -> _TickTerms:
    """Set the terms of each tick, and add the ticks to the fading sums in `evidence`.

    The guarantee needs terms that do not depend on a tick's own outcomes, so they rest on earlier labels and
    on the tick's counts alone.
    """
    columns = labels.rows, labels.pairs, labels.w, labels.wp, labels.wpp
    rows, pairs, w, wp, wpp = (column @ EVERY_CELL for column in columns)
    recent = np.empty((len(rows) + 1, len(evidence.recent)))
    recent[0] = evidence.recent
    recent[1:, _RESIDUALS] = (labels.wy - labels.wp) @ _IN_BIN
    recent[1:, _MOMENTS] = np.array([w, wp, wp - wpp]).T / rule.max_weight
    recent[1:, _COUNTS] = np.array([rows, pairs]).T
    _fade(recent, np.exp2(np.append(0, rows * (rows / pairs)) / -_HALF_LIFE_CASES)[:, None])
    past, evidence.recent = recent[:-1], recent[-1].copy()

    # One made-up row with p = 0.5 stands in for the past of the first tick.
    past_rows, past_pairs = past[:, _COUNTS].T + 1
    # A tick's own figure alone would favour the stays that an event cuts short.
    scores_per_case = np.maximum(pairs / rows, past_pairs / past_rows)
    cases = rows / scores_per_case
    evidence.cases += float(cases.sum())
    weight, events, variance = (past[:, _MOMENTS] + [1, 0.5, 0.25]).T * cases / past_rows
    damping = np.minimum(1, MAX_VARIANCE / variance)
    # The hazard grows with what a tick can tell, so that S has the same scale at any traffic.
    margin = np.minimum(rule.tolerance * weight, (1 - 1 / rule.oe_tolerance) * events)

    signs = np.where(past[:, _RESIDUALS] < -_FORGOTTEN, -1.0, 1.0)
    old_signs = _signs_a_horizon_old(signs, labels.start // (rule.horizon_us + DAY), evidence)
    signs = np.where((pairs > rows)[:, None], old_signs, signs)
    return _TickTerms(signs, damping / scores_per_case, hazard=np.minimum(1, 0.2 * damping * margin))


def _signs_a_horizon_old(signs: Floats, block: Ints, evidence: Evidence) -> Floats:
    """For each tick, the signs as they stood when the block before its own began.

    Repeated scores of an id share an outcome, so newer signs could have been learned from the tick's own.
    """
    begins = np.diff(block, prepend=evidence.block) != 0
    known = np.vstack([evidence.block_signs.reshape(2, RULE_BINS), signs[begins]])
    evidence.block_signs, evidence.block = known[-2:].flatten(), int(block[-1])
    return np.asarray(known[begins.cumsum()])
