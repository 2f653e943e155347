"""A store of format 1 that holds simulated patients' text in clear, and what was found from it.

Release 0.2.0 wrote the fixture, with `python -m tests.support.clear_store`. It is never written again.
"""

import json
import lzma
import tempfile
from pathlib import Path

import numpy as np

from tests.support.events import heartbeat, score
from tests.support.product import Rig

FIXTURE = Path(__file__).parent.parent / "fixtures/store-1-clear"
DAYS = 420


def settings(folder):
    """Writes the reference file of the model `filed` into the folder."""
    rows = (f"{20 + n * 37 % 70},{'ABC'[n % 3]}" for n in range(600))
    (reference := Path(folder, "reference.csv")).write_text("\n".join(["age,Care Unit", *rows]))
    models = {"filed": {"reference": reference}, "icu": {"repeats": "all"}}
    return {"horizon": "30d", "stratum": "month", "input": {"ignore": ["address"]}, "models": models}


def predictions():
    rng = np.random.default_rng(0)
    for n in range(4 * DAYS):
        day, outcome = n / 4, int(rng.random() < 0.3)
        features = {
            "age": int(rng.integers(20, 90)),
            "Care Unit": "Hospice" if day > 300 and n % 2 else "ABC"[rng.integers(3)],
            "diagnosis": f"D{rng.integers(60)}",
            "patient_name": "Secret Smith" if n % 40 == 0 else f"Secret Name{n}",
            "note": f"told a secret to nurse {n}",
            "mrn": 770_000_000 + 3 * n,
            "contacts": {f"Secret Friend{n}": 1},
        }
        site = {100: "LONECLINIC", 1660: "NEWCLINIC", 1670: "NEWCLINIC"}.get(n, ("north", "south")[n % 2])
        site = "closed" if n < 40 else site
        yield score(n, day, outcome=outcome, features=features, segments={"site": site})
        if n % 2:
            features = {name: features[name] for name in ("age", "Care Unit")}
            yield score(n, day, outcome=outcome, features=features, model="filed")
    for patient in range(70):
        for n in range(20):
            features = {"pulse": int(rng.integers(50, 120)), "kin": {f"Secret Kin{patient}": 1}}
            features["regimen"] = f"Secret Drug{patient}"
            bed = {"bed": {3: "LONEBED", 69: "LASTBED"}.get(patient, "shared")}
            day = patient * 6 + n / 96
            yield score(f"p{patient}", day, outcome=0, features=features, segments=bed, model="icu")
    for n in range(20):
        yield score(n, DAYS - 1, features={"age": n, "ecg": [n % 2] * 20_000}, model="wide")


def findings(assessment):
    """By model: what rests on samples, frozen, expired or not, and on the tallies of all rows."""
    return {
        model["model"]: {
            "drift": model["drift"],
            "strata": [[each["n"], each["events"], each["drift"]] for each in model["strata"]],
            "alerts": [alert for alert in model["alerts"] if alert["name"] == "FeatureDrift"],
            "notes": [note["code"] for note in model["notes"] if "drift" in note["code"]],
        }
        for model in assessment.model_dump(mode="json")["models"]
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with Rig(Path(folder, "state"), **settings(folder)) as rig:
            rig.send("predictions", predictions())
            rig.send("outcomes", [heartbeat(DAYS, model) for model in ("default", "filed", "icu")])
            for wait in (301, 31 * 86400):
                rig.assess(wait)
                rig.expire()
            recorded = {"findings": findings(rig.assess()), "now": rig.now}
            rig.assessor.save(rig.now, caches=True)
        with FIXTURE.with_suffix(".duckdb.xz").open("xb") as file:
            file.write(lzma.compress(Path(folder, "state/ledger.duckdb").read_bytes()))
    FIXTURE.with_suffix(".json.xz").write_bytes(lzma.compress(json.dumps(recorded).encode()))
