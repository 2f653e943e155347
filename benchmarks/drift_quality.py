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
from monitor.assessment.drift import assess_drift
from monitor.config import Settings
from monitor.ledger.ledger import Ledger
from monitor.periods import DAY, micros
from monitor.sources.files import read_tables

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


def delays(seed, *, draw=normal, monthly=ROWS, days=FIVE_YEARS, shift=0.0, shifted=3, **settings):
    """Days from the change, which falls at random in the third quarter, to each incident."""
    rng = np.random.default_rng(seed)
    day = np.sort(rng.uniform(0, days, round(monthly * days / 30.44)))
    change = rng.uniform(181, 273)
    features = draw(rng, day.size)
    features[:shifted] = [column + shift * (day >= change) for column in features[:shifted]]
    table = {"time": START + (day * DAY).astype("m8[us]"), "probability": np.full(day.size, 0.5)}
    table |= {"id": np.arange(day.size)} | {f"x{i}": column for i, column in enumerate(features)}
    settings = Settings(horizon="30d", **settings)
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Ledger(Path(folder), settings, durable=False)) as ledger,
    ):
        ledger.append(read_tables(pa.table(table), None, settings, time.time()))
        ledger.advance()
        history = Assessor(ledger, settings, live=False).history(ledger.versions()[0])
        found = assess_drift(history, None)
    assert found.summary.features == len(features)
    return [(micros(alert.fired_at) - START.astype(int)) / DAY - change for alert in found.alerts]


def main(streams):
    print("| Unchanged for five years | Streams | With an alert |\n|---|---|---|")
    for name, count, options in [
        ("10 normal features, 1,000 rows a month", streams, {}),
        ("The same at 100 rows a month", streams, {"monthly": 100}),
        ("10 mixed features, 1,000 rows a month", streams, {"draw": mixed}),
        ("The same with no effect threshold", streams, {"draw": mixed, "mmd_threshold": 1e-9}),
        ("But for a shift of 0.01 sd in all features; a million rows", max(streams // 20, 1),
         {"monthly": 16_700, "shift": 0.01, "shifted": 10}),
    ]:  # fmt: skip
        fired = sum(bool(delays(seed, **options)) for seed in range(count))
        print(f"| {name} | {count} | {fired} |", flush=True)

    print("\n| 0.5 sd in 3 of 10 features | Streams | Within a quarter | Median days | One incident |")
    print("|---|---|---|---|---|")
    for monthly in (ROWS, 200, 100):
        runs = [delays(seed, monthly=monthly, days=1004, shift=0.5) for seed in range(streams)]
        first = np.array([run[0] if run else np.inf for run in runs])
        in_time, once = ((first > 0) & (first <= QUARTER)).sum(), sum(len(run) == 1 for run in runs)
        print(
            f"| {monthly:,} rows a month | {streams} | {in_time} | {np.median(first):.0f} | {once} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
