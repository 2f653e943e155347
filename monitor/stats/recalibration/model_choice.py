"""Comparing recalibration maps on later data than they were fitted on."""

from typing import Literal, NamedTuple, get_args

import numpy as np

from monitor.stats.calibration.ece import binned_ece, equal_width
from monitor.stats.calibration.logistic import CLIP
from monitor.stats.recalibration.fit import fit_map, mapped
from monitor.stats.recalibration.map import Method
from monitor.summaries.tally import Sums, Tally
from monitor.util.arrays import Floats, ratio

MapChoice = Literal["none"] | Method

_STANDARD_ERRORS = 2
_NEGLIGIBLE = 0.001
"""A share of the log loss: what an error of about 0.01 in a common risk, or a tenth of a rare one, costs."""


class Trial(NamedTuple):
    """How one choice did on the later data."""

    ece: float
    log_loss: float
    as_good: bool
    """Its log loss exceeds the best by no more than noise explains, or by a negligible amount."""


def compare(earlier: Tally, later: Tally) -> dict[MapChoice, Trial | str]:
    """Fit each map on `earlier` and try it on `later`, which must hold rows.

    Returns each choice from the simplest up, with its trial or the reason why it could not be fitted. Log
    loss, the mean of −ln P(the outcome), decides: ECE is blind to rare outcomes and rewards a map that
    flattens the scores.
    """
    scores = later.sums.wp / later.sums.w
    curves = {method: fit_map(method, earlier) for method in get_args(Method)}
    risks: dict[MapChoice, tuple[Floats, Tally]] = {"none": (scores, later)}
    for method, curve in curves.items():
        if not isinstance(curve, str):
            risks[method] = curve(scores), mapped(later, curve)
    losses = {choice: _losses(risk) for choice, (risk, _) in risks.items()}
    means = {choice: _mean_and_error(later.sums, loss)[0] for choice, loss in losses.items()}
    best = min(means, key=means.__getitem__)

    def trial(choice: MapChoice) -> Trial:
        excess, error = _mean_and_error(later.sums, losses[choice] - losses[best])
        as_good = excess <= max(_STANDARD_ERRORS * error, _NEGLIGIBLE * means[best])
        return Trial(binned_ece(equal_width(risks[choice][1])), means[choice], as_good)

    results: dict[MapChoice, Trial | str] = {"none": trial("none")}
    return results | {
        method: curve if isinstance(curve, str) else trial(method) for method, curve in curves.items()
    }


def shortlist(trials: dict[MapChoice, Trial | str], *, miscalibrated: bool = False) -> list[MapChoice]:
    """The choices that are as good as the best, the simplest first. The list is never empty.

    If the scores are known to be `miscalibrated`, "none" is left out whenever one of those maps has a lower
    log loss than it.
    """
    fitted = {choice: trial for choice, trial in trials.items() if isinstance(trial, Trial)}
    good = [choice for choice, trial in fitted.items() if trial.as_good]
    better = [choice for choice in good if fitted[choice].log_loss < fitted["none"].log_loss]
    if miscalibrated or "none" not in good:
        return better or ["none"]
    return good


def _losses(risk: Floats) -> Floats:
    """The log loss of a non-event and of an event, for each cell."""
    losses: Floats = -np.log(np.clip([1 - risk, risk], CLIP, 1))
    return losses


def _mean_and_error(sums: Sums, values: Floats) -> tuple[float, float]:
    """The weighted mean over rows of a value that depends on outcome and cell, and its standard error."""
    weight = np.array([sums.w - sums.wy, sums.wy])
    mean = (weight * values).sum() / weight.sum()
    # A tally has Σw² for the cell alone. Split it as if weights were even within each outcome.
    squares = ratio(weight**2, sums.rows_by_outcome[::-1])
    squares *= sums.ww / squares.sum(axis=0)
    return float(mean), float(np.sqrt((squares * (values - mean) ** 2).sum()) / weight.sum())
