"""The manual's recipes, word for word, on simulated events through the real broker."""

import json
import tomllib
from datetime import datetime, timedelta

import numpy as np

from tests.support.product import Daemon, cli, eventually
from tests.support.topics import Topics
from tests.test_manual import ROOT, blocks

READMISSION, FRAUD = blocks(ROOT / "docs/guide/recipes.md", "toml")
SHAPES = [
    list(map(json.loads, block.splitlines())) for block in blocks(ROOT / "docs/guide/recipes.md", "json")
]
START = datetime(2024, 1, 1)


def settled(broker, recipe, scores, outcomes, tmp_path):
    """What `check` prints, and the model once its first stratum has closed."""
    names = [topic["name"] for topic in tomllib.loads(recipe)["kafka"]["topics"]]
    producer = Topics(broker.address).create(*names).producer()
    for name, records in zip(names, (scores, outcomes), strict=True):
        for key, event in records:
            producer.produce(name, json.dumps(event).encode(), key)
    assert producer.flush(90) == 0
    (tmp_path / "recipe.toml").write_text(recipe)
    checked = cli("check", "--config", tmp_path / "recipe.toml", "--kafka", broker.address).stdout
    with Daemon("--kafka", broker.address, config=recipe, env={"CDI_SETTLE_PAUSE": "1s"}) as daemon:
        eventually(lambda: daemon.assessment()["events"]["accepted"] == len(scores) + len(outcomes))
        eventually(lambda: [model for model in daemon.assessment()["models"] if model["strata"][0]["closed"]])
        return " ".join(checked.split()), daemon.assessment()["models"][0]


def test_readmission_by_patient(broker, tmp_path):
    (score, admission), rng = SHAPES[0], np.random.default_rng(0)
    scores, outcomes, first_quarter = [], [], []
    for patient in range(3000):
        day, mrn = START + timedelta(days=int(rng.integers(0, 180)), hours=14), f"A-{patient}"
        risk = int(rng.integers(5, 50))
        is_back = rng.random() < risk / 100
        back = day + timedelta(days=int(rng.integers(1, 31)))
        # A second score at the door counts too, but the two make one case.
        for when in (day, day + timedelta(hours=1)):
            event = {"patient": {"mrn": mrn}, "discharged_at": f"{when:%F %R}", "risk_percent": risk}
            scores.append((None, score | event))
        outcomes += [(None, admission | {"mrn": mrn, "admitted_on": f"{back:%F}"})] * is_back
        first_quarter += [is_back] * (day.month <= 3)

    checked, model = settled(broker, READMISSION, scores, outcomes, tmp_path)
    assert "id from patient.mrn" in checked and "suggest 30d" in checked and "Rejected nothing" in checked
    stratum = model["strata"][0]
    assert (model["model"], stratum["start"]) == ("readmission", "2024-01-01T06:00:00Z")
    assert (stratum["n"], stratum["events"]) == (2 * len(first_quarter), 2 * sum(first_quarter))
    assert stratum["decisions"][0]["threshold"] == 0.3 and model["segments"][0]["name"] == "unit=cardiology"
    assert stratum["cases"] == len(first_quarter) and not model["alerts"]


def test_card_fraud_with_late_chargebacks(broker, tmp_path):
    (score, status), rng = SHAPES[1], np.random.default_rng(0)
    scores, outcomes, january = [], [], []
    for number in range(12_000):
        txn, when = f"t-{number}", START + timedelta(minutes=7 * number)
        risk = round(float(rng.beta(0.7, 14)), 5)
        is_fraud, is_blocked = rng.random() < risk, risk > 0.25
        event = {"outputs": [{"data": [1 - risk, risk]}], "log_weight": 10 if risk < 0.01 else 1}
        milliseconds = (when - datetime(1970, 1, 1)) // timedelta(milliseconds=1)
        scores.append((txn, score | event | {"ts": milliseconds}))
        history = [(0, "blocked")] if is_blocked else [(0, "cleared"), *[(70, "chargeback")] * is_fraud]
        for days, word in history:
            at = f"{when + timedelta(days=days):%FT%TZ}"
            outcomes.append((None, status | {"txn": txn, "at": at, "status": word}))
        january += [is_fraud] * (when.month == 1 and not is_blocked)
    scores.append(("today", score | {"ts": 1719792000000}))
    outcomes.append((None, {"txn": "today", "at": "2024-07-01T00:00:00Z", "status": "cleared"}))

    checked, model = settled(broker, FRAUD, scores, outcomes, tmp_path)
    assert "id from kafka:key" in checked and "suggest 90d" in checked
    stratum = model["strata"][0]
    assert (model["model"], model["version"]) == ("card-fraud", "7")
    assert (stratum["n"], stratum["events"]) == (len(january), sum(january))
    assert stratum["oe_interval"][0] < 1 < stratum["oe_interval"][1]
    assert model["coverage"]["fates"]["excluded"] > 0 and model["coverage"]["gives_evidence"]
    assert not model["alerts"]
