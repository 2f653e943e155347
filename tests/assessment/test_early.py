"""Early evidence, through the real ledger."""

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.special import expit

from monitor.config import Settings
from tests.support.product import Rig, replay
from tests.support.stories import Team, day_of, moments

PAGE, EARLY = "RecalibrationNeeded", "EarlyMiscalibration"


def named(model, *names):
    return [alert for alert in model.alerts if alert.name in (names or (PAGE, EARLY, "OutcomesMissing"))]


def codes(model):
    return {note.code for note in model.notes}


@pytest.mark.parametrize(("shift", "words"), [(0.9, "underpredict"), (-1.1, "overpredict")])
def test_a_warning_comes_first_and_the_page_takes_its_place(shift, words):
    team = Team(260, 150, 90)
    team.shift[team.day > 140] = shift
    [model] = team.replay(200, grace="3d").models
    [warning] = named(model)
    assert warning.name == EARLY and words in warning.summary and warning.known_at == warning.fired_at
    assert day_of(warning.fired_at) < 185 and abs(day_of(warning.since) - 140) < 12
    assert model.verdict.headline == "Early signs of a fault"

    [model] = team.replay(260, grace="3d").models
    [later], [page] = named(model, EARLY), named(model, PAGE)
    assert later == warning.model_copy(update={"resolved_at": page.known_at}) and not page.resolved_at


def test_the_projection_is_of_the_rows_and_shows_a_fix():
    team = Team(300, 300, 90)
    team.shift[(team.day > 220) & (team.day < 260)] = 0.9
    early = team.replay(300, grace="0d").models[0].early
    pending = (team.day >= day_of(early.start)) & (team.day < day_of(early.through))
    is_event = team.luck < expit(team.z + team.shift)
    assert early.n == pending.sum() and early.expected_in_horizon == pytest.approx(
        expit(team.z[pending]).sum()
    )
    # Events of a step that is not over yet are left for later.
    assert 0.95 < early.events / (is_event & pending & (team.happens < day_of(early.through))).sum() <= 1
    due = expit(team.z) * ((day_of(early.through) - team.day).clip(0, 90) / 90) ** (1 / 1.4)
    assert early.expected == pytest.approx(due[pending].sum(), rel=0.05)
    assert early.projected_oe_interval[0] > 1.15
    assert early.newest.projected_oe_interval[0] < 1 < early.newest.projected_oe_interval[1]
    for vintage in early.vintages:
        if day_of(vintage.end) < 215:
            assert vintage.points[-1].observed == pytest.approx(vintage.points[-1].expected, abs=0.03)
    assert (
        max(each.points[-1].observed / each.points[-1].expected for each in early.vintages if each.points)
        > 1.3
    )


def bad_vintage():
    team = Team(600, 60, 365, mean=-3.2)
    team.shift[(team.day > 50) & (team.day < 80)] = 2.2
    return team


def test_a_vintage_past_its_whole_allowance_pages_once_before_anything_settles():
    [model] = bad_vintage().replay(300).models
    [page] = named(model, PAGE)
    assert model.clocks.settled_through is None or day_of(model.clocks.settled_through) < 0
    assert day_of(page.known_at) < 220 and 40 < day_of(page.since) < day_of(page.fired_at) < 100
    assert (
        model.verdict.standing == "recalibrate"
        and "once these predictions have settled" in model.verdict.next_step
    )

    [same] = named(bad_vintage().replay(600).models[0], PAGE)
    assert (same.fired_at, same.known_at) == (page.fired_at, page.known_at)


def test_where_events_get_withdrawn_it_only_warns(tmp_path):
    team = bad_vintage()
    events = team.outcomes(0, 300)
    with Rig(tmp_path, **team.settings) as rig:
        rig.load(team.predictions(0, 300), events)
        assert named(rig.assess().models[0], PAGE)
        rig.load(
            None,
            {name: column[::15] for name, column in events.items()}
            | {"outcome": ["0"] * len(events["id"][::15])},
        )
        assert [alert.name for alert in rig.assess().models[0].firing] == [EARLY]


@pytest.mark.parametrize("curve", [None, {"1y": 0.19, "5y": 0.61}])
def test_a_ten_year_model_needs_a_declared_curve_to_show_a_shortfall(curve):
    team = Team(500, 150, 3650, mean=-2)
    assert not named(team.replay(500, grace="28d", event_curve=curve).models[0])
    team.shift[team.day > 60] = -1.5
    [model] = team.replay(500, grace="28d", event_curve=curve).models
    assert [alert.name for alert in named(model)] == [EARLY] * bool(curve)
    assert ("no_event_curve" in codes(model)) == (model.early.projected_oe is None) == (curve is None)


