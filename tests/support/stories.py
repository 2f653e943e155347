"""A simulated team whose events can be taken a day at a time."""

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
        self.leaves = np.full(size, np.inf)
        """The day on which each case is lost to follow-up."""
        self.settings = {"horizon": f"{horizon}d", "absent": "negative", "input": {"segments": ["site"]}}

    def predictions(self, start, end):
        rows = np.flatnonzero((self.day >= start) & (self.day < end))
        columns = {"id": rows, "time": moments(self.day[rows]), "probability": expit(self.z[rows])}
        return columns | {"version": self.version[rows], "site": self.site[rows]} if len(rows) else None

    def outcomes(self, start, end):
        is_event = (self.luck < expit(self.z + self.shift)) & (self.happens < self.leaves)
        day = np.where(is_event, self.happens, self.leaves)
        rows = self.is_sent & (day + self.delay >= start) & (day + self.delay < end)
        columns = {"id": self.outcome_id[rows], "time": moments(day[rows])}
        return columns | {"outcome": np.where(is_event[rows], "1", "censored")} if rows.any() else None

    def release_every(self, days):
        self.version = np.char.mod("v%02d", self.day // days).astype(object)

    def replay(self, end, **settings):
        return replay(self.predictions(0, end), self.outcomes(0, end), **self.settings | settings)
