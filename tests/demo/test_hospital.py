import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from monitor.config import Settings
from monitor.demo.hospital import MODELS, Hospital
from monitor.periods import DAY, SECOND, Calendar, midnight, to_micros
from monitor.replay import replay

NOW = 1_790_000_000.25


@pytest.fixture(scope="module")
def history():
    return dict(zip((model.name for model in MODELS), Hospital(NOW).history(), strict=True))


@pytest.mark.parametrize("model", MODELS[:-1], ids=lambda model: model.name)
def test_true_ece_is_the_planted_one(model):
    logit = np.random.default_rng(0).normal(model.mean_logit, 1, 100_000)
    for age in (0, 1, model.years):
        gap = model.true_risk(logit, np.full_like(logit, age)) - expit(logit)
        ece = np.abs(np.bincount((15 * expit(logit)).astype(int), gap)).sum() / len(logit)
        jump = model.breaks[1] if age > model.breaks[0] else 0
        assert ece == pytest.approx(model.alpha * np.log(age + 1) + model.beta + jump, abs=0.001)


def test_whole_strata_are_large_enough_for_the_fit(history):
    settings = Settings.model_validate(Hospital(NOW).settings)
    for model in MODELS[:-1]:
        own, table = settings.of(model.name), history[model.name].predictions
        table = table.filter(table["time"].to_numpy() >= midnight(own.developed, "UTC"))
        _, stratum = np.unique(Calendar(own.stratum).spans(table["time"].to_numpy())[0], return_inverse=True)
        assert np.bincount(stratum)[1:-1].min() >= own.min_rows
        assert np.bincount(stratum, table["outcome"].fill_null(0).to_numpy())[1:-1].min() >= own.min_events


def test_history_knows_nothing_of_the_future_and_labels_what_is_mature(history):
    for model in MODELS:
        table = history[model.name].predictions
        assert table["outcome_time"].drop_null().to_numpy().max() < NOW * SECOND
        pending = table.filter(table["outcome"].is_null())
        overdue = pending.filter(pending["time"].to_numpy() < NOW * SECOND - to_micros(model.horizon))
        silent = {"site=south"} if model.south_silent_from < model.years else set()
        assert set(overdue["segments"].combine_chunks().flatten().to_pylist()) == silent


def test_live_events_label_each_pending_prediction_once(history):
    model = MODELS[3]
    table = history[model.name].predictions
    predictions, outcomes = Hospital(NOW, models=(model,)).live(NOW, NOW + 31 * DAY / SECOND)
    new = {json.loads(event)["id"] for event in predictions}
    labelled = Counter(json.loads(event)["id"] for event in outcomes)
    assert set(labelled.values()) == {1}
    assert set(labelled) - new == set(table.filter(table["outcome"].is_null())["id"].to_pylist())
    assert not new & set(table["id"].to_pylist())


def test_live_events_do_not_depend_on_how_time_is_cut():
    whole = Hospital(NOW).live(NOW, NOW + 1200)
    cuts = NOW + np.array([0, 0.1, 0.75, 3, 599.75, 1200])
    parts = [Hospital(NOW).live(start, end) for start, end in pairwise(cuts)]
    for stream in (0, 1):
        assert sorted(whole[stream]) == sorted(event for part in parts for event in part[stream])
        assert 1 < len(whole[stream]) / 1200 < 2


def test_messages_say_what_the_batches_say(history):
    model = MODELS[4]
    batch = history[model.name]
    [(predictions, outcomes)] = Hospital(NOW, models=(model,)).history_messages()
    made = pa.Table.from_pylist([json.loads(event) for event in predictions])
    assert made["probability"].equals(batch.predictions["probability"])
    assert made["time"].cast(pa.timestamp("us", "UTC")).cast(pa.int64()).equals(batch.predictions["time"])
    assert [json.loads(text) for text in batch.features(np.array([5, 9]))] == made["features"].take(
        [5, 9]
    ).to_pylist()
    labels = {event["id"]: event["outcome"] for event in map(json.loads, outcomes)}
    assert [labels.get(name) for name in made["id"].to_pylist()] == batch.predictions["outcome"].to_pylist()


@pytest.mark.parametrize("days_earlier", [0, 45.5, 101.2])
def test_the_early_warning_and_the_silent_site_show_on_any_date(days_earlier):
    models = tuple(model for model in MODELS if model.name.endswith(("wound-infection", "pressure-injury")))
    hospital = Hospital(NOW - days_earlier * DAY / SECOND, models=models)
    with replay(hospital.history(), Settings.model_validate(hospital.settings)) as done:
        fired = [[(each.name, each.segment) for each in model.firing] for model in done.assessment.models]
    assert fired == [[("OutcomesMissing", "site=south")], [("EarlyMiscalibration", None)]]
