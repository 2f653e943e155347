"""Short ways to write events, with times as days from the start of 2024."""

from datetime import UTC, datetime, timedelta

import numpy as np

START = datetime(2024, 1, 1, tzinfo=UTC)


def at(day):
    return (START + timedelta(days=float(day))).isoformat()


def score(key, day, probability=0.3, **more):
    return {"id": str(key), "time": at(day), "probability": probability, **more}


def label(key, day, outcome, **more):
    return {"id": str(key), "time": at(day), "outcome": outcome, **more}


def heartbeat(day, model="default"):
    return {"model": model, "time": at(day)}


def fates(model):
    return {fate: count for fate, count in model.coverage.fates.items() if count}


def counted(assessment, fate, reason=""):
    return sum(each.total for each in assessment.events.counts if (each.fate, each.reason) == (fate, reason))


def cohort(days, per_day, seed=0, first=0, model="default"):
    """A calibrated model's predictions, with events labelled on day 2 and non-events on day 30."""
    rng = np.random.default_rng(seed)
    day = first + (np.arange(days * per_day) + 0.5) / per_day
    p = rng.beta(2, 5, len(day)).round(4)
    y = rng.random(len(day)) < p
    keys = [f"{model}-{seed}-{row}" for row in range(len(day))]
    predictions = [
        score(key, d, q, model=model, features={"age": age}, segments={"site": "ab"[age % 2]})
        for key, d, q, age in zip(keys, day, p.tolist(), rng.integers(20, 90, len(day)).tolist(), strict=True)
    ]
    outcomes = [label(key, d + (2 if e else 30), int(e)) for key, d, e in zip(keys, day, y, strict=True)]
    return predictions, outcomes
