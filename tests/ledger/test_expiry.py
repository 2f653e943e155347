"""What retention deletes, and that the findings outlive it."""

import pytest

from tests.support.events import START, at, cohort, counted, fates, heartbeat, label, score
from tests.support.product import Rig

DAY = 86400


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, horizon="30d", min_count=1) as made:
        yield made


def sweep(rig, days):
    rig.assess()
    rig.expire()
    rig.assess(wait=days * DAY)
    rig.expire()
    return rig.assess()


def test_rows_go_after_retention_and_findings_stay(rig):
    predictions, outcomes = cohort(400, 10)
    rig.send("predictions", predictions)
    rig.send("outcomes", [*outcomes, label("nobody", 3, 1)])
    before = sweep(rig, 29).models[0]
    assert rig.rows_in("predictions") == rig.rows_in("samples") == 4000

    assessment = sweep(rig, 2)
    assert rig.rows_in("predictions") == before.pending == 80
    assert rig.rows_in("outcomes") < 350
    assert (rig.rows_in("samples"), rig.rows_in("reference")) == (650, 910)
    assert counted(assessment, "unmatched") == 1
    rig.restart(tolerance=0.06)  # so that no cache can answer
    after = rig.assess().models[0]
    assert (after.strata, after.drift.rolling) == (before.strata, before.drift.rolling)


def test_an_expired_tick_takes_no_more_but_older_history_still_loads(rig):
    predictions, outcomes = cohort(300, 10)
    rig.send("predictions", predictions)
    rig.send("outcomes", outcomes)
    before = sweep(rig, 31).models[0]
    assert [each.reason for each in rig.send("predictions", predictions[:5]).rejections] == ["too_late"]
    older = cohort(92, 10, seed=1, first=-92)
    assert rig.send("predictions", older[0]).accepted == 920
    rig.send("outcomes", older[1])
    after = rig.assess().models[0]
    assert [stratum.n for stratum in after.strata] == [920, *(stratum.n for stratum in before.strata)]
    assert (after.drift.reference_end, after.drift.rolling) == (
        before.drift.reference_end,
        before.drift.rolling,
    )


def test_an_outcome_waits_while_predictions_have_not_passed_it(rig):
    rig.send("predictions", [score("a", 0)])
    rig.send("outcomes", [label("b", 12, 1), heartbeat(100)])
    assert counted(sweep(rig, 100), "unmatched") == 0
    rig.send("predictions", [score("b", 10)])
    assert fates(rig.assess().models[0]) == {"unlabelled": 1, "event": 1}


@pytest.mark.parametrize("repeats", ["first", "all"])
def test_expiry_does_not_move_the_episodes_of_a_busy_id(tmp_path, repeats):
    found = []
    for retention in ("1d", "3650d"):
        with Rig(
            tmp_path / retention,
            now=START.timestamp(),
            horizon="30d",
            absent="negative",
            retention=retention,
            repeats=repeats,
        ) as rig:
            for day in range(0, 330, 11):
                rig.now = START.timestamp() + (day + 1) * DAY
                rig.send("predictions", [score("patient", day), score(f"once-{day}", day)])
                rig.send("outcomes", [label("patient", day + 0.5, 1) if day % 4 == 0 else heartbeat(day)])
                model = rig.assess().models[0]
                rig.expire()
            found.append((fates(model), rig.rows_in("predictions"), model.strata))
    assert found[0][0] == found[1][0] and found[0][0]["event"] and found[0][2] == found[1][2]
    assert ("repeat" in found[0][0]) == (repeats == "first")
    assert found[0][1] < 17 < found[1][1]
    assert model.clocks.last_prediction.isoformat() == at(319)
