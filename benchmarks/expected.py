"""Expected performance beside NannyML's CBPE and the truth, simulated: `python -m benchmarks.expected`"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import precision_score, recall_score, roc_auc_score

import monitor
from benchmarks.peers import measured, python_with
from benchmarks.replay import NANNYML, NO_TELEMETRY
from benchmarks.tables import table

ROWS, THRESHOLD = 50_000, 0.3
FIRST = -1.2, 1.1


def calibrated(z):
    return z


def too_extreme(z):
    return -0.5 + 0.6 * z


def bent(z):
    return z + 0.8 * np.maximum(z, -1) + 0.8


# The later scores' mean and sd in logit, and the true logit of a score before and after.
CASES = {
    "Calibrated, same mix": (FIRST, calibrated, calibrated),
    "Calibrated, cases more alike": ((-1.2, 0.6), calibrated, calibrated),
    "Calibrated, higher risks": ((-0.4, 1.3), calibrated, calibrated),
    "Too extreme, higher risks": ((-0.4, 1.3), too_extreme, too_extreme),
    "Bent curve, cases more alike": ((-1.2, 0.6), bent, bent),
    "Becomes too extreme, same mix": (FIRST, calibrated, too_extreme),
}


def quarter(rng, start, mix, true_logit):
    z = rng.normal(*mix, ROWS)
    time = pd.Timestamp(start) + pd.to_timedelta(np.arange(ROWS) * 90 // ROWS, "D")
    outcome = (rng.random(ROWS) < expit(true_logit(z))) * 1
    return pd.DataFrame({"id": [f"{start}-{row}" for row in range(ROWS)], "time": time}).assign(
        probability=expit(z), flagged=(expit(z) >= THRESHOLD) * 1, outcome=outcome
    )


def ours(reference, later):
    """The reference has settled, and every later prediction is pending."""
    predictions = pd.concat([reference, later])[["id", "time", "probability"]]
    outcomes = reference[["id", "outcome"]].assign(time=reference.time + pd.Timedelta(days=30))
    (model,) = monitor.assess(predictions, outcomes, horizon="30d", grace="0d", thresholds=[THRESHOLD]).models
    expected = model.expected
    assert expected.calibration and expected.n == len(later)
    return expected.auc, expected.decisions[0].sensitivity, expected.decisions[0].ppv


def truth(later):
    at_threshold = (score(later.outcome, later.flagged) for score in (recall_score, precision_score))
    return roc_auc_score(later.outcome, later.probability), *at_threshold


def main():
    rng, found = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.csv") for number in range(len(CASES))]
        for file, (mix, before, after) in zip(files, CASES.values(), strict=True):
            reference, later = (
                quarter(rng, "2020-01-01", FIRST, before),
                quarter(rng, "2020-07-01", mix, after),
            )
            pd.concat([reference.assign(later=False), later.assign(later=True)]).to_csv(file, index=False)
            found.append((ours(reference, later), truth(later)))
        peer = [python_with(NANNYML, "statsmodels"), "benchmarks/expected_peer.py", *files]
        theirs = json.loads(measured(*peer, env=NO_TELEMETRY).output)
    rows = [
        [
            name,
            *(" / ".join(f"{value:.3f}" for value in three) for three in zip(own, other, true, strict=True)),
        ]
        for name, (own, true), other in zip(CASES, found, theirs, strict=True)
    ]
    print(table(["Monitor / NannyML / truth", "AUC", "Sensitivity", "PPV"], rows))


if __name__ == "__main__":
    main()
