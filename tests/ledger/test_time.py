"""When ticks settle, and what late data does to them."""

import math

import pytest

from tests.support.events import START, at, cohort, counted, fates, heartbeat, label, score
from tests.support.product import Rig, replay


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, horizon="30d", min_count=1) as made:
        yield made


def test_early_events_never_inflate_ece(rig):
    predictions, outcomes = cohort(100, 100)
    for day in range(0, 150, 10):
        for kind, events in (("predictions", predictions), ("outcomes", outcomes)):
            rig.send(kind, [event for event in events if at(day) <= event["time"] < at(day + 10)])
        model = rig.assess().models[0]
        settled = sum(stratum.n for stratum in model.strata)
        assert settled + model.pending == min(day + 10, 100) * 100
        assert (settled == 0) if day < 30 else 0.8 < model.online.oe_ratio < 1.2
        assert not [alert for alert in model.alerts if "alibrat" in alert.name]


def test_a_tick_settles_at_its_end_plus_horizon_and_grace(rig):
    rig.send("predictions", [score("a", 0.5)])
    rig.send("outcomes", [label("a", 3, 1), heartbeat(38.49)])
    assert rig.assess().models[0].pending == 1
    rig.send("outcomes", [heartbeat(38.5)])
    assert fates(rig.assess(wait=0).models[0]) == {"event": 1}


def test_missing_labels_wait_for_a_backlog_and_hold_up_later_ticks(rig):
    rig.send("predictions", [score("a", 0), score("b", 1), score("c", 2)])
    rig.send("outcomes", [label("a", 3, 1), label("c", 3, 1), heartbeat(200)])
    model = rig.assess(wait=299).models[0]
    assert (fates(model), model.pending, model.strata[0].closed) == ({"event": 1}, 2, False)
    model = rig.assess(wait=2).models[0]
    assert (fates(model), model.strata[0].closed) == ({"event": 2, "unlabelled": 1}, True)


def test_a_restart_begins_the_pause_anew(rig):
    rig.send("predictions", [score("a", 0)])
    rig.send("outcomes", [heartbeat(200)])
    rig.assess(wait=0)
    rig.now += 3600
    rig.restart()
    assert rig.assess(wait=10).models[0].pending == 1
    assert rig.assess().models[0].pending == 0


def test_nothing_settles_until_the_broker_is_read_through(rig):
    rig.send("predictions", [score("a", 0)])
    rig.send("outcomes", [label("a", 100, 0)])
    noted = rig.now
    for read_through, pending in ((-math.inf, 1), (noted - 1, 1), (noted, 0)):
        rig.ledger.advance(lambda now, read=read_through: read)
        rig.now += 1000
        assert rig.ledger.versions()[0].pending == pending


def test_a_fast_clock_matures_nothing_early(tmp_path):
    with Rig(tmp_path, now=START.timestamp() + 600, horizon="1h", absent="negative") as rig:
        rig.send("predictions", [score("a", 0)])
        assert rig.send("outcomes", [heartbeat(0.9)]).accepted == 1
        assert rig.assess().models[0].pending == 1


def test_an_outage_of_outcomes_changes_nothing_in_the_end(tmp_path):
    predictions, outcomes = cohort(200, 30)
    events = [outcome for outcome in outcomes if outcome["outcome"]]
    ends = []
    for name, outage in (("steady", ()), ("broken", range(100, 160))):
        with Rig(tmp_path / name, now=START.timestamp(), horizon="30d", absent="negative") as rig:
            sent, seen = 0, set()
            for day in range(10, 210, 10):
                rig.now = START.timestamp() + day * 86400
                rig.send(
                    "predictions", [each for each in predictions if at(day - 10) <= each["time"] < at(day)]
                )
                if day not in outage:
                    rig.send("outcomes", [each for each in events if at(sent) <= each["time"] < at(day)])
                    sent = day
                assessment = rig.assess()
                seen |= {alert.name for alert in assessment.models[0].alerts}
            assert seen == ({"OutcomesStalled"} if outage else set())
            assert [alert.name for alert in assessment.past_alerts] == sorted(seen)
            # These rest on how long the reporting delay has been measured for.
            ends.append(assessment.models[0].model_dump(exclude={"reporting_delay", "early", "verdict"}))
    assert ends[0] == ends[1]


def test_only_the_model_whose_outcomes_stop_stalls(rig):
    for model, last_label in (("steady", 200), ("stalled", 50)):
        predictions, outcomes = cohort(120, 5, model=model)
        rig.send("predictions", predictions)
        rig.send("outcomes", [each for each in outcomes if each["time"] < at(last_label)])
    stalled, steady = rig.assess().models
    assert stalled.clocks.outcome.isoformat() < at(50) < at(145) < steady.clocks.outcome.isoformat()
    assert stalled.pending > 500 > 100 > steady.pending


