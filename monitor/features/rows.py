"""From JSON objects of features to flat rows, under names that do not depend on case or spacing."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json, to_json

from monitor.features.values import Value, as_numbers, at_single_precision, category_code, composed
from monitor.util.arrays import Floats

Row = dict[str, Value]
"""The features of one prediction, with nothing nested."""

CUT = "#cut"
"""The key under which a row that was too wide counts the columns that it lost."""

_SPARE_COLUMNS = 256
_MAX_VECTOR_SLOTS = 2**12  # of a sparse vector, where no width is given
_VECTOR_KEYS = {"type", "size", "indices", "values"}


class Feature(NamedTuple):
    """A watched feature: its folded name, and whether it holds amounts or categories."""

    name: str
    numeric: bool

    def read(self, rows: Sequence[Row]) -> Floats:
        """One float for each row: the number, or a hash of the category.

        A blank is NaN, and so is text in a numeric feature.
        """
        values = column(rows, self.name)
        if self.numeric:
            return at_single_precision(as_numbers(values))
        codes = {value: category_code(value) for value in set(values)}
        return np.fromiter(map(codes.__getitem__, values), float, len(values))


@functools.lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """A name in lower case, with `_` for each run of separators, so that its spellings compare equal.

    >>> fold(" Outcome Time ")
    'outcome_time'
    """
    return re.sub(r"[\s_:-]+", "_", composed(name).lower()).strip("_")


def width_for(max_features: int) -> int:
    """The most columns that a stored row keeps: `max_features`, and some to spare for ids and the like."""
    return max_features + _SPARE_COLUMNS


def parse(texts: Sequence[str], width: int | None = None) -> list[Row]:
    """JSON objects as flat rows with folded names. `width` limits the columns, as in `spread`.

    >>> parse(['{"BP": {"high": 120}, "Care unit": "A", "t": 1, "T": 2}'])
    [{'bp.high': 120, 'care_unit': 'A', 't': 1, 'T': 2}]
    """
    return folded(spread(texts, width))


def folded(rows: Sequence[Row]) -> list[Row]:
    """The rows with their names folded, as `fold_all` folds them."""
    if all(fold(name) == name for name in names_in(rows)):
        return list(rows)
    names = functools.cache(fold_all)
    return [dict(zip(names(tuple(row)), row.values(), strict=True)) for row in rows]


def fold_all(spelled: Sequence[str]) -> list[str]:
    """The names of one row, folded. A name stays as it is if it would become empty or equal to another."""
    counts = Counter(map(fold, spelled))
    return [(counts[fold(name)] == 1 and fold(name)) or name for name in spelled]


def spread(texts: Sequence[str], width: int | None = None) -> list[Row]:
    """JSON objects as flat rows, with a column for each nested value. What cannot be read is an empty row.

    A row of more than `width` columns loses the last items of its lists first, and then its deepest columns.

    >>> spread(['{"bp": {"high": 120}, "codes": ["a", "b"]}'])
    [{'bp.high': 120, 'codes[0]': 'a', 'codes[1]': 'b'}]
    >>> spread(['{"ecg": [1, 2, 3, 4, 5], "pulse": 70}'], 3)
    [{'pulse': 70, 'ecg[0]': 1, '#cut': 4}]
    """
    if width and any(_is_wide(text, width) for text in texts):
        return [_cut_to_width(_parse_objects([text])[0], width) for text in texts]
    rows, joined = _parse_objects(texts), "".join(texts)
    may_nest = "[" in joined or joined.count("{") != len(texts)
    if may_nest and {dict, list} & set(map(type, chain.from_iterable(map(dict.values, rows)))):
        return [dict(_columns(row)) for row in rows]
    return rows


def narrowed(text: str, width: int) -> bytes:
    """A JSON object in UTF-8, cut as `spread` cuts it if it has more than `width` columns."""
    return dump(spread([text], width)[0]) if _is_wide(text, width) else text.encode()


def dump(row: Row) -> bytes:
    """A row as a JSON object in UTF-8, with null for a number that is not finite."""
    return to_json(row, inf_nan_mode="null")


def _is_wide(text: str, width: int) -> bool:
    """Whether an object may exceed `width` columns, judged without parsing. A sparse vector always may."""
    return (len(text) > width and text.count(",") >= width) or '"indices"' in text


def _parse_objects(texts: Sequence[str]) -> list[dict[str, Any]]:
    try:
        rows = from_json(f"[{','.join(texts)}]", cache_strings="keys")
    except ValueError:
        return [{}] if len(texts) == 1 else [row for text in texts for row in _parse_objects([text])]
    return [row if isinstance(row, dict) else {} for row in rows]


def _columns(nested: dict[str, Any], max_items: int | None = None) -> Iterator[tuple[str, Value]]:
    return _members("", nested, max_items)


def _members(prefix: str, nested: dict[str, Any], max_items: int | None) -> Iterator[tuple[str, Value]]:
    if "values" in nested and (slots := _spark_vector(nested, max_items or _MAX_VECTOR_SLOTS)):
        values, lost = slots
        yield from ((f"{prefix}values[{slot}]", value) for slot, value in values.items())
        if lost:
            yield CUT, lost
    else:
        for key, inner in nested.items():
            yield from _leaves(prefix + key, inner, max_items)


def _spark_vector(nested: dict[str, Any], max_items: int) -> tuple[dict[int, Value], int] | None:
    """The first slots of a sparse or dense vector as Spark writes it, and the count of the others.

    It is None for any other object.

    >>> _spark_vector({"type": 0, "size": 9, "indices": [1, 7], "values": [0.5, 2]}, 3)
    ({0: 0, 1: 0.5, 2: 0}, 6)
    """
    values, indices, size = map(nested.get, ("values", "indices", "size"))
    if not isinstance(values, list) or nested.keys() - _VECTOR_KEYS or {dict, list} & set(map(type, values)):
        return None
    if nested.get("type") == 1 and indices is None:
        return dict(enumerate(values[:max_items])), max(len(values) - max_items, 0)
    if not isinstance(indices, list) or len(indices) != len(values) or set(map(type, indices)) - {int}:
        return None
    filled = {slot: value for slot, value in zip(indices, values, strict=True) if 0 <= slot < max_items}
    if type(size) is not int or not 0 <= size < 2**31:
        return filled, len(values) - len(filled)
    return dict.fromkeys(range(min(size, max_items)), 0) | filled, max(size - max_items, 0)


def _leaves(name: str, value: Any, max_items: int | None) -> Iterator[tuple[str, Value]]:
    if isinstance(value, dict):
        yield from _members(f"{name}.", value, max_items)
    elif isinstance(value, list):
        for position, inner in enumerate(value[:max_items]):
            yield from _leaves(f"{name}[{position}]", inner, max_items)
        if max_items and len(value) > max_items:
            yield CUT, len(value) - max_items
    else:
        yield name, value


def _cut_to_width(nested: dict[str, Any], width: int) -> Row:
    leaves = list(_columns(nested, width))
    row = dict(leaves)
    lost = sum(count for name, count in leaves if name == CUT and isinstance(count, int | float))
    if len(row) <= width:
        return row
    row.pop(CUT, None)
    kept = sorted(row, key=_keeping_order)[: width - 1]
    return {name: row[name] for name in kept} | {CUT: lost + len(row) - len(kept)}


@functools.lru_cache(maxsize=4096)
def _keeping_order(name: str) -> tuple[list[int], int, str]:
    """The order in which a wide row keeps columns. Lists take turns, so a long one crowds out no other."""
    return list(map(int, re.findall(r"\[(\d{1,9})]", name))), name.count("."), name


def names_in(rows: Iterable[Row]) -> set[str]:
    """Every name that occurs in any of the rows."""
    return set[str]().union(*rows)


def column(rows: Sequence[Row], name: str) -> list[Value]:
    """The value of one feature in each row, with None where a row lacks it."""
    return list(map(dict.get, rows, repeat(name)))
