"""The running daemon: HTTP ingest, many pending rows, a large fleet, and rest.

python -m benchmarks.daemon [pending|single|fleet|idle]...
"""

import json
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.peers import cpu_seconds, resident_megabytes
from benchmarks.simulated import START, bodies, save, scores
from benchmarks.tables import table
from tests.support.product import Daemon, eventually

DEFAULTS = {"CDI_ASSESS_EVERY": "1s"}
BATCH = 20_000


def post_all(daemon, requests, connections=2):
    """Events a second."""

    def post(request):
        return json.loads(daemon.request(f"/v1/{request[0]}", request[1])[1])["accepted"]

    began = time.perf_counter()
    with ThreadPoolExecutor(connections) as pool:
        return sum(pool.map(post, requests)) / (time.perf_counter() - began)


def seconds_for(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def pending():
    """Each million is a day's traffic, with outcomes for the day before, and nothing matures."""
    rates = {}
    with Daemon("--horizon", "30d", env=DEFAULTS) as daemon:
        earlier = []
        for day in range(11):
            rows = scores(1_000_000, days=1, first_day=day, seed=day)
            pairs = zip(bodies(rows, BATCH), earlier or [b""] * 50, strict=True)
            requests = [
                each for pair in pairs for each in zip(("predictions", "outcomes"), pair, strict=True)
            ]
            rates[day], earlier = post_all(daemon, requests), bodies(rows, BATCH, outcomes=True)
        eventually(lambda: daemon.assessment()["models"][0]["pending"] == 11_000_000)
        peak = resident_megabytes(daemon.process, "VmHWM")
    yield "HTTP ingest with 1 million pending", f"{round(rates[1], -3):,.0f} events a second"
    yield (
        "With 10 million pending",
        f"{round(rates[10], -3):,.0f}, or {rates[10] / rates[1]:.0%}; peak {peak:.0f} MB",
    )


def single():
    posts = [("predictions", body) for body in bodies(scores(10_000, days=1), 1)]
    with Daemon("--horizon", "30d", env=DEFAULTS) as daemon:
        many, alone = post_all(daemon, posts[200:], 100), post_all(daemon, posts[:200], 1)
    yield (
        "Posts of one event",
        f"{1000 / alone:.0f} ms each; {round(many, -1):,.0f} a second on 100 connections",
    )


def fleet(models=200, rows_a_day=10):
    days, shape = 3652, {"models": models, "segments": 10}
    with Daemon("--horizon", "30d", "--set", "min_events=20", env=DEFAULTS) as daemon:
        file = save(scores(models * days * rows_a_day, days=days, **shape), daemon.folder / "history.parquet")
        loading = seconds_for(lambda: daemon.cli("load", file, "--segment", "site", check=True))
        yield (
            f"Loading {models} models, 10 years, 10 segments",
            f"{loading:.0f} s for {models * days * rows_a_day:,} rows",
        )
        daemon.terminate()

        began = time.perf_counter()
        daemon.start()
        ready = time.perf_counter() - began
        eventually(lambda: daemon.request("/metrics")[0] == 200, 3600)
        yield "Their restart", f"ready in {ready:.1f} s; first metrics in {time.perf_counter() - began:.1f} s"
        scrapes = [seconds_for(daemon.metrics) for _ in range(30) if not time.sleep(0.2)]
        series = daemon.metrics().count("\ncdi_")
        yield "Their scrape", f"median {statistics.median(scrapes) * 1000:.0f} ms for {series:,} series"

        def settled_through():
            lines = daemon.metrics().splitlines()
            return [
                float(line.split()[-1])
                for line in lines
                if line.startswith("cdi_clock") and "settled" in line
            ]

        def next_tick(day, names):
            before = settled_through()
            beats = [
                {"model": f"m{number}", "time": f"{START + np.timedelta64(day, 'D')}"} for number in names
            ]
            daemon.post("outcomes", beats)
            eventually(
                lambda: sum(a < b for a, b in zip(before, settled_through(), strict=True)) == len(names), 3600
            )

        yield (
            "A new tick of one model",
            f"on /metrics in {seconds_for(lambda: next_tick(days + 1, [0])):.1f} s",
        )
        waits, done = [], threading.Event()

        def keep_posting():
            while not done.wait(0.2):
                waits.append(
                    seconds_for(
                        lambda: daemon.post("outcomes", [{"id": "x", "time": "2020-01-01", "outcome": 0}])
                    )
                )

        with ThreadPoolExecutor(1) as pool:
            pool.submit(keep_posting)
            taken = seconds_for(lambda: next_tick(days + 2, range(models)))
            done.set()
        yield (
            "A new tick of all at once",
            f"on /metrics in {taken:.1f} s; the slowest post meanwhile {max(waits):.2f} s",
        )
        yield "Their memory", f"{resident_megabytes(daemon.process):.0f} MB"


def idle(seconds=30):
    with Daemon("--horizon", "30d", env=DEFAULTS) as daemon:
        daemon.cli(
            "load", save(scores(200_000, days=1826, models=3), daemon.folder / "history.csv"), check=True
        )
        time.sleep(15)
        before = cpu_seconds(daemon.process)
        for _ in range(seconds // 15):
            daemon.metrics()
            time.sleep(15)
        share = (cpu_seconds(daemon.process) - before) / seconds
        yield (
            "Idle, after loading 3 models of 5 years",
            f"{resident_megabytes(daemon.process):.0f} MB, {share:.1%} of a core",
        )


def main(*names):
    print(
        table(
            ["Work", "Result"],
            [row for name in names or ("pending", "single", "fleet", "idle") for row in globals()[name]()],
        )
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
