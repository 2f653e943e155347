"""Building each prediction's JSON object of features, with only what the settings allow to be stored."""

import functools
import json
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.features.filters import ignore_filter_of, short_name
from monitor.features.rows import dump, spread
from monitor.features.values import DECLARED, canonical
from monitor.sources.parsing import cells, json_columns
from monitor.util.arrays import Floats

_JSON_NUMBER = r"^-?(0|[1-9]\d{0,29})(\.\d+)?([eE][-+]?\d\d?)?$"


def fields_among(mapped: Iterable[str], input_settings: InputSettings) -> list[str]:
    """The names of the fields, such as an id, whose `mapped` paths lie inside the object of features."""
    return [name for path in mapped if (name := short_name(path, input_settings)) != path]


def without_ignored(objects: pa.Array, input_settings: InputSettings) -> list[str]:
    """The JSON objects less the features in `input.ignore`, however those are spelled or nested."""
    texts: list[str] = objects.to_pylist()
    if not input_settings.ignore:
        return texts
    keeps = functools.cache(ignore_filter_of(input_settings).keeps)
    rows = (spread([text])[0] for text in texts)  # one at a time, since they may be wide
    return [dump({name: value for name, value in row.items() if keeps(name)}).decode() for row in rows]


def _json_values(column: pa.Array, input_settings: InputSettings) -> pa.Array:
    """Each cell of a table's column as JSON."""
    if cells.is_categorical(column):
        values = _json_values(cells.combined(column), input_settings)
        return pc.replace_substring_regex(values, r"^(-?\d.*)$", rf'"{DECLARED}\1"')
    if cells.is_number(column):
        return (
            cells.null_outside(column, cells.to_mask(pc.is_finite(column)))
            .cast(pa.string())
            .fill_null("null")
        )
    column = cells.text(column, input_settings.missing)
    if input_settings.decimal == "," or (cells.present(column) & ~cells.matches(column, _JSON_NUMBER)).any():
        values, index = cells.distinct(column)
        values = cells.with_decimal_point(values, input_settings.decimal)
        spelled = [cells.null_outside(values, cells.matches(values, _JSON_NUMBER))]
        if (nested := cells.matches(values, r"^[{\[]") & ~json_columns.too_deep(values)).any():
            spelled.append(
                _with_blanks_as_null(
                    cells.eval_sql("try(json(x))::VARCHAR", cells.null_outside(values, nested)),
                    input_settings,
                )
            )
        if not (cells.present(pc.coalesce(*spelled)) == cells.present(values)).all():
            spelled.append(cells.eval_sql("to_json(x)::VARCHAR", values))
        column = pc.coalesce(*spelled).take(index)
    return column.fill_null("null")


def plain_numbers(column: pa.Array, input_settings: InputSettings) -> Floats | None:
    """A column's numbers, with NaN for blanks. None unless they are plain, and so what JSON would give."""
    if cells.is_number(column):
        return np.asarray(column.cast(pa.float64(), safe=False), float)
    if not pa.types.is_string(column.type) or input_settings.decimal == ",":
        return None
    # Trimming and looking for blanks take longer than the cast, and most columns need neither.
    has_codes_for_blanks = any(isinstance(canonical(text), float) for text in input_settings.missing)
    numbers = None if has_codes_for_blanks else cells.cast_all(column, pa.float64())
    numbers = numbers or cells.cast_all(cells.text(column, input_settings.missing), pa.float64())
    return None if numbers is None else np.asarray(numbers, float)


def _with_blanks_as_null(objects: pa.Array, input_settings: InputSettings) -> pa.Array:
    """Minified JSON, with null for each value that spells a blank."""
    blanks = "|".join(
        re.escape(json.dumps(text, ensure_ascii=False)[1:-1]) for text in input_settings.missing
    )
    return pc.replace_substring_regex(objects, rf':" *(?:{blanks}|) *"', ":null")


def from_columns(columns: Mapping[str, pa.Array], rows: int, input_settings: InputSettings) -> pa.Array:
    """One JSON object for each of the `rows` rows, with a key for each column. No columns give `{}`."""
    if not columns:
        return pa.repeat("{}", rows)
    pieces: list[str | pa.Array] = []
    for name, column in columns.items():
        pieces += [("," if pieces else "{") + json.dumps(name) + ":", _json_values(column, input_settings)]
    return pc.binary_join_element_wise(*pieces, "}", "")


def from_json(texts: pa.Array, without: Sequence[str], input_settings: InputSettings) -> pa.Array:
    """Each text as a minified JSON object, less the paths in `without`.

    A list becomes an object whose keys are its positions. Anything else, or anything too deep, becomes `{}`.
    """
    found = cells.eval_sql("try(json_extract(x, '$'))::VARCHAR", texts)
    if (listed := cells.matches(found, r"^\[.+\]$")).any():
        by_position = "map_from_entries(list_transform(json_extract(x, '$[*]'), lambda v, i: (i - 1, v)))"
        found = pc.coalesce(
            cells.eval_sql(f"to_json({by_position})::VARCHAR", cells.null_outside(found, listed)), found
        )
    usable = cells.matches(found, r"^\{") & ~json_columns.too_deep(found)
    found = cells.null_outside(found, usable).fill_null("{}")
    return _with_blanks_as_null(_without_paths(found, without) if without else found, input_settings)


def _without_paths(objects: pa.Array, paths: Sequence[str]) -> pa.Array:
    """Delete the paths. One that enters a list deletes all of the list."""
    objects = cells.eval_sql(
        f"json_merge_patch(x, {cells.literal(json.dumps(dict.fromkeys(paths)))})", objects
    )
    for path in paths:
        if (keys := json_columns.steps(path.partition("[")[0] or path)) != [path]:
            patch = "".join("{" + json.dumps(key) + ":" for key in keys) + "null" + "}" * len(keys)
            # Where the path is absent, a patch would create its parents.
            there = f"json_exists(x, {cells.literal(json_columns.pointer(keys))})"
            objects = cells.eval_sql(f"if({there}, json_merge_patch(x, {cells.literal(patch)}), x)", objects)
    return cells.eval_sql("x::VARCHAR", objects)
