"""Forecasts made part of the way through real histories, beside what came later."""

import json
from datetime import date
from typing import NamedTuple

import numpy as np
from pyarrow import csv
from tables import table

from monitor.assessment.decay.forecast import date_at
from monitor.config.analysis import AnalysisSettings
from monitor.periods import YEAR, Calendar, midnight
from monitor.stats.calibration.ece import equal_width
from monitor.stats.decay.forecast import forecast
from monitor.stats.decay.line import MIN_STRATA, StratumErrors
from monitor.summaries.tally import Tally

TITLE = "## Backtests on real data"
FOLDER_HELP = (
    "a folder of NAME.csv.gz tables with the columns time, probability and outcome, "
    "each beside a NAME*.json that gives its stratum and developed"
)
SETTINGS = AnalysisSettings()
CREDITS = {
    "bank_marketing": ("Taking a deposit", "Moro, Rita and Cortez, UCI; CC BY 4.0"),
    "ist_stroke": (
        "Death or dependence at six months",
        "International Stroke Trial: Sandercock, Niewada and Członkowska; ODC-By",
    ),
    "mlb_forecasts": ("A baseball team's win", "FiveThirtyEight; CC BY 4.0"),
    "nhanes_cholesterol": ("Cholesterol of 240 mg/dL or more", "CDC/NCHS, NHANES 2001–2018; public domain"),
    "nhanes_mortality": ("Death within two years", "CDC/NCHS, NHANES with linked mortality; public domain"),
}
CAVEATS = """
The baseball probabilities are FiveThirtyEight's own. The others come from logistic models that we fitted
on the start of each set and froze; they are not for clinical use. The cholesterol set was picked in the
expectation that it would decay. Dates are partly made up: at random within each two-year cycle for NHANES
and within each month for the stroke trial, while the bank's years are inferred from the order of its rows.
NHANES data serve statistical reporting and analysis only, and their use here implies no endorsement by
CDC, HHS or the US Government. The data are not in this repository.
"""


class DataSet(NamedTuple):
    name: str
    developed: int
    series: StratumErrors

    def month(self, age):
        return "never" if age is None else f"{date_at(self.developed, age):%Y-%m}"

    def cuts(self):
        """The forecast after each stratum that has a later one, with the number of strata that it saw."""
        for seen in range(MIN_STRATA, len(self.series.t)):
            yield (
                seen,
                forecast_of(StratumErrors(*(column[:seen] for column in self.series)), SETTINGS.tolerance),
            )


def forecast_of(series, tolerance):
    turned = series.errors_since_turn()
    errors = series.signed_errors() if turned is None else turned
    return forecast(series.t, errors, series.rows, series.variance, tolerance)


def load(path):
    name = path.name.removesuffix(".csv.gz")
    given = json.loads(min(path.parent.glob(f"{name}*.json")).read_text("utf-8"))
    developed, rows = midnight(date.fromisoformat(given["developed"]), "UTC"), csv.read_csv(path)
    time = rows["time"].to_numpy().astype("M8[us]").astype(np.int64)
    p, y = rows["probability"].to_numpy(), rows["outcome"].to_numpy()
    starts, ages, strata = Calendar(given["stratum"]).spans(time)[0], [], []
    for start in np.unique(starts):
        inside = (starts == start) & (time >= developed)
        if inside.sum() >= SETTINGS.min_rows and y[inside].sum() >= SETTINGS.min_events:
            ages.append((time[inside] - developed).mean() / YEAR)
            strata.append(equal_width(Tally.of(p[inside], y[inside])))
    return DataSet(name, developed, StratumErrors.of(ages, strata))


def accuracy(data):
    t, later_errors, runs, claims = data.series.t, data.series.signed_errors(), [], []
    for seen, predicted in data.cuts():
        claims.append(predicted.established)
        ahead = seen + np.flatnonzero(t[seen:] <= 2 * t[seen - 1] - t[0])
        low, best, high = predicted.range_at(t[ahead])
        logarithm = next(curve for curve in predicted.curves if curve.form == "logarithmic").band(t[ahead])[1]
        came, noise = later_errors[ahead], 1.96 * np.sqrt(data.series.variance[ahead])
        misses = (abs(guess - came) for guess in (best, logarithm.clip(0, 1), max(0, later_errors[seen - 1])))
        runs += zip(*misses, (low - noise <= came) & (came <= high + noise), strict=True)
    *misses, held = np.mean(runs, axis=0)
    final = forecast_of(data.series, SETTINGS.tolerance)
    counts = f"`{final.curves[0].form}`", f"{sum(claims)} of {len(claims)}", len(runs)
    return f"`{data.name}`", len(t), *counts, *(f"{miss:.3f}" for miss in misses), f"{held:.0%}"


def crossings(data):
    """For a set that ended above the tolerance: each forecast made before it got there."""
    final = forecast_of(data.series, SETTINGS.tolerance)
    if final.status != "already_passed":
        return
    for seen, predicted in data.cuts():
        if (age := data.series.t[seen - 1]) < final.expected:
            dates = map(
                data.month, (predicted.earliest, predicted.expected, predicted.latest, final.expected)
            )
            yield f"`{data.name}`", data.month(age), f"`{predicted.status}`", *dates


def section(folder):
    sets = [data for data in map(load, sorted(folder.glob("*.csv.gz"))) if len(data.series.t) > MIN_STRATA]
    credits = [(f"`{data.name}`", *CREDITS[data.name]) for data in sets if data.name in CREDITS]
    accuracy_head = (
        *("Set", "Strata", "Best form in the end", "Cuts that establish decay", "Projections"),
        *("Miss: best form", "Miss: logarithm", "Miss: last stratum", "Range holds"),
    )
    dates_head = "Set", "Data to", "`status`", "`earliest`", "`expected`", "`latest`", "Passed"
    return f"""{TITLE}

Each history is cut after every stratum from the third on, and the forecast is made from what came before the
cut. It is compared with each later stratum up to `trusted_until`. A miss is the mean absolute gap from that
stratum's signed error, beside that of the paper's logarithm and of carrying the last stratum forward. The
range is that of the supported forms, widened by the later stratum's own 95% noise. Projections from one set
overlap, so they are far from independent.

{table(accuracy_head, map(accuracy, sets))}

These are the forecasts made before a set passed an ECE of {SETTINGS.tolerance}. The date on which it passed
is that of the best form on the whole history.

{table(dates_head, (row for data in sets for row in crossings(data)))}

{table(("Set", "Outcome", "Credit and licence"), credits) + chr(10) + CAVEATS if credits else ""}"""
