"""Times as people and programs write them, read without regard to the host's zone."""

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

EARLIEST = -25567 * DAY  # 1900-01-01
_LATEST = 376200 * DAY  # 3000-01-01: any later time is as far in the future, and could overflow
_UNREAD = -(2**62)
_EPOCH = datetime(1970, 1, 1)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: i + 1 for i, name in enumerate(_MONTHS.split()) for n in (3, 4, 9)}

_YEAR_LAST = r"^(?P<a>\d\d?)[-/. ]+(?P<b>\d\d?)[-/. ]+(?P<year>\d{4}|\d\d)(?:$|[^\d])"
_ZONE = (
    r"\s*(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<zone_h>2[0-3]|[01]?\d)(?::?(?P<zone_m>[0-5]\d))?(?:\[[\w/+-]+\])?)?"
)
_SPELLED = (
    r"(?i)^(?P<date>[^:]{6,32}?)(?:(?:T|,?\s+|[:_])(?P<h>\d\d?):(?P<m>[0-5]\d)"
    rf"(?::(?P<s>[0-5]\d|60)(?:[.,](?P<f>\d{{1,6}})\d*)?)?\s*(?P<half>[AP]M)?(?P<zone>{_ZONE}))?$"
)
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"  # ISO 8601's basic form, and HL7's


class LocalTimes(NamedTuple):
    """What a column's clocks show, before any zone is applied."""

    shown: Ints
    local: Bools  # no offset was given
    whole_day: Bools


class Times(NamedTuple):
    start: Ints
    until: Ints  # later than `start` for a bare date
    readable: Bools


def read_times(column: pa.Array, form: InputSettings, zone: str) -> Times:
    """Read timestamps, dates or trimmed text."""
    shown, local, whole_day = _read_clock(column, form)
    readable = shown >= EARLIEST
    start = np.where(readable, np.minimum(shown, _LATEST), 0)
    until = np.where(whole_day, start + DAY, start)
    if zone != "UTC" and local.any():
        start[local], until[local] = _to_utc(start[local], zone), _to_utc(until[local], zone)
    return Times(start, until - whole_day, readable)


def has_year_last(column: pa.Array) -> Bools:
    """Where day and month could be either way round."""
    return cells.matches(column, _YEAR_LAST) if column.type == pa.string() else np.zeros(len(column), bool)


def evident_date_order(column: pa.Array) -> str | None:
    """The order of day and month, if several dates show it and none says otherwise."""
    parts = pc.extract_regex(column, _YEAR_LAST).drop_null()
    parts = parts.filter(pc.equal(pc.utf8_length(parts.field("year")), 4))
    a, b, year = (np.asarray(part.cast(pa.int64())) for part in parts.flatten())
    day_first, month_first = (len(np.unique((year * 10_000 + a * 100 + b)[n > 12])) for n in (a, b))
    if min(day_first, month_first) or max(day_first, month_first) < 2:  # one could be a typing error
        return None
    return "dmy" if day_first else "mdy"


def check_formats(form: InputSettings) -> None:
    """Refuse a pattern that cannot be applied, before any event is blamed for it."""
    for key in ("time_format", "outcome_time_format"):
        try:
            if (pattern := getattr(form, key)) and not parse_time_unit(pattern):
                _by_pattern(pa.array(["?"]), pattern)
        except (duckdb.Error, UnicodeDecodeError):  # DuckDB's message may cut a character in two
            raise UsageError(f"input.{key}: {pattern} is not a pattern such as %d/%m/%Y %H:%M") from None


def _clock(shown: Ints, local: Bools | bool, whole_day: Bools | bool) -> LocalTimes:
    everywhere = np.ones(len(shown), bool)
    return LocalTimes(shown, everywhere & local, everywhere & whole_day)


def _integers(column: pa.Array) -> Ints:
    return np.asarray(column.cast(pa.int64()).fill_null(_UNREAD), np.int64)


def _read_clock(column: pa.Array, form: InputSettings) -> LocalTimes:
    if pa.types.is_date(column.type):
        return _clock(_integers(column.cast(pa.timestamp("us"), safe=False)), True, True)
    if pa.types.is_timestamp(column.type):
        shown = _integers(column.cast(pa.timestamp("us", column.type.tz), safe=False))
        return _clock(shown, column.type.tz is None, False)
    # Each reader takes what those before it left, so that the usual forms cost least.
    clock = _clock(np.full(len(column), _UNREAD), False, False)
    left = np.flatnonzero(cells.present(column))
    for reader in (_declared, _iso, _epoch, _spelled):
        if len(left) and (read := reader(column if len(left) == len(column) else column.take(left), form)):
            for whole, part in zip(clock, read, strict=True):
                whole[left] = part
            left = left[read.shown == _UNREAD]
    return clock


def _declared(column: pa.Array, form: InputSettings) -> LocalTimes | None:
    if not form.time_format:
        return None
    if count := parse_time_unit(form.time_format):
        return _by_count(cells.numbers(column, form.decimal), count)
    return _by_pattern(column, form.time_format)