def test_an_outcome_may_come_first(rig):
    rig.send("outcomes", [label("a", 40, 0), heartbeat(60, "other")])
    assert not rig.assess().models
    rig.send("predictions", [score("a", 0), score("b", 0, model="other")])
    assert [fates(model) for model in rig.assess().models] == [{"non_event": 1}, {"unlabelled": 1}]


def test_labels_and_their_corrections(rig):
    rig.restart(horizon="90d")
    keys = ("chargeback", "reported_late", "retracted", "zero", "silent", "too_late", "after", "treated")
    rig.send("predictions", [score(key, 5) for key in keys])
    first = [
        label("chargeback", 5, 0),
        label("reported_late", 95, 0),
        label("retracted", 9, 1),
        label("zero", 95, 0),
        label("too_late", 100, 1),
        label("after", 4, 1),
        label("treated", 6, "censored"),
        heartbeat(200),
    ]
    rig.send("outcomes", first)
    others = {"just_past_horizon": 1, "unlabelled": 1, "after_event": 1, "censored": 1}
    assert fates(rig.assess().models[0]) == {"event": 1, "non_event": 3, **others}
    rig.send(
        "outcomes", [label("chargeback", 75, 1), label("reported_late", 25, 1), label("retracted", 9, 0)]
    )
    model = rig.assess(wait=0).models[0]
    assert fates(model) == {"event": 2, "non_event": 2, **others}
    assert (model.strata[0].n, model.strata[0].events) == (5, 2)


def test_a_late_prediction_waits_for_its_label(rig):
    rig.restart(absent="negative")
    rig.send("predictions", [score("a", 0)])
    rig.send("outcomes", [heartbeat(100)])
    rig.assess()
    rig.send("predictions", [score("b", 0)])
    assert fates(rig.assess(wait=10).models[0]) == {"assumed_non_event": 1}
    rig.send("outcomes", [label("b", 1, 1)])
    assert fates(rig.assess(wait=0).models[0]) == {"assumed_non_event": 1, "event": 1}


def test_one_event_labels_every_score_in_the_horizon_before_it(rig):
    rig.restart(absent="negative", repeats="all")
    rig.send("predictions", [score("patient", day) for day in (0, 20, 30, 45)])
    rig.send("outcomes", [label("patient", 40, 1), heartbeat(200)])
    assert fates(rig.assess().models[0]) == {"event": 2, "assumed_non_event": 2}
    rig.restart(repeats="first")
    assert fates(rig.assess().models[0]) == {"event": 1, "assumed_non_event": 1, "repeat": 2}


def test_a_longer_horizon_makes_settled_ticks_pending_again(rig):
    rig.send("predictions", [score("a", 0), score("b", 100)])
    rig.send("outcomes", [label("a", 45, 1), label("b", 100, 0), heartbeat(150)])
    assert fates(rig.assess().models[0]) == {"just_past_horizon": 1, "non_event": 1}
    rig.restart(horizon="90d")
    model = rig.assess().models[0]
    assert (fates(model), model.pending) == ({"event": 1}, 1)


def test_models_share_a_topic_by_outcome_type(rig):
    rig.restart(
        models={"death": {"outcome_type": "death", "horizon": "365d"}, "return": {"outcome_type": "return"}}
    )
    rig.send("predictions", [score("p", 0, model=model) for model in ("death", "return", "undeclared")])
    typed = [label("p", 10, 1, outcome_type="return"), label("p", 365, 0, outcome_type="death")]
    rig.send("outcomes", [*typed, *(heartbeat(500, model) for model in ("death", "return", "undeclared"))])
    assert [fates(model) for model in rig.assess().models] == [
        {"non_event": 1},
        {"event": 1},
        {"unlabelled": 1},
    ]


def test_champion_and_challenger_share_their_labels(rig):
    rig.send("predictions", [score("a", 0, 0.9, version="new"), score("a", 0, 0.4, version="old")])
    rig.send("outcomes", [label("a", 3, 1), heartbeat(50)])
    assert [model.online.ece for model in rig.assess().models] == pytest.approx([0.1, 0.6])


