"""Commands on inputs of other shapes, each at one size and at ten times that: cost must grow no faster.

python -m benchmarks.sizes
"""

import tempfile
from pathlib import Path

import pyarrow as pa

from benchmarks.peers import measured
from benchmarks.simulated import save, scores
from benchmarks.tables import table
from tests.support.product import COMMAND


def _one_id(rows):
    return scores(rows).set_column(0, "id", pa.repeat(7, rows))


# What it is, its smaller size, the table of a size, and the command's other words.
SHAPES = [
    ("`replay`, a small file: rows", 1000, lambda n: scores(n, days=365), ["replay"]),
    ("`replay`: rows", 500_000, scores, ["replay", "--json"]),
    ("`replay`, no ids: rows", 100_000, lambda n: scores(n).drop_columns("id"), ["replay", "--json"]),
    ("`replay`, one busy id: rows", 100_000, _one_id, ["replay", "--json", "--horizon", "30d"]),
    ("`replay`, 1% events: rows", 100_000, lambda n: scores(n, mean_logit=-5.2), ["replay", "--json"]),
    ("`replay`, 50,000 rows: features", 20, lambda n: scores(50_000, days=730, features=n), ["replay"]),
    ("`replay`, tiny models: models", 20, lambda n: scores(100 * n, days=180, models=n), ["replay"]),
    (
        "`replay`, 5-minute ticks: days",
        10,
        lambda n: scores(5000 * n, days=n),
        ["replay", "--horizon", "1h", "--stratum", "day"],
    ),
    ("`replay --html`: rows", 100_000, scores, ["replay", "--html", "{folder}/report.html"]),
    ("`recalibrate`: rows", 100_000, scores, ["recalibrate", "--json"]),
    ("`check`: rows", 100_000, scores, ["check"]),
]


def main():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, size, make, (command, *words) in SHAPES:
            cells = [name]
            for count in (size, 10 * size):
                file = save(make(count), Path(folder) / "input.csv")
                run = measured(COMMAND, command, file, *(word.format(folder=folder) for word in words))
                cells.append(f"{count:,}: {run.seconds:.1f} s, {run.megabytes:.0f} MB")
            rows.append(cells)
    print(table(["Command, and what grows", "Smaller", "Ten times that"], rows))
    print(f"\n`cdi-monitor --help` takes {measured(COMMAND, '--help').seconds:.2f} s.")


if __name__ == "__main__":
    main()
