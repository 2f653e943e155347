"""From JSON rows to columns of numbers, and which columns are features."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic_core import from_json

from monitor.arrays import Floats

Value = str | float | None
Row = dict[str, Value]
Reason = Literal["blank", "id", "time", "text", "setting"]

_BLANKS = {"", "na", "n/a", "null"}
_TRUTHS = {"true": 1.0, "false": 0.0}
_MOSTLY = 0.9
_DATE = re.compile(
    r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.](\d\d?|[a-z]{3})[-/.]\d\d(\d\d)?)([t ].*)?"
    r"|(19|20)\d\d(-\d\d|-?[qw]\d\d?)",
    re.IGNORECASE,
)
_ID_NAME = re.compile(r"(.*_)?(id|uuid|guid|key|mrn)|(row|record|account|order|seq)_?(no|num|number)?")
_TIME_NAME = re.compile(r"year|quarter|month|week|(month|week|day)_?of_?year|(.*_)?(date|datetime|timestamp)")


class Feature(NamedTuple):
    name: str
    numeric: bool

    def read(self, rows: Sequence[Row]) -> Floats:
        """Its numbers, or a code for each category. What is blank, or is no number, is NaN."""
        values = column(rows, self.name)
        if self.numeric:
            return _numbers(values)
        codes = {value: _code(value) for value in set(values)}
        return np.fromiter(map(codes.__getitem__, values), float, len(values))


class Selection(NamedTuple):
    features: list[Feature]
    ignored: dict[str, Reason]
    over_limit: int
    """Columns that were not looked at, since the limit on features had been reached."""


def parse(texts: Sequence[str]) -> list[Row]:
    """Read JSON objects, and spread what is nested into columns. What cannot be read is a blank row.

    >>> parse(['{"bp": {"high": 120}, "codes": ["a", "b"]}'])
    [{'bp.high': 120, 'codes[0]': 'a', 'codes[1]': 'b'}]
    """
    joined = ",".join(texts)
    try:
        rows = from_json(f"[{joined}]", cache_strings="keys")
    except ValueError:
        return [{}] if len(texts) == 1 else [row for text in texts for row in parse([text])]
    rows = [row if isinstance(row, dict) else {} for row in rows]
    if "[" in joined or joined.count("{") != len(texts):
        return [dict(leaf for name, value in row.items() for leaf in _leaves(name, value)) for row in rows]
    return list(rows)


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Value]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}.{key}", inner)
    elif isinstance(value, list):
        for position, inner in enumerate(value):
            yield from _leaves(f"{name}[{position}]", inner)
    else:
        yield name, value


def column(rows: Sequence[Row], name: str) -> list[Value]:
    return list(map(dict.get, rows, repeat(name)))


def canonical(value: Value) -> Value:
    """One form for all spellings of a value, so that a change of type is no change of data.

    >>> [canonical(value) for value in (True, "1.0", " TRUE", "NA", float("inf"), 10**400, "4B ")]
    [1.0, 1.0, 1.0, None, None, None, '4B']
    """
    if value is None:
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    except ValueError:
        text = str(value).strip()
        return None if text.lower() in _BLANKS else _TRUTHS.get(text.lower(), text)
    return number + 0.0 if math.isfinite(number) else None  # adding 0 turns −0 into 0


def _code(value: Value) -> float:
    value = canonical(value)
    if value is None:
        return math.nan
    return int.from_bytes(hashlib.blake2s(repr(value).encode(), digest_size=4).digest())


def _numbers(values: Sequence[Value]) -> Floats:
    try:
        numbers = np.array(values, dtype=float)
    except (ValueError, OverflowError):
        numbers = np.array([v if isinstance(v, float) else None for v in map(canonical, values)], dtype=float)
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def select(
    rows: Sequence[Row], *, limit: int, min_count: int, only: Sequence[str] = (), ignore: Sequence[str] = ()
) -> Selection:
    """Choose the features from the reference. Naming a column also names all that is nested in it."""
    seen = Counter(chain.from_iterable(rows))
    # A key that few rows have may itself be data, such as a diagnosis code, so it is never named.
    names = [name for name in seen if seen[name] >= min_count and (not only or _is_among(name, only))]
    names.sort(key=lambda name: ("[" in name, -seen[name], name))  # a long list must not crowd out the rest
    features: list[Feature] = []
    ignored: dict[str, Reason] = {}
    for name in names:
        if len(features) == limit or len(ignored) == 4 * limit:
            break
        numeric, reason = _classify(name, column(rows, name), min_count)
        if _is_among(name, ignore):
            ignored[name] = "setting"
        elif reason == "blank" or (reason and not only):
            ignored[name] = reason
        else:
            features.append(Feature(name, numeric))
    return Selection(features, ignored, len(names) - len(features) - len(ignored))


def _is_among(name: str, names: Sequence[str]) -> bool:
    return any(name == other or name.startswith((f"{other}.", f"{other}[")) for other in names)


def _classify(name: str, values: list[Value], min_count: int) -> tuple[bool, Reason | None]:
    """Whether a column is numeric, and what speaks against watching it."""
    numbers = _numbers(values)
    unread = np.isnan(numbers)
    others = (canonical(values[row]) for row in np.flatnonzero(unread).tolist())
    texts = Counter(text for text in others if isinstance(text, str))
    numbers = np.sort(numbers[~unread])
    filled, distinct = len(numbers) + texts.total(), len(np.unique(numbers))
    # Numbers may come with a few words, such as "<5". Codes such as "4" and "4B" are categories.
    mostly_numbers = len(numbers) > _MOSTLY * filled or distinct > 10 * len(texts)
    numeric = mostly_numbers and distinct > 2
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if filled < max(min_count, 2):
        return numeric, "blank"
    if _TIME_NAME.fullmatch(words) or (mostly_numbers and _are_times(words, numbers)):
        return numeric, "time"
    if _ID_NAME.fullmatch(words) and distinct + len(texts) > max(filled / 10, 50):
        return numeric, "id"
    if numeric:
        return True, "id" if _are_serial(numbers) else None
    return False, _against_texts(texts, filled)


def _are_times(words: str, ordered: Floats) -> bool:
    """Years, dates written as 20260301, or times since 1970 in seconds or their thousandths."""
    tail = len(ordered) // 100
    core = ordered[tail : len(ordered) - tail]
    low, high = float(core[0]), float(core[-1])
    if words.endswith("year") and 1900 <= low <= high <= 2100:
        return True
    if 19000101 <= low <= high <= 21001231:
        return bool(((core % 1 == 0) & (core % 100 <= 31) & (core % 10_000 <= 1231)).all())
    return any(6e8 * unit < low < high < min(4e9 * unit, 1.3 * low) for unit in (1, 1e3, 1e6, 1e9))


def _are_serial(ordered: Floats) -> bool:
    """Whole numbers that never repeat, and that lie evenly or too close for that to be chance."""
    if len(ordered) < 50 or (ordered % 1).any() or max(-ordered[0], ordered[-1]) > 2.0**64:
        return False
    gaps = np.diff(ordered)
    repeats, neighbours = np.count_nonzero(gaps == 0), np.count_nonzero(gaps == 1)
    unevenness = np.abs((ordered - ordered[0]) / gaps.sum() - np.linspace(0, 1, len(ordered))).max()
    return bool(not repeats and (neighbours >= 20 or unevenness < 0.08))


def _against_texts(texts: Counter[str], filled: int) -> Reason | None:
    if sum(count for text, count in texts.items() if _DATE.fullmatch(text)) > _MOSTLY * filled:
        return "time"
    once = [text for text, count in texts.items() if count == 1]
    if len(once) > 0.3 * filled and sum(text.count(" ") for text in once) >= 3 * len(once):
        return "text"
    return "id" if len(once) > _MOSTLY * texts.total() > filled / 2 else None
