"""`input.outcomes_through`: the user's word that files hold every outcome up to a date, as heartbeats."""

import dataclasses
from datetime import timedelta

import pyarrow as pa

from monitor.config import Settings
from monitor.events import OUTCOMES, Batch
from monitor.periods import SECOND, midnight, to_micros


def with_heartbeats(batch: Batch, settings: Settings, now_s: float, completed_models: set[str]) -> Batch:
    """Add a heartbeat for each model that the batch names and `completed_models` lacks, and note it there."""
    if (last_day := settings.input.outcomes_through) is None:
        return batch
    models = {*batch.predictions["model"].unique().to_pylist(), *batch.outcomes["model"].unique().to_pylist()}
    end, heartbeats = midnight(last_day + timedelta(days=1), settings.timezone), []
    for model in sorted(models - completed_models - {None}):
        model_settings = settings.of(model)
        # No report can still be late, so the grace is skipped, unless reports are what dates the outcomes.
        grace = (
            model_settings.maturity - model_settings.horizon
            if model_settings.maturity and model_settings.horizon
            else timedelta()
        )
        time = min(end + to_micros(grace) * (model_settings.outcome_times != "reported"), int(now_s * SECOND))
        heartbeats.append({"model": model, "time": time, "until": time})
        completed_models.add(model)
    outcomes = pa.concat_tables([batch.outcomes, pa.Table.from_pylist(heartbeats, OUTCOMES)])
    return dataclasses.replace(batch, outcomes=outcomes)
