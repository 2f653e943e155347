"""Simulated events that try most rules, and what it is for two assessments to agree."""

import random

import pytest

from tests.support.events import cohort, heartbeat


def mixed_events(days=100, per_day=6):
    """Predictions and outcomes, with versions, recurring ids, repeats, missing labels and a bad event."""
    rng = random.Random(1)
    predictions, outcomes = cohort(days, per_day)
    for row, (prediction, outcome) in enumerate(zip(predictions, outcomes, strict=True)):
        prediction["version"] = "2" if row % 7 == 0 else "1"
        if rng.random() < 0.1:
            prediction["id"] = outcome["id"] = f"regular-{row % 20}"
    predictions += [*rng.sample(predictions, 40), predictions[0] | {"id": "bad", "probability": 1.5}]
    return predictions, [*(each for each in outcomes if rng.random() < 0.98), heartbeat(days + 30)]


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}/{key}")
    else:
        yield path, value


def findings(assessment):
    """Each value by its path, without the alerts that the wall clock dates."""
    document = assessment if isinstance(assessment, dict) else assessment.model_dump(mode="json")
    models = []
    for model in document["models"]:
        alerts = [
            each for each in model["alerts"] if not each["name"].startswith(("Outcomes", "Predictions"))
        ]
        models.append(model | {"alerts": alerts, "verdict": None})
    return dict(leaves({"events": document["events"], "models": models}))


def assert_agree(found, expected):
    """Counts are equal, and sums equal to rounding."""
    found, expected = findings(found), findings(expected)
    assert any(path.endswith("/n") and value for path, value in expected.items())
    differences = {
        path: (one, other)
        for path in found | expected
        for one, other in [(found.get(path, "absent"), expected.get(path, "absent"))]
        if one != (pytest.approx(other, rel=1e-6) if isinstance(other, float) else other)
    }
    assert not differences, f"{len(differences)} values differ: {list(differences.items())[:10]}"
