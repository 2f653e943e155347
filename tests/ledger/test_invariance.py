"""The same events give the same findings, however they arrive."""

import itertools
import random

import pytest

from monitor.ledger.settling.queries import joining
from tests.support.events import cohort, fates, heartbeat
from tests.support.product import Rig, replay


def events_of(seed):
    """Two models whose ids recur, with some labels missing, and one that goes wrong."""
    rng = random.Random(seed)
    events = []
    for model in ("sound", "broken"):
        predictions, outcomes = cohort(130, 16, seed, model=model)
        for row, (prediction, outcome) in enumerate(zip(predictions, outcomes, strict=True)):
            if rng.random() < 0.1:
                prediction["id"] = outcome["id"] = f"{model}-regular-{row % 40}"
                outcome["time"] = outcome["time"].replace("+", f".{row:06}+")
            if model == "broken" and row > 700:
                prediction["probability"] /= 5
                prediction["features"]["age"] += 25
            events += [("predictions", prediction), *[("outcomes", outcome)] * (rng.random() < 0.99)]
        events.append(("outcomes", heartbeat(175, model)))
    return events


def send(rig, events):
    for kind in ("outcomes", "predictions"):
        rig.send(kind, [event for its_kind, event in events if its_kind == kind])


def findings(assessment):
    """All but the alerts about feeds, which are dated by the wall clock."""
    models = [model.model_dump() for model in assessment.models]
    for model in models:
        model["alerts"] = [
            alert for alert in model["alerts"] if not alert["name"].startswith(("Outcomes", "Predictions"))
        ]
        del model["verdict"]
    return models


@pytest.mark.parametrize("seed", range(4))
def test_order_batching_duplicates_and_restarts_change_nothing(tmp_path, seed, monkeypatch):
    rules = {
        "horizon": "30d",
        "stratum": "month",
        "min_rows": 200,
        "absent": ("unknown", "negative")[seed % 2],
        "repeats": "first" if seed == 3 else "all",
    }
    events, rng = events_of(seed), random.Random(seed)
    with Rig(tmp_path / "clean", **rules) as rig:
        send(rig, events)
        clean = rig.assess()
    broken = clean.models[0]
    assert broken.cdi and (fates(broken)["repeat"] if seed == 3 else broken.online.cases < broken.online.n)
    assert {"RecalibrationNeeded", "FeatureDrift"} <= {alert.name for alert in broken.alerts}

    monkeypatch.setattr(joining, "ROWS_AT_ONCE", 300)
    events += rng.sample(events, len(events) // 5)
    if seed < 2:
        rng.shuffle(events)
    else:
        events.sort(key=lambda event: (event[1]["time"][:7], rng.random()))
    cuts = [0, *sorted(rng.sample(range(len(events)), 7)), len(events)]
    with Rig(tmp_path / "rough", **rules) as rig:
        for start, end in itertools.pairwise(cuts):
            send(rig, events[start:end])
            if rng.random() < 0.7:
                rig.assess(wait=rng.choice([0, 301]))
            if rng.random() < 0.4:
                rig.restart()
        assert findings(rig.assess()) == findings(clean)


def test_a_replay_gives_what_the_daemon_gives(tmp_path):
    predictions, outcomes = cohort(130, 16)
    with Rig(tmp_path, horizon="30d", stratum="month") as rig:
        rig.send("predictions", predictions)
        rig.send("outcomes", outcomes)
        live = rig.assess()
    table = {key: [row[key] for row in predictions] for key in ("id", "time", "probability")}
    table |= {"age": [row["features"]["age"] for row in predictions]}
    table |= {"site": [row["segments"]["site"] for row in predictions]}
    labels = {key: [row[key] for row in outcomes] for key in ("id", "time", "outcome")}
    replayed = replay(table, labels, horizon="30d", stratum="month", input={"segments": ["site"]})
    assert replayed.models[0].drift.rolling
    assert findings(replayed) == findings(live)
