"""Reading times in the many ways that they are written, whatever the time zone of the host."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.config.time_units import TimeUnit, parse_time_unit
from monitor.errors import UsageError
from monitor.periods import DAY, HOUR, SECOND, midnight, to_micros
from monitor.sources.parsing import cells
from monitor.util.arrays import Bools, Floats, Ints

_EARLIEST_US = -25567 * DAY  # 1900-01-01
_LATEST_US = 376200 * DAY  # 3000-01-01: any later time is as far in the future, and could overflow
_UNREAD = -(2**62)
_EPOCH = datetime(1970, 1, 1)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: i + 1 for i, name in enumerate(_MONTHS.split()) for n in (3, 4, 9)}

_YEAR_LAST = r"^(?P<a>\d\d?)[-/. ]+(?P<b>\d\d?)[-/. ]+(?P<year>\d{4}|\d\d)(?:$|[^\d])"
_ZONE = (
    r"\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<zone_h>2[0-3]|[01]?\d)(?::?(?P<zone_m>[0-5]\d))?(?:\[[\w/+-]+\])?)?"
)
_FREE_FORM = (
    r"(?i)^(?P<date>[^:]{6,32}?)(?:(?:T|,?\s+|[:_])(?P<h>\d\d?):(?P<m>[0-5]\d)"
    rf"(?::(?P<s>[0-5]\d|60)(?:[.,](?P<f>\d{{1,6}})\d*)?)?\s*(?P<half>[AP]M)?(?P<zone>{_ZONE}))?$"
)
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"  # ISO 8601's basic form, and HL7's


class LocalTimes(NamedTuple):
    """A column's times before the monitor's time zone is applied."""

    clock_us: Ints  # since 1970 on the local clock, or in UTC where an offset was given; _UNREAD if unread
    local: Bools  # no offset was given
    whole_day: Bools  # a date with no time of day


class Times(NamedTuple):
    """A column's times in microseconds since 1970 in UTC. They mean nothing where `readable` is false."""

    start: Ints
    until: Ints  # the last microsecond of the day for a bare date, and otherwise `start`
    readable: Bools


def read_times(column: pa.Array, input_settings: InputSettings, zone: str) -> Times:
    """Read timestamps, dates or trimmed text. A time that has no offset is taken to be in `zone`.

    Text is tried as `input.time_format`, as ISO 8601, as an epoch time and as free-form text, in that order.
    A null, or a time before 1900, is not readable.
    """
    clock_us, local, whole_day = _read_local_times(column, input_settings)
    readable = clock_us >= _EARLIEST_US
    start = np.where(readable, np.minimum(clock_us, _LATEST_US), 0)
    until = np.where(whole_day, start + DAY, start)
    if zone != "UTC" and local.any():
        start[local], until[local] = _to_utc(start[local], zone), _to_utc(until[local], zone)
    return Times(start, until - whole_day, readable)


def has_year_last(column: pa.Array) -> Bools:
    """The mask of the dates such as 01-09-2018, in which either the day or the month could come first."""
    return cells.matches(column, _YEAR_LAST) if column.type == pa.string() else np.zeros(len(column), bool)


def evident_date_order(column: pa.Array) -> str | None:
    """The order, `dmy` or `mdy`, that two or more distinct dates require and none forbids, or else None."""
    parts = pc.extract_regex(column, _YEAR_LAST).drop_null()
    parts = parts.filter(pc.equal(pc.utf8_length(parts.field("year")), 4))
    a, b, year = (np.asarray(part.cast(pa.int64())) for part in parts.flatten())
    day_first, month_first = (len(np.unique((year * 10_000 + a * 100 + b)[n > 12])) for n in (a, b))
    if min(day_first, month_first) or max(day_first, month_first) < 2:  # one could be a typing error
        return None
    return "dmy" if day_first else "mdy"


def check_formats(input_settings: InputSettings) -> None:
    """Raise UsageError for a time pattern that cannot be applied, before it gets events rejected."""
    for key in ("time_format", "outcome_time_format"):
        try:
            if (pattern := getattr(input_settings, key)) and not parse_time_unit(pattern):
                _read_pattern(pa.array(["?"]), pattern)
        except (duckdb.Error, UnicodeDecodeError):  # DuckDB's message may cut a character in two
            raise UsageError(f"input.{key}: {pattern} is not a pattern such as %d/%m/%Y %H:%M") from None