def test_a_version_retires_and_its_successor_starts_a_new_clock(rig):
    rig.restart(developed="2023-01-01")
    rig.send(
        "predictions",
        [score("a", 0, version="1"), score("b", 100, version="1"), score("c", 150, version="2")],
    )
    assert [model.retired_at for model in rig.assess().models] == [None, None]
    rig.send("predictions", [score("d", 195, version="2")])
    rig.send("outcomes", [label("a", 1, 1), label("b", 101, 1)])
    old, new = rig.assess().models
    assert old.retired_at and fates(old) == {"event": 2}
    assert (old.developed.year, new.developed.isoformat(), new.retired_at) == (2023, at(150), None)


def test_retirement_makes_no_page_of_provisional_zeros_and_ends_with_a_rollback(rig):
    predictions, _ = cohort(30, 200)
    rig.send("predictions", predictions)
    rig.send("outcomes", [{"id": each["id"], "time": each["time"], "outcome": 0} for each in predictions])
    rig.assess()
    rig.ledger.retire(rig.ledger.versions()[0])
    model = rig.assess().models[0]
    assert model.retired_at and model.pending == 200 and not model.alerts
    rig.send("predictions", [score("rolled back", 32)])
    model = rig.assess().models[0]
    assert (model.retired_at, model.pending, model.strata[0].n, model.alerts) == (None, 6001, 0, ())


def test_an_outcome_from_the_future_does_not_keep_a_dead_feed_alive(tmp_path):
    with Rig(tmp_path, now=START.timestamp(), horizon="1h", absent="negative") as rig:
        rig.send("predictions", [score("a", 0)])
        rig.send("outcomes", [heartbeat(0.5)])
        assert rig.assess(wait=20 * 3600).models[0].pending == rig.assess().models[0].pending == 1


def test_one_outcome_dated_ahead_does_not_settle_what_a_nightly_feed_has_yet_to_label(tmp_path):
    with Rig(tmp_path, now=START.timestamp(), horizon="1d", absent="negative") as rig:
        rig.now += 1.9 * 86400
        rig.send("predictions", [score("a", 0.5), score("slip", 1.8)])
        rig.send("outcomes", [heartbeat(1)])
        rig.assess()
        rig.send("outcomes", [label("slip", 2.85, 1)])
        rig.assess()
        rig.send("predictions", [score("slip", 1.9, version="2")])  # all outcomes are then read again
        model = rig.assess().models[0]
        assert (model.clocks.outcome.isoformat(), model.pending) == (at(1), 2)


def test_a_producer_whose_clock_is_hours_fast_still_moves_the_outcome_clock(tmp_path):
    with Rig(tmp_path, now=START.timestamp(), horizon="1h", absent="negative") as rig:
        rig.send("predictions", [score("a", 0)])
        for _ in range(4):
            rig.send("outcomes", [heartbeat((rig.now - START.timestamp()) / 86400 + 0.3)])
            model = rig.assess(wait=3600).models[0]
        assert model.pending == 0 and model.clocks.outcome.timestamp() < rig.now


def test_a_lower_sample_rate_still_labels_what_is_pending(rig):
    predictions, outcomes = cohort(5, 100)
    rig.send("predictions", predictions)
    rig.restart(sample=0.1)
    rig.send("outcomes", [*outcomes, heartbeat(100)])
    assert rig.assess().models[0].strata[0].n == 500
    rig.now += 100 * 86400
    assert rig.send("outcomes", outcomes).accepted < 100


def test_a_model_that_never_sends_is_noticed(rig):
    rig.restart(models={"misspelt": {"horizon": "7d"}})
    assert not rig.assess().alerts
    assert "nothing is being watched" in rig.assess(wait=86400).alerts[0].summary
    rig.restart()
    rig.send("predictions", [score("a", 0)])
    assert "misspelt" in rig.assess().alerts[0].summary
    rig.send("predictions", [score("a", 0, model="misspelt")])
    assert not rig.assess().alerts


def test_pooled_versions_are_one(rig):
    rig.restart(pool_versions=True)
    rig.send("predictions", [score(day, day, version=str(day)) for day in range(5)])
    assert [(model.version, model.pending) for model in rig.assess().models] == [("", 5)]


def test_strays_and_the_far_future_change_nothing(tmp_path):
    predictions, outcomes = cohort(420, 12)
    odd = [score("stray", 0) | {"time": "1970-01-01T00:00:00Z"}, score("future", 0) | {"time": "2099-01-01"}]
    found = []
    for name, extra in (("clean", []), ("odd", odd)):
        with Rig(tmp_path / name, horizon="30d") as rig:
            assert rig.send("predictions", extra + predictions).accepted == len(predictions) + len(extra) // 2
            rig.send("outcomes", outcomes)
            found.append(rig.assess().models[0])
    clean, odd = found
    assert clean.cdi and (clean.strays, odd.strays) == (0, 1)
    assert (odd.cdi, odd.drift, odd.strata, odd.clocks) == (
        clean.cdi,
        clean.drift,
        clean.strata,
        clean.clocks,
    )


