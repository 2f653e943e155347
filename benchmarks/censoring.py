"""Censoring, on real cohorts and simulated streams: `python -m benchmarks.censoring [real|simulated]`"""

import json
import sys

import numpy as np

from benchmarks.peers import measured, python_with
from benchmarks.tables import table
from tests.support.censored import Cohort

PEERS = "lifelines==0.30.3", "scikit-survival==0.28.0"
STREAMS, YEARS, FAULT = 8, 4, 0.8
PAGES = {"RecalibrationNeeded", "SegmentMiscalibrated", "DiscriminationLost"}


def real_row(peer):
    p, days, ends = (np.array(peer[name]) for name in ("p", "days", "ends"))
    ages = (np.where(ends == end, days, np.inf) for end in (1, 0, 2))
    n, horizon = len(p), peer["horizon"]
    cohort = Cohort(horizon, np.linspace(0, 360, n) - 3652, p, p, *ages, np.ones(n), np.full(n, "a"))
    found, is_known = cohort.assess(stratum="year").strata[0], cohort.outcome != "censored"
    dropped = np.mean(cohort.outcome[is_known] == "1") / p[is_known].mean()
    pairs = (found.ece, peer["ece"]), (found.auc, peer.get("auc")), (found.brier, peer.get("brier"))
    return [
        *(peer["name"], f"{n:,}", f"{horizon:,}", f"{1 - is_known.mean():.0%}", f"{dropped:.2f}"),
        f"{found.oe_ratio:.3f}; {peer['oe_by_bin']:.3f}; {peer['oe']:.3f}",
        *(f"{own:.3f}; {'–' if other is None else f'{other:.3f}'}" for own, other in pairs),
    ]


def real():
    peers = json.loads(measured(python_with(*PEERS), "benchmarks/censoring_peer.py").output)
    head = ["Cohort", "Cases", "Horizon, days", "Censored", "O/E without them", "O/E", "ECE", "AUC", "Brier"]
    print(table(head, map(real_row, peers)), end="\n\n", flush=True)


def stream(seed, fault, per_day=20, **options):
    return Cohort.draw(seed, 365 * YEARS, per_day, fault=fault, **options)


def weighted(seed, fault):
    cohort = stream(seed, fault, 40)
    weight = np.where(cohort.p < 0.2, 5.0, 1.0)
    return cohort._replace(weight=weight).take(
        np.random.default_rng([seed, 1]).random(len(weight)) < 1 / weight
    )


def site_closes(seed, fault):
    cohort = stream(seed, fault, lost=0.1)
    return cohort.ended(1000, cohort.site == "a")


STORIES = {
    "Hardly any censoring": lambda *run: stream(*run, lost=1e-9),
    "40% leave": stream,
    "75% leave": lambda *run: stream(*run, lost=0.75),
    "High scores leave sooner": lambda *run: stream(*run, lost=0.5, by_score=0.8),
    "One row a day, 75% leave": lambda *run: stream(*run, per_day=1, lost=0.75),
    "Risk of 1%, 75% leave": lambda *run: stream(*run, per_day=40, lost=0.75, mean=-5),
    "Weights of 1 and 5": weighted,
    "A site closes": site_closes,
    "The study ends on one day": lambda *run: stream(*run, lost=0.1, timing=2).ended(365 * YEARS),
}


def simulated_row(name, draw):
    covers, ratios, paged, warned = [], [], 0, 0
    for seed in range(STREAMS):
        model = draw(seed, 0).assess(stratum="quarter")
        for each in (each for each in model.strata if each.slope_interval):
            truths = (
                (each.oe_interval, 1),
                (each.ece_interval, 0),
                (each.citl_interval, 0),
                (each.slope_interval, 1),
            )
            covers.append([low <= truth <= high for (low, high), truth in truths])
            ratios.append([each.oe_ratio, each.ece, each.noise_floor])
        names = {alert.name for alert in model.alerts}
        paged, warned = paged + bool(names & PAGES), warned + bool(names - PAGES)
        if names:
            print(name, seed, sorted(names), file=sys.stderr, flush=True)
    faulty = draw(STREAMS, FAULT)
    model = faulty.assess(stratum="quarter")
    curve, (oe, ece, floor) = model.recalibration.map, np.mean(ratios, axis=0)
    return [
        *(name, len(covers), f"{oe:.3f}", f"{ece / floor:.2f}"),
        *(f"{share:.0%}" for share in np.mean(covers, axis=0)),
        *(
            paged,
            warned,
            "Yes" if any(alert.name == "RecalibrationNeeded" for alert in model.alerts) else "No",
        ),
        f"{curve.curve(faulty.p).mean() / faulty.risk.mean():.2f}" if curve else "No map",
    ]


def simulated():
    head = ["Stream", "Quarters", "Mean O/E", "ECE ÷ floor", "O/E", "ECE", "CITL", "Slope", "Paged", "Warned"]
    rows = []
    for story in STORIES.items():
        rows.append(simulated_row(*story))
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    print(table([*head, "Fault paged", "Mapped ÷ true risk"], rows))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["real", "simulated"]:
        {"real": real, "simulated": simulated}[part]()
