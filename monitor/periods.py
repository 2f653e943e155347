"""Calendar periods in a time zone. Times are microseconds since 1970 in UTC, and lengths are microseconds."""

import functools
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

import numpy as np

from monitor.config.settings import ModelSettings, StratumUnit
from monitor.util.arrays import Bools, Ints

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
YEAR = 36525 * DAY // 100

WEEKLY_BATCH_ALLOWANCE = 8 * DAY
"""How long a feed that may be a weekly batch can be silent: a week and a day."""

ROLLING_PERIODS = 3
"""How many sample periods make up the rolling window of drift. Their rows must not expire."""

Unit = StratumUnit | Literal["5min"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SUBDAY_LENGTHS = {"5min": HOUR // 12, "hour": HOUR}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DAYS = {"day": 1, "week": 7}
_CACHE_BLOCK_DAYS = 64


def to_micros(value: datetime | timedelta) -> int:
    """A moment as microseconds since 1970, or a duration as microseconds. A moment must have a zone."""
    return (value - _EPOCH if isinstance(value, datetime) else value) // timedelta(microseconds=1)


def from_micros(time: float) -> datetime:
    """The moment in UTC that lies this many microseconds after the start of 1970."""
    return _EPOCH + timedelta(microseconds=int(time))


def is_among(times: Ints, sorted_times: Ints) -> Bools:
    """Which of `times` occur in `sorted_times`. It is faster than `np.isin`, which cannot use the order."""
    return sorted_times.searchsorted(times) < sorted_times.searchsorted(times, side="right")


@functools.cache
def _midnight(zone: str, day: int) -> int:
    return to_micros(datetime(1970, 1, 1, tzinfo=ZoneInfo(zone)) + timedelta(days=day))


def midnight(day: date, zone: str) -> int:
    """The time at which a day begins in a zone, such as "Europe/Paris"."""
    return _midnight(zone, (day - _EPOCH.date()).days)


@dataclass(frozen=True)
class Calendar:
    """Periods of one unit in one time zone. Weeks start on Monday.

    >>> [f"{from_micros(edge):%F %R}" for edge in Calendar("quarter", "Asia/Tokyo").span(0)]
    ['1969-12-31 15:00', '1970-03-31 15:00']
    """

    unit: Unit
    zone: str = "UTC"

    @property
    def length(self) -> int:
        """The mean length of a period, in microseconds."""
        if self.unit in _MONTHS:
            return _MONTHS[self.unit] * YEAR // 12
        return _SUBDAY_LENGTHS.get(self.unit) or _DAYS[self.unit] * DAY

    def spans(self, times: Ints) -> tuple[Ints, Ints]:
        """The start and the exclusive end of the period that holds each time. No times give empty arrays."""
        if not len(times):
            return times, times
        # The range is widened to whole blocks of days, so that most calls find their edges in the cache.
        first, last = (int(time) // (_CACHE_BLOCK_DAYS * DAY) for time in (times.min(), times.max()))
        edges = _edges(self, first * _CACHE_BLOCK_DAYS - 1, (last + 1) * _CACHE_BLOCK_DAYS)
        index = edges.searchsorted(times, side="right")
        start, end = edges[index - 1], edges[index]
        if step := _SUBDAY_LENGTHS.get(self.unit):
            start = times - (times - start) % step
            end = np.minimum(end, start + step)
        return start, end

    def span(self, time: int) -> tuple[int, int]:
        """The start and the exclusive end of the period that holds one time."""
        start, end = self.spans(np.array([time]))
        return int(start[0]), int(end[0])


@functools.lru_cache(maxsize=256)
def _edges(calendar: Calendar, first_day: int, last_day: int) -> Ints:
    """The midnights at which periods start, from one on or before `first_day` to one after `last_day`.

    Days are counted from 1970-01-01. For units shorter than a day, every midnight is an edge.
    """
    if step := _MONTHS.get(calendar.unit):
        first_month, last_month = np.array([first_day, last_day], "M8[D]").astype("M8[M]").astype(np.int64)
        months = np.arange(first_month - first_month % step, last_month + step + 1, step)
        days = months.astype("M8[M]").astype("M8[D]").astype(np.int64)
    else:
        step = _DAYS.get(calendar.unit, 1)
        days = np.arange(first_day - (first_day + 3) % step, last_day + step + 1, step)  # day 0 is a Thursday
    return np.array([_midnight(calendar.zone, day) for day in days.tolist()])


def tick_unit(settings: ModelSettings) -> Unit:
    """The length of a model's ticks, the periods by which its predictions settle.

    A model with a short horizon has short ticks, so that a fault in it is seen quickly.
    """
    horizon = settings.horizon or timedelta.max
    if horizon <= timedelta(hours=6):
        return "5min"
    return "hour" if horizon < timedelta(weeks=1) or settings.stratum == "hour" else "day"


def sample_unit(settings: ModelSettings) -> Unit:
    """The period by which features are sampled: a month, or the model's stratum if that is shorter."""
    return "month" if settings.stratum in _MONTHS else settings.stratum