def test_strata_follow_the_time_zone(rig, tmp_path):
    evening = [score("a", 0) | {"time": "2024-03-31T20:00:00Z"}, score("b", 0) | {"time": "2024-04-01 04:00"}]
    with Rig(tmp_path / "east", horizon="30d", timezone="Asia/Singapore") as east:
        east.send("predictions", evening)
        assert [stratum.start.isoformat() for stratum in east.assess().models[0].strata] == [
            "2024-03-31T16:00:00+00:00"
        ]
    rig.send("predictions", evening)
    assert [stratum.start.month for stratum in rig.assess().models[0].strata] == [1, 4]


def test_the_newest_rows_of_an_export_are_pending():
    days = range(200)
    model = replay(
        {"time": [at(day) for day in days], "probability": [0.3] * 200, "outcome": [0] * 200}, horizon="90d"
    ).models[0]
    assert (fates(model), model.pending) == ({"non_event": 86}, 114)


def test_limits_and_weights_refuse_only_what_passes_them(rig):
    rig.restart(limits={"models": 1, "versions": 1, "segments": 2}, max_weight=10)
    rig.send("predictions", [score(site, 0, segments={"site": site}, weight=10) for site in "abc"])
    rig.send(
        "predictions",
        [score("d", 0, model="more"), score("e", 0, version="2"), score("f", 0, weight=11), score("g", 0)],
    )
    rig.send("outcomes", [*(label(key, 1, key == "g") for key in "abcg"), heartbeat(50)])
    assessment = rig.assess()
    for reason in ("too_many_models", "too_many_versions", "too_heavy"):
        assert counted(assessment, "rejected", reason) == 1
    (model,) = assessment.models
    assert counted(assessment, "unsegmented") == 1
    assert [segment.name for segment in model.segments] == ["site=a", "site=b"]
    assert (model.online.n, model.online.observed) == (4, pytest.approx(1 / 31))


def test_sampling_keeps_the_same_ids_on_both_streams(rig):
    rig.restart(sample=0.25)
    predictions, outcomes = cohort(20, 100)
    rig.send("predictions", predictions)
    rig.send("outcomes", [*outcomes, heartbeat(100)])
    assessment = rig.assess()
    kept = fates(assessment.models[0])
    assert set(kept) == {"event", "non_event"} and 430 < sum(kept.values()) < 570
    assert counted(assessment, "sampled_out") == 2 * (2000 - sum(kept.values()))


def test_a_model_that_arrived_before_its_settings_gets_their_ticks(rig, tmp_path):
    predictions, outcomes = cohort(3, 240)
    hourly = {"models": {"default": {"stratum": "hour"}}}
    rig.send("predictions", [*predictions[:300], score("a", 0, model="other")])
    rig.send("outcomes", [*outcomes, heartbeat(100)])
    assert rig.assess().models[0].tick == "day"
    rig.send("predictions", predictions[250:400])
    rig.restart(**hourly)
    rig.send("predictions", predictions[350:])
    late, other = rig.assess().models
    with Rig(tmp_path / "from the start", horizon="30d", min_count=1, **hourly) as clean:
        clean.send("predictions", predictions)
        clean.send("outcomes", [*outcomes, heartbeat(100)])
        expected = clean.assess().models[0]
    assert (late.tick, len(late.strata), late.pending, other.tick) == ("hour", 72, 0, "day")
    assert [each.model_dump(exclude={"drift"}) for each in late.strata] == [
        each.model_dump(exclude={"drift"}) for each in expected.strata
    ]


def test_a_version_whose_rows_have_expired_keeps_its_ticks_and_says_so(rig):
    predictions, outcomes = cohort(6, 240)
    rig.send("predictions", predictions[:720])
    rig.send("outcomes", [*outcomes, heartbeat(100)])
    for wait in (0, 31 * 86400):
        rig.assess(wait)
        rig.expire()
    rig.restart(stratum="hour")
    rig.send("predictions", [*predictions[720:], *(each | {"version": "2"} for each in predictions[-48:])])
    old, new = rig.assess().models
    assert (old.stratum, [each.n for each in old.strata], old.failure) == ("day", [240] * 6, None)
    assert "long_ticks" in [note.code for note in old.notes] and (new.stratum, len(new.strata)) == ("hour", 5)
