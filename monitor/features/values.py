"""The values of features, read as numbers or as categories however they are spelled."""

import functools
import math
import unicodedata
from collections.abc import Sequence

import numpy as np

from monitor.features.stand_ins import code_of
from monitor.util.arrays import Floats

Value = str | float | None

DECLARED = "#code:"
"""The prefix of a number from a column whose type says that it holds categories."""

_MAX_COMPOSED_CHARACTERS = 1000
_BLANKS = {"", "na", "n/a", "null"}
_BOOLEANS = {"true": 1.0, "false": 0.0}


def composed(text: str) -> str:
    """Text in Unicode's form NFC. A long text stays as it is, since the work can be quadratic."""
    return text if len(text) > _MAX_COMPOSED_CHARACTERS else unicodedata.normalize("NFC", text)


def canonical(value: Value) -> Value:
    """One form for all spellings of a value: a finite float, trimmed text, or None for a blank.

    So a producer that starts to send `"1.0"` in place of `true` causes no drift.

    >>> [canonical(value) for value in (True, "1.0", " TRUE", "#code:1", "NA", 10**400, "4B ")]
    [1.0, 1.0, 1.0, 1.0, None, None, '4B']
    """
    if value is None:
        return None
    try:
        number = float(value.removeprefix(DECLARED) if isinstance(value, str) else value)
    except OverflowError:
        return None
    except ValueError:
        text = composed(str(value).strip())
        return None if text.lower() in _BLANKS else _BOOLEANS.get(text.lower(), text)
    return number + 0.0 if math.isfinite(number) else None  # adding 0 turns −0 into 0


def is_declared(value: Value) -> bool:
    """Whether a value has the prefix `DECLARED`, which marks a number as a category."""
    return isinstance(value, str) and value.startswith(DECLARED)


def category_of(value: Value) -> Value:
    """A value as a category. Fractions that are equal in single precision are one.

    >>> category_of(0.10000000149), category_of(123456789)
    (0.1, 123456789.0)
    """
    value = canonical(value)
    return float(str(np.float32(value))) if isinstance(value, float) and value % 1 else value


@functools.lru_cache(maxsize=4096)
def category_code(value: Value) -> float:
    """The hash of a value's category as a float, or NaN for a blank."""
    value = category_of(value)
    return math.nan if value is None else code_of(value)


def at_single_precision(numbers: Floats) -> Floats:
    """Round all but whole numbers to the precision of float32, so that a float32 export is no drift."""
    fraction, exponent = np.frexp(numbers)
    rounded = np.ldexp(fraction.astype(np.float32).astype(float), exponent.clip(max=64))
    return np.where(numbers == np.rint(numbers), numbers, rounded)


def as_numbers(values: Sequence[Value]) -> Floats:
    """The values as numbers, with NaN for what is blank or is no number."""
    try:
        numbers = np.fromiter(values, float, len(values))
    except (ValueError, OverflowError):
        numbers = np.array([v if isinstance(v, float) else None for v in map(canonical, values)], dtype=float)
    numbers[np.isinf(numbers)] = np.nan
    return numbers
