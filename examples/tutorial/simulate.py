"""Write two tables of simulated hospital discharges. No real patient is behind any row.

The model is calibrated throughout scores.csv. In later.csv, from 1 September 2024 on, the odds of
readmission are only 40% of what the model says.
"""

import csv
import math
import random
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

DISCHARGES_A_DAY = 60
FAULT_BEGINS = date(2024, 9, 1)
COLUMNS = ("id", "time", "model", "version", "probability", "outcome", "age", "nights")


def discharges(first: date, last: date, rng: random.Random) -> Iterator[tuple[object, ...]]:
    for days in range((last - first).days + 1):
        day = first + timedelta(days)
        for number in range(DISCHARGES_A_DAY):
            age, nights = round(rng.triangular(30, 100, 65)), 1 + int(rng.expovariate(1 / 4))
            odds = math.exp(-1.9 + 0.05 * (age - 65) + 0.15 * nights)
            true_odds = 0.4 * odds if day >= FAULT_BEGINS else odds
            readmitted = rng.random() < true_odds / (1 + true_odds)
            score = f"{odds / (1 + odds):.3f}"
            yield f"stay-{day:%y%m%d}-{number}", day, "readmission", 1, score, int(readmitted), age, nights


def main() -> None:
    rng = random.Random(1)
    tables = {
        "scores.csv": discharges(date(2023, 7, 1), date(2024, 6, 30), rng),
        "later.csv": discharges(date(2024, 7, 1), date(2024, 12, 31), rng),
    }
    for name, rows in tables.items():
        with Path(name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([COLUMNS, *rows])
        print("Wrote", name)


if __name__ == "__main__":
    main()