def _local_times(clock_us: Ints, local: Bools | bool, whole_day: Bools | bool) -> LocalTimes:
    everywhere = np.ones(len(clock_us), bool)
    return LocalTimes(clock_us, everywhere & local, everywhere & whole_day)


def _integers(column: pa.Array) -> Ints:
    return np.asarray(column.cast(pa.int64()).fill_null(_UNREAD), np.int64)


def _read_local_times(column: pa.Array, input_settings: InputSettings) -> LocalTimes:
    if pa.types.is_date(column.type):
        return _local_times(_integers(column.cast(pa.timestamp("us"), safe=False)), True, True)
    if pa.types.is_timestamp(column.type):
        clock_us = _integers(column.cast(pa.timestamp("us", column.type.tz), safe=False))
        return _local_times(clock_us, column.type.tz is None, False)
    # Each reader gets only the rows that those before it could not read, so the usual forms cost least.
    clock = _local_times(np.full(len(column), _UNREAD), False, False)
    unread = np.flatnonzero(cells.present(column))
    for reader in (_read_declared_format, _read_iso, _read_epoch, _read_free_form):
        if len(unread) and (
            read := reader(column if len(unread) == len(column) else column.take(unread), input_settings)
        ):
            for all_rows, part in zip(clock, read, strict=True):
                all_rows[unread] = part
            unread = unread[read.clock_us == _UNREAD]
    return clock


def _read_declared_format(column: pa.Array, input_settings: InputSettings) -> LocalTimes | None:
    if not input_settings.time_format:
        return None
    if time_unit := parse_time_unit(input_settings.time_format):
        return _read_counts(cells.numbers(column, input_settings.decimal), time_unit)
    return _read_pattern(column, input_settings.time_format)


def _read_counts(value: Floats, time_unit: TimeUnit) -> LocalTimes:
    """Read counts of a unit from an origin. A whole number of days from a midnight is a bare date."""
    unit, zone = time_unit.unit_microseconds, time_unit.origin.tzinfo
    origin = to_micros(time_unit.origin.replace(tzinfo=zone or UTC))
    with np.errstate(over="ignore"):
        elapsed = np.clip(value * unit, _UNREAD / 2, -_UNREAD / 2)
    elapsed = elapsed.round(-3 if unit > SECOND else 0)  # a fraction of a day is seldom exact
    clock_us = np.where(~np.isfinite(value), _UNREAD, np.nan_to_num(elapsed).astype(np.int64) + origin)
    in_dates = unit == DAY and time_unit.origin.time() == time()
    return _local_times(clock_us, zone is None, in_dates & (value == value.round()))


def _read_pattern(column: pa.Array, pattern: str) -> LocalTimes:
    clock_us = cells.eval_sql(f"try(epoch_us(try_strptime(x, {cells.literal(pattern)})))", column)
    return _local_times(
        _integers(clock_us), not re.search("%[zZ]", pattern), not re.search("%-?[HIcXT]", pattern)
    )


def _read_iso(column: pa.Array, input_settings: InputSettings) -> LocalTimes | None:
    for zone in ("UTC", None):
        if (parsed := cells.cast_all(column, pa.timestamp("us", zone))) is not None:
            return _local_times(_integers(parsed), zone is None, np.asarray(pc.binary_length(column)) == 10)
    return None


def _read_epoch(column: pa.Array, input_settings: InputSettings) -> LocalTimes:
    """Read counts since 1970. From 1973 to 5138 a count's size gives its unit; a smaller one is not read."""
    count = cells.matches(column, r"^\d{9,19}(\.\d*)?$|^\d\.\d+[eE]\+?\d\d?$")
    count &= ~cells.matches(column, _COMPACT + r"(\d{4}|\d{6}(\.\d+)?)$")
    value = cells.numbers(cells.null_outside(column, count))
    clock_us = value * np.select([value < 1e11, value < 1e14, value < 1e17], [1e6, 1e3, 1.0], 1e-3)
    clock_us = np.where(value >= 1e8, np.minimum(clock_us, _LATEST_US).round(), _UNREAD)
    return _local_times(clock_us.astype(np.int64), False, False)