@pytest.mark.parametrize(
    "curve", ["odd", {"1y": 0.5, "2y": 0.4}, {"1y": 8}, {"soon": 0.1}, {"1y": "x"}, [0.1]]
)
def test_a_curve_that_makes_no_sense_is_refused_once(curve):
    with pytest.raises(ValidationError) as refused:
        Settings(event_curve=curve)
    assert refused.value.error_count() == 1


@pytest.mark.parametrize("is_dated", [True, False])
def test_it_says_why_it_cannot_work(is_dated):
    team = Team(200, 200)
    is_event = team.luck < expit(team.z)
    resolves = np.where(is_event, team.happens, team.day + 30)
    table = team.predictions(0, 200) | {"outcome": is_event * 1}
    table |= {"outcome_time": moments(resolves)} if is_dated else {}
    [model] = replay({name: column[resolves < 200] for name, column in table.items()}, horizon="30d").models
    [note] = (each for each in model.notes if each.code == "no_early_evidence")
    assert ("when a case resolves" in note.text) == is_dated and model.early is None and not named(model)


def month_ends(team):
    ends = (
        np.arange("2024-02", "2029-01", dtype="M8[M]").astype("M8[D]") - np.datetime64("2024-01-02")
    ).astype(float)
    month = ends.searchsorted(team.day)
    team.day, team.happens = ends[month], ends[month + team.rng.integers(3, 12, len(month))]


def holidays(team):
    is_off = (team.happens % 120 > 100) & (team.happens % 120 < 104)
    team.happens = np.where(
        is_off, np.minimum(team.happens // 120 * 120 + 104.5, team.day + 29.9), team.happens
    )


def late_start(team):
    team.is_sent = team.happens > 60


def site_closes(team):
    team.leaves[(team.site < 3) & (team.day < 150) & (team.day > 120)] = 150


def case_mix(team):
    team.z += np.select([team.day > 200, team.day > 120], [-2, 1.5])
    team.happens = team.day + 29.9 * np.log1p(-team.luck.clip(max=expit(team.z))) / np.log1p(-expit(team.z))


@pytest.mark.parametrize(
    ("mess", "size"),
    [
        (month_ends, (1000, 100, 365, -3)),
        (holidays, (280, 500)),
        (late_start, (200, 300)),
        (site_closes, (220, 300)),
        (case_mix, (280, 400)),
    ],
)
def test_a_calibrated_model_on_a_messy_feed_is_left_alone(mess, size):
    mess(team := Team(*size))
    [model] = team.replay(size[0]).models
    assert not named(model) and model.early.event_curve == "learned"


def test_living_through_it_finds_what_one_replay_finds(tmp_path):
    team = Team(330, 80)
    team.shift[(team.day > 90) & (team.day < 120)] = 1
    team.is_sent = ~((team.site == 1) & (team.happens > 220) & (team.happens < 250))
    team.version[team.day > 300] = "v2"
    with Rig(tmp_path, **team.settings) as rig:
        for day in range(0, 330, 22):
            rig.load(team.predictions(day, day + 22), team.outcomes(day, day + 22))
            lived = rig.assess()
            if day % 88 == 0:
                rig.restart()
    replayed = team.replay(330)
    assert {alert.name for alert in named(lived.models[0])} == {PAGE, EARLY, "OutcomesMissing"}
    for one, other in zip(lived.models, replayed.models, strict=True):
        assert (one.alerts, one.early) == (other.alerts, other.early)
    assert not lived.past_alerts


def test_a_table_in_which_most_rows_wait_for_their_outcome_does_not_page():
    team = Team(200, 200)
    resolves = np.where(team.luck < expit(team.z), team.happens, team.day + 30)
    is_there = (resolves < 200) | (team.rng.random(len(resolves)) < 0.1)
    predictions = {name: column[is_there] for name, column in team.predictions(0, 200).items()}
    assert not named(replay(predictions, team.outcomes(0, 200), **team.settings).models[0])


def test_clocks_that_move_by_half_a_tick_do_no_harm():
    [model] = Team(110, 100, 1).replay(110, timezone="Australia/Lord_Howe").models
    assert not named(model) and model.early.event_curve == "learned"
