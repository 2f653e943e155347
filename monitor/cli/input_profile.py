"""A first look at a sample of events: what they hold, how they join, and what horizon would suit them.

The join here is looser than the ledger's on purpose. It pairs each prediction with the next outcome of its
id, whatever the horizon, because `check` is there to find a horizon, and to tell wrong ids from wrong
settings.
"""

import collections
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.events import (
    EVENT,
    NON_EVENT,
    OUTCOMES,
    PREDICTIONS,
    UNDATED,
    Batch,
    Rejection,
    merge_rejections,
    rows_by_value,
)
from monitor.features.filters import filters_for
from monitor.features.selection import Selection, select
from monitor.ledger.settling.settle import applies
from monitor.periods import DAY, HOUR, from_micros
from monitor.stats.calibration.performance import auc
from monitor.summaries.tally import Tally

_FEATURE_ROWS = 1000
_BEYOND_CHANCE = 3.09  # standard errors: useless scores fall this far short once in a thousand samples
_USUAL_HORIZONS_US = (
    *(minutes * HOUR // 60 for minutes in (5, 15, 30, 60, 120, 240, 360, 720)),
    *(days * DAY for days in (1, 2, 3, 7, 14, 28, 30, 45, 60, 90, 120, 180, 365, 730, 1096, 1826, 3652)),
)


@dataclass(frozen=True)
class ModelProfile:
    """What a sample shows of one model, over all its versions."""

    model: str
    versions: list[str]
    predictions: int
    ids: int
    first: datetime
    last: datetime
    mean_score: float
    weighted: bool
    """Whether any prediction has a weight other than 1."""
    segments: list[str]
    """Those of `min_count` ids or more, since a rarer one could tell who a person is."""
    rare_segments: int
    features: Selection
    joined: int
    """Predictions with a label of their own, or an outcome of their id at or after them."""
    events: int
    """Predictions with an event of their own, or one of their id at any time after them."""
    non_events: int
    event_delays: tuple[timedelta, ...]
    """The median, the 95th percentile and the longest. Empty if no event has a delay."""
    suggested_horizon: timedelta | None
    reversed_auc: float | None
    """The AUC, if it is below 0.5 beyond chance, as when the scores are those of the other class."""


@dataclass
class InputProfile:
    """What a sample shows as a whole, with a profile for each model in it."""

    models: list[ModelProfile] = field(default_factory=list)
    outcomes: int = 0
    matched_outcomes: int = 0
    """Outcomes whose id some prediction in the sample has."""
    undated_outcomes: int = 0
    heartbeats: int = 0
    outcome_types: list[str] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


def profile_input(batches: Iterable[Batch], settings: Settings) -> InputProfile:
    """Read the batches into memory, and profile them."""
    prediction_tables, outcome_tables = [PREDICTIONS.empty_table()], [OUTCOMES.empty_table()]
    rejections: list[Rejection] = []
    features: dict[str, list[str]] = collections.defaultdict(list)
    for batch in batches:
        prediction_tables.append(batch.predictions)
        outcome_tables.append(batch.outcomes)
        rejections += batch.rejections
        for model, rows in rows_by_value(batch.predictions["model"]):
            sample = features[model]
            if wanted := min(len(rows), _FEATURE_ROWS - len(sample)):
                sample += batch.features(rows[np.linspace(0, len(rows) - 1, wanted).astype(int)])
    with duckdb.connect() as database:
        outcomes = pa.concat_tables(outcome_tables)
        database.register("arrived", pa.concat_tables(prediction_tables))
        database.register("outcomes", outcomes)
        database.execute("CREATE TABLE predictions AS FROM arrived ORDER BY model")
        ((sent, matched, undated, heartbeats, types),) = database.sql(
            f"""SELECT count(id), count(*) FILTER (id IN (SELECT id FROM predictions)),
            count(*) FILTER (time = {UNDATED[0]}), count(*) - count(id),
            coalesce(list(DISTINCT outcome_type ORDER BY outcome_type) FILTER (outcome_type NOTNULL), [])
            FROM outcomes"""
        ).fetchall()
        found = [
            _profile_model(database, model, outcomes, features[model], settings) for model in sorted(features)
        ]
    return InputProfile(found, sent, matched, undated, heartbeats, types, merge_rejections(rejections))


def watched_features(features: list[str], model: str, settings: Settings) -> Selection:
    """The features that drift would watch, were these rows the reference."""
    limit, min_count = settings.of(model).max_features, min(settings.min_count, len(features))
    return select(features, limit=limit, min_count=min_count, filters=filters_for(model, settings))


def _profile_model(
    database: duckdb.DuckDBPyConnection,
    model: str,
    outcomes: pa.Table,
    features: list[str],
    settings: Settings,
) -> ModelProfile:
    """Join the model's predictions into the table `labelled`, and sum that up."""
    model_settings = settings.of(model)
    database.register("applicable", outcomes.filter(applies(outcomes, model, model_settings)))
    database.execute(
        f"""CREATE OR REPLACE TABLE labelled AS WITH own AS (FROM predictions WHERE model = $model)
        SELECT own.id, own.time, version, probability, weight, coalesce(own.outcome, next.outcome) AS label,
            coalesce(own.outcome = {EVENT} OR event.id NOTNULL, false) AS has_event,
            CASE WHEN own.outcome = {EVENT} THEN outcome_time ELSE nullif(event.time, {UNDATED[0]}) END
                - own.time AS delay
        FROM own ASOF LEFT JOIN applicable AS next ON own.id = next.id AND own.time <= next.until
        ASOF LEFT JOIN (FROM applicable WHERE outcome = {EVENT}) AS event
            ON own.id = event.id AND own.time <= event.until""",
        {"model": model},
    )
    ((versions, count, ids, first, last, mean, weighted, joined, events, non_events, delays),) = database.sql(
        f"""SELECT list(DISTINCT version ORDER BY version), count(*), count(DISTINCT id),
            min(time), max(time), avg(probability), bool_or(weight <> 1),
            count(label), count(*) FILTER (has_event), count(*) FILTER (label = {NON_EVENT}),
            quantile_disc(greatest(0, delay), [0.5, 0.95, 1]) FILTER (delay NOTNULL)
        FROM labelled"""
    ).fetchall()
    segments = database.execute(
        """SELECT name, count(DISTINCT id) FROM predictions, unnest(segments) AS each(name)
        WHERE model = $model GROUP BY name ORDER BY name""",
        {"model": model},
    ).fetchall()
    common = [name for name, cases in segments if cases >= settings.min_count]
    delays = delays if delays and delays[-1] else []
    suggested = next((each for each in _USUAL_HORIZONS_US if delays and each >= delays[1]), None)
    return ModelProfile(
        model=model,
        versions=versions,
        predictions=count,
        ids=ids,
        first=from_micros(first),
        last=from_micros(last),
        mean_score=mean,
        weighted=weighted,
        segments=common,
        rare_segments=len(segments) - len(common),
        features=watched_features(features, model, settings),
        joined=joined,
        events=events,
        non_events=non_events,
        event_delays=tuple(timedelta(microseconds=delay) for delay in delays),
        suggested_horizon=timedelta(microseconds=suggested) if suggested else None,
        reversed_auc=_reversed_auc(database, model_settings.absent == "negative"),
    )


def _reversed_auc(database: duckdb.DuckDBPyConnection, absent_is_negative: bool) -> float | None:
    """The AUC of the table `labelled`, if Mann and Whitney's test puts it below 0.5. Otherwise None.

    It takes the first score of each id, since an id's scores share their outcome.
    """
    rows = database.sql(
        f"""SELECT DISTINCT ON (id) probability, has_event FROM labelled
        WHERE has_event OR label = {NON_EVENT} OR (label ISNULL AND {absent_is_negative}) ORDER BY time"""
    ).fetchnumpy()
    tally = Tally.of(rows["probability"], rows["has_event"])
    if (area := auc(tally)) is None:
        return None
    error = math.sqrt((tally.rows + 1) / (12 * tally.events * (tally.rows - tally.events)))
    return area if area < 0.5 - _BEYOND_CHANCE * error else None
