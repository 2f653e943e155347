"""Numbers, dates and sentences as the report writes them. The templates use `FILTERS` and `Dates`."""

import json
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from monitor.assessment.base import Interval
from monitor.assessment.result import ModelAssessment
from monitor.outputs.durations import duration
from monitor.periods import Unit

UNKNOWN = "–"

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f\u202a-\u202e\u2066-\u2069]")
# A command runs to the last backtick, since the name of a model may hold one.
_CODE = re.compile(r"`(cdi-monitor .*|--[a-z-]+ [^`]+|[a-z_.]+(?: = [^`]+)?)`", re.DOTALL)
_TREND_STRATA = 24


def visible(value: object) -> object:
    """Spell out control characters, with which a name could hide or reverse the text around it."""
    if isinstance(value, str) and _CONTROLS.search(value):
        return type(value)(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(value)))
    return value


def number(value: float | None, digits: int = 3) -> str:
    """A number with thousands separators and a true minus sign, or a dash if it is unknown.

    >>> number(-0.0123), number(-0.0001), number(None)
    ('−0.012', '0.000', '–')
    """
    return UNKNOWN if value is None else f"{value:z,.{digits}f}".replace("-", "−")


def events(count: float | None) -> str:
    """An expected number of events, with a decimal if they are few.

    >>> events(0.42), events(1234.5)
    ('0.4', '1,234')
    """
    return number(count, 1 if (count or 0) < 10 else 0)


def interval(ends: Interval | None, digits: int = 3) -> str:
    """Both ends, as in "0.010 to 0.030", or nothing if there is no interval."""
    return " to ".join(number(end, digits) for end in ends) if ends else ""


def percent(share: float | None, digits: int = 1) -> str:
    """A share of 1 as a percentage, or a dash if it is unknown."""
    return UNKNOWN if share is None else f"{share:z.{digits}%}"


def p_value(value: float) -> str:
    """Two decimals, or three below 0.1, and "< 0.001" below that."""
    return "< 0.001" if value < 0.001 else number(value, 3 if value < 0.1 else 2)


def counted(count: int, noun: str) -> str:
    """A count with its noun, as in "1 model" and "2 models"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    """A reason from the assessment, made to stand alone."""
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


def prose(text: str) -> Markup:
    """Text in which commands, flags and settings stand between backticks.

    >>> print(prose("Give `--outcomes-through 2024-01-31`, or set `grace`."))
    Give <code>--outcomes-through 2024-01-31</code>, or set <code>grace</code>.
    """
    return Markup(_CODE.sub(r"<code>\1</code>", str(escape(text))))


def spaced(name: str) -> str:
    """An alert's name as words.

    >>> spaced("SegmentLimitReached")
    'Segment limit reached'
    """
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).capitalize()


def setting(value: object) -> str:
    """A setting's value: text as it is, "not set" if it is empty, and JSON otherwise."""
    if value in (None, [], {}):
        return "not set"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Trend(NamedTuple):
    """The small line of ECE in a row of the fleet's table. Places are in percent, from the top left."""

    points: list[tuple[float, float]]
    tolerance: float
    """The height of the tolerance's line."""
    first: float
    last: float
    """`first` and `last` are values of ECE, for the text that stands in for the picture."""


def trend(model: ModelAssessment) -> Trend | None:
    """The ECE of the latest closed strata, placed in a box of 100 by 100. None with fewer than two."""
    errors = [each.ece for each in model.strata if each.closed and each.ece is not None][-_TREND_STRATA:]
    if len(errors) < 2:
        return None
    top = max(*errors, 1.5 * model.tolerance)
    points = [
        (round(100 * place / (len(errors) - 1), 1), round(100 - 100 * error / top, 1))
        for place, error in enumerate(errors)
    ]
    return Trend(points, round(100 - 100 * model.tolerance / top, 1), errors[0], errors[-1])


class Dates:
    """Writes dates and times in the configured time zone."""

    def __init__(self, zone: str) -> None:
        self.zone = ZoneInfo(zone)

    def month(self, moment: datetime) -> str:
        """As in "March 2024"."""
        return f"{moment.astimezone(self.zone):%B %Y}"

    def day(self, moment: datetime) -> str:
        """As in "5 Mar 2024", with spaces that do not break."""
        local = moment.astimezone(self.zone)
        return f"{local.day}\xa0{local:%b\xa0%Y}"

    def minute(self, moment: datetime) -> str:
        """As in "5 Mar 2024, 14:30"."""
        return f"{self.day(moment)}, {moment.astimezone(self.zone):%H:%M}"

    def moment(self, moment: datetime, tick: Unit) -> str:
        """The day, with the time of day if the model's ticks are shorter than a day."""
        return self.day(moment) if tick == "day" else self.minute(moment)

    def span(self, start: datetime, end: datetime, tick: Unit = "day") -> str:
        """The period [start, end) in words. With daily ticks it ends on the last day that it includes."""
        last = end - timedelta(seconds=1) if tick == "day" else end
        return f"{self.moment(start, tick)} to {self.moment(last, tick)}"

    def stratum(self, start: datetime, unit: Unit) -> str:
        """The name of the stratum that begins at `start`.

        >>> Dates("Asia/Tokyo").stratum(datetime.fromisoformat("2023-12-31T15:00Z"), "quarter")
        '2024 Q1'
        """
        local = start.astimezone(self.zone)
        names = {
            "year": f"{local.year}",
            "quarter": f"{local.year} Q{(local.month + 2) // 3}",
            "month": f"{local:%b %Y}",
            "hour": self.minute(start),
        }
        return names.get(unit) or self.day(start)


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each
    for each in (
        number,
        events,
        interval,
        percent,
        p_value,
        counted,
        sentence,
        spaced,
        prose,
        setting,
        trend,
        duration,
    )
}
