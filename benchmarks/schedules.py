"""The paper's comparison of recalibration schedules, on the simulated hospital."""

from dataclasses import replace

import numpy as np
from tables import table

from monitor.config import Settings
from monitor.demo.hospital import MODELS, Hospital
from monitor.replay import replay
from monitor.stats.recalibration.backtest import mean_difference

NOW = 1_767_225_600  # the start of 2026
YEARS, ROWS_PER_YEAR = 15, 5000
TITLES = {
    "never": "Never",
    "every_5_years": "Every 5 years",
    "every_3_years": "Every 3 years",
    "every_year": "Every year",
    "on_mmd": "On MMD",
    "on_page": "On each page",
}
STEPS = [
    ("never", "every_5_years"),
    ("every_5_years", "every_3_years"),
    ("every_3_years", "every_year"),
    ("every_year", "on_mmd"),
    ("every_year", "on_page"),
]


def simulated_schedules(models):
    """Each model's schedules by name, as its assessment gives them."""
    hospital = Hospital(NOW, models=models)
    with replay(hospital.history(), Settings(**hospital.settings)) as done:
        return {
            model.model: {schedule.name: schedule for schedule in model.schedules.schedules}
            for model in done.assessment.models
        }


def planted(model):
    if model.breaks[1]:
        return f"ECE steps to {model.breaks[1]} after {model.breaks[0]} years"
    return f"α = {model.alpha}" if model.alpha else "Calibrated"


def section() -> str:
    # The hospital's models differ in age and size. Here all get the same, so that they compare.
    models = tuple(
        replace(model, years=YEARS + 0.2, rows_per_year=ROWS_PER_YEAR, stratum="year")
        for model in MODELS
        if model.years >= 1 and not 0 < model.alpha < 0.019
    )
    results = simulated_schedules(models)
    rows = [
        (planted(model), *(f"{each.ece:.3f} ({each.refits})" for each in results[model.name].values()))
        for model in models
    ]
    decaying = [results[model.name] for model in models if model.alpha]
    ece = {name: np.array([result[name].ece for result in decaying]) for name in TITLES}
    steps = [
        (TITLES[before], TITLES[after], f"{mean:z.4f}", f"{low:z.4f} to {high:z.4f}")
        for before, after in STEPS
        for mean, (low, high) in [mean_difference(ece[before], ece[after])]
    ]
    return f"""## Recalibration schedules

Models of the simulated hospital, each over {YEARS} years with {ROWS_PER_YEAR:,} rows a year,
under the [schedules](../methods/recalibration.md#schedules) of the assessment.
The table gives the mean yearly ECE, and
the number of refits in brackets. The calibrated model's ECE under "Never" is the noise floor. The features
are planted to drift in step with the decay, which flatters "On MMD", and Platt's map can mend every
planted fault exactly.

{table(("Planted", *TITLES.values()), rows)}

What each step gains, as the mean over the {len(decaying)} decaying models:

{table(("From", "To", "ECE falls by", "95% t interval"), steps)}"""


if __name__ == "__main__":
    print(section())
