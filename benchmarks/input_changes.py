"""How often SuddenInputChange fires falsely, and how soon it fires rightly, on simulated streams.

    python -m benchmarks.input_changes [SOUND_STREAMS BROKEN_STREAMS]

Every stream goes through the ledger and the assessment of inputs, with default settings.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.tables import table
from monitor.assessment.assessor import Assessor
from monitor.assessment.input_changes.assess import assess_input_changes
from monitor.config import Settings
from monitor.ledger.ledger import Ledger
from monitor.periods import DAY, to_micros
from monitor.sources.tables.read import read_tables

START = np.datetime64("2015-01-01", "us")
BREAKS = {
    "A constant score": lambda sound: {"probability": 0.27},
    "A reversed score": lambda sound: {"probability": 1 - sound["probability"]},
    "A unit 100 times smaller": lambda sound: {"dose": 100 * sound["dose"]},
    "Fahrenheit turned to Celsius": lambda sound: {"fever": (sound["fever"] - 32) / 1.8},
    "Zeros in place of values": lambda sound: {"dose": 0},
    "Blanks in place of values": lambda sound: {"dose": np.nan},
    "Recoded categories": lambda sound: {"ward": np.char.upper(sound["ward"])},
    "Miles turned to kilometres": lambda sound: {"distance": 1.609 * sound["distance"]},
}
SEED = 1000
TRAFFIC = {20: 200, 300: 90, 3000: 30, 60_000: 11}  # predictions a day, and the days before a break


def stream(rng, days, per_day, scores=1):
    """Each prediction's day, and its columns. Traffic and inputs move with nights, weekends and seasons.

    Each id has `scores` scores, an hour apart and with the same features.
    """
    day = rng.uniform(0, days, round(2 * days * per_day / scores))
    day = np.sort(day[rng.random(day.size) < 0.5 - 0.3 * np.cos(2 * np.pi * day)])
    night, weekend, rows = abs(day % 1 - 0.5) > 0.25, day % 7 >= 5, day.size
    winter = np.cos(2 * np.pi * (day / 365.25 + rng.random()))
    columns = {
        "id": np.arange(rows),
        "probability": expit(rng.normal(-1.2 + 0.4 * weekend + 0.4 * night + 0.2 * winter, 1.1)),
        "dose": rng.gamma(4, size=rows) + weekend,
        "fever": rng.normal(98.6 + 0.5 * winter, 1).round(1),
        "distance": rng.lognormal(2, 0.8, rows),
        "ward": rng.choice(["north", "south", "east"], rows),
        "code": np.char.add("code ", rng.zipf(1.3, rows).astype(str)),
        "elective": rng.random(rows) < np.where(weekend | night, 0.05, 0.6),
        "is_weekend": weekend,
        "lab": np.where(rng.random(rows) < 0.2 + 0.4 * night, np.nan, rng.normal(size=rows)),
        "weather": 10 * winter + rng.normal(0, 3, int(days) + 1)[day.astype(int)] + rng.normal(0, 2, rows),
    }
    case = np.repeat(np.arange(rows), scores)
    return day[case] + np.arange(case.size) % scores / 24, {
        name: each[case] for name, each in columns.items()
    }


def fired(day, columns):
    """The days on which the stream's incidents fired."""
    settings, rows = (
        Settings(horizon="30d"),
        pa.table({"time": START + (day * DAY).astype("m8[us]"), **columns}),
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Ledger(Path(folder), settings, durable=False)) as ledger,
    ):
        ledger.append(read_tables(rows, None, settings, time.time()))
        ledger.advance()
        history = Assessor(ledger, settings, live=False).history(ledger.versions()[0])
        return [
            (to_micros(each.fired_at) - START.astype(int)) / DAY
            for each in assess_input_changes(history).alerts
        ]


def false_alerts(streams):
    for per_day, days, scores in (
        (20, 1096, 1),
        (300, 1096, 1),
        (300, 1096, 24),
        (3000, 120, 1),
        (60_000, 21, 1),
    ):
        found = [
            fired(*stream(np.random.default_rng([SEED, seed]), days, per_day, scores))
            for seed in range(streams)
        ]
        yield f"{per_day:,}", scores, f"{days:,}", streams, sum(map(len, found))


def delay_hours(seed, per_day, fault):
    """From a break at a random moment to its incident. NaN unless there is exactly one."""
    rng = np.random.default_rng(seed)
    broken = TRAFFIC[per_day] + rng.uniform(0, 7 if per_day < 10_000 else 1)
    day, sound = stream(rng, broken + max(2.1, 200 / per_day), per_day)
    changed = {name: np.where(day >= broken, each, sound[name]) for name, each in fault(sound).items()}
    days = fired(day, sound | changed)
    return 24 * (days[0] - broken) if len(days) == 1 and days[0] > broken else np.nan


def delays(streams):
    for number, (name, fault) in enumerate(BREAKS.items()):
        cells = []
        for per_day in TRAFFIC:
            hours = np.array([delay_hours([SEED, number, seed], per_day, fault) for seed in range(streams)])
            found = hours[hours > 0]
            cells.append(f"{len(found)}: {np.median(found):.1f}, {found.max():.1f}" if len(found) else "0")
        yield name, *cells


if __name__ == "__main__":
    sound, count = map(int, sys.argv[1:] or (6, 3))
    print(
        table(
            ["Predictions a day", "Scores for each id", "Days", "Streams", "Incidents"], false_alerts(sound)
        )
    )
    print(f"\nOf {count} streams, those with one incident: the median and the longest delay in hours.\n")
    print(table(["Break", *(f"{each:,} a day" for each in TRAFFIC)], delays(count)))
