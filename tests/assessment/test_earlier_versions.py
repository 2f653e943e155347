"""Evidence that adds up over a model's versions."""

import numpy as np

from monitor.ledger.records import pick_version
from tests.support.product import Rig, replay
from tests.support.stories import Team, day_of

PAGE, EARLIER = "RecalibrationNeeded", "EarlierVersionsMiscalibrated"


def critical(assessment):
    return [
        (each.version, alert)
        for each in assessment.models
        for alert in each.alerts
        if alert.severity == "critical"
    ]


def weekly(days, shift):
    team = Team(days, 60)
    team.release_every(7)
    team.shift += shift
    return team


def test_sound_versions_raise_nothing():
    assert not [alert for model in weekly(200, 0).replay(200).models for alert in model.alerts]


def test_one_incident_outlasts_each_release_until_it_is_answered(tmp_path):
    team = weekly(210, -0.9)
    team.shift[team.day > 98] = 0
    with Rig(tmp_path, **team.settings) as rig:
        seen = []
        for start, end in ((0, 70), (70, 84), (84, 101)):
            rig.load(team.predictions(start, end), team.outcomes(start, end))
            [(version, alert)] = critical(rig.assess())
            seen.append(alert)
            assert version == team.version[team.day < end][-1]
            rig.restart()
        assert seen == [alert] * 3 and alert.name == EARLIER and not alert.resolved_at
        rig.ledger.retire(pick_version(rig.ledger.versions(), "default", "v13"))
        for start, end in ((101, 102), (102, 130), (130, 210)):
            rig.load(team.predictions(start, end), team.outcomes(start, end))
            [(_, alert)] = critical(rig.assess())
            assert alert.resolved_at
        logged = [text for *_, text in rig.ledger.reader.alert_log() if '"critical"' in text]
        assert len(logged) == 2  # it fired, and it resolved


def test_a_page_that_a_new_version_answered_does_not_return():
    team = Team(330, 100)
    team.shift[(team.day > 100) & (team.day < 160)] = 0.9
    team.version[team.day > 160] = "v2"
    assessment = team.replay(330)
    assert [(version, alert.name) for version, alert in critical(assessment)] == [("v1", PAGE)]
    assert not assessment.models[1].alerts


def test_a_fault_that_shows_after_its_version_stopped_is_raised_on_the_live_one():
    team = Team(270, 100, 90)
    team.shift[team.day > 130] = -0.9
    team.version[team.day > 160] = "v2"
    [(version, alert)] = critical(assessment := team.replay(270))
    assert (version, alert.name) == ("v2", EARLIER) and "version v1," in alert.summary
    assert day_of(alert.fired_at) < 160 and [each.verdict.standing for each in assessment.models] == [
        "retired",
        "recalibrate",
    ]


def test_a_discarded_challenger_does_not_page_for_the_champion():
    team = Team(200, 150)
    champion, challenger = team.predictions(0, 200), team.predictions(100, 120)
    challenger |= {
        "version": np.full(len(challenger["id"]), "v2"),
        "probability": challenger["probability"] / 4,
    }
    both = {name: np.append(column, challenger[name]) for name, column in champion.items()}
    assessment = replay(both, team.outcomes(0, 200), horizon="30d", absent="negative", grace="20d")
    assert (
        EARLIER not in [alert.name for _, alert in critical(assessment)] and not assessment.models[0].alerts
    )


def test_a_trickle_to_an_old_version_does_not_speak_for_it():
    team = weekly(120, -0.9)
    team.version[::200] = "v00"
    assert [alert.name for _, alert in critical(team.replay(120))] == [EARLIER]