def _read_free_form(column: pa.Array, input_settings: InputSettings) -> LocalTimes:
    column = pc.replace_substring_regex(column, r"^(\d{4}-\d\d-\d\d[T ]\d\d)($|[-+Z])", r"\1:00\2")
    for compact, spelled in (
        (r"T?(\d\d)(\d\d)(\d\d)", r" \4:\5:\6"),
        (r"T?(\d\d)(\d\d)", r" \4:\5"),
        ("$", ""),
    ):
        column = pc.replace_substring_regex(column, _COMPACT + compact, r"\1-\2-\3" + spelled)
    found = pc.extract_regex(column, _FREE_FORM)
    part = {field.name: values for field, values in zip(found.type, found.flatten(), strict=True)}

    def number(name: str, digits: int = 1) -> Ints:
        return np.asarray(pc.ascii_rpad(part[name].fill_null(""), digits, "0").cast(pa.int64()), np.int64)

    day = _integers(
        cells.each_distinct(
            part["date"], lambda text: _midnight_us(text, input_settings.date_order), pa.int64()
        )
    )
    hour, half = number("h"), cells.matches(part["half"], ".")
    readable = (day != _UNREAD) & (hour <= np.where(half, 12, 23))
    hour = np.where(half, hour % 12 + 12 * cells.matches(part["half"], "[pP]"), hour)
    offset = (number("zone_h") * 60 + number("zone_m")) * np.where(cells.matches(part["sign"], "-"), -1, 1)
    clock_us = day + hour * HOUR + ((number("m") - offset) * 60 + number("s")) * SECOND + number("f", 6)
    local, whole_day = ~cells.matches(part["zone"], r"\S"), ~cells.matches(part["h"], ".")
    return LocalTimes(np.where(readable, clock_us, _UNREAD), local, whole_day)


def _midnight_us(text: str, order: str | None) -> int | None:
    """The start of a written date in microseconds since 1970, or None if it is invalid or ambiguous.

    >>> _midnight_us("Friday, January 2nd, 1970", None) == _midnight_us("02JAN1970", None) == DAY
    True
    >>> _midnight_us("2.1.1970", "dmy") == DAY
    True
    """
    text = re.sub(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b", "", text.lower())
    parts = re.findall(r"[0-9]+|[^0-9\s,./-]+", text)
    if len(parts) != 3:
        return None
    if len(parts[0]) == 4 and parts[0].isdigit():
        order = "ymd"
    elif parts[0] in _MONTH_NUMBERS or parts[1] in _MONTH_NUMBERS:
        order = "mdy" if parts[0] in _MONTH_NUMBERS else "dmy"
    if order is None:
        return None
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        full_year = datetime.strptime(year, "%y" if len(year) == 2 else "%Y").year
        moment = datetime(full_year, _MONTH_NUMBERS.get(month) or int(month), int(day))
    except (ValueError, OverflowError):
        return None
    return (moment - _EPOCH).days * DAY


def _to_utc(clock_us: Ints, zone: str) -> Ints:
    """Local times as UTC. One that a change of the clocks repeats or skips takes the earlier offset."""
    days, index = np.unique(clock_us // DAY, return_inverse=True)
    dates = [date(1970, 1, 1) + timedelta(days=day) for day in days.tolist()]
    start, end = (np.array([midnight(day + timedelta(days=n), zone) for day in dates]) for n in (0, 1))
    offset = (days * DAY - start)[index]
    # Only around a change of the clocks does the offset depend on the time of day.
    eve = np.array([midnight(day - timedelta(days=1), zone) for day in dates])
    changing = ((end - start != DAY) | (start - eve != DAY))[index]
    minutes, index = np.unique(clock_us[changing] // (60 * SECOND), return_inverse=True)
    shifts = [ZoneInfo(zone).utcoffset(_EPOCH + timedelta(minutes=minute)) for minute in minutes.tolist()]
    offset[changing] = np.array(shifts, "m8[us]").astype(np.int64)[index]
    return np.asarray(clock_us - offset, np.int64)
