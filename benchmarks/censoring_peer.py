"""What lifelines and scikit-survival find in the cohorts that they bundle: `censoring_peer.py`"""

import json

import numpy as np
import pandas as pd


def cohorts():
    """Each cohort's name, horizon in days, predictors, days of follow-up and ends (1 event, 2 competing)."""
    from sksurv import datasets

    x, y = datasets.load_gbsg2()
    yield "GBSG2, recurrence or death", 1825, x[["age", "pnodes", "tsize", "progrec"]], y["time"], y["cens"]
    x, y = datasets.load_whas500()
    yield "WHAS500, death", 1095, x[["age", "hr", "bmi", "diasbp"]], y["lenfol"], y["fstat"]
    x, y = datasets.load_aids()
    yield "ACTG 320, AIDS or death", 300, x[["age", "cd4"]], y["time"], y["censor"]
    x, y = datasets.load_flchain()
    yield "FLCHAIN, death", 4748, x[["age", "kappa", "lambda"]], y["futime"], y["death"]
    ends = y["death"] * np.where(x["chapter"] == "Circulatory", 1, 2)
    yield "FLCHAIN, circulatory death", 4748, x[["age", "kappa", "lambda"]], y["futime"], ends


def estimates(name, horizon, x, days, ends):
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from sksurv import metrics, nonparametric, util

    # Half a day keeps every time off the horizon, where the tools count ties differently.
    days, ends = days + 0.5, ends.astype(int)
    table = pd.DataFrame(np.log1p(x.to_numpy(float))).add_prefix("x").assign(days=days, event=ends == 1)
    cox = CoxPHFitter().fit(table, "days", "event")
    p = 1 - cox.predict_survival_function(table, [horizon]).to_numpy()[0]

    def risk(rows):
        if ends.max() == 1:
            return 1 - float(KaplanMeierFitter().fit(days[rows], ends[rows]).predict(horizon))
        if not (ends[rows] == 1).any():
            return 0
        times, risks = nonparametric.cumulative_incidence_competing_risks(ends[rows], days[rows])
        return float(np.append(0, risks[1])[times.searchsorted(horizon)])

    bins = np.minimum(p * 15, 14).astype(int)
    by_bin = np.array(
        [(bins == each).mean() * (risk(bins == each) - p[bins == each].mean()) for each in set(bins)]
    )
    found = {
        "oe": risk(slice(None)) / p.mean(),
        "oe_by_bin": 1 + by_bin.sum() / p.mean(),
        "ece": abs(by_bin).sum(),
    }
    if ends.max() == 1:
        y = util.Surv.from_arrays(ends == 1, days)
        found["auc"] = float(metrics.cumulative_dynamic_auc(y, y, p, [horizon])[0][0])
        found["brier"] = float(metrics.brier_score(y, y, 1 - p, [horizon])[1][0])
    return found | {
        "name": name,
        "horizon": horizon,
        "p": p.tolist(),
        "days": days.tolist(),
        "ends": ends.tolist(),
    }


if __name__ == "__main__":
    print(json.dumps([estimates(*cohort) for cohort in cohorts()]))
