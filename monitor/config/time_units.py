"""Times that are written as a count of some unit from some origin."""

import re
from datetime import datetime
from typing import NamedTuple

_UNIT_MICROSECONDS = {
    "days": 86_400e6,
    "hours": 3_600e6,
    "minutes": 60e6,
    "seconds": 1e6,
    "milliseconds": 1e3,
    "microseconds": 1.0,
    "nanoseconds": 1e-3,
}
_NAMED_FORMATS = {
    "epoch_s": "seconds since 1970-01-01T00:00Z",
    "epoch_ms": "milliseconds since 1970-01-01T00:00Z",
    "epoch_us": "microseconds since 1970-01-01T00:00Z",
    "epoch_ns": "nanoseconds since 1970-01-01T00:00Z",
    "excel": "days since 1899-12-30",
}


class TimeUnit(NamedTuple):
    """The unit and the origin of times that are written as numbers, such as days since 1970."""

    unit_microseconds: float
    origin: datetime
    """If it has no offset, it and the times counted from it are in the monitor's `timezone`."""


def parse_time_unit(time_format: str) -> TimeUnit | None:
    """The unit and origin that a format names, or None if it names none.

    >>> parse_time_unit("seconds since 1960")
    TimeUnit(unit_microseconds=1000000.0, origin=datetime.datetime(1960, 1, 1, 0, 0))
    """
    unit, _, origin = _NAMED_FORMATS.get(time_format, time_format).partition(" since ")
    try:
        moment = datetime.fromisoformat(re.sub(r"^(\d{4})$", r"\1-01-01", origin))
        return TimeUnit(_UNIT_MICROSECONDS[unit.lower()], moment)
    except (ValueError, KeyError):
        return None
