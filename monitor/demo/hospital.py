"""A simulated hospital: seeded events from risk models whose true calibration is known."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, ndtri

from monitor.config.base import format_duration
from monitor.events import PREDICTIONS, Batch
from monitor.periods import DAY, SECOND, YEAR, from_micros, to_micros
from monitor.util.arrays import Bools, Floats, Ints

EncodedEvents = tuple[list[bytes], list[bytes]]
"""Predictions and outcomes, each event a JSON object."""

_BLOCK_ROWS = 1500
"""Rows drawn from one seed. The block before `developed` is a model's feature reference."""
_DRIFT = 5
"""A drifting feature moves by this many standard deviations for each unit of true ECE."""
_NUMBERS = {  # median, standard deviation of the logarithm, correlation with the score, share missing
    "age": (64, 0.14, 0.5, 0),
    "heart_rate": (84, 0.17, 0.4, 0),
    "systolic_pressure": (124, 0.15, -0.3, 0.01),
    "creatinine": (1.1, 0.35, 0.4, 0.04),
    "lactate": (1.6, 0.45, 0.5, 0.12),
}
_FEATURES = (*_NUMBERS, "admission")
_ADMISSIONS = pa.array(['"elective"', '"emergency"', '"transfer"'])
_SITES = pa.array(["north", "south"])
_NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class SimulatedModel:
    """A model whose true ECE, t years after its development, is `alpha` ln(t + 1) + `beta`."""

    name: str
    alpha: float
    beta: float
    years: float
    """How long it has been in use."""
    rows_per_year: float
    mean_logit: float
    """The mean logit of its scores, which are normal in logit with a standard deviation of 1."""
    fault: tuple[float, float] = (1, 0)
    """How the true logit leaves the score's logit z: by a multiple of fault[0] + fault[1] z."""
    drifting: tuple[str, ...] = ()
    """The features that move as the error grows."""
    stratum: str = "year"
    horizon: timedelta = timedelta(days=30)
    breaks: tuple[float, float] = (math.inf, 0)
    """The age at which its ECE jumps, and by how much."""
    south_silent_from: float = math.inf
    """The age from which the south site reports no outcome."""

    def true_ece(self, age: Floats) -> Floats:
        """The planted ECE at each age in years."""
        decay = self.alpha * np.log1p(np.maximum(age, 0)) + self.beta
        break_age, jump = self.breaks
        return decay + jump * (age >= break_age)

    def true_risk(self, logit: Floats, age: Floats) -> Floats:
        """The real chance of the event for scores of these logits, at these ages in years."""
        return self._distorted(logit, np.interp(self.true_ece(age), *self._ece_by_size))

    def _distorted(self, logit: Floats, size: Floats | float) -> Floats:
        shift, tilt = self.fault
        risk: Floats = expit(logit + size * (shift + tilt * logit))
        return risk

    @functools.cached_property
    def _ece_by_size(self) -> tuple[Floats, Floats]:
        """ECE in 15 bins, by quadrature over the scores, beside the size of the fault that gives it."""
        logit = self.mean_logit + ndtri((np.arange(1000) + 0.5) / 1000)
        score, sizes = expit(logit), np.linspace(0, 2, 101, dtype=np.float64)
        bins = (15 * score).astype(np.int64)
        gaps = [np.bincount(bins, self._distorted(logit, size) - score) for size in sizes]
        return np.abs(gaps).sum(axis=1) / len(score), sizes


# fmt: off
MODELS = (
    SimulatedModel("simulated-icu-mortality", 0.051, 0.005, 15, 2600, -0.6, (-1, -0.3),
                   ("systolic_pressure", "lactate", "admission")),
    SimulatedModel("simulated-sepsis", 0.046, 0.005, 7, 4500, -1.4, (1, 0), ("lactate", "heart_rate")),
    SimulatedModel("simulated-pneumonia", 0.041, 0.005, 8, 4000, -1.2, (0.5, -0.4), ("age", "admission")),
    SimulatedModel("simulated-readmission", 0.037, 0, 2.45, 22000, -1.4, (1, 0), ("age", "admission"),
                   "quarter"),
    SimulatedModel("simulated-kidney-injury", 0.032, 0, 1.5, 12000, -1.5, (-1, 0), ("creatinine", "age"),
                   "quarter"),
    SimulatedModel("simulated-cardiac-surgery", 0.028, 0.01, 12, 3000, -1.2, (-1, 0), ("age", "heart_rate")),
    SimulatedModel("simulated-stroke", 0.024, 0, 2.5, 10000, -1.5, (-1, -0.2), ("systolic_pressure", "age"),
                   "quarter"),
    SimulatedModel("simulated-liver-failure", 0.019, 0, 6, 5000, -1.6, (1, 0), ("creatinine",)),
    SimulatedModel("simulated-falls", 0, 0, 5, 5000, -1.8),
    SimulatedModel("simulated-delirium", 0, 0, 3, 8000, -1.3, (1, -0.2), ("admission", "heart_rate"),
                   "quarter", breaks=(2.3, 0.13)),
    SimulatedModel("simulated-cardiac-arrest", 0.008, 0.003, 5, 6000, -4.6, (1, 0), ("heart_rate",)),
    # A fault so recent that none of its predictions has settled, and a sound model whose feed breaks.
    SimulatedModel("simulated-wound-infection", 0, 0, 0.7, 20000, -1.4, (-1, 0),
                   stratum="month", horizon=timedelta(days=60), breaks=(0.57, 0.14)),
    SimulatedModel("simulated-pressure-injury", 0, 0, 0.5, 25000, -1.2,
                   stratum="month", south_silent_from=0.44),
    # The others keep their pace of a few dozen patients a day, so this new one carries the live traffic.
    SimulatedModel("simulated-bedside-hypotension", 0, 0, 4 / 8766, 1.5 * YEAR / SECOND, -1.8,
                   stratum="day", horizon=timedelta(minutes=10)),
)
# fmt: on


