"""`input.outcomes_through`: the user's word that files hold every outcome up to a date, as heartbeats."""

import dataclasses
from datetime import timedelta

import pyarrow as pa

from monitor.config import Settings
from monitor.events import OUTCOMES, Batch
from monitor.periods import SECOND, midnight, to_micros


def with_heartbeats(batch: Batch, settings: Settings, now: float, vouched: set[str]) -> Batch:
    """Add a heartbeat for each model that the batch names and `vouched` lacks, and note it there."""
    if (last_day := settings.input.outcomes_through) is None:
        return batch
    models = {*batch.predictions["model"].unique().to_pylist(), *batch.outcomes["model"].unique().to_pylist()}
    end, beats = midnight(last_day + timedelta(days=1), settings.timezone), []
    for model in sorted(models - vouched - {None}):
        own = settings.of(model)
        # No report can still be late, so the grace is skipped, unless reports are what dates the outcomes.
        grace = own.maturity - own.horizon if own.maturity and own.horizon else timedelta()
        time = min(end + to_micros(grace) * (own.outcome_times != "reported"), int(now * SECOND))
        beats.append({"model": model, "time": time, "until": time})
        vouched.add(model)
    outcomes = pa.concat_tables([batch.outcomes, pa.Table.from_pylist(beats, OUTCOMES)])
    return dataclasses.replace(batch, outcomes=outcomes)
