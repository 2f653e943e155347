"""Heartbeats for `input.outcomes_through`, by which the user says that files hold all outcomes to a date."""

import dataclasses
from datetime import timedelta

import pyarrow as pa

from monitor.config import Settings
from monitor.events import OUTCOMES, Batch
from monitor.periods import SECOND, midnight, to_micros


def with_heartbeats(batch: Batch, settings: Settings, now_s: float, completed_models: set[str]) -> Batch:
    """The batch, with a heartbeat for each of its models that is not yet in `completed_models`.

    Those models are added to the set. Without `input.outcomes_through`, the batch is returned as it is.
    """
    if (last_day := settings.input.outcomes_through) is None:
        return batch
    models = {*batch.predictions["model"].unique().to_pylist(), *batch.outcomes["model"].unique().to_pylist()}
    end, heartbeats = midnight(last_day + timedelta(days=1), settings.timezone), []
    for model in sorted(models - completed_models - {None}):
        model_settings = settings.of(model)
        # No report can still be late, so the heartbeat is put a grace later, and nothing waits for one.
        # That does not hold if outcomes are dated by their reports.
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
