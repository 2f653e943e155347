"""Reporting delays: how long after their own time a model's events reach the monitor.

Only events that happened after the model was first seen are timed, so history never is.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from monitor.config import ModelSettings
from monitor.ledger.records import ReportingDelay
from monitor.ledger.store.session import Session
from monitor.periods import DAY, SECOND, to_micros
from monitor.util.arrays import Floats

_MINUTE = 60 * SECOND
_BUCKET_ENDS = _MINUTE * 2 ** (np.arange(200) / 8)
BUCKET_OF_DELAY = f"least(ceil(8 * log2(greatest(delay / {_MINUTE}, 1))), {len(_BUCKET_ENDS) - 1})::INTEGER"
"""The SQL that files a column `delay`, in microseconds."""

_NEARLY_ALL = 0.97
_FEWEST_EVENTS = 30
_HALF_LIFE_EVENTS = 200
_HALF_LIFE = 90 * DAY
_LONGEST_WATCH = 60 * DAY


@dataclass
class _Timings:
    watched_from: int
    counted_at: int
    events: Floats
    """How many fell into each bucket, with old ones fading."""


class Delays:
    """Every model's timings. It caches the table `delays`, so make it anew after a transaction fails."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._timings = {
            model: _Timings(watched_from, counted_at, np.array(events))
            for model, watched_from, counted_at, events in session.rows("FROM delays")
        }
        self._measured: dict[str, ReportingDelay | None] = {}

    def watched_from(self, model: str) -> int:
        """The wall time, in microseconds, from which the model's events are timed."""
        return self._timings[model].watched_from

    def watch(self, model: str, now: float) -> None:
        """Begin to time a model's events, unless that has begun. `now` is the wall time in seconds."""
        if model not in self._timings:
            self._save(model, _Timings(int(now * SECOND), int(now * SECOND), np.zeros(len(_BUCKET_ENDS))))

    def end_silence(self, model: str, settings: ModelSettings, began: float, now: float) -> None:
        """After an unusual silence of the feed, what happened before `now` is a backlog, and is not timed."""
        delay = self.of(model, settings)
        if delay and settings.horizon:
            usual = max(2 * delay.nearly_all, to_micros(settings.horizon) // 4)
            if (now - began) * SECOND > usual:
                self._save(model, replace(self._timings[model], watched_from=int(now * SECOND)))

    def add(self, model: str, delays: pa.Table, now: float) -> None:
        """Count the `events` in each `bucket`."""
        old, wall = self._timings[model], int(now * SECOND)
        new = np.bincount(delays["bucket"].to_numpy(), delays["events"].to_numpy(), len(_BUCKET_ENDS))
        # A sparse feed forgets more slowly, or it would never have enough events.
        halvings = min(max(wall - old.counted_at, 0) / _HALF_LIFE, new.sum() / _HALF_LIFE_EVENTS)
        self._save(model, _Timings(old.watched_from, wall, old.events * 0.5**halvings + new))

    def _save(self, model: str, timings: _Timings) -> None:
        self._session.rows("DELETE FROM delays WHERE model = $model", model=model)
        self._session.insert("delays", [(model, timings.watched_from, timings.counted_at, timings.events)])
        self._timings[model] = timings
        self._measured.pop(model, None)

    def of(self, model: str, settings: ModelSettings) -> ReportingDelay | None:
        """The model's delay, or None until enough of its events have been timed."""
        if model not in self._measured:
            self._measured[model] = _measure(self._timings.get(model), settings)
        return self._measured[model]


def _measure(timings: _Timings | None, settings: ModelSettings) -> ReportingDelay | None:
    if timings is None or settings.horizon is None or (total := timings.events.sum()) < _FEWEST_EVENTS:
        return None
    buckets = timings.events.cumsum().searchsorted([total / 2, total * _NEARLY_ALL])
    (median, nearly_all), horizon = map(int, _BUCKET_ENDS[buckets]), to_micros(settings.horizon)
    watched = timings.counted_at - timings.watched_from
    is_established = watched >= 2 * nearly_all + min(horizon, _LONGEST_WATCH)
    # While the slowest reports fill half of the time watched, slower ones may be on their way.
    wait = min(nearly_all, 2 * horizon) if 2 * nearly_all < watched else 2 * horizon
    return ReportingDelay(median, nearly_all, wait, is_established)
