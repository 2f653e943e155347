"""The page rule and the intervals on simulated ids that are scored many times. Prints a Markdown table.

python -m benchmarks.repeated_scores [--streams 200] [--seed 1000]
"""

import argparse
import zlib
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from benchmarks.tables import table
from monitor.config import ModelSettings
from monitor.ledger.join.fates import FATE, join
from monitor.ledger.join.labels import NO_LABEL, OutcomeRows
from monitor.periods import DAY, Calendar, tick_unit
from monitor.stats.calibration.ece import ece_interval, equal_width
from monitor.stats.calibration.performance import observed_over_expected
from monitor.stats.sequential import page_rule
from monitor.summaries.tally import Sums, TickTallies, cell_of


@dataclass(frozen=True)
class Rescored:
    """Cases with a steady hazard each, scored until they leave or have their event. Times are in days."""

    horizon: float
    arrivals: float
    """New cases a day."""
    every: float
    stay: tuple[float, float]
    """The shortest and the longest."""
    days: int = 365
    mean_logit: float = -1.2
    rescored_share: float = 1
    """The other cases are scored once."""
    shift: float = 0
    """Of every case's true logit, from the middle of the stream on."""
    repeats: str = "all"

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(horizon=f"{self.horizon}d", absent="negative", repeats=self.repeats)

    def draw(self, rng: np.random.Generator) -> TickTallies:
        """The tallies that the monitor's own join makes of one such stream."""
        start = rng.uniform(-self.stay[1], self.days, int((self.days + self.stay[1]) * self.arrivals))
        z = rng.normal(self.mean_logit, 1, start.size)
        before, after = (
            rng.exponential(self.horizon / np.logaddexp(0, z + each)) for each in (0, self.shift)
        )
        until_shift = (self.days / 2 - start).clip(min=0)
        event = np.where(before < until_shift, before, until_shift + after)
        stay = rng.uniform(*self.stay, start.size) * (rng.random(start.size) < self.rescored_share)
        scores = np.minimum(stay, event) // self.every + 1
        case = np.repeat(np.arange(start.size), scores.astype(int))
        day = start[case] + (np.arange(case.size) - case.searchsorted(case)) * self.every
        case, time = case[day < self.days], (day[day < self.days] * DAY).astype(np.int64)

        happened, none = ((start + event.clip(max=1e4)) * DAY).astype(np.int64), np.full(case.size, NO_LABEL)
        ids = np.arange(start.size)
        in_rows = OutcomeRows(np.arange(case.size), case.astype(np.uint64), none, none, none)
        events = OutcomeRows(ids, ids.astype(np.uint64), happened, happened, np.ones_like(ids))
        rows, fate, pairs, *_ = join(time, in_rows, events, self.settings)
        order = np.flatnonzero((time[rows] >= 0) & (pairs > 0))
        order = order[time[rows[order]].argsort()]
        p, y = expit(z)[case[rows[order]]], (fate[order] == FATE["event"]) * 1.0
        calendar = Calendar(tick_unit(self.settings))
        ticks, tick = np.unique(calendar.spans(time[rows[order]])[0], return_inverse=True)
        sums = Sums.of_rows(p, y, np.ones_like(p), pairs[order])
        return TickTallies(ticks, ticks + calendar.length, tick, cell_of(p), sums)


STREAMS = {
    "A ward, every 15 minutes, 24-hour horizon": Rescored(1, 30, 1 / 96, (0.125, 0.6), 120, -2.2),
    "A small unit, hourly for days, 24-hour horizon": Rescored(1, 3, 1 / 24, (1, 8)),
    "One admission a day, hourly, 30-day horizon": Rescored(30, 1, 1 / 24, (1, 10), 1460, 0),
    "2% of ids scored 200 times in an hour": Rescored(
        30, 200, 1 / 4800, (1 / 24, 1 / 24), rescored_share=0.02
    ),
    "2% of ids scored 200 times in 20 days": Rescored(30, 200, 0.1, (20, 20), rescored_share=0.02),
    "Accounts, daily for months, 30-day horizon": Rescored(30, 4, 1, (60, 400), 730, -2.2),
    "Loans, monthly for years, 1-year horizon": Rescored(365, 5, 30, (700, 1800), 2920, -2.2),
}
FAULT = 1.0


def page_day(ticks: TickTallies, stream: Rescored) -> float:
    """The day of the first page, or infinity."""
    changes = page_rule.Rule.of(stream.settings).update(page_rule.Evidence(), page_rule.BinnedTicks.of(ticks))
    return changes[0].at / DAY if changes else np.inf


def as_independent(ticks: TickTallies) -> TickTallies:
    """The same tallies, as if each score were a case of its own."""
    return replace(ticks, sums=ticks.sums._replace(pairs=ticks.sums.rows, ww=ticks.sums.rows))


def covered(ticks: TickTallies) -> tuple[bool, bool]:
    """Whether the intervals of O/E and of ECE hold the values of a calibrated model."""
    bins = equal_width(ticks.total())
    ratio = observed_over_expected(bins)
    return bool(ratio and ratio.interval[0] <= 1 <= ratio.interval[1]), ece_interval(bins)[0] == 0


def delay(stream: Rescored, count: int, rng: np.random.Generator) -> str:
    """The median days from the shift until the tick that pages has seen its horizon out."""
    paged = np.median([page_day(stream.draw(rng), stream) for _ in range(count)])
    return f"{paged + stream.horizon - stream.days / 2:,.0f}" if paged < np.inf else "missed"


def main(count: int, seed: int) -> None:
    rows = []
    for name, stream in STREAMS.items():
        rng, found = np.random.default_rng([seed, zlib.crc32(name.encode())]), []
        for ticks in (stream.draw(rng) for _ in range(count)):
            paged = (page_day(each, stream) < np.inf for each in (ticks, as_independent(ticks)))
            found.append([*paged, *covered(ticks)])
        delays = (delay(replace(stream, shift=FAULT, repeats=r), count // 8, rng) for r in ("all", "first"))
        rows.append([name, f"{stream.days:,}", *(f"{each:.1%}" for each in np.mean(found, axis=0)), *delays])
    shares = ["Paged", "Paged if each score were a case", "O/E covered", "ECE covered"]
    print(table([f"{count} streams each", "Days", *shares, "Days to page", "With `first`"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1000)
    arguments = parser.parse_args()
    main(arguments.streams, arguments.seed)
