"""Regenerate docs/results/validation.md: how the methods do where the truth is known, and on real data."""

import argparse
from collections import Counter
from pathlib import Path

import backtests
import numpy as np
import schedules
from scipy.special import expit, ndtri
from tables import table

from monitor.stats.calibration import ece as calibration
from monitor.stats.decay.curves import FORMS, supported
from monitor.stats.decay.line import StratumErrors, fit_line
from monitor.summaries.tally import Sums, Tally, cell_of

PAGE = Path(__file__).parents[1] / "docs" / "results" / "validation.md"
RUNS = 500
TOLERANCE = 0.05
YEARS = np.arange(10) + 0.5
INTRODUCTION = f"""# Validation

How the [methods](../README.md#methods) do where the truth is known, and on real data.
This page is written by

    python benchmarks/validation.py [FOLDER]

The data are simulated and seeded, except in the last section, which stays as it is unless FOLDER is given.
In the first four sections each row rests on {RUNS} runs, so a share near 95% is good to about 2 points.
There, logit p is normal with sd 1.1, and the true risk is the score shifted in logit."""


class Population:
    """Scores with a normal logit, whose true risk is the score shifted in logit."""

    def __init__(self, mean_logit=-1.2):
        self.logit = mean_logit + 1.1 * ndtri((np.arange(300) + 0.5) / 300)
        self.score = expit(self.logit)
        self.shifts = np.linspace(-1.5, 2.5, 401)
        self.gaps = (expit(self.logit + self.shifts[:, None]) - self.score).mean(axis=1)

    def draw(self, rng, rows, true_ece):
        """A tally of `rows` rows. A negative `true_ece` overpredicts."""
        risk = expit(self.logit + np.interp(true_ece, self.gaps, self.shifts))
        n = rng.multinomial(int(rows), np.full(len(risk), 1 / len(risk))).astype(float)
        k, p = rng.binomial(n.astype(int), risk).astype(float), self.score
        sums = Sums(n, k, n, n, k, n * p, n * p * p, k * p, n)
        return Tally.gather(cell_of(p)[n > 0], sums.take(n > 0))  # a tally has only occupied cells

    def history(self, rng, ages, sizes, true_eces):
        strata = zip(np.broadcast_to(sizes, len(ages)), true_eces, strict=True)
        return StratumErrors.of(
            list(ages), [calibration.equal_width(self.draw(rng, *each)) for each in strata]
        )


COMMON = Population()


def covers(interval, truth):
    return interval[0] <= truth <= interval[1]


def ece_intervals():
    rng, rows = np.random.default_rng(1), []
    for population, size, truth in [
        *((COMMON, size, truth) for size in (500, 5000) for truth in (0, 0.02, 0.08)),
        (Population(-4.6), 500, 0.005),
    ]:
        runs = []
        for _ in range(RUNS):
            tally = population.draw(rng, size, truth)
            bins = calibration.equal_width(tally)
            resampled = np.quantile(calibration.bootstrap_ece(tally), [0.025, 0.975])
            covered = covers(calibration.ece_interval(bins), truth), covers(resampled, truth)
            runs.append((calibration.binned_ece(bins), calibration.noise_floor(bins), *covered))
        ece, floor, ours, papers = np.mean(runs, axis=0)
        case = f"{population.score.mean():.1%}", f"{size:,}", truth
        rows.append((*case, f"{ece:.3f}", f"{floor:.3f}", f"{ours:.0%}", f"{papers:.0%}"))
    head = (
        "Mean score",
        "Rows",
        "True ECE",
        "Mean ECE",
        "Noise floor",
        "`ece_interval` covers",
        "Bootstrap covers",
    )
    return f"""## The ECE interval

Both intervals claim 95%. The bootstrap is the paper's, stratified by outcome.

{table(head, rows)}"""


def recovery():
    rng, rows = np.random.default_rng(2), []
    designs = {
        "3,000 rows a year": (3000, 0, (0, 0.019, 0.027, 0.035, 0.043, 0.051)),
        "Shrinking from 20,000 to 600": (np.geomspace(20_000, 600, len(YEARS)), 0, (0, 0.019, 0.051)),
        "Shrinking, with a yearly shock": (np.geomspace(20_000, 600, len(YEARS)), 0.01, (0, 0.019, 0.051)),
    }
    for design, (sizes, shock, alphas) in designs.items():
        for alpha in alphas:
            runs = []
            for _ in range(RUNS):
                truth = alpha * np.log1p(YEARS) + rng.normal(0, shock, len(YEARS))
                series = COMMON.history(rng, YEARS, sizes, truth)
                lines = [
                    fit_line(YEARS, e, series.rows) for e in (series.signed_errors(), series.plain_errors())
                ]
                runs.append([(line.alpha, covers(line.interval, alpha)) for line in lines])
            cells = [
                text for mean, share in np.mean(runs, axis=0) for text in (f"{mean:z.4f}", f"{share:.0%}")
            ]
            rows.append((design, alpha, *cells))
    head = "Strata", "Planted α", "Corrected α", "Covers", "Paper's α", "Covers"
    return f"""## Recovering a planted decay rate

Ten yearly strata, with a true ECE of α·ln(t + 1). The table gives the mean estimate, and how often its 95% t
interval held α. The shock adds an independent normal error of sd 0.01 to each year, which weights by rows do
not allow for.

{table(head, rows)}"""


