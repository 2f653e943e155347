"""Simulated streams of labels, drawn as sums by cell, so that heavy traffic costs no more than light."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from monitor.periods import DAY
from monitor.stats.sequential.bets import BIN_OF_CELL, CELL_EDGES, RULE_CELLS
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.util.arrays import Floats

_NORMAL = np.linspace(-5, 5, 4001)


@dataclass(frozen=True)
class World:
    """Logit p is normal. The true logit is a + b · logit p, plus `high` where p is over 0.3."""

    mean: float = -1.2
    sd: float = 1.1
    a: float = 0
    b: float = 1
    high: float = 0

    def toward_calibrated(self, share: float) -> "World":
        """The same fault at `share` of its size."""
        return replace(self, a=share * self.a, b=1 + share * (self.b - 1), high=share * self.high)

    @functools.cached_property
    def cells(self) -> Floats:
        """Each cell's share of the rows, mean p and true risk."""
        z, density = self.mean + self.sd * _NORMAL, np.exp(-(_NORMAL**2) / 2)
        p = expit(z)
        risk = expit(self.a + self.b * z + self.high * (p > 0.3))
        cell = CELL_EDGES[1:-1].searchsorted(p, side="right")
        mass, *sums = (np.bincount(cell, density * x, RULE_CELLS) for x in (1, p, risk))
        return np.array([mass / mass.sum(), *((total + 1e-300) / (mass + 2e-300) for total in sums)])

    @property
    def ece(self) -> float:
        share, p, risk = self.cells
        return float(np.abs(np.bincount(BIN_OF_CELL, share * (risk - p))).sum())

    @property
    def oe_ratio(self) -> float:
        share, p, risk = self.cells
        return float(share @ risk / (share @ p))


@dataclass(frozen=True)
class Stream:
    """Daily ticks of `rows` labels, from one world and, after `change` ticks, from another."""

    after: World
    before: World | None = None
    """The calibrated twin of `after` if not given."""
    rows: int = 200
    change: int = 100
    shock: float = 0
    """The sd of a shift in logit that all of a day's labels share."""
    weekends_off: bool = False
    """The fault is absent on two days in seven."""

    def draw(self, ticks: int, rng: np.random.Generator) -> BinnedTicks:
        day = np.arange(ticks)
        changed = (day >= self.change) & ~(self.weekends_off & np.isin(day % 7, (3, 6)))
        before = self.before or self.after.toward_calibrated(0)
        share, p, risk = np.where(changed[:, None], self.after.cells[:, None], before.cells[:, None])
        if self.shock:
            risk = expit(logit(risk) + rng.normal(0, self.shock, (ticks, 1)))
        rows = rng.multinomial(self.rows, share)
        events, n = rng.binomial(rows, risk).astype(float), rows.astype(float)
        return BinnedTicks(day * DAY, (day + 1) * DAY, n, n, events, n * p, n * p * p, events * p, n)


COMMON, RARE = World(), World(-4.6, 1.0)
EDGE = World(a=0.21)  # ECE 0.035

QUIET = {
    "calibrated": Stream(COMMON),
    "case mix up": Stream(World(mean=-0.6), COMMON),
    "case mix down": Stream(World(mean=-1.8), COMMON),
    "constant ECE 0.035": Stream(EDGE, EDGE),
    "rare, calibrated": Stream(RARE),
}
HARMLESS = {"a = 0.12": Stream(World(a=0.12)), "a = 0.21": Stream(EDGE)}
FAULTS = {
    "a = 0.456": Stream(World(a=0.456)),
    "a = 0.667": Stream(World(a=0.667)),
    "a = −0.508, b = 0.425": Stream(World(a=-0.508, b=0.425)),
    "rare, odds × 2.5": Stream(replace(RARE, a=0.916)),
    "rare, odds × 0.4": Stream(replace(RARE, a=-0.916)),
}
# The rule's constants were chosen without looking at these.
UNSEEN_FAULTS = {
    "a = −0.6": Stream(World(a=-0.6)),
    "a = 1.1, b = 2": Stream(World(a=1.1, b=2)),
    "+1 above 0.3 only": Stream(World(high=1)),
    "risks near 0.5, a = 0.4": Stream(World(0, 0.8, a=0.4)),
    "risks near 0.06, odds × 2": Stream(World(-3, 0.8, a=0.693)),
    "a = 0.456 from the first day": Stream(World(a=0.456), change=0),
    "a = 0.456 after ECE 0.035": Stream(World(a=0.456), EDGE),
    "a = 0.456, 20 labels a day": Stream(World(a=0.456), rows=20, change=365),
}
_HEAVY = functools.partial(Stream, rows=100_000)
HEAVY_FAULTS = {
    "a = 0.456": _HEAVY(World(a=0.456)),
    "a = 0.667": _HEAVY(World(a=0.667)),
    "a = 1, five days in seven": _HEAVY(World(a=1), weekends_off=True),
}
HEAVY_QUIET = {
    "ECE 0.035": _HEAVY(EDGE),
    "daily shock, sd 0.3": _HEAVY(COMMON, shock=0.3),
    "daily shock, sd 0.5": _HEAVY(COMMON, shock=0.5),
}
