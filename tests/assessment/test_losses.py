"""Telling a broken feed from a broken model, through the real ledger."""

import numpy as np
import pytest

from monitor.ledger.notes import Draft
from tests.support.product import Rig, replay
from tests.support.stories import Team, day_of, moments

PAGE, MISSING = "RecalibrationNeeded", "OutcomesMissing"


def losing(share, days=220, **size):
    team = Team(days, **{"per_day": 150} | size)
    team.is_sent = (team.happens < 120) | (team.rng.random(len(team.day)) > share)
    return team


@pytest.mark.parametrize("horizon", [30, 365])
def test_a_silent_site_is_named_with_its_day(horizon):
    team = Team(220, 200, horizon)
    team.is_sent = (team.happens < 120) | (team.site != 2)
    [model] = team.replay(220, grace="3d").models
    [alert] = model.alerts
    assert (alert.name, alert.segment, alert.resolved_at) == (MISSING, "site=2", None)
    assert abs(day_of(alert.since) - 120) <= 2 and day_of(alert.fired_at) < 135
    assert f"{alert.since:%F}" in alert.summary and model.verdict.standing == "blind"


def test_no_map_is_fitted_on_what_the_feed_lost():
    [model] = losing(0.5, 300).replay(300).models
    [alert] = model.alerts
    assert (alert.name, alert.segment) == (MISSING, None) and "about 50%" in alert.summary
    assert model.recalibration.map is None and model.recalibration.window.n < 150 * 100


def test_ids_that_stop_matching_are_counted_and_named():
    team = Team(150, 150)
    is_changed = (team.happens > 120) & (team.rng.random(len(team.day)) < 0.7)
    team.outcome_id = team.outcome_id + 10**7 * is_changed
    assessment = team.replay(150)
    [alert] = assessment.models[0].alerts
    assert alert.name == MISSING and "check their ids" in alert.summary
    assert assessment.events.unjoined == (team.outcomes(0, 150)["id"] >= 10**7).sum()
    assert assessment.events.recent_unjoined_share == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize("fault", ["step", "decay", "scores"])
def test_a_fault_of_the_model_is_not_put_down_to_the_feed(fault):
    team = Team(300, 150)
    team.shift = -1.0 * ((team.day - 120) / (90 if fault == "decay" else 1)).clip(0, 1)
    team.z -= team.shift * (fault == "scores")
    names = {alert.name for alert in team.replay(300).models[0].alerts}
    assert PAGE in names and MISSING not in names


def test_where_the_data_cannot_tell_the_page_and_the_map_say_so():
    team = Team(300, 100)
    team.happens = team.day + 10  # at one age, a day of outcomes is a day of predictions
    team.is_sent = (team.happens < 120) | (team.rng.random(len(team.day)) < 0.4)
    [model] = team.replay(300).models
    [page] = (alert for alert in model.alerts if alert.name == PAGE)
    assert "cannot tell" in page.summary and "cannot tell" in model.recalibration.caution


def test_a_backlog_ends_the_doubt(tmp_path):
    team = losing(0.5)
    with Rig(tmp_path, **team.settings) as rig:
        rig.load(team.predictions(0, 220), team.outcomes(0, 220))
        assert [alert.name for alert in rig.assess().models[0].alerts] == [MISSING]
        team.is_sent = np.ones_like(team.is_sent)
        rig.load(None, team.outcomes(0, 220))
        [model] = (assessment := rig.assess()).models
    assert not model.alerts and model.coverage.ticks_without_evidence == 0
    assert [alert.name for alert in assessment.past_alerts] == [MISSING]


def test_an_unexplained_loss_turns_critical_and_a_note_lets_the_model_be_judged(tmp_path):
    team = losing(0.5, 340)
    with Rig(tmp_path, **team.settings) as rig:
        for start, end, severity in ((0, 290, "warning"), (290, 340, "critical")):
            rig.load(team.predictions(start, end), team.outcomes(start, end))
            assert [(each.name, each.severity) for each in rig.assess().models[0].alerts] == [
                (MISSING, severity)
            ]
        rig.ledger.note(Draft("default", None, None, "remark", "Looking into it."))
        assert [alert.name for alert in rig.assess().models[0].firing] == [MISSING]
        rig.ledger.note(Draft("default", None, None, "outcomes_complete", "The new drug works."))
        [model] = rig.assess().models
    assert PAGE in (names := {alert.name for alert in model.firing}) and MISSING not in names
    assert model.recalibration.map


def firing(model):
    return {(alert.name, alert.segment) for alert in model.firing}


@pytest.mark.parametrize("story", ["its new ids do not join", "it is new, and never reports"])
def test_a_site_whose_predictions_get_no_events_is_the_feeds_fault(story):
    team = Team(260, 150)
    is_broken = (team.site == 0) & (team.day > 150)
    if "ids" in story:
        team.outcome_id += 10**7 * is_broken
    else:
        team.site[is_broken], team.is_sent = 9, ~is_broken
    [model] = team.replay(260).models
    assert [alert.name for alert in model.alerts] == [MISSING] and model.recalibration.map is None


def test_a_feed_that_is_only_partly_mended_stays_in_doubt():
    team = Team(300, 150)
    kept = np.select([team.happens < 100, team.happens < 130], [1, 0.05], 0.62)
    team.is_sent = team.rng.random(len(team.day)) < kept
    assert firing(team.replay(300).models[0]) == {(MISSING, None)}


def test_the_other_sites_are_judged_while_one_is_silent():
    team = Team(330, 200)
    team.is_sent = (team.happens < 100) | (team.site != 0)
    team.shift[team.day > 200] = -1
    [model] = team.replay(330).models
    [page] = (alert for alert in model.alerts if alert.name == PAGE)
    assert 200 < day_of(page.fired_at) < 225 and (MISSING, "site=0") in firing(model)
    assert model.recalibration.map.curve.intercept == pytest.approx(-1, abs=0.15)


def test_a_loss_is_found_after_new_scores_have_mended_the_model():
    team = Team(360, 150)
    team.z[team.day < 200] += 1
    team.shift[team.day < 200], team.version[team.day > 200] = -1, "v2"
    team.is_sent = (team.happens < 280) | (team.rng.random(len(team.day)) < 0.6)
    assert firing(team.replay(360).models[1]) == {(MISSING, None)}


def test_outcomes_of_another_model_that_join_nothing_hide_no_fault():
    team = Team(250, 150)
    team.shift[team.day > 150] = -1
    outcomes, lost = team.outcomes(0, 250), team.happens[team.day > 150][::7]
    others = {
        "id": -1 - np.arange(len(lost)),
        "time": moments(lost.clip(max=249)),
        "outcome": ["1"] * len(lost),
    }
    both = {name: np.append(column, others[name]) for name, column in outcomes.items()}
    both["model"] = ["default"] * len(outcomes["id"]) + ["other"] * len(lost)
    [model] = replay(team.predictions(0, 250), both, **team.settings).models
    assert (PAGE, None) in firing(model) and MISSING not in dict(firing(model))


def test_a_drop_that_may_be_late_reports_is_not_called_healthy():
    team = Team(700, 60, 365)
    team.is_sent = (team.happens < 620) | (team.rng.random(len(team.day)) < 0.3)
    assert team.replay(700).models[0].verdict.headline == "Events so far are off"
