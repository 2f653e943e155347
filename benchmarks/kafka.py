"""From real Kafka to settled tallies, beside a bare poll loop and Quix Streams.

    python -m benchmarks.kafka [--predictions N]

It starts a broker on loopback, and each reader takes the same backlog in a process of its own.
Quix Streams is installed under .cache/ on first use.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.daemon import BATCH, DEFAULTS, post_all
from benchmarks.kafka_events import messages, publish, requests
from benchmarks.peers import ROOT, python_with
from benchmarks.tables import table
from tests.support.broker import Broker
from tests.support.product import Daemon, eventually

QUIX = "3.28.1"


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float


def run_peer(python, module, *arguments):
    """Its cost, and whatever else it printed."""
    command = [python, "-m", module, *map(str, arguments)]
    said = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True, timeout=3600).stdout
    wall, cpu, *rest = map(float, said.split())
    return Cost(wall, cpu), rest


def from_kafka(address, client, predictions):
    return run_daemon(predictions, {"CDI_KAFKA__BROKERS": address, "CDI_KAFKA__CLIENT": client})


def run_daemon(predictions, environment, posts=()):
    """The cost from readiness to an assessment that holds every prediction, and the events that it found."""

    def settled_strata():
        strata = [stratum for model in daemon.assessment().get("models", ()) for stratum in model["strata"]]
        return sum(stratum["n"] or 0 for stratum in strata) == predictions and strata

    before = _cpu_of_children()
    with Daemon("--horizon", "30d", env=DEFAULTS | environment) as daemon:
        began = time.perf_counter()
        post_all(daemon, posts)
        strata = eventually(settled_strata, seconds=3600)
        wall = time.perf_counter() - began
    return Cost(wall, _cpu_of_children() - before), sum(stratum["events"] for stratum in strata)


def _cpu_of_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(predictions):
    python, sent = python_with(f"quixstreams=={QUIX}"), list(messages(predictions))
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        publish(broker.address, sent)
        quix, (expected,) = run_peer(python, "benchmarks.kafka_quix", broker.address, predictions)
        bare, _ = run_peer(sys.executable, "benchmarks.kafka_bare", broker.address, 2 * predictions)
        costs = {f"Quix Streams {QUIX}, join and bins": quix, "kafka-python, bare poll loop": bare}
        ours = {
            f"cdi-monitor with {client}": from_kafka(broker.address, client, predictions)
            for client in ("kafka-python", "confluent-kafka")
        }
    ours["cdi-monitor, posted over HTTP"] = run_daemon(predictions, {}, list(requests(sent, BATCH)))
    for name, (cost, found) in ours.items():
        costs[name] = cost
        if found != expected:
            sys.exit(f"The joins disagree: {found} events in {name}, {expected:.0f} in Quix Streams")
    size = sum(len(prediction) for _, prediction, _ in sent) / predictions
    print(f"{predictions:,} simulated predictions of {size:.0f} bytes, and their outcomes.\n")
    rows = [
        [
            name,
            f"{round(2 * predictions / cost.wall_seconds, -3):,.0f}",
            f"{quix.wall_seconds / cost.wall_seconds:.1f}",
            f"{bare.wall_seconds / cost.wall_seconds:.0%}",
            f"{cost.cpu_seconds:.1f}",
        ]
        for name, cost in costs.items()
    ]
    print(table(["Reader", "Events a second", "Times Quix", "Of the bare loop", "CPU seconds"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--predictions", type=int, default=750_000)
    main(parser.parse_args().predictions)
