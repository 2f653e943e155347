"""How soon the early rules warn, and whether a shortfall is put down to the right cause. Prints Markdown.

python -m benchmarks.early_evidence [--streams 100] [--seed 1000]
"""

import argparse
import zlib
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from benchmarks.follow_up_streams import TEAMS, Story, draw, model_of
from benchmarks.tables import table
from monitor.assessment.early.evidence import EarlyEvidence, EarlyState
from monitor.assessment.history.feed_losses import find_losses

# The shifts in logit, and the days to watch for.
FAULTS = {
    "Readmission, 30 days": ((0.7, -0.8), 60),
    "Fraud, 90 days": ((1.1, -1.1), 90),
    "Default, 1 year": ((1.1, -1.1), 365),
    "Death, 1 year": ((0.7, -0.8), 200),
    "Heart disease, 10 years": ((1.1, -1.1), 800),
}
QUIET = {
    "Calibrated": (Story(), 1),
    "Shift of 0.2": (Story(shift=0.2), 1),
    "100 times the traffic": (Story(), 100),
    "No events at weekends": (Story(weekends_off=True), 10),
    "Seasons of ±10%": (Story(season=0.1), 10),
    "Events 20% sooner": (Story(pace=1.25), 1),
}
SHORTFALLS = {
    "Loses 20%": Story(kept=0.8),
    "Loses 30%": Story(kept=0.7),
    "Loses 50%": Story(kept=0.5),
    "Loses all": Story(kept=0),
    "Model steps": Story(shift=-0.8),
    "Model decays": Story(shift=-0.8, ramp=90),
}


def streams(team, story, days, count, seed):
    name = zlib.crc32(repr((team.horizon, team.rows, team.mean, story)).encode())
    for copy in range(count):
        yield draw(team, story, team.change + days, np.random.default_rng([seed, name, copy]))


def first_alerts(team, rows, events):
    """The days from the change to the first early alert, and to the first loss that is the feed's."""
    model, state = model_of(team, rows, events, len(rows)), EarlyState()
    losses = find_losses(model)
    EarlyEvidence(model, team.settings, losses).advance(state, 0, model.followed)
    early = [each.known + team.grace * (each.finding == "shortfall") for each in state.episodes]
    feed = [each.known + team.grace for each in losses.losses if each.cause == "feed"]
    return [min(days, default=np.inf) - team.change for days in (early, feed)]


def limit_scores(team, shift, rows, events):
    """By day, a CUSUM that knows the fault and the curve, and tests it against the edge of tolerance."""
    fault, edge = team.risk(shift), team.risk(at_tolerance(team, shift))
    curve = team.by_day().cumsum()[team.ends - 1]
    gains = (np.log(fault / edge) @ events).cumsum(axis=1) - np.outer(rows @ (fault - edge), curve)
    age = np.arange(1, min(team.ends[-1], len(rows)) + 1)
    tick, step = np.arange(1, len(rows) + 1)[:, None] - age, team.ends.searchsorted(age, side="right") - 1
    return (gains[tick, step] * (tick >= 0) * (step >= 0)).cumsum(axis=1).max(axis=1)


def at_tolerance(team, shift):
    share, p = team.bins

    def excess(size):
        rate, predicted = share @ team.risk(size), share @ p
        return max(abs(rate - predicted) / 0.05, abs(np.log(rate / predicted)) / np.log(1.5)) - 1

    return brentq(excess, 0, shift)


def delays(count, seed):
    for name, (shifts, days) in FAULTS.items():
        team = TEAMS[name]
        for shift in shifts:
            at_edge = list(streams(team, Story(shift=at_tolerance(team, shift)), 365, count, seed))
            threshold = np.quantile([limit_scores(team, shift, *each).max() for each in at_edge], 0.95)
            warned = np.mean([first_alerts(team, *each)[0] < np.inf for each in at_edge])
            ours, limit = [], []
            for each in streams(team, Story(shift=shift), days, count, seed):
                ours.append(first_alerts(team, *each)[0])
                passed = np.append(limit_scores(team, shift, *each)[team.change :] > threshold, True)
                limit.append(passed.argmax() + 1 + team.grace * (shift < 0))
            middle, late = np.quantile(ours, [0.5, 0.9], method="nearest")
            figures = team.horizon + team.grace, middle, late, np.median(limit)
            yield name, f"{shift:+}", *(f"{each:,.0f}" for each in figures), f"{warned:.0%}"


def false_alerts(count, seed):
    for name, team in TEAMS.items():
        cells = []
        for story, traffic in QUIET.values():
            busy = replace(team, rows=team.rows * traffic)
            found = np.isfinite(
                [first_alerts(busy, *each) for each in streams(busy, story, 365, count, seed)]
            )
            cells.append(" / ".join(map(str, found.sum(axis=0))))
        yield name, *cells


def causes(count, seed):
    for name, rows in (("Readmission, 30 days", 150), ("Readmission, 30 days", 19), ("Death, 1 year", 150)):
        team, cells = replace(TEAMS[name], rows=rows), []
        for story in SHORTFALLS.values():
            days = np.array([first_alerts(team, *each)[1] for each in streams(team, story, 180, count, seed)])
            found = days[np.isfinite(days)]
            cells.append(
                f"{len(found) / count:.0%}" + (f", day {np.median(found):.0f}" if len(found) else "")
            )
        yield name, f"{rows * (team.bins[0] @ team.bins[1]):.0f}", *cells


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("tables", nargs="*", default=["delays", "false_alerts", "causes"])
    given = parser.parse_args()
    heads = {
        delays: ["Model", "Shift", "Labels mature", "Early", "9 in 10", "Limit", "Warned at the edge"],
        false_alerts: [f"Of {given.streams} streams", *QUIET],
        causes: ["Put down to the feed", "Events a day", *SHORTFALLS],
    }
    for rows, head in heads.items():
        if rows.__name__ in given.tables:
            print(table(head, rows(given.streams, given.seed)), end="\n\n", flush=True)
