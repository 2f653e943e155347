"""How often FeatureDrift fires falsely, and how soon it fires rightly, on simulated streams.

    python benchmarks/drift_quality.py [STREAMS]

Every stream goes through the ledger and the drift assessment, with the default reference.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from monitor.assessment.assessor import Assessor
from monitor.assessment.drift.assess import assess_drift
from monitor.config import Settings
from monitor.ledger.ledger import Ledger
from monitor.periods import DAY, to_micros
from monitor.sources.tables.read import read_tables

START = np.datetime64("2015-01-01", "us")
FIVE_YEARS, QUARTER = 1826, 92
ROWS = 1000  # a month, which fills each reservoir


def normal(rng, rows):
    return list(rng.normal(size=(10, rows)))


def mixed(rng, rows):
    """Correlated, skewed, counted, partly blank, rare and categorical features."""
    common = rng.normal(size=rows)
    return [
        *(common + 0.5 * rng.normal(size=(3, rows))),
        rng.lognormal(0, 2, rows),
        rng.poisson(0.5, rows),
        np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
        rng.random(rows) < 0.01,
        rng.choice(["north", "south", "east"], rows),
        np.char.add("ward ", rng.integers(0, 20, rows).astype(str)),
        np.char.add("code ", rng.zipf(1.3, rows).astype(str)),
    ]


def incidents(
    seed, *, draw=normal, monthly=ROWS, days=FIVE_YEARS, change=(181, 273), shift=0.0, shifted=3,
    cycle=0.0, scores=1, **settings,
):  # fmt: skip
    """The day of the change, and those on which each incident fired and resolved.

    The last feature has a yearly cycle of `cycle` sd. Each id has `scores` scores, 15 minutes apart.
    """
    rng = np.random.default_rng(seed)
    day = np.sort(rng.uniform(0, days, round(monthly * days / 30.44)))
    change = rng.uniform(*change)
    features = draw(rng, day.size)
    features[:shifted] = [column + shift * (day >= change) for column in features[:shifted]]
    if cycle:
        features[-1] = features[-1] + cycle * np.cos(2 * np.pi * (day / 365.25 + rng.random()))
    ids = np.repeat(np.arange(day.size), scores)
    day = day[ids] + np.arange(ids.size) % scores / 96
    table = {"time": START + (day * DAY).astype("m8[us]"), "probability": np.full(day.size, 0.5)}
    table |= {"id": ids} | {f"x{i}": column[ids] for i, column in enumerate(features)}
    settings = Settings(horizon="30d", **settings)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Ledger(Path(folder), settings, durable=False)) as ledger,
    ):
        ledger.append(read_tables(pa.table(table), None, settings, time.time()))
        ledger.advance()
        history = Assessor(ledger, settings, live=False).history(ledger.versions()[0])
        found = assess_drift(history)
    assert found.summary.features == len(features)
    return change, [(day_of(alert.fired_at), day_of(alert.resolved_at)) for alert in found.alerts]


def day_of(time):
    return np.inf if time is None else (to_micros(time) - START.astype(int)) / DAY


def main(streams):
    print("| Unchanged for five years | Streams | With an alert |\n|---|---|---|")
    for name, count, options in [
        ("10 normal features, 1,000 rows a month", streams, {}),
        ("The same at 100 rows a month", streams, {"monthly": 100}),
        ("10 mixed features, 1,000 rows a month", streams, {"draw": mixed}),
        ("The same with no effect threshold", streams, {"draw": mixed, "mmd_threshold": 1e-9}),
        ("50 ids a month, each with 48 scores and the same features", streams, {"monthly": 50, "scores": 48}),
        ("But for a shift of 0.01 sd in all features; a million rows", max(streams // 20, 1),
         {"monthly": 16_700, "shift": 0.01, "shifted": 10}),
    ]:  # fmt: skip
        fired = sum(bool(incidents(seed, **options)[1]) for seed in range(count))
        print(f"| {name} | {count} | {fired} |", flush=True)

    print("\n| A yearly cycle in 1 of 10 features | Streams | With an alert | With one after 18 months |")
    print("|---|---|---|---|")
    for name, options in [
        ("0.5 sd, 1,000 rows a month", {"cycle": 0.5}),
        ("2 sd, 1,000 rows a month", {"cycle": 2}),
        ("2 sd, 100 rows a month", {"cycle": 2, "monthly": 100}),
        ("2 sd, against a reference of a year", {"cycle": 2, "developed": "2016-01-01"}),
    ]:
        runs = [incidents(seed, **options)[1] for seed in range(streams)]
        late = sum(any(end > 548 for _, end in run) for run in runs)
        print(f"| {name} | {streams} | {sum(map(bool, runs))} | {late} |", flush=True)

    print("\n| 0.5 sd in 3 of 10 features | Streams | Within a quarter | Median days | One incident |")
    print("|---|---|---|---|---|")
    for name, options in [
        *((f"{monthly:,} rows a month", {"monthly": monthly}) for monthly in (ROWS, 200, 100)),
        (
            "1,000 rows a month, beside a known cycle of 2 sd",
            {"cycle": 2, "change": (730, 1095), "days": 1826},
        ),
    ]:
        runs = []
        for seed in range(streams):
            change, found = incidents(seed, **{"days": 1004, "shift": 0.5} | options)
            runs.append([start - change for start, end in found if end > change])
        first = np.array([run[0] if run else np.inf for run in runs])
        in_time, once = ((first > 0) & (first <= QUARTER)).sum(), sum(len(run) == 1 for run in runs)
        print(
            f"| {name} | {streams} | {in_time} | {np.median(first):.0f} | {once} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
