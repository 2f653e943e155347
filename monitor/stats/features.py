"""From JSON rows to columns of numbers, and which columns are features."""

import functools
import hashlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic_core import from_json

from monitor.arrays import Floats

Value = str | float | None
Row = dict[str, Value]
Reason = Literal["blank", "id", "time", "text", "unsent"]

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


class Choice(NamedTuple):
    """What the settings say of features. Naming one also names all that is nested in it."""

    only: tuple[str, ...] | None = None
    ignore: tuple[str, ...] = ()

    def lists(self, name: str) -> bool:
        return _is_among(name, self.only or ())

    def keeps(self, name: str) -> bool:
        return (self.only is None or self.lists(name)) and not _is_among(name, self.ignore)


def _is_among(name: str, names: Sequence[str]) -> bool:
    """A name with no position, such as `contacts.phone`, stands for each item of its list."""
    ways = (f"{fold(name)}.", re.sub(r"\[\d+]", "", f"{fold(name)}."))
    return any(way.startswith((f"{fold(other)}.", f"{fold(other)}[")) for other in names for way in ways)


@functools.lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name without its case and spacing.

    >>> fold(" Outcome Time ")
    'outcome_time'
    """
    return re.sub(r"[\s_:-]+", "_", unicodedata.normalize("NFC", name).lower()).strip("_")


def parse(texts: Sequence[str]) -> list[Row]:
    """Rows under the names that features go by.

    >>> parse(['{"BP": {"high": 120}, "Care unit": "A", "t": 1, "T": 2}'])
    [{'bp.high': 120, 'care_unit': 'A', 't': 1, 'T': 2}]
    """
    return _folded(spread(texts))


def _folded(rows: Sequence[Row]) -> list[Row]:
    """Names that only their spelling tells apart in a row keep it."""
    if all(fold(name) == name for name in _names(rows)):
        return list(rows)

    @functools.cache
    def names(spelled: tuple[str, ...]) -> list[str]:
        counts = Counter(map(fold, spelled))
        return [(counts[fold(name)] == 1 and fold(name)) or name for name in spelled]

    return [dict(zip(names(tuple(row)), row.values(), strict=True)) for row in rows]


def spread(texts: Sequence[str]) -> list[Row]:
    """Read JSON objects, and spread what is nested into columns. What cannot be read is a blank row.

    >>> spread(['{"bp": {"high": 120}, "codes": ["a", "b"]}'])
    [{'bp.high': 120, 'codes[0]': 'a', 'codes[1]': 'b'}]
    """
    joined = ",".join(texts)
    try:
        rows = from_json(f"[{joined}]", cache_strings="keys")
    except ValueError:
        return [{}] if len(texts) == 1 else [row for text in texts for row in spread([text])]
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


def _names(rows: Iterable[Row]) -> set[str]:
    return set[str]().union(*rows)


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
        text = unicodedata.normalize("NFC", str(value).strip())
        return None if text.lower() in _BLANKS else _TRUTHS.get(text.lower(), text)
    return number + 0.0 if math.isfinite(number) else None  # adding 0 turns −0 into 0


def _code(value: Value) -> float:
    value = canonical(value)
    if value is None:
        return math.nan
    return int.from_bytes(hashlib.blake2s(repr(value).encode(), digest_size=4).digest())


def _numbers(values: Sequence[Value]) -> Floats:
    try:
        numbers = np.fromiter(values, float, len(values))
    except (ValueError, OverflowError):
        numbers = np.array([v if isinstance(v, float) else None for v in map(canonical, values)], dtype=float)
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def select(
    texts: Sequence[str],
    *,
    limit: int,
    min_count: int,
    choices: Sequence[Choice] = (Choice(),),
    unsent: Sequence[str] = (),
) -> Selection:
    """Choose the features from the reference's JSON objects. Each source of events has its choice."""
    spelled = spread(texts)
    spellings = {fold(name): name for name in sorted(_names(spelled))}
    rows = _folded(spelled)
    seen = Counter(chain.from_iterable(rows))
    # A key that few rows have may itself be data, such as a diagnosis code, so it is never named.
    names = [name for name in seen if seen[name] >= min_count]
    names.sort(key=lambda name: ("[" in name, -seen[name], name))  # a long list must not crowd out the rest
    names = [name for name in names if any(choice.keeps(name) for choice in choices)]
    features: list[Feature] = []
    ignored: dict[str, Reason] = {}
    for name in names:
        if len(features) == limit or len(ignored) == 4 * limit:
            break
        numeric, reason = _classify(spellings.get(name, name), column(rows, name), min_count)
        if name in unsent:
            ignored[name] = "unsent"
        elif reason == "blank" or (reason and not any(choice.lists(name) for choice in choices)):
            ignored[name] = reason
        else:
            features.append(Feature(name, numeric))
    return Selection(features, ignored, len(names) - len(features) - len(ignored))


def newcomers(
    reference: Sequence[Row], recent: Sequence[Row], min_count: int, watched: Sequence[Feature]
) -> list[str]:
    """The names that recent rows fill and the reference all but lacks, by more than chance would."""
    names = _names(recent) - {feature.name for feature in watched}
    before, now = _filled(reference, names), _filled(recent, names)
    return sorted(name for name in now if before[name] < min_count <= now[name] - 3 * before[name])


def never_sent(reference: Sequence[Row], predictions: Sequence[Row]) -> list[str]:
    """The columns of a reference that no prediction fills, such as the label of a training table."""
    names = _names(reference)
    return sorted(_filled(reference, names - _filled(predictions, names).keys()))


def _filled(rows: Iterable[Row], names: set[str]) -> Counter[str]:
    return Counter(name for row in rows for name in row.keys() & names if row[name] is not None)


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
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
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
