"""A simulated team whose events are delivered day by day, to a ledger on a fast wall clock."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from tests.support.events import START
from tests.support.product import replay

DAY = 86400


def moments(days):
    return np.datetime64("2024-01-01T00:00:00") + (np.asarray(days) * DAY).astype("m8[s]")


def day_of(moment):
    return (moment - START).total_seconds() / DAY


class Team:
    """A model that reports only events. A test changes its arrays to tell its story."""

    def __init__(self, days, per_day, horizon=30, mean=-1.2, seed=0):
        rng = self.rng = np.random.default_rng(seed)
        self.day = np.sort(rng.uniform(0, days, days * per_day))
        size = len(self.day)
        self.z, self.luck, self.site = rng.normal(mean, 1.1, size), rng.random(size), rng.integers(0, 4, size)
        self.happens = self.day + horizon * rng.random(size) ** 1.4
        self.shift, self.delay, self.is_sent = np.zeros(size), np.zeros(size), np.ones(size, bool)
        """How far each true logit is off, how many days late each event is sent, and whether it is."""
        self.version, self.outcome_id = np.full(size, "v1", object), np.arange(size)
        self.settings = {"horizon": f"{horizon}d", "absent": "negative", "input": {"segments": ["site"]}}

    def predictions(self, start, end):
        rows = np.flatnonzero((self.day >= start) & (self.day < end))
        columns = {"id": rows, "time": moments(self.day[rows]), "probability": expit(self.z[rows])}
        return columns | {"version": self.version[rows], "site": self.site[rows]} if len(rows) else None

    def outcomes(self, start, end):
        arrives = self.happens + self.delay
        rows = self.is_sent & (self.luck < expit(self.z + self.shift)) & (arrives >= start) & (arrives < end)
        columns = {"id": self.outcome_id[rows], "time": moments(self.happens[rows])}
        return columns | {"outcome": np.ones(rows.sum(), int)} if rows.any() else None

    def replay(self, end, **settings):
        return replay(self.predictions(0, end), self.outcomes(0, end), **self.settings | settings)


@dataclass
class Diary:
    """What fired on each day that was lived through."""

    firing: dict = field(default_factory=dict)
    latest: object = None

    def live(self, rig, team, start, end, step=1):
        """Deliver the events of those days as they arrive, and assess after each step."""
        for day in range(start + step, end + 1, step):
            rig.now = START.timestamp() + day * DAY
            if any(tables := (team.predictions(day - step, day), team.outcomes(day - step, day))):
                rig.load(*tables)
            self.latest = rig.assess()
            self.firing[day] = sorted(alert.name for model in self.latest.models for alert in model.firing)
            if day // step % 20 == 0:
                rig.expire()
        return self.latest

    def spells(self):
        """Each stretch of days on which the same alerts fired: its first day, and their names."""
        days = list(self.firing)
        changes = [
            day
            for before, day in zip([None, *days], days, strict=False)
            if self.firing[day] != self.firing.get(before, [])
        ]
        return [(day, self.firing[day]) for day in changes]
