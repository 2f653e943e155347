"""A whole `replay` of a million rows, 10 features and 40 quarters, beside NannyML and Evidently.

python -m benchmarks.replay
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.peers import measured, python_with
from benchmarks.simulated import save, scores
from benchmarks.tables import table
from tests.support.product import COMMAND

NANNYML, EVIDENTLY = "nannyml==0.13.1", "evidently==0.7.23"
QUARTERS = 40
NO_TELEMETRY = {"NML_DISABLE_USAGE_LOGGING": "1", "DO_NOT_TRACK": "1"}


def main():
    peers = {
        f"{NANNYML}: AUC and KS": ("nannyml", python_with(NANNYML, "statsmodels"), 3),
        f"{EVIDENTLY}: KS": ("evidently", python_with(EVIDENTLY, "pandas<3"), 1),
        "DuckDB: read and bin, the limit": ("duckdb", sys.executable, 3),
    }
    with tempfile.TemporaryDirectory() as folder:
        file = save(scores(1_000_000), Path(folder) / "scores.csv")
        ours = sorted(measured(COMMAND, "replay", file, "--json") for _ in range(3))[1]
        assert len(json.loads(ours.output)["models"][0]["strata"]) == QUARTERS
        runs = {"cdi-monitor: the whole assessment": ours}
        for name, (tool, python, repeats) in peers.items():
            command = python, "-m", "benchmarks.replay_peers", tool, file
            runs[name] = run = sorted(measured(*command, env=NO_TELEMETRY) for _ in range(repeats))[
                repeats // 2
            ]
            assert int(run.output.split()[-1]) == QUARTERS
    rows = [
        [
            name.replace("==", " "),
            f"{run.seconds:.1f}",
            f"{run.megabytes:,.0f}",
            f"{run.seconds / ours.seconds:.2g}",
        ]
        for name, run in runs.items()
    ]
    print(table(["Tool", "Seconds", "Peak MB", "Times ours"], rows))


if __name__ == "__main__":
    main()
