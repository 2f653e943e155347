"""The daemon's routes and commands, a week's backlog, and the Python API, each at two sizes.

python -m benchmarks.calls [routes|backlog|api]...
"""

import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import monitor
from benchmarks.daemon import DEFAULTS, seconds_for
from benchmarks.kafka import from_kafka
from benchmarks.kafka_events import messages, publish
from benchmarks.simulated import save, scores
from benchmarks.tables import table
from tests.support.broker import Broker
from tests.support.product import Daemon

ROUTES = [
    "/healthz",
    "/metrics",
    "/v1/assessment",
    "/v1/alerts",
    "/v1/recalibration?model=m0",
    "/",
    "/model?model=m0",
]


def routes(scale):
    """Each model has 100,000 rows over 10 years, in 5 segments."""
    with Daemon("--horizon", "30d", env=DEFAULTS) as daemon:

        def command(*words):
            return seconds_for(lambda: daemon.cli(*words, check=True))

        def get(path):
            assert daemon.request(path)[0] == 200

        file = save(scores(200_000 * scale, models=2 * scale, segments=5), daemon.folder / "history.parquet")
        yield "`load`", command("load", file, "--segment", "site")
        for path in ROUTES:
            yield f"The first `GET {path.partition('?')[0]}`", seconds_for(lambda path=path: get(path))
        yield "`status`", command("status")
        yield "`recalibrate`", command("recalibrate", "--model", "m0", "--json")
        yield "`retire`", command("retire", "--model", "m1")
        yield "`backup`", command("backup", daemon.folder / "backup")
        daemon.terminate()
        yield "`restore`", command("restore", daemon.folder / "backup")


def backlog(scale):
    predictions = 300_000 * scale
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        publish(broker.address, messages(predictions, days=7))
        yield (
            "A week's backlog, with `fast`",
            from_kafka(broker.address, "confluent-kafka", predictions)[0][0],
        )


def api(scale):
    rows = scores(100_000 * scale)
    y, p = rows["outcome"].to_numpy(), rows["probability"].to_numpy()
    sample = np.random.default_rng(0).normal(size=(2, 1000, 10 * scale))
    assessment = monitor.assess(rows)
    mend = assessment.models[0].recalibration.map

    def one_by_one(update, *columns):
        for row in zip(*(column[: len(column) // 10].tolist() for column in columns), strict=True):
            update(*row)

    calls = {
        "`assess`": lambda: monitor.assess(rows),
        "`to_html`": assessment.to_html,
        "`ece`": lambda: monitor.ece(y, p),
        "`calibration`": lambda: monitor.calibration(y, p),
        "`RecalibrationMap.apply`": lambda: mend.apply(p),
        "`ECE.update`, a tenth of the rows": lambda: one_by_one(monitor.ECE().update, y, p),
        "`PageRule.update`, a tenth of the rows": lambda: one_by_one(monitor.PageRule().update, y - p),
        "`mmd_test`, 10 or 100 features": lambda: monitor.mmd_test(*sample),
        "`fit_decay`, 40 or 400 strata": lambda: monitor.fit_decay(np.arange(40 * scale), p[: 40 * scale]),
    }
    for name, call in calls.items():
        yield name, statistics.median(seconds_for(call) for _ in range(3))


def shown(seconds):
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def main(*names):
    rows = []
    for work in (globals()[name] for name in names or ("routes", "backlog", "api")):
        small, large = dict(work(1)), dict(work(10))
        rows += [[name, shown(small[name]), shown(large[name])] for name in small]
    print(table(["Call", "Smaller", "Ten times that"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
