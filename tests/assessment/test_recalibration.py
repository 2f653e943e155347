from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

from monitor.assessment.recalibration.recommend import Recalibration, recalibrate
from monitor.outputs.terminal.recalibration import describe
from monitor.periods import DAY, to_micros
from tests.support.product import Rig, history_of, replay

START = datetime(2015, 1, 1, tzinfo=UTC)


def stream(fault=lambda z, day: z, days=1096, daily=20, seed=0):
    """Columns whose true logit is `fault` of the score's logit and the day."""
    random = np.random.default_rng(seed)
    day = (np.arange(days * daily) + 0.5) / daily
    z = random.normal(-1.2, 1.1, len(day))
    return {
        "time": (to_micros(START) + day * DAY).astype(np.int64).astype("M8[us]"),
        "probability": expit(z),
        "outcome": (random.random(len(day)) < expit(fault(z, day))).astype(int),
    }


def day_of(when):
    return (when - START) / timedelta(days=1)


def between(columns, start, end):
    times = columns["time"].astype(np.int64)
    inside = (times >= to_micros(start)) & (times < to_micros(end))
    return columns["probability"][inside], columns["outcome"][inside]


def ece_of(p, y):
    return np.abs(np.bincount((15 * p).astype(int), y - p)).sum() / len(p)


def platt_of(p, y):
    return sm.Logit(y, sm.add_constant(logit(p))).fit(disp=0).params


def test_the_map_uses_the_whole_window_and_is_tested_on_its_last_third():
    columns = stream(lambda z, day: -0.5 + 0.5 * z)
    result = recalibrate(history_of(columns))
    window, held_out, curve = result.window, result.held_out, result.map.curve
    assert (result.recommended, result.basis) == ("platt", "two_years")
    assert (day_of(window.start), day_of(window.end), window.n) == (365, 1096, 731 * 20)
    assert held_out.n == pytest.approx(window.n / 3, abs=20)
    assert (curve.intercept, curve.slope) == pytest.approx(
        platt_of(*between(columns, window.start, window.end)), abs=1e-3
    )

    intercept, slope = platt_of(*between(columns, window.start, held_out.start))
    p, y = between(columns, held_out.start, window.end)
    assert result.map.ece_before == pytest.approx(ece_of(p, y))
    assert result.map.ece_after == pytest.approx(ece_of(expit(intercept + slope * logit(p)), y), abs=1e-3)
    assert f"logit(risk) = {curve.intercept:.4f} + {curve.slope:.4f} * logit(score)" in describe(result)
    assert Recalibration.model_validate_json(result.model_dump_json()) == result


def test_a_calibrated_model_is_left_alone():
    result = recalibrate(history_of(stream(days=300)))
    assert (result.recommended, result.map, result.basis) == ("none", None, "history")
    assert "Recommended: no change" in describe(result)


def test_the_window_starts_at_a_change_of_the_residuals():
    result = recalibrate(history_of(stream(lambda z, day: z + 0.8 * (day > 800))))
    assert (result.recommended, result.basis) == ("intercept", "change")
    assert day_of(result.window.start) == pytest.approx(800, abs=15)
    assert result.map.curve.intercept == pytest.approx(0.8, abs=0.1)


def test_a_page_shortens_the_window_where_adwin_sees_nothing():
    columns = stream(lambda z, day: np.where(day > 700, -0.75 + 0.25 * z, z))
    assert recalibrate(history_of(columns)).basis == "two_years"
    result = replay(columns).models[0].recalibration
    assert (result.recommended, result.basis) == ("platt", "onset")
    assert day_of(result.window.start) == pytest.approx(700, abs=60)
    assert result.map.curve.slope == pytest.approx(0.25, abs=0.1)


@pytest.mark.parametrize(
    ("columns", "reason"),
    [
        (stream(days=5), "the window has 100 labelled cases"),
        (stream(lambda z, day: z - 50, days=50), "0 events"),
        (stream(days=1, daily=900), "one tick"),
        (stream(lambda z, day: z - 50 * (day > 15), days=30), "too few rows or events to test"),
        (stream(lambda z, day: -z, days=50), "not of the other class"),
    ],
)
def test_an_unknown_result_carries_its_reason(columns, reason):
    result = recalibrate(history_of(columns))
    assert (result.recommended, result.map) == (None, None)
    assert reason in result.reason
    assert reason in describe(result)


def test_scores_that_mean_nothing_get_a_flat_map_and_a_caution():
    result = recalibrate(history_of(stream(lambda z, day: 0 * z - 1, days=300)))
    assert result.map.apply([0.05, 0.6]) == pytest.approx(expit(-1), abs=0.03)
    assert "retraining" in describe(result)
    assert recalibrate(history_of(stream(lambda z, day: 0.5 * z, days=300))).caution is None


def test_constant_scores_can_still_have_their_intercept_updated():
    columns = stream(lambda z, day: 0 * z, days=100)
    result = recalibrate(history_of(columns | {"probability": np.full(2000, 0.3)}))
    assert result.map.apply(0.3) == pytest.approx(columns["outcome"].mean())
    assert "not fitted: every score is the same" in describe(result)


def test_weights_undo_the_sampling_of_non_events():
    columns = stream(days=400)
    kept = (columns["outcome"] == 1) | (np.arange(8000) % 4 == 0)
    sampled = {name: column[kept] for name, column in columns.items()}
    assert recalibrate(history_of(sampled)).map.curve.intercept == pytest.approx(np.log(4), abs=0.1)
    assert recalibrate(history_of(sampled | {"weight": 4.0 - 3 * sampled["outcome"]})).recommended == "none"


def unreported(columns, days):
    """Without the labels of the non-events of these days."""
    lost = (columns["outcome"] == 0) & np.isin(np.arange(len(columns["time"])) // 20, days)
    return columns | {"outcome": np.where(lost, None, columns["outcome"]).tolist()}


def test_a_leaky_outcome_feed_is_not_learned():
    always = recalibrate(history_of(unreported(stream(days=400), range(400)), horizon="7d"))
    assert always.recommended is None
    assert "absent" in always.reason
    for_a_while = recalibrate(history_of(unreported(stream(days=400), range(150, 350)), horizon="7d"))
    assert for_a_while.recommended == "none"
    assert for_a_while.window.n < 200 * 20


def test_the_standing_result_moves_with_a_closed_stratum_or_a_page(tmp_path):
    columns = stream(lambda z, day: z + 1.5 * (day > 205), days=260, daily=40)

    def standing(first, last):
        rig.load({name: column[40 * first : 40 * last] for name, column in columns.items()})
        return rig.assess().models[0].recalibration

    with Rig(tmp_path, horizon="7d", grace="0s") as rig:
        assert "no stratum has closed" in standing(0, 60).reason
        first_quarter = standing(60, 120)
        assert day_of(first_quarter.window.end) == 90
        assert standing(120, 150) is first_quarter
        assert day_of(standing(150, 200).window.end) == 181
        paged = standing(200, 245)
        assert paged.recommended == "intercept"
        assert 205 < day_of(paged.window.end) < 238
        assert standing(245, 260) is paged


def test_the_outcomes_of_a_tiny_window_are_withheld():
    result = recalibrate(history_of(stream(days=2, daily=5)))
    assert (result.window, result.reason) == (None, "the window has under 11 labelled cases")


def test_a_map_that_leaves_the_error_out_of_tolerance_says_so():
    def worsening(z, day):
        return z + 3 * (day / 300) ** 4

    result = recalibrate(history_of(stream(worsening, days=300, daily=100)))
    assert result.map.ece_after > 0.1 and "above the tolerance of 0.05" in result.caution
