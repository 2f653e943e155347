"""Simulated cohorts that lose cases to follow-up. Times are in days from the start of 2010."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tests.support.product import replay

START = np.datetime64("2010-01-01", "us")


def moments(days):
    return START + (np.asarray(days) * 86400e6).astype("timedelta64[us]")


class Cohort(NamedTuple):
    """Each case's score, and the ages at which it would have the event, leave and have a competing event."""

    horizon: float
    day: np.ndarray
    p: np.ndarray
    risk: np.ndarray
    event: np.ndarray
    leaves: np.ndarray
    competing: np.ndarray
    weight: np.ndarray
    site: np.ndarray

    @classmethod
    def draw(cls, seed, days, per_day, horizon=365, lost=0.4, mean=-1.5, fault=0, by_score=0, timing=1):
        """Of the cases with no event, about `lost` leave early. A `timing` above 1 brings events sooner."""
        rng, n = np.random.default_rng(seed), int(days * per_day)
        z = rng.normal(mean, 1, n)
        risk = expit(z + fault)
        event = np.where(rng.random(n) < risk, horizon * rng.random(n) ** timing, np.inf)
        leaves = rng.exponential(horizon / -np.log1p(-lost) * np.exp(by_score * (mean - z)))
        day, site = np.sort(rng.uniform(0, days, n)), rng.choice(["a", "b", "c"], n)
        return cls(horizon, day, expit(z), risk, event, leaves, np.full(n, np.inf), np.ones(n), site)

    def take(self, rows):
        return Cohort(self.horizon, *(column[rows] for column in self[1:]))

    def ended(self, day, who=True):
        """Follow-up ends for some cases on one day, after which there are no more like them."""
        leaves = np.where(who, np.minimum(self.leaves, day - self.day), self.leaves)
        return self._replace(leaves=leaves).take(leaves > 0)

    @property
    def age(self):
        return np.minimum.reduce([self.event, self.leaves, self.competing]).clip(max=self.horizon)

    @property
    def outcome(self):
        ends = [self.age == each for each in (self.event, self.competing, self.leaves)]
        return np.select(ends, ["1", "competing", "censored"], "0")

    def tables(self):
        """The predictions, and the outcomes with a last one that lets every tick settle."""
        ids = np.arange(len(self.day)).astype(str)
        predictions = {"id": ids, "time": moments(self.day), "probability": self.p}
        outcomes = {
            "id": np.append(ids, ids[0]),
            "time": moments(np.append(self.day + self.age, self.day[-1] + 1.25 * self.horizon + 400)),
            "outcome": np.append(self.outcome, "0"),
        }
        return predictions | {"weight": self.weight, "site": self.site}, outcomes

    def assess(self, **settings):
        rules = {"horizon": f"{self.horizon}d", "input": {"segments": ["site"]}} | settings
        return replay(*self.tables(), **rules).models[0]
