"""A segment is named, and takes a place, once `min_count` different ids share it."""

import random

import pytest

from monitor.ledger.intake import segments
from monitor.outputs import report
from monitor.outputs.prometheus.exposition import Exporter
from tests.support.events import counted, heartbeat, score
from tests.support.product import Rig, replay
from tests.support.stores import in_clear

DAY = 86400


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, horizon="30d", limits={"segments": 2}) as made:
        made.send("outcomes", [heartbeat(100)])
        yield made


def visits(site, keys, day=0.0, **more):
    return [score(f"{site}-{key}", day, outcome=0, segments={"site": site}, **more) for key in keys]


def sizes(assessment):
    return {each.name: each.online.n for each in assessment.models[0].segments}


def test_a_segment_of_one_patient_is_named_nowhere_however_often_it_is_scored(rig):
    often = [visit for quarter in range(200) for visit in visits("LONECLINIC", [0], quarter / 96)]
    for events in (often, often, visits("north", range(20))):
        rig.send("predictions", events)
    assessment = rig.assess()
    # The other site takes in the patient's rows, or subtraction from the total would give them.
    assert sizes(assessment) == {"site=north": 220} and assessment.models[0].strata[0].n == 220
    shown = assessment.model_dump_json() + report.front_page(assessment).html
    assert "LONECLINIC" not in shown + Exporter(rig.settings).render(assessment).decode()
    assert not in_clear(rig.folder, "LONECLINIC")


def test_its_earlier_rows_count_once_it_is_named(rig):
    for key in range(10):
        rig.send("predictions", visits("east", [key], day=key) * 2)
    assert sizes(rig.assess()) == {}
    rig.restart()
    rig.send("predictions", visits("east", [10], day=20))
    assert sizes(rig.assess()) == {"site=east": 11}
    assert rig.rows_in("sightings") == 0


def test_rare_values_take_no_place_and_bounded_room(rig, monkeypatch):
    monkeypatch.setattr(segments, "MAX_UNNAMED", 200)
    for step in range(11):
        junk = [visit for n in range(150) for visit in visits(f"junk-{step}-{n}", [0])]
        rig.send("predictions", visits("slow", [step]) + junk)
        rig.send("predictions", visits(f"other-{step}", [0], model="other"))
    assessment = rig.assess()
    assert sizes(assessment) == {"site=slow": 11} and not assessment.alerts
    assert rig.rows_in("sightings") <= 200 + 11


@pytest.mark.parametrize("batch", [7, 1000])
def test_places_go_in_the_order_in_which_values_come_to_be_shared(rig, batch):
    events = [*visits("a", range(10)), *visits("c", range(11)), *visits("b", range(11)), *visits("a", [10])]
    for start in range(0, len(events), batch):
        rig.send("predictions", events[start : start + batch])
    assert sizes(rig.assess()) == {"site=b": 11, "site=c": 11}


def test_a_reached_limit_is_an_alert_until_it_is_raised(rig):
    rig.send("predictions", [*visits("a", range(11)), *visits("b", range(11))])
    assert not rig.assess().alerts
    rig.send("predictions", visits("c", range(15)))
    assessment = rig.assess()
    (alert,) = assessment.alerts
    assert alert.name == "SegmentLimitReached" and "for default," in alert.summary
    assert counted(assessment, "unsegmented") == 15 and not in_clear(rig.folder, "site=c")
    rig.restart(limits={"segments": 3})
    assert not rig.assess().alerts
    rig.send("predictions", visits("c", range(15, 26), day=1))
    assert sizes(rig.assess())["site=c"] == 26


def test_a_replay_says_that_the_limit_is_reached():
    site = random.Random(0).choices("abc", k=90)
    table = {"time": ["2024-01-01"] * 90, "probability": [0.2] * 90, "outcome": [0] * 90, "site": site}
    model = replay(table, input={"segments": ["site"]}, limits={"segments": 2}).models[0]
    assert len(model.segments) == 2 and "segment_limit" in [note.code for note in model.notes]
