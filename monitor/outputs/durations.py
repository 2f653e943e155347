"""Lengths of time in words, for the report and the terminal."""

from monitor.periods import DAY, HOUR, SECOND, YEAR

_UNITS = {"year": YEAR / SECOND, "day": DAY / SECOND, "hour": HOUR / SECOND}


def duration(seconds: float) -> str:
    """In the largest unit of which it holds two, or else in minutes.

    >>> duration(60), duration(3.14 * 3600), duration(400 * 86400), duration(3652 * 86400)
    ('1 minute', '3.1 hours', '400 days', '10 years')
    """
    unit, length = next((each for each in _UNITS.items() if seconds >= 2 * each[1]), ("minute", 60))
    count = round(seconds / length, 1 if seconds < 10 * length else 0)
    return f"{count:g} {unit}{'' if count == 1 else 's'}"
