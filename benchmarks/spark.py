"""Both modes on Spark, beside the single process, at two sizes.

    python -m benchmarks.spark [--predictions N] [--only backfill|live|held]

It starts Kafka and two executors on loopback, and reads /proc, so it needs Linux. A rate is that of the
events which the larger run adds, over the CPU time which it adds, so starting Java is left out.
"""

import argparse
import contextlib
import http.server
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.kafka_events import messages, publish
from benchmarks.tables import table
from monitor.config import Settings
from monitor.ledger.settling.queries.scan import FindNewestOutcomes, ScanNewRows
from monitor.sources.tables.read import read_tables
from monitor.spark.live.shard import Shard
from monitor.spark.tasks import (
    TaskPlan,
    ingest_task,
    ledger_state,
    merge_summaries,
    scratch_store,
    store_summary,
)
from tests.spark.cluster import ENVIRONMENT, TWO_EXECUTORS, Submitted, descendants
from tests.support.broker import Broker
from tests.support.product import COMMAND, Daemon, eventually

START, DAYS = np.datetime64("2023-01-01T00:00:00"), 10
GROWTH = 5
BACKFILL_GROWTH = 4  # files are quicker to make and to read than topics, so they are this much larger


class Run(NamedTuple):
    events: int
    cpu_seconds: float
    python_mb: float
    java_mb: float | None
    delivered_bytes: int | None
    positives: int


class Meter:
    """Samples some processes and all below them: CPU seconds, and the peak memory of the driver's two."""

    def __init__(self, *pids):
        self._pids, self._cpu, self._peaks = pids, {}, {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._watch)

    def _watch(self):
        while not self._stop.wait(0.25):
            for pid in [*self._pids, *(each for root in self._pids for each in descendants(root))]:
                with contextlib.suppress(OSError, TypeError):  # it has just ended
                    stat, status, command = (
                        Path(f"/proc/{pid}/{name}").read_text() for name in ("stat", "status", "cmdline")
                    )
                    self._cpu[pid] = sum(map(int, stat.rpartition(")")[2].split()[11:13]))
                    role = "java" if "SparkSubmit" in command else "python"
                    if role == "java" or re.search(r"cdi-monitor\0replay|spark-job", command):
                        self._peaks[role] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    def run(self, events, strata, delivered=None):
        assert sum(stratum["n"] for stratum in strata) == events // 2
        seconds = sum(self._cpu.values()) / os.sysconf("SC_CLK_TCK")
        positives = sum(stratum["events"] for stratum in strata)
        return Run(events, seconds, self._peaks.get("python"), self._peaks.get("java"), delivered, positives)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()


def tables(rows, first=0, start=START):
    """Predictions with ten features, and their outcomes."""
    rng = np.random.default_rng(first)
    ids = pa.array(np.arange(first, first + rows)).cast(pa.string())
    times = start + np.sort(rng.integers(DAYS * 86400, size=rows))
    scores = rng.beta(2, 8, rows).round(5)
    features = {f"feature{n}": rng.normal(size=rows).round(3) for n in range(10)}
    outcomes = {"id": ids, "time": times + 86400, "outcome": (rng.random(rows) < scores).astype(np.int8)}
    return pa.table({"id": ids, "time": times, "probability": scores, **features}), pa.table(outcomes)


def backfill(rows, folder):
    files = folder / "scores.parquet", folder / "outcomes.parquet"
    for events, file in zip(tables(rows), files, strict=True):
        pq.write_table(events, file, row_group_size=250_000)
    command = [COMMAND, "replay", files[0], "--outcomes", files[1], "--json"]
    for name, flags in (("replay", []), ("replay --spark", ["--spark", TWO_EXECUTORS])):
        process = subprocess.Popen([*command, *flags], stdout=subprocess.PIPE, env=os.environ | ENVIRONMENT)
        with Meter(process.pid) as meter:
            said, _ = process.communicate()
        yield name, meter.run(2 * rows, json.loads(said)["models"][0]["strata"])


@contextlib.contextmanager
def counting(daemon):
    """A proxy before the daemon: its address, and the sizes of the job's calls."""
    sizes = []

    class Forward(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            length = self.headers["Content-Length"]
            body = self.rfile.read(int(length))
            status, answer = daemon.request(self.path, body, {"Content-Type": "application/json"})
            sizes.append(len(body))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer.encode())

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", sizes
        server.shutdown()