def _by_count(value: Floats, count: TimeUnit) -> LocalTimes:
    """A whole number of days from a midnight is a bare date."""
    unit, zone = count.unit_microseconds, count.origin.tzinfo
    origin = to_micros(count.origin.replace(tzinfo=zone or UTC))
    with np.errstate(over="ignore"):
        elapsed = np.clip(value * unit, _UNREAD / 2, -_UNREAD / 2)
    elapsed = elapsed.round(-3 if unit > SECOND else 0)  # a fraction of a day is seldom exact
    shown = np.where(~np.isfinite(value), _UNREAD, np.nan_to_num(elapsed).astype(np.int64) + origin)
    in_dates = unit == DAY and count.origin.time() == time()
    return _clock(shown, zone is None, in_dates & (value == value.round()))


def _by_pattern(column: pa.Array, pattern: str) -> LocalTimes:
    shown = cells.eval_sql(f"try(epoch_us(try_strptime(x, {cells.literal(pattern)})))", column)
    return _clock(_integers(shown), not re.search("%[zZ]", pattern), not re.search("%-?[HIcXT]", pattern))


def _iso(column: pa.Array, form: InputSettings) -> LocalTimes | None:
    for zone in ("UTC", None):
        if (parsed := cells.cast_all(column, pa.timestamp("us", zone))) is not None:
            return _clock(_integers(parsed), zone is None, np.asarray(pc.binary_length(column)) == 10)
    return None


def _epoch(column: pa.Array, form: InputSettings) -> LocalTimes:
    """From 1973 to 5138 a count's size gives its unit. A smaller number could be anything."""
    count = cells.matches(column, r"^\d{9,19}(\.\d*)?$|^\d\.\d+[eE]\+?\d\d?$")
    count &= ~cells.matches(column, _COMPACT + r"(\d{4}|\d{6}(\.\d+)?)$")
    value = cells.numbers(cells.null_outside(column, count))
    shown = value * np.select([value < 1e11, value < 1e14, value < 1e17], [1e6, 1e3, 1.0], 1e-3)
    shown = np.where(value >= 1e8, np.minimum(shown, _LATEST).round(), _UNREAD)
    return _clock(shown.astype(np.int64), False, False)


def _spelled(column: pa.Array, form: InputSettings) -> LocalTimes:
    column = pc.replace_substring_regex(column, r"^(\d{4}-\d\d-\d\d[T ]\d\d)($|[-+Z])", r"\1:00\2")
    for compact, spelled in (
        (r"T?(\d\d)(\d\d)(\d\d)", r" \4:\5:\6"),
        (r"T?(\d\d)(\d\d)", r" \4:\5"),
        ("$", ""),
    ):
        column = pc.replace_substring_regex(column, _COMPACT + compact, r"\1-\2-\3" + spelled)
    found = pc.extract_regex(column, _SPELLED)
    part = {field.name: values for field, values in zip(found.type, found.flatten(), strict=True)}

    def number(name: str, digits: int = 1) -> Ints:
        return np.asarray(pc.ascii_rpad(part[name].fill_null(""), digits, "0").cast(pa.int64()), np.int64)

    day = _integers(cells.each_distinct(part["date"], lambda text: _day(text, form.date_order), pa.int64()))
    hour, half = number("h"), cells.matches(part["half"], ".")
    readable = (day != _UNREAD) & (hour <= np.where(half, 12, 23))
    hour = np.where(half, hour % 12 + 12 * cells.matches(part["half"], "[pP]"), hour)
    offset = (number("zone_h") * 60 + number("zone_m")) * np.where(cells.matches(part["sign"], "-"), -1, 1)
    shown = day + hour * HOUR + ((number("m") - offset) * 60 + number("s")) * SECOND + number("f", 6)
    local, whole_day = ~cells.matches(part["zone"], r"\S"), ~cells.matches(part["h"], ".")
    return LocalTimes(np.where(readable, shown, _UNREAD), local, whole_day)


def _day(text: str, order: str | None) -> int | None:
    """The midnight of a written date.

    >>> _day("Friday, January 2nd, 1970", None) == _day("02JAN1970", None) == _day("2.1.1970", "dmy") == DAY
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


def _to_utc(shown: Ints, zone: str) -> Ints:
    """A time that a change of the clocks repeats or skips takes the offset from before the change."""
    days, index = np.unique(shown // DAY, return_inverse=True)
    dates = [date(1970, 1, 1) + timedelta(days=day) for day in days.tolist()]
    start, end = (np.array([midnight(day + timedelta(days=n), zone) for day in dates]) for n in (0, 1))
    offset = (days * DAY - start)[index]
    # Only around a change of the clocks does the offset depend on the time of day.
    eve = np.array([midnight(day - timedelta(days=1), zone) for day in dates])
    changing = ((end - start != DAY) | (start - eve != DAY))[index]
    minutes, index = np.unique(shown[changing] // (60 * SECOND), return_inverse=True)
    shifts = [ZoneInfo(zone).utcoffset(_EPOCH + timedelta(minutes=minute)) for minute in minutes.tolist()]
    offset[changing] = np.array(shifts, "m8[us]").astype(np.int64)[index]
    return np.asarray(shown - offset, np.int64)
