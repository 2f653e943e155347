"""A set-up that is wrong is named as such, and gets no map."""

import numpy as np
import pytest

from monitor.assessment.recalibration.recommend import recalibrate
from tests.support.events import at
from tests.support.product import history_of, replay

RNG = np.random.default_rng(0)
DAY = np.sort(RNG.uniform(0, 300, 18_000))
P = RNG.beta(2, 6, DAY.size)
SCORES = {"id": np.arange(DAY.size), "time": [at(day) for day in DAY], "probability": P}


def events(true_horizon_days, factor=1):
    delay = RNG.exponential(-true_horizon_days / np.log1p(-P * factor))
    seen = DAY + delay < 300
    return {
        "id": SCORES["id"][seen],
        "time": [at(day) for day in (DAY + delay)[seen]],
        "outcome": [1] * seen.sum(),
    }


RULES = {"horizon": "30d", "absent": "negative"}


def test_a_one_year_model_under_a_horizon_of_30_days_is_told_to_check_it():
    outcomes = events(365)
    model = replay(SCORES, outcomes, **RULES).models[0]
    assert model.verdict.headline == "Check its horizon, ids and class" and "30d" in model.verdict.next_step
    assert "RecalibrationNeeded" in [alert.name for alert in model.firing]
    for advice in (model.recalibration, recalibrate(history_of(SCORES, outcomes, **RULES))):
        assert advice.map is None and "`horizon`" in advice.reason
    checked = replay(SCORES, outcomes, **RULES, labels_checked=True).models[0]
    assert checked.verdict.standing == "recalibrate" and checked.recalibration.map


@pytest.mark.parametrize("factor", [np.where(DAY > 40, 0.1, 1), 0.5], ids=["breaks later", "off by half"])
def test_a_model_that_began_near_the_truth_gets_its_map(factor):
    model = replay(SCORES, events(30, factor), **RULES).models[0]
    assert (model.verdict.standing, model.mismatch) == ("recalibrate", None) and model.recalibration.map


@pytest.mark.parametrize("scores", [1 - P, 1.0 * (P < 0.25)], ids=["probabilities", "class labels"])
def test_scores_of_the_other_class_are_called_reversed(scores):
    model = replay(SCORES | {"probability": scores, "outcome": (RNG.random(P.size) < P) * 1}).models[0]
    assert model.verdict.headline == "The class looks reversed"
    assert f"AUC {model.online.auc:.2f}" in model.verdict.detail
    assert "recalibrate" not in model.verdict.next_step and model.recalibration.map is None


def test_scores_that_mean_nothing_are_not_called_reversed():
    rng, rows = np.random.default_rng(1), 20 * 200
    columns = {
        "model": (np.arange(rows) % 20).astype(str),
        "time": SCORES["time"][:rows],
        "probability": P[:rows],
    }
    models = replay(columns | {"outcome": (rng.random(rows) < 0.25) * 1}).models
    assert min(model.online.auc for model in models) < 0.45 and not any(model.mismatch for model in models)
