"""What stands at a path, such as `outputs[0].data[1]`, in each of a column of JSON texts."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.sources.parsing import cells, json_columns
from monitor.util.arrays import Bools

Steps = tuple[str, ...]


def values_at(texts: pa.Array, paths: Collection[Steps]) -> tuple[dict[Steps, pa.Array], Bools]:
    """The text at each path, and which rows are JSON at all. A path goes on into JSON held in a string.

    >>> found, _ = values_at(pa.array(['{"a": "[1, 2]"}', '{"a": [3, 4]}', "{}"]), [("a", "1")])
    >>> found["a", "1"].to_pylist()
    ['2', '4', None]
    """
    columns, parsed = json_columns.extract(texts, [json_columns.pointer(path) for path in paths])
    found = dict(zip(paths, columns, strict=True))
    # One parse finds nearly everything. Only rows that may hold JSON in a string are walked.
    if missed := [path for path in paths if len(path) > 1 and found[path].null_count]:
        suspects = cells.matches(texts, r"\\")  # a key within a string has escaped quotes
        if any(path[-1].isdigit() for path in missed):
            suspects |= cells.matches(texts, r'" *\[')
        suspects &= parsed & ~np.logical_and.reduce([cells.present(found[path]) for path in missed])
        if suspects.any():
            for path, column in _walked(cells.null_outside(texts, suspects), missed).items():
                found[path] = pc.coalesce(found[path], column)
    return found, parsed


def _walked(texts: pa.Array, paths: Collection[Steps]) -> dict[Steps, pa.Array]:
    """Take one step at a time. Each gives a string without its quotes, so the next reads what it held."""
    onward: dict[str, list[Steps]] = defaultdict(list)
    for path in paths:
        onward[path[0]].append(path[1:])
    columns, _ = json_columns.extract(texts, [json_columns.pointer([step]) for step in onward])
    found: dict[Steps, pa.Array] = {}
    for (step, rests), column in zip(onward.items(), columns, strict=True):
        inner: dict[Steps, pa.Array] = {(): column}
        if deeper := [rest for rest in rests if rest]:
            if column.null_count == len(column):
                inner |= dict.fromkeys(deeper, column)
            else:
                inner |= _walked(json_columns.shallow(column), deeper)
        found |= {(step, *rest): inner[rest] for rest in rests}
    return found


def at_places(texts: pa.Array, places: Collection[str]) -> tuple[dict[str, pa.Array], Bools]:
    """The same for paths as users write them. A key may itself hold a dot, so that reading is tried too."""
    nested = {place: tuple(json_columns.steps(place)) for place in places}
    found, parsed = values_at(texts, sorted({*nested.values(), *((place,) for place in places)}))
    return {
        place: found[path] if path == (place,) else pc.coalesce(found[path], found[place,])
        for place, path in nested.items()
    }, parsed
