"""Extracting the value at a path, such as `outputs[0].data[1]`, from each of a column of JSON texts."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.sources.parsing import cells, json_columns
from monitor.util.arrays import Bools

Steps = tuple[str, ...]


def values_at_steps(texts: pa.Array, step_lists: Collection[Steps]) -> tuple[dict[Steps, pa.Array], Bools]:
    """The text at each sequence of keys and list positions, and which rows are valid JSON.

    The steps may lead on into JSON that is held in a string.

    >>> found, _ = values_at_steps(pa.array(['{"a": "[1, 2]"}', '{"a": [3, 4]}', "{}"]), [("a", "1")])
    >>> found["a", "1"].to_pylist()
    ['2', '4', None]
    """
    columns, parsed = json_columns.extract(texts, [json_columns.pointer(steps) for steps in step_lists])
    found = dict(zip(step_lists, columns, strict=True))
    # One parse finds nearly everything. Only rows that may hold JSON in a string are parsed again.
    if missed := [steps for steps in step_lists if len(steps) > 1 and found[steps].null_count]:
        may_hold_json = cells.matches(texts, r"\\")  # a key within a string has escaped quotes
        if any(steps[-1].isdigit() for steps in missed):
            may_hold_json |= cells.matches(texts, r'" *\[')
        may_hold_json &= parsed & ~np.logical_and.reduce([cells.present(found[steps]) for steps in missed])
        if may_hold_json.any():
            for steps, column in _values_step_by_step(
                cells.null_outside(texts, may_hold_json), missed
            ).items():
                found[steps] = pc.coalesce(found[steps], column)
    return found, parsed


def _values_step_by_step(texts: pa.Array, step_lists: Collection[Steps]) -> dict[Steps, pa.Array]:
    """Parse again at each step. A string comes out without its quotes, so the next step can read into it."""
    rests_by_step: dict[str, list[Steps]] = defaultdict(list)
    for steps in step_lists:
        rests_by_step[steps[0]].append(steps[1:])
    columns, _ = json_columns.extract(texts, [json_columns.pointer([step]) for step in rests_by_step])
    found: dict[Steps, pa.Array] = {}
    for (step, rests), column in zip(rests_by_step.items(), columns, strict=True):
        inner: dict[Steps, pa.Array] = {(): column}
        if deeper := [rest for rest in rests if rest]:
            if column.null_count == len(column):
                inner |= dict.fromkeys(deeper, column)
            else:
                inner |= _values_step_by_step(json_columns.without_too_deep(column), deeper)
        found |= {(step, *rest): inner[rest] for rest in rests}
    return found


def values_at_paths(texts: pa.Array, field_paths: Collection[str]) -> tuple[dict[str, pa.Array], Bools]:
    """The text at each field path, such as `outputs[0].data[1]`, and which rows are valid JSON.

    A key may itself hold a dot, so each path is also tried as a single key.
    """
    nested = {path: tuple(json_columns.steps(path)) for path in field_paths}
    found, parsed = values_at_steps(texts, sorted({*nested.values(), *((path,) for path in field_paths)}))
    return {
        path: found[steps] if steps == (path,) else pc.coalesce(found[steps], found[path,])
        for path, steps in nested.items()
    }, parsed


def values_at_path(texts: pa.Array, field_path: str) -> pa.Array:
    """The text at one field path in each row, or null where there is none."""
    found, _ = values_at_paths(texts, [field_path])
    return found[field_path]
