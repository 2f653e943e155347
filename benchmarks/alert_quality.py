"""False pages and delays of the page rule and of its peers, on simulated streams. Prints Markdown tables.

python -m benchmarks.alert_quality [--streams 200] [--seed 1000]
"""

import argparse
import functools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from benchmarks import alert_peers as peers
from benchmarks import alert_streams as streams
from benchmarks.alert_streams import Stream
from monitor.periods import DAY
from monitor.stats.follow_up.early_rule import PAGE_SHARE
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.stats.sequential.page_rule import Evidence, Rule
from monitor.util.arrays import Floats

Detector = Callable[[BinnedTicks], float]
SHORT_TICKS, LONG_TICKS, YEAR_TICKS = 500, 5000, 365  # 100,000 and 1,000,000 labels at 200 a day


def first_page(labels: BinnedTicks, rule: Rule) -> float:
    evidence = Evidence()
    for first in range(0, len(labels.start), 128):
        if changes := rule.update(evidence, labels.take(slice(first, first + 128))):
            return changes[0].at / DAY
    return np.inf


def draws(stream: Stream, ticks: int, count: int, seed: int) -> Iterator[BinnedTicks]:
    for copy in range(count):
        yield stream.draw(ticks, np.random.default_rng([seed, zlib.crc32(repr(stream).encode()), copy]))


def page_ticks(detectors: Mapping[str, Detector], drawn: Iterable[BinnedTicks]) -> Floats:
    """A row for each detector and a column for each stream."""
    return np.array([[detect(labels) for detect in detectors.values()] for labels in drawn]).T


def tuned(peer: peers.Peer, low: float, high: float, quiet: list[BinnedTicks]) -> Detector:
    """The peer at the strictness that pages 5% of the quiet streams."""
    for _ in range(9):
        middle = (low + high) / 2
        paged = np.mean([peer(labels, middle) < np.inf for labels in quiet])
        low, high = (middle, high) if paged > 0.05 else (low, middle)
    return lambda labels: peer(labels, high)


def limit_for(stream: Stream, count: int, seed: int) -> Detector:
    """Tuned to page 5% of streams at the edge of tolerance in 500 days."""
    edge = peers.at_tolerance(stream.after)
    nulls = draws(Stream(edge, edge, stream.rows), SHORT_TICKS, 2 * count, seed)
    threshold = np.quantile([peers.limit_scores(labels, stream.after, edge).max() for labels in nulls], 0.95)
    return lambda labels: peers.limit(labels, stream.after, edge, float(threshold))


def delay(ticks: Floats, stream: Stream, unit: int) -> str:
    """The median, among streams that had not paged before the fault, and the share that never did."""
    delays = (ticks[ticks > stream.change] - stream.change) * unit
    if not len(delays):
        return "all early"
    missed = np.mean(delays == np.inf)
    if missed >= 0.5:
        return f"{missed:.0%} missed"
    return f"{np.median(delays):,.0f}" + (f" ({missed:.1%} missed)" if missed else "")


def table(title: str, columns: Iterable[str], rows: Mapping[str, Iterable[str]]) -> None:
    header = [title, *columns]
    lines = [header, ["---"] * len(header), *([name, *cells] for name, cells in rows.items())]
    print(*(f"| {' | '.join(line)} |" for line in lines), "", sep="\n", flush=True)


def shares(ticks: Floats, within: int) -> list[str]:
    return [f"{share:.1%}" for share in (ticks <= within).mean(axis=1)]


def main(count: int, seed: int) -> None:
    training = [
        labels for stream in streams.QUIET.values() for labels in draws(stream, SHORT_TICKS, 40, seed + 1)
    ]
    detectors: dict[str, Detector] = {
        "Page rule": functools.partial(first_page, rule=Rule(budget=(1 - PAGE_SHARE) * Rule().budget)),
        "Early warning": functools.partial(first_page, rule=Rule().early()),
        "ECE > 0.05": lambda labels: peers.fixed_threshold(labels, 0.05),
        "±3 sd": lambda labels: peers.chunk_bands(labels, 3),
        "±sd, tuned": tuned(peers.chunk_bands, 2, 20, training),
        "ADWIN": tuned(peers.adwin, 0.01, 30, training),
        "Page-Hinkley": tuned(peers.page_hinkley, 2, 40, training),
    }

    def run(stream: Stream, ticks: int, copies: int, **more: Detector) -> Floats:
        return page_ticks(detectors | more, draws(stream, ticks, copies, seed))

    quiet = np.hstack([run(stream, LONG_TICKS, count // 4) for stream in streams.QUIET.values()])
    harmless = np.hstack([run(stream, LONG_TICKS, count // 2) for stream in streams.HARMLESS.values()])
    rows = {
        f"{quiet.shape[1]} quiet, 100,000 labels": shares(quiet, SHORT_TICKS),
        f"{quiet.shape[1]} quiet, 1,000,000 labels": shares(quiet, LONG_TICKS),
        f"{harmless.shape[1]} harmless steps, 1,000,000 labels": shares(harmless, LONG_TICKS),
    }
    for name, stream in streams.HEAVY_QUIET.items():
        rows[f"{count} heavy, {name}, a year"] = shares(run(stream, YEAR_TICKS, count), YEAR_TICKS)
    table("Streams paged", detectors, rows)

    for title, faults in (
        ("Labels to page", streams.FAULTS),
        ("Labels to page, unseen", streams.UNSEEN_FAULTS),
    ):
        rows = {}
        for name, stream in faults.items():
            length = stream.change + min(80_000 // stream.rows, 1500)
            ticks = run(stream, length, count // 2, limit=limit_for(stream, count, seed + 1))
            own, best = (np.median(row[row > stream.change] - stream.change) for row in ticks[[0, -1]])
            rows[name] = [*(delay(row, stream, stream.rows) for row in ticks), f"{own / best:.2f}"]
        table(title, [*detectors, "Limit", "Rule / limit"], rows)

    heavy = {
        name: [delay(row, stream, 1) for row in run(stream, 160, count // 4)]
        for name, stream in streams.HEAVY_FAULTS.items()
    }
    table("Days to page, heavy", detectors, heavy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=200, help="scales the number of streams")
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    main(arguments.streams, arguments.seed)
