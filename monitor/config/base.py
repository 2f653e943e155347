"""The base class of every group of settings, and durations written as a number and a unit."""

import re
from datetime import timedelta
from typing import Annotated, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

_UNIT_SECONDS = {"y": 365.25 * 86400, "w": 7 * 86400, "d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_duration(value: object) -> timedelta:
    """Read a number and its unit. A bare number is refused: 30 could be days or seconds.

    >>> parse_duration("36h")
    datetime.timedelta(days=1, seconds=43200)
    """
    if isinstance(value, timedelta):
        return value
    match = re.fullmatch(r"\s*(\d{1,8}(?:\.\d+)?)\s*([ywdhms])\s*", str(value))
    if not match:
        raise ValueError("give a number and a unit (s, m, h, d, w or y), such as 30d")
    return timedelta(seconds=min(float(match[1]) * _UNIT_SECONDS[match[2]], 1e12))


def format_duration(value: timedelta) -> str:
    """Write a duration in the longest unit that keeps it whole.

    >>> format_duration(timedelta(days=7.5))
    '180h'
    """
    seconds = value.total_seconds()
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNIT_SECONDS[unit] == 0), "s")
    return f"{seconds / _UNIT_SECONDS[unit]:.12g}{unit}"


Duration = Annotated[
    timedelta,
    Field(ge=timedelta(0), le=timedelta(days=36525)),
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration, when_used="json"),
]


class Group(BaseModel):
    """Immutable settings that refuse an unknown key. A field's docstring is its entry in the manual."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )


GroupT = TypeVar("GroupT", bound=Group)


def overlay(base: GroupT, changes: GroupT) -> GroupT:
    """A copy of `base` with the values that were given explicitly in `changes`, and none of its defaults."""
    return base.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})
