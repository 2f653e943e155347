"""Simulated predictions with dated outcomes, of which the newest are still pending."""

import numpy as np
from scipy.special import expit

END = np.datetime64("2025-07-01T00:00:00")
DAY = np.timedelta64(86400, "s")


def cohorts(days, horizon_days, per_day=60, mean_logit=-1.4, shift=0, faulty=(0, 0), **columns):
    """Predictions, and the events that they have had by `END`, which come evenly through the horizon.

    The true logit is off by `shift` for predictions between `faulty[0]` and `faulty[1]` days before the end.
    """
    random, rows = np.random.default_rng(0), days * per_day
    ago, logit = np.linspace(days, 0, rows, endpoint=False), random.normal(mean_logit, 1, rows)
    has_event = random.random(rows) < expit(logit + shift * ((ago < faulty[0]) & (ago >= faulty[1])))
    ids, time = np.arange(rows).astype(str), END - ago * DAY
    happens = time + random.random(rows) * horizon_days * DAY
    known = has_event & (happens < END)
    return (
        {"id": ids, "time": time, "probability": expit(logit)} | columns,
        {"id": ids[known], "time": happens[known], "outcome": np.ones(known.sum(), int)},
    )
