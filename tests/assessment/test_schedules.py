from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import ttest_rel

from monitor.assessment.history import view as history_module
from monitor.assessment.recalibration.backtest import simulate_schedules
from monitor.periods import DAY, to_micros
from monitor.stats.recalibration.backtest import mean_difference
from tests.assessment.test_recalibration import START, between, day_of, ece_of, platt_of, stream
from tests.support.product import history_of, replay


def by_name(result):
    return {schedule.name: schedule for schedule in result.schedules}


def test_a_schedule_matches_refitting_on_the_rows_that_were_known():
    columns = stream(lambda z, day: z + day / 1000, days=1600, daily=10)
    # With the delay of 59 days, each refit's two years begin with a month.
    dates = [START.replace(year=year, month=3, day=1) for year in (2017, 2018)]
    history = history_of(columns, horizon="50d", grace="9d", stratum="year")
    result = simulate_schedules(history, [to_micros(date) for date in dates])

    times, risk = columns["time"].astype(np.int64), columns["probability"].copy()
    for date in dates:
        known = date - timedelta(days=59)
        intercept, slope = platt_of(*between(columns, known.replace(year=known.year - 2), known))
        later = times >= to_micros(date)
        risk[later] = expit(intercept + slope * logit(columns["probability"][later]))
    years = list(pairwise(START.replace(year=year) for year in range(2015, 2020)))
    never, refitted = (
        [ece_of(*between(columns | {"probability": p}, *year)) for year in years]
        for p in (columns["probability"], risk)
    )
    found = by_name(result)
    assert (result.periods, result.end) == (4, years[-1][1])
    assert found["never"].ece == pytest.approx(np.mean(never))
    assert found["on_mmd"].ece == pytest.approx(np.mean(refitted), abs=3e-4)
    assert found["on_mmd"].refitted_at == dates
    assert [found[name].refits for name in ("every_year", "every_3_years", "every_5_years")] == [3, 1, 0]
    [gain] = (d for d in result.differences if (d.baseline, d.schedule) == ("never", "on_mmd"))
    assert gain.interval == pytest.approx(tuple(ttest_rel(never, refitted).confidence_interval()), abs=1e-3)


def test_a_refit_ends_the_pages_until_the_next_fault():
    columns = stream(lambda z, day: z + 0.55 + 1.6 * (day > 1100), days=1461)
    model = replay(columns, horizon="20d", grace="10d").models[0]
    found = by_name(model.schedules)
    page = next(alert for alert in model.alerts if alert.name == "RecalibrationNeeded")
    first, *others = found["on_page"].refitted_at
    assert first == page.fired_at + timedelta(days=30)
    assert 1130 < day_of(others[0]) < 1170
    assert found["on_page"].ece < 0.7 * found["never"].ece


def test_a_calibrated_model_is_never_refitted_on_a_page():
    found = by_name(replay(stream(days=800)).models[0].schedules)
    assert (found["on_page"].refits, found["on_page"].ece) == (0, found["never"].ece)
    assert "on_mmd" not in found


def test_features_that_move_once_cause_one_refit():
    columns = stream(lambda z, day: z + 0.5 * (day > 365), days=900, daily=10)
    features = np.random.default_rng(1).normal(size=(3, 9000)) + (np.arange(9000) >= 3650)
    found = by_name(
        replay(columns | dict(zip("abc", features, strict=True)), mmd_threshold=0.02).models[0].schedules
    )
    assert found["on_mmd"].refitted_at == [START.replace(year=2016, month=4)]
    assert found["on_mmd"].ece < found["never"].ece


def test_the_size_of_the_blocks_changes_nothing(monkeypatch):
    history = history_of(stream(lambda z, day: z + day / 300, days=800), horizon="10d")
    dates = [to_micros(START) + 400 * DAY]
    whole = simulate_schedules(history, dates)
    monkeypatch.setattr(history_module, "_BLOCK_TICKS", (37, 37))
    assert by_name(whole)["on_page"].refits >= 2
    for ours, theirs in zip(whole.schedules, simulate_schedules(history, dates).schedules, strict=True):
        assert (ours.refitted_at, ours.ece) == (theirs.refitted_at, pytest.approx(theirs.ece, abs=1e-4))


def test_small_strata_are_joined_and_too_few_give_a_reason():
    assert simulate_schedules(history_of(stream(days=1096, daily=2)), None).periods == 4
    result = simulate_schedules(history_of(stream(days=150)), None)
    assert (result.schedules, result.reason) == ((), "it takes 3 closed quarters of 500 labelled rows")


def test_equal_schedules_differ_by_nothing():
    assert mean_difference(np.array([0.1, 0.2, 0.4]), np.array([0.1, 0.2, 0.4])) == (0, (0, 0))
