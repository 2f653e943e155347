"""Simulated follow-up tables, drawn as counts, so that heavy traffic costs no more than light."""

import collections
import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from scipy.special import expit, logit, ndtr

from monitor.assessment.history.model import ModelHistory
from monitor.assessment.history.result_cache import Cache
from monitor.config import Settings
from monitor.ledger.records import OutcomeDays, Ticks
from monitor.periods import DAY
from monitor.summaries.fates import ALL
from monitor.summaries.follow_up import RISK_BINS, RISK_EDGES, Entry, FollowUp, step_ends

_NORMAL = np.linspace(-5, 5, 4001)


@dataclass(frozen=True)
class Team:
    """A model that scores `rows` cases a day. `curve` gives F at a share of the horizon."""

    horizon: int
    grace: int
    rows: int
    mean: float
    sd: float
    curve: Callable
    change: int
    """The day on which a fault begins."""
    declared: str | None = None

    @property
    def settings(self):
        times = {"horizon": f"{self.horizon}d", "grace": f"{self.grace}d"}
        return Settings(**times, absent="negative", event_curve=self.declared)

    @property
    def ends(self):
        return step_ends(self.settings, DAY)

    @functools.cached_property
    def bins(self):
        """Each bin's share of the rows, and its mean prediction."""
        p, density = expit(self.mean + self.sd * _NORMAL), np.exp(-(_NORMAL**2) / 2)
        place = RISK_EDGES[1:-1].searchsorted(p, side="right")
        mass, total = (np.bincount(place, density * each, RISK_BINS) for each in (1, p))
        return mass / mass.sum(), (total + 1e-300) / (mass + 2e-300)

    def risk(self, shift, slope=1):
        return expit(shift + slope * logit(self.bins[1]))

    def by_day(self, pace=1):
        """The share of a tick's events on each day of age, given that it is scored throughout its own day."""
        age = (np.arange(self.ends[-1] + 1)[:, None] - np.linspace(0.05, 0.95, 10)).clip(min=0)
        return np.diff(self.curve((pace * age / self.horizon).clip(max=1)).mean(axis=1))


def _lognormal(share):
    return np.where(share < 1, ndtr((np.log(share + 1e-12) + 1.3) / 0.7), 1)


TEAMS = {
    "Readmission, 30 days": Team(30, 3, 200, -1.2, 1.1, lambda u: u**0.7, 120),
    "Fraud, 90 days": Team(90, 3, 2000, -4.6, 1, _lognormal, 170),
    "Default, 1 year": Team(365, 7, 200, -3, 0.8, lambda u: ((u - 0.25) / 0.75).clip(0), 600),
    "Death, 1 year": Team(365, 7, 200, -1.2, 1.1, lambda u: u**0.6, 430),
    "Heart disease, 10 years": Team(3650, 28, 200, -2.2, 1, lambda u: u, 60, "even"),
}


@dataclass(frozen=True)
class Story:
    """What happens to a team from the day of its change."""

    shift: float = 0
    slope: float = 1
    ramp: int = 1
    """The days over which the shift builds up."""
    pace: float = 1
    """How much sooner events come."""
    kept: float = 1
    """The share of events that the feed goes on sending."""
    weekends_off: bool = False
    """Throughout, the events of a weekend are dated on the Monday."""
    season: float = 0
    """Throughout, the rate of events swings by this share over the year."""


def draw(team, story, days, rng):
    """The rows by tick and bin, and the events by tick, bin and step."""
    tick, ends = np.arange(days), team.ends
    day, since = (
        tick[:, None] + np.arange(ends[-1]),
        ((tick - team.change + 1) / story.ramp).clip(0, 1)[:, None],
    )
    timing = np.where(since > 0, team.by_day(story.pace), team.by_day())
    timing = timing * np.where(day >= team.change, story.kept, 1) * (1 + story.season * np.sin(day / 58.1))
    if story.weekends_off:
        for _ in range(2):
            moved = timing[:, :-1] * (day[:, :-1] % 7 >= 5)
            timing[:, :-1] -= moved
            timing[:, 1:] += moved
    by_step = np.add.reduceat(timing, np.append(0, ends[:-1]), axis=1)
    risk = team.risk(story.shift * since, 1 + (story.slope - 1) * since)
    rows = rng.multinomial(team.rows, team.bins[0], days)
    events = rng.binomial(rows, (risk * by_step.sum(axis=1)[:, None]).clip(max=1))
    return rows, rng.multinomial(events, (by_step / (by_step.sum(axis=1)[:, None] + 1e-12))[:, None])


def model_of(team, rows, events, today):
    """The model's history as the monitor would have it when outcomes have reached the day `today`."""
    p, ends = team.bins[1], team.ends
    counts = np.concatenate([rows[:today, :, None], events[:today]], axis=2)
    tick, risk_bin, place = np.nonzero(counts)
    n, kind = counts[tick, risk_bin, place] * 1.0, np.where(place, Entry.EVENT, Entry.ENTERED)
    entries = FollowUp(tick * DAY, kind, risk_bin, np.append(0, ends)[place], n, n, n * p[risk_bin], n)
    start = np.arange(today) * DAY
    is_settled = start < (today - team.horizon - team.grace) * DAY
    reader = SimpleNamespace(
        ticks=lambda *_: Ticks(start, start + DAY, rows[:today].sum(axis=1), is_settled, start * 0),
        follow_up=lambda _, first, end, segments: {(0, ALL): entries.between(first, end)},
        follow_up_totals=lambda *_: collections.defaultdict(float),
        outcome_days=lambda *_, **__: OutcomeDays(*np.zeros((3, 0), int)),
    )
    version = SimpleNamespace(
        **dict.fromkeys(("series", "first", "developed", "tally_revision", "follow_up_revision"), 0),
        **dict.fromkeys(("stopped_at", "retired_at", "retired_on_command")),
        model="default",
        tick="day",
        last=today * DAY,
        followed_through=today * DAY,
        reported_through=(today - team.grace) * DAY,
    )
    return ModelHistory(reader, [version], team.settings, Cache())
