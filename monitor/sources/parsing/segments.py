"""A prediction's segments, from its `segments` object and from the field paths in `input.segments`."""

import json
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from monitor.features.values import composed
from monitor.sources.parsing import cells
from monitor.sources.rejections import RowErrors

MAX_NAME = 200
MAX_SEGMENTS = 16
CONTROL = r"[\x00-\x1f\x7f]"
_ADVICE = (
    f"must be an object of at most {MAX_SEGMENTS} plain values, "
    f"with names and values of at most {MAX_NAME} printable characters"
)


def read_segments(
    objects: pa.Array, named: Mapping[str, pa.Array], missing: Sequence[str], row_errors: RowErrors
) -> pa.Array:
    """Each row's sorted list of "name=value", or null if it has none.

    `objects` holds each row's JSON object of segments, and `named` the columns of `input.segments`, which
    override it. The work is done once for each distinct combination of values.
    """
    columns = [objects, *named.values()]
    if all(column.null_count == len(column) for column in columns):
        return pa.nulls(len(objects), pa.list_(pa.string()))
    combination = np.zeros(len(objects), np.int64)
    for column in columns:
        values, index = cells.distinct(column)
        combination = cells.distinct(pa.array(combination * len(values) + index))[1]
    example = np.zeros(combination.max() + 1, np.int64)
    example[combination] = np.arange(len(combination))
    rows = zip(*(column.take(example).to_pylist() for column in columns), strict=True)
    lists = [
        _segments_of_row(object_text, dict(zip(named, values, strict=True)), missing)
        for object_text, *values in rows
    ]
    row_errors.add(
        np.array([found is None for found in lists])[combination], "bad_segments", "segments", _ADVICE
    )
    return pa.array([found or None for found in lists], pa.list_(pa.string())).take(combination)


def _segments_of_row(
    object_text: str | None, named: dict[str, str | None], missing: Sequence[str]
) -> list[str] | None:
    """One row's segments, or None if they are invalid."""
    try:
        pairs = json.loads(object_text or "{}", parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        return None
    if not isinstance(pairs, dict):
        return None
    found = []
    for name, value in (pairs | {name: value for name, value in named.items() if value}).items():
        if isinstance(value, dict | list):
            return None
        value = "" if value is None else composed(str(value).strip())
        if not value or value in missing:
            continue
        value = (
            value.lower() if value.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0+$", r"\1", value)
        )
        if not name or "=" in name or max(len(name), len(value)) > MAX_NAME:
            return None
        if re.search(CONTROL + r"|[\ud800-\udfff]", name + value):
            return None
        found.append(f"{name}={value}")
    return sorted(found) if len(found) <= MAX_SEGMENTS else None
