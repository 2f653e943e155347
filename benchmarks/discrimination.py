"""DiscriminationLost's false alerts and delays, simulated: `python -m benchmarks.discrimination`"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from benchmarks.tables import table
from monitor.periods import DAY
from monitor.stats.calibration.performance import auc
from monitor.stats.sequential.auc_rule import AucRule, Loss
from monitor.summaries.tally import Sums, TickTallies, cell_of

_NORMAL = np.linspace(-3.5, 3.5, 41)
_SHARES = np.exp(-(_NORMAL**2) / 2) / np.exp(-(_NORMAL**2) / 2).sum()
FAULTS = ("constant", "shuffled", "reversed", "halved")
QUIET_DAYS, ONSET, FAULT_DAYS = 5 * 365, 200, 400


@dataclass(frozen=True)
class Stream:
    """Daily ticks of a calibrated model whose logit is normal, drawn as sums by score."""

    rows: int = 200
    mean: float = -1.2
    sd: float = 1.1
    seasons: float = 0
    """Over each year, the mean moves by this much either way, and the sd by a third of that share."""
    scored_for: int = 1
    """The days on which each id is scored, all with one score and one outcome."""
    flags_only: bool = False
    """It gives one high score to the riskiest 1% or so, and one low score to all the others."""

    def draw(self, days, rng, fault=None, during=slice(0)):
        """The ticks. On the days of `during`, the scores have one of `FAULTS`."""
        season = self.seasons * np.sin(2 * np.pi * np.arange(days) / 365)[:, None]
        spread = self.sd * (1 + season / 3) * (_NORMAL > 2.3 if self.flags_only else _NORMAL)
        p = expit(self.mean + season + spread)
        risk = p.copy()
        if fault == "halved":
            risk[during] = expit(self.mean + season + spread * 0.45)[during]
        elif fault == "shuffled":
            risk[during] = (p @ _SHARES)[during, None]
        elif fault:
            p[during] = 1 - p[during] if fault == "reversed" else expit(self.mean)
        new_rows = rng.multinomial(self.rows // self.scored_for, _SHARES, days)
        new_events = rng.binomial(new_rows, risk)
        rows, events, pairs = np.zeros((3, *p.shape))
        for age in range(self.scored_for):
            rows[age:] += new_rows[: days - age]
            events[age:] += new_events[: days - age]
            pairs[age:] += new_rows[: days - age] * (1 + 2 * age)
        sums = Sums(rows, events, rows, pairs, events, rows * p, rows * p * p, events * p, pairs)
        start, held = np.arange(days) * DAY, rows > 0
        return TickTallies(start, start + DAY, held.nonzero()[0], cell_of(p[held]), sums.take(held))


COMMON = Stream()
SOUND = {
    "Common outcome": COMMON,
    "20 labels a day": Stream(rows=20),
    "Rare outcome": Stream(mean=-4.6, sd=1),
    "Heavy traffic": Stream(rows=100_000),
    "Seasonal case mix, heavy": Stream(rows=100_000, seasons=0.6),
    "Each id scored for 50 days": Stream(scored_for=50),
    "Flags 1%, 20 labels a day": Stream(rows=20, mean=-2.5, sd=4, flags_only=True),
    "Weak": Stream(sd=0.25),
    "Very weak": Stream(sd=0.11),
    "Very weak, heavy": Stream(rows=100_000, sd=0.11),
}


def firing_days(ticks):
    return [change.at // DAY for change in AucRule().update(ticks, 11) if isinstance(change, Loss)]


def delay(stream, fault, onset, streams, rng):
    """The median days from the first faulty prediction to the end of the deciding tick."""
    runs = (stream.draw(onset + FAULT_DAYS, rng, fault, slice(onset, None)) for _ in range(streams))
    days = [min((day - onset for day in firing_days(run) if day > onset), default=np.inf) for run in runs]
    median, missed = np.median(days), np.isinf(days).mean()
    return (f"{median:.0f}" if median < np.inf else "–") + (f" ({missed:.0%} missed)" if missed else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=100)
    streams, rng, rows = parser.parse_args().streams, np.random.default_rng(1), []
    for name, stream in SOUND.items():
        area = auc(replace(stream, rows=10**7, seasons=0).draw(60, rng).total())
        alerted = sum(bool(firing_days(stream.draw(QUIET_DAYS, rng))) for _ in range(streams))
        delays = [delay(stream, fault, ONSET, streams // 4, rng) for fault in FAULTS]
        delays += [delay(stream, fault, 0, streams // 4, rng) for fault in FAULTS[:2]]
        rows.append([name, f"{area:.2f}", alerted, *delays])
    head = [
        "Stream",
        "AUC",
        f"False alerts, of {streams}",
        *map(str.capitalize, FAULTS),
        "Always constant",
        "Always shuffled",
    ]
    print(table(head, rows))


if __name__ == "__main__":
    main()