class _Predictions(NamedTuple):
    """Simulated predictions with their outcomes, an entry for each. Times are in microseconds."""

    number: Ints
    time: Ints
    probability: Floats
    outcome: Ints
    outcome_time: Ints
    site: Ints
    features: Floats  # a column for each, in standard deviations; NaN where missing

    def take(self, index: Ints | Bools) -> "_Predictions":
        return _Predictions._make(column[index] for column in self)


class Hospital:
    """The events of `MODELS` up to `now`, and after it. Times are seconds since 1970.

    The same `now` and `seed` give the same events, however they are asked for.
    """

    def __init__(self, now: float, seed: int = 0, models: tuple[SimulatedModel, ...] = MODELS) -> None:
        self.now = now
        self.models = models
        self._seed = seed
        self._block = functools.lru_cache(maxsize=8 * len(models))(self._draw)

    @property
    def alphas(self) -> dict[str, float]:
        """The planted decay rates. A model that breaks abruptly has none."""
        return {model.name: model.alpha for model in self.models if not model.breaks[1]}

    @property
    def settings(self) -> dict[str, Any]:
        """What the monitor must be told, in the form of the settings file."""
        models = {}
        for model in self.models:
            models[model.name] = {"horizon": format_duration(model.horizon), "stratum": model.stratum}
            if _has_reference(model):
                models[model.name]["developed"] = f"{from_micros(self._developed(model)):%F}"
        return {"horizon": "30d", "models": models}

    def history(self) -> Iterator[Batch]:
        """A batch for each model. A row holds its own label if that was known before `now`."""
        now = _micros(self.now)
        for model in self.models:
            rows = self._between(model, 0, now)
            pending = rows.outcome_time >= now
            known_at = pa.array(rows.outcome_time, mask=pending)
            sites = _text("site=", _SITES.take(rows.site))
            columns = {
                "model": pa.repeat(model.name, len(pending)),
                "version": pa.repeat("1", len(pending)),
                "id": _ids(model, rows),
                "time": rows.time,
                "probability": rows.probability,
                "weight": np.ones(len(pending)),
                "segments": pa.ListArray.from_arrays(np.arange(len(pending) + 1, dtype=np.int32), sites),
                "outcome": pa.array(rows.outcome, pa.int8(), mask=pending),
                "outcome_time": known_at,
                "outcome_until": known_at,
            }
            features = functools.partial(_chosen_features, rows.features)
            yield Batch(pa.table(columns, schema=PREDICTIONS), features=features)

    def history_messages(self, reference: bool = True) -> Iterator[EncodedEvents]:
        """The events of `history` for a broker, a model at a time.

        A daemon that is not told `developed` must not get the `reference` rows that precede it.
        """
        for model in self.models:
            yield self._messages(model, 0 if reference else self._developed(model), _micros(self.now))

    def live(self, start: float, end: float) -> EncodedEvents:
        """The events of [start, end). From `now` on, these continue the history."""
        predictions: list[bytes] = []
        outcomes: list[bytes] = []
        for model in self.models:
            made, known = self._messages(model, _micros(start), _micros(end))
            predictions += made
            outcomes += known
        return predictions, outcomes

    def _messages(self, model: SimulatedModel, start: int, end: int) -> EncodedEvents:
        rows = self._between(model, start - to_micros(model.horizon), end)
        made = rows.take(rows.time >= start)
        known = rows.take((rows.outcome_time >= start) & (rows.outcome_time < end))
        return _prediction_json(model, made), _outcome_json(model, known.take(known.outcome_time.argsort()))

    def _developed(self, model: SimulatedModel) -> int:
        """When the model was developed, in microseconds."""
        # From a midnight, each day holds the same rows on whatever date the simulation is run.
        step = DAY if _has_reference(model) else SECOND
        return (_micros(self.now) // step - round(model.years * YEAR / step)) * step

    def _between(self, model: SimulatedModel, start: int, end: int) -> _Predictions:
        """The predictions made in [start, end)."""
        length, developed = _BLOCK_ROWS / model.rows_per_year * YEAR, self._developed(model)
        first = max(math.floor((start - developed) / length), -_has_reference(model))
        last = max(math.floor((end + SECOND - developed) / length), first)
        blocks = [self._block(model, block) for block in range(first, last + 1)]
        rows = _Predictions._make(map(np.concatenate, zip(*blocks, strict=True)))
        return rows.take((rows.time >= start) & (rows.time < end))

    def _draw(self, model: SimulatedModel, block: int) -> _Predictions:
        """One block of a model's rows, from a seed of its own, so that any period can be drawn alone."""
        random = np.random.default_rng([self._seed, block + 1, *model.name.encode()])
        place = block * _BLOCK_ROWS + np.arange(_BLOCK_ROWS)
        age = (place + random.random(_BLOCK_ROWS)) / model.rows_per_year
        time = self._developed(model) + np.floor(age * YEAR / SECOND).astype(np.int64) * SECOND
        severity = random.standard_normal(_BLOCK_ROWS)
        logit = model.mean_logit + severity
        event = random.random(_BLOCK_ROWS) < model.true_risk(logit, age)
        # Events come early in the horizon; that there was none is known only at its end.
        wait = np.where(event, random.beta(1.2, 4, _BLOCK_ROWS), 1) * model.horizon.total_seconds()
        outcome_time = time + np.ceil(wait).astype(np.int64) * SECOND
        is_south = random.random(_BLOCK_ROWS) < 0.4
        is_lost = is_south & (outcome_time >= self._developed(model) + model.south_silent_from * YEAR)
        return _Predictions(
            number=place + _BLOCK_ROWS,
            time=time,
            probability=expit(logit).round(5),
            outcome=event.astype(np.int64),
            outcome_time=np.where(is_lost, _NEVER, outcome_time),
            site=is_south.astype(np.int64),
            features=_draw_features(model, severity, age, random),
        )


def _has_reference(model: SimulatedModel) -> bool:
    """`developed` is a date, so only a model that is older than a day can have rows before it."""
    return model.years * YEAR > DAY


def _micros(seconds: float) -> int:
    return round(seconds * SECOND)


def _draw_features(
    model: SimulatedModel, severity: Floats, age: Floats, random: np.random.Generator
) -> Floats:
    _, _, correlation, missing = np.array([*_NUMBERS.values(), (0, 0, 0.3, 0)]).T
    shape = len(age), len(_FEATURES)
    values = np.outer(severity, correlation) + np.sqrt(1 - correlation**2) * random.standard_normal(shape)
    values += _DRIFT * np.outer(model.true_ece(age) - model.beta, np.isin(_FEATURES, model.drifting))
    return np.where(random.random(shape) < missing, np.nan, values)


def _text(*parts: str | pa.Array) -> pa.Array:
    """Join constants and columns, row by row."""
    return pc.binary_join_element_wise(*(p if isinstance(p, str) else p.cast("string") for p in parts), "")


def _ids(model: SimulatedModel, rows: _Predictions) -> pa.Array:
    return _text(f"{model.name}-", pa.array(rows.number))


def _iso_times(times: Ints) -> pa.Array:
    return pa.array(np.datetime_as_string(times.astype("M8[us]"), "s", timezone="UTC"))


def _feature_json(features: Floats) -> pa.Array:
    parts: list[str | pa.Array] = ["{"]
    for column, (name, (median, spread, _, _)) in zip(features.T, _NUMBERS.items(), strict=False):
        values = (median * np.exp(spread * column)).round(0 if median > 10 else 2)
        parts += [f'"{name}":', pa.array(values, mask=np.isnan(values)).cast("string").fill_null("null"), ","]
    return _text(*parts, '"admission":', _ADMISSIONS.take(np.digitize(features[:, -1], [-0.6, 1.3])), "}")


def _chosen_features(features: Floats, rows: Ints) -> list[str]:
    return list(_feature_json(features[rows]).to_pylist())


def _prediction_json(model: SimulatedModel, rows: _Predictions) -> list[bytes]:
    events = _text(
        *(f'{{"model":"{model.name}","version":"1","id":"', _ids(model, rows)),
        *('","time":"', _iso_times(rows.time)),
        *('","probability":', pa.array(rows.probability)),
        *(',"features":', _feature_json(rows.features)),
        *(',"segments":{"site":"', _SITES.take(rows.site), '"}}'),
    )
    return list(events.cast("binary").to_pylist())


def _outcome_json(model: SimulatedModel, rows: _Predictions) -> list[bytes]:
    events = _text(
        *(f'{{"model":"{model.name}","id":"', _ids(model, rows)),
        *('","time":"', _iso_times(rows.outcome_time)),
        *('","outcome":', pa.array(rows.outcome), "}"),
    )
    return list(events.cast("binary").to_pylist())
