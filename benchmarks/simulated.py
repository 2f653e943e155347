"""Simulated tables and events for the benchmarks."""

import duckdb
import numpy as np
import pyarrow as pa

START = np.datetime64("2015-01-01T00:00:00")


def scores(rows, *, days=3652, features=10, models=1, segments=0, mean_logit=-1.2, seed=0, first_day=0):
    """Labelled predictions in order of time, whose calibration and first feature drift slowly."""
    rng = np.random.default_rng(seed)
    seconds = first_day * 86400 + np.sort(rng.integers(days * 86400, size=rows))
    age, logit = seconds / 86400 / 365.25, rng.normal(mean_logit, 1.1, rows)
    columns = {
        "id": np.arange(rows) + seed * 10**9,
        "time": START + seconds,
        "probability": (1 / (1 + np.exp(-logit))).round(6),
        "outcome": (rng.random(rows) < 1 / (1 + np.exp(0.15 * np.log1p(age) - logit))) * 1,
    }
    if models > 1:
        columns["model"] = pa.array([f"m{n}" for n in range(models)]).take(rng.integers(models, size=rows))
    if segments:
        columns["site"] = rng.integers(segments, size=rows)
    for number in range(features):
        columns[f"x{number}"] = rng.normal(0.05 * age * (number == 0), 1, rows).round(3)
    return pa.table(columns)


def save(table, path):
    """As CSV or Parquet, by the file's suffix."""
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false").register("given", table)
        database.execute("COPY given TO $path", {"path": str(path)})
    return path


def bodies(table, size, *, outcomes=False):
    """The rows as events, in JSON Lines of `size` each. A prediction with 10 features has about 300 bytes."""
    features = ", ".join(f"feature{name[1:]}: {name}" for name in table.column_names if name.startswith("x"))
    model = "model" if "model" in table.column_names else "'readmission'"
    segments = ", segments: {site: site}" if "site" in table.column_names else ""
    event = (
        "{id: 'enc-' || id, time: time + INTERVAL 9 DAY, outcome: outcome}"
        if outcomes
        else f"{{model: {model}, id: 'enc-' || id, time: time, probability: probability, "
        f"features: {{{features}}}{segments}}}"
    )
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false").register("given", table)
        lines = [line for (line,) in database.execute(f"SELECT to_json({event}) FROM given").fetchall()]
    return ["\n".join(lines[row : row + size]).encode() for row in range(0, len(lines), size)]