def live(rows, folder):
    def settled(daemon):
        time.sleep(0.5)
        strata = [each for model in daemon.assessment().get("models", ()) for each in model["strata"]]
        return sum(each["n"] or 0 for each in strata) == rows and strata

    with Broker(folder) as broker:
        publish(broker.address, messages(rows, DAYS))
        config = f'horizon = "30d"\n[kafka]\nbrokers = "{broker.address}"\nclient = "confluent-kafka"\n'
        pace = {"CDI_ASSESS_EVERY": "1s"}
        with Daemon(config=config, env=pace) as daemon, Meter(daemon.process.pid) as meter:
            strata = eventually(lambda: settled(daemon), 3600)
        yield "run", meter.run(2 * rows, strata)
        config += f'[spark]\nfolder = "{folder}/job"\nshards = 2'
        with (
            Daemon(config=config, env=pace) as daemon,
            counting(daemon) as (url, sizes),
            Submitted(daemon, url=url) as job,
            Meter(job.process.pid, daemon.process.pid) as meter,
        ):
            strata = eventually(lambda: settled(daemon), 3600)
        yield "run, fed by Spark", meter.run(2 * rows, strata, sum(sizes))


def held(rows, folder):
    """What a small micro-batch costs a shard that holds so many predictions, and the shard's bytes."""
    settings, later = Settings(horizon="30d"), START + (DAYS + 1) * 86400
    with scratch_store(settings, {}) as ledger:
        for batch, events in enumerate([tables(rows), tables(20_000, rows, later)]):
            before = TaskPlan(settings, ledger_state(ledger, settings), 1, "key", time.time())
            *shuffled, last = ingest_task(before, 0, read_tables(*events, settings, before.now))
            Shard(folder, 0, before).add(shuffled)
            store_summary(ledger, settings, merge_summaries(before, [last])[0], "job", batch, before.now)
        after = ledger_state(ledger, settings)
    shard, span = (
        Shard(folder, 0, TaskPlan(settings, after, 1, "key", before.now)),
        (before.ledger.seq, after.seq),
    )
    clock = int(later.astype("M8[us]").astype(np.int64))
    began = time.process_time()
    shard.execute(ScanNewRows(*span, latest=clock))
    shard.execute(FindNewestOutcomes(*span, oldest=clock, present=int(before.now * 1e6)))
    return time.process_time() - began, sum(file.stat().st_size for file in folder.rglob("*.parquet"))


def _in_folder(work, rows):
    with tempfile.TemporaryDirectory() as folder:
        return list(work(rows, Path(folder)))


def compare(work, rows):
    small, large = (dict(_in_folder(work, size)) for size in (rows, GROWTH * rows))
    assert all(len({run.positives for run in runs.values()}) == 1 for runs in (small, large)), (
        "the joins differ"
    )
    for name, runs in ((name, (small[name], large[name])) for name in small):

        def both(field, scale=1, digits=0, runs=runs):
            values = [getattr(run, field) for run in runs]
            return "" if None in values else ", ".join(f"{value / scale:,.{digits}f}" for value in values)

        rate = (runs[1].events - runs[0].events) / (runs[1].cpu_seconds - runs[0].cpu_seconds)
        measures = both("python_mb"), both("java_mb"), both("delivered_bytes", 1000)
        yield [f"`{name}`", both("events", 1e6, 1), both("cpu_seconds"), f"{round(rate, -3):,.0f}", *measures]


def main(rows, only):
    sizes = {"backfill": (backfill, BACKFILL_GROWTH * rows), "live": (live, rows)}
    lines = [line for name, case in sizes.items() if only in (None, name) for line in compare(*case)]
    heads = ["Command", "Million events", "CPU seconds", "Events a CPU second"]
    if lines:
        print(table([*heads, "Driver's Python, MB", "Driver's Java, MB", "Delivered, kB"], lines))
    if only in (None, "held"):
        few, many = BACKFILL_GROWTH * rows, BACKFILL_GROWTH * GROWTH * rows
        (less, _), (more, size) = (_in_folder(held, count) for count in (few, many))
        print(
            f"\nAn event that a shard holds takes {size / (2 * many):.0f} bytes, "
            f"and adds {(more - less) / (2 * (many - few)) * 1e9:.0f} ns of CPU to each micro-batch."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--predictions", type=int, default=250_000, help="in the smaller live run")
    parser.add_argument("--only", choices=["backfill", "live", "held"])
    arguments = parser.parse_args()
    main(arguments.predictions, arguments.only)