def choice_of_form():
    rng, rows, share = np.random.default_rng(3), [], YEARS / 10
    planted = {
        "none": 0 * share,
        "logarithmic": 0.1 * np.log1p(YEARS) / np.log1p(10),
        "linear": 0.1 * share,
        "square_root": 0.1 * np.sqrt(share),
        "power": 0.1 * share**2,
        "piecewise": 0.1 * (share > 0.6),
    }
    for size in (3000, 30_000):
        for form, truth in planted.items():
            picks, kept, established = Counter(), 0, 0
            for _ in range(RUNS):
                predicted = backtests.forecast_of(COMMON.history(rng, YEARS, size, truth), TOLERANCE)
                picks[predicted.curves[0].form] += 1
                kept += any(curve.form == form for curve in supported(predicted.curves))
                established += predicted.established
            counts = *(picks[each] for each in FORMS), kept, established
            rows.append((f"{size:,}", f"`{form}`", *(f"{count / RUNS:.0%}" for count in counts)))
    head = (
        "Rows a year",
        "Planted",
        *(f"`{form}`" for form in FORMS),
        "Planted is supported",
        "Decay is established",
    )
    return f"""## Which form BIC picks

Ten yearly strata. The true ECE stays at 0 for `none`, and otherwise reaches 0.1 in year 10: as t² for
`power`, and in one step at year 6 for `piecewise`.

{table(head, rows)}"""


def planted_crossings():
    rng, rows, crossing = np.random.default_rng(4), [], 8
    for form, shape in {"logarithmic": np.log1p, "linear": np.positive, "power": np.square}.items():
        for years in (4, 6):
            ages, runs = np.arange(4 * years) / 4 + 1 / 8, []
            for _ in range(RUNS):
                series = COMMON.history(rng, ages, 3000, TOLERANCE * shape(ages) / shape(crossing))
                predicted = backtests.forecast_of(series, TOLERANCE)
                runs.append(
                    [
                        np.inf if age is None else age
                        for age in (predicted.earliest, predicted.expected, predicted.latest)
                    ]
                )
            earliest, expected, latest = np.transpose(runs)
            low, middle, high = (
                f"{age:.1f}" if np.isfinite(age) else "never"
                for age in np.quantile(expected, [0.1, 0.5, 0.9], method="nearest")
            )
            shares = (earliest <= crossing).mean(), ((earliest <= crossing) & (crossing <= latest)).mean()
            rows.append((f"`{form}`", years, f"{middle} ({low} to {high})", *(f"{s:.0%}" for s in shares)))
    head = (
        "Planted",
        "Years seen",
        "`expected`: median (10% to 90%)",
        "`earliest` is in time",
        "The range holds it",
    )
    return f"""## Forecasting a planted crossing

Quarterly strata of 3,000 rows. The true ECE rises from 0, as t² for `power`, and passes {TOLERANCE} at
{crossing} years.

{table(head, rows)}"""


def repeated_looks(histories=200):
    rng, ages, runs = np.random.default_rng(5), np.arange(40) / 4 + 1 / 8, []
    for _ in range(histories):
        data = backtests.DataSet("calibrated", 0, COMMON.history(rng, ages, 1500, 0 * ages))
        claims = [
            (predicted.expected or np.inf, ages[seen - 1])
            for seen, predicted in data.cuts()
            if predicted.established
        ]
        trusted = any(expected <= 2 * last - ages[0] for expected, last in claims)
        runs.append((bool(claims), trusted, any(expected <= last + 0.5 for expected, last in claims)))
    ever, trusted, imminent = np.mean(runs, axis=0)
    return f"""The forecast is remade as each stratum closes, and chance gets a try each time. Of {histories}
calibrated models, each read over 40 quarters of 1,500 rows, {ever:.0%} showed `established` at some point.
With it, {trusted:.1%} ever had an expected date within `trusted_until`, and {imminent:.1%} one within half a
year. So act on the date, not on `established` alone."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help=backtests.FOLDER_HELP)
    folder = parser.parse_args().data
    if folder is None:
        real = "".join(PAGE.read_text("utf-8").partition(backtests.TITLE)[1:])
    elif any(folder.glob("*.csv.gz")):
        real = backtests.section(folder)
    else:
        parser.error(f"{folder} holds no .csv.gz file")
    sections = ece_intervals, recovery, choice_of_form, planted_crossings, repeated_looks, schedules.section
    simulated = [section() for section in sections]
    PAGE.write_text("\n\n".join(part.strip() for part in (INTRODUCTION, *simulated, real)) + "\n", "utf-8")


if __name__ == "__main__":
    main()
