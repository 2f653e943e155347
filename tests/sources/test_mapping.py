"""What is said of a table or a feed whose fields are missing, or are not what they seem."""

import json
import shlex

import numpy as np
import polars as pl
import pytest

from monitor.cli.input_profile import profile_input
from monitor.config import Settings
from monitor.events import UNDATED
from monitor.sources.messages.decoder import Decoder, Messages
from monitor.sources.tables.read import read_tables
from monitor.sources.tables.suggestions import likely_columns

NOW = 1.8e9


def simulated(rows, seed=0, signal=1.0):
    """Scores, and outcomes that follow them if `signal` is 1, ignore them at 0 and oppose them at −1."""
    rng = np.random.default_rng(seed)
    score = rng.random(rows)
    outcome = rng.random(rows) < 0.5 + signal * (score - 0.5)
    return pl.DataFrame({"id": range(rows), "probability": score, "outcome": outcome}).with_columns(
        time=pl.lit("2024-01-05")
    )


def said(done):
    return " ".join((done.out + done.err).split())


@pytest.mark.parametrize(
    ("field", "names", "likely"),
    [
        ("probability", "y_pred y_pred_proba score_date", "y_pred_proba"),
        ("probability", "riskScore scored_at", "riskScore"),
        ("probability", "probabilty risk", "probabilty"),
        ("probability", "proba_0 proba_1", "proba_0 proba_1"),
        ("probability", "age problem_count score_time", ""),
        ("time", "birth_date scored_at", "scored_at"),
        ("time", "lactate Timestamp", "Timestamp"),
        ("id", "lipid encounter_id", "encounter_id"),
        ("outcome", "y_pred y_true outcome_date", "y_true"),
        ("outcome_time", "birth_date label_date", "label_date"),
    ],
)
def test_the_likely_column(field, names, likely):
    assert likely_columns(field, field, names.split()) == likely.split()


def test_the_suggested_options_work_as_shown(command, save):
    file = save("Scored At,y_pred,y_pred_proba,y_true\n" + "2024-01-05,0,0.25,1\n2024-01-05,0,0.5,0\n" * 20)
    lines = command("check", file).err.splitlines()[:2]
    assert "has no column probability: is it y_pred_proba?" in lines[1]
    options = [word for line in lines for word in shlex.split(line[line.index("--set") :])]
    assert "--set input.outcome=y_true" in said(command("check", file, *options))


def test_no_column_is_suggested_from_a_row_of_data(command, save):
    done = command("check", save("2024-01-05,0.25,high risk Smith\n" * 3))
    assert done.status == 2 and "Smith" not in done.err


def outcomes(events, **settings):
    messages = Messages([json.dumps(event).encode() for event in events], str)
    return Decoder(Settings(**settings), "outcomes").decode(messages, NOW)


@pytest.mark.parametrize(
    ("settings", "accepted"),
    [
        ({}, [None, "a", "b"]),
        ({"horizon": "30d"}, []),
        ({"models": {"a": {"horizon": "30d"}}}, ["b"]),
        ({"input": {"outcome_time": "at"}}, []),
    ],
)
def test_an_outcome_needs_no_time_unless_a_horizon_applies_to_it(settings, accepted):
    batch = outcomes([{"id": 1, "outcome": 1, "model": model} for model in (None, "a", "b")], **settings)
    assert [(row["model"], row["time"], row["until"]) for row in batch.outcomes.to_pylist()] == [
        (model, *UNDATED) for model in accepted
    ]
    assert all(("set no horizon" in each.advice) == ("input" not in settings) for each in batch.rejections)


def test_a_heartbeat_needs_a_time_and_a_bad_time_is_not_taken_for_none():
    batch = outcomes([{"model": "a"}, {"id": 1, "outcome": 1, "time": "soon"}])
    assert [each.reason for each in batch.rejections] == ["missing_field", "bad_time"]


def test_check_on_outcomes_with_no_time(command, save):
    table = simulated(40)
    files = (
        save(table.drop("outcome").write_csv()),
        "--outcomes",
        save(table["id", "outcome"].write_csv(), "y"),
    )
    done = command("check", *files)
    assert done.status == 0 and "Event delay" not in done.out
    assert "40 outcomes have no time" in said(done)
    assert f"100.0% have an outcome; {table['outcome'].sum()} have an event" in said(done)
    refused = command("check", *files, "--horizon", "30d")
    assert (
        refused.status == 2 and "--set input.outcome_time=" in refused.err and "set no horizon" in refused.err
    )


def test_outcomes_with_no_time_give_the_result_of_one_table(replayed, save):
    table = simulated(60)
    labels = save(table["id", "outcome"].reverse().write_csv(), "labels")
    (apart,) = replayed(save(table.drop("outcome").write_csv()), "--outcomes", labels)["models"]
    (together,) = replayed(save(table.write_csv()))["models"]
    assert apart["strata"] == together["strata"] and apart["strata"][0]["n"] == 60


def test_outcomes_with_no_time_may_leave_cases_out(command, replayed, save):
    table = simulated(60)
    scores, events = save(table.drop("outcome").write_csv()), table.filter("outcome")["id", "outcome"]
    files = scores, "--outcomes", save(events.write_csv(), "events")
    (model,) = replayed(*files, "--absent", "negative")["models"]
    assert (model["strata"][0]["n"], model["strata"][0]["events"]) == (60, len(events))
    assert replayed(*files)["models"][0]["coverage"]["fates"]["unlabelled"] == 60 - len(events)
    strangers = command(
        "replay", scores, "--outcomes", save("id,outcome\nx,1\n", "x"), "--absent", "negative"
    )
    assert strangers.status == 2 and "with the same ids" in strangers.err


def test_outcomes_are_not_taken_as_undated_beside_a_likely_time(command, save):
    files = save(simulated(9).write_csv()), "--outcomes", save("id,outcome,label_date\n1,1,2024-02-01\n", "y")
    assert "--set input.outcome_time=label_date" in command("check", *files).err
    assert "have no time" in said(command("check", *files, "--set", "input.ignore=label_date"))


def reversed_auc(predictions, outcomes=None, **settings):
    settings = Settings(**settings)
    return profile_input(read_tables(predictions, outcomes, settings, NOW), settings).models[0].reversed_auc


def test_check_says_that_the_class_looks_reversed(command, save):
    from sklearn.metrics import roc_auc_score

    table = simulated(500, signal=-0.7)
    area = roc_auc_score(table["outcome"], table["probability"])
    assert f"class looks reversed: higher scores go with fewer events (AUC {area:.2f})" in said(
        command("check", save(table.write_csv()))
    )
    scores, events = table.drop("outcome"), table.filter("outcome").drop("probability")
    assert reversed_auc(scores, events, absent="negative") == pytest.approx(area, abs=1e-3)
    assert reversed_auc(scores, events) is None
    assert "reversed" not in command("check", save(simulated(500).write_csv())).out


def test_chance_is_not_called_a_reversed_class_however_often_an_id_is_scored():
    tables = [simulated(60, seed, signal=0) for seed in range(6)]
    assert [reversed_auc(pl.concat([table] * 100)) for table in tables] == [None] * 6
