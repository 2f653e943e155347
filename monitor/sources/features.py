"""Features as JSON objects that mean the same from every source.

A text file cannot tell 7 from "7", so text that spells a number or a boolean is one everywhere.
"""

import json
import re
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.sources import cells, jsontext

# Codes with leading zeros, such as 007, are not numbers in JSON and stay text.
_NUMBER = r"-?(?:0|[1-9]\d{0,29})(?:\.\d{1,40})?(?:[eE][-+]?[012]?\d\d?)?"
_LOOSE_NUMBER = r"^[-+]?((0|[1-9]\d{0,29})\.?|(0|[1-9]\d{0,29})?\.\d{1,40})([eE][-+]?[012]?\d\d?)?$"
_INFINITE = r"(?i:[-+]?inf(?:inity)?)"


def json_values(column: pa.Array, form: InputSettings) -> pa.Array:
    """Each cell of a table's column as JSON."""
    if cells.is_number(column):
        return cells.only(column, cells.flags(pc.is_finite(column))).cast(pa.string()).fill_null("null")
    column = cells.text(column, form.missing)
    number = cells.matches(column, f"^{_NUMBER}$")
    if form.decimal == "," or (cells.present(column) & ~number).any():
        values, index = cells.distinct(column)
        column = _spelled_values(values, form).take(index)
    return column.fill_null("null")


def _spelled_values(values: pa.Array, form: InputSettings) -> pa.Array:
    plain = cells.with_decimal_point(values, form.decimal)
    number = cells.matches(plain, _LOOSE_NUMBER)
    if number.all():
        return cells.only(plain, number).cast(pa.float64()).cast(pa.string())
    nested = cells.matches(values, r"^[{\[]") & ~jsontext.too_deep(values)
    result = cells.select("to_json(x)::VARCHAR", values)
    if nested.any():
        result = pc.coalesce(cells.select("try(json(x))::VARCHAR", cells.only(values, nested)), result)
    result = _tidy(pc.binary_join_element_wise(":", result, ""), form)
    exact = pc.if_else(
        cells.matches(plain, f"^{_NUMBER}$"),
        plain,
        cells.only(plain, number).cast(pa.float64()).cast(pa.string()),
    )
    return pc.coalesce(exact, pc.utf8_slice_codeunits(result, 1))


def _tidy(objects: pa.Array, form: InputSettings) -> pa.Array:
    """Rewrite the values of minified JSON, where a quote between a colon and a word opens a value."""
    blanks = "|".join(re.escape(json.dumps(text, ensure_ascii=False)[1:-1]) for text in form.missing)
    for pattern, replacement in (
        (rf':" *({_NUMBER}) *"', r":\1"),
        (rf':" *(?:{blanks}|{_INFINITE}|) *"', ":null"),
        (r':"(?i:true)"', ":true"),
        (r':"(?i:false)"', ":false"),
        (rf'([^\\]"):(?:(?i:-?nan)|{_INFINITE}|-?\d{{300}}[\d.eE+-]*)', r"\1:null"),
    ):
        objects = pc.replace_substring_regex(objects, pattern, replacement)
    return objects


def from_columns(columns: Mapping[str, pa.Array], rows: int, form: InputSettings) -> pa.Array:
    """One object for each row of a table."""
    if not columns:
        return pa.repeat("{}", rows)
    pieces: list[str | pa.Array] = []
    for name, column in columns.items():
        pieces += [("," if pieces else "{") + json.dumps(name) + ":", json_values(column, form)]
    return pc.binary_join_element_wise(*pieces, "}", "")


def from_json(texts: pa.Array, at: Sequence[str], without: Sequence[str], form: InputSettings) -> pa.Array:
    """The object that stands `at` some keys in each record, less the paths in `without`."""
    found = cells.select(
        f"try(json_extract(x, {cells.literal(jsontext.pointer(at) or '$')}))::VARCHAR", texts
    )
    if (listed := cells.matches(found, r"^\[.+\]$") & ~cells.matches(found, r"^\[\]$")).any():
        by_position = "map_from_entries(list_transform(json_extract(x, '$[*]'), lambda v, i: (i - 1, v)))"
        found = pc.coalesce(
            cells.select(f"to_json({by_position})::VARCHAR", cells.only(found, listed)), found
        )
    found = cells.only(found, cells.matches(found, r"^\{") & ~jsontext.too_deep(found)).fill_null("{}")
    return _tidy(_without(found, without) if without else found, form)


def _without(objects: pa.Array, paths: Sequence[str]) -> pa.Array:
    """Delete the paths. One that enters a list deletes all of the list."""
    objects = cells.select(f"json_merge_patch(x, {cells.literal(json.dumps(dict.fromkeys(paths)))})", objects)
    for path in paths:
        if (keys := jsontext.steps(path.partition("[")[0] or path)) != [path]:
            patch = "".join("{" + json.dumps(key) + ":" for key in keys) + "null" + "}" * len(keys)
            # Where the path is absent, a patch would create its parents.
            there = f"json_exists(x, {cells.literal(jsontext.pointer(keys))})"
            objects = cells.select(f"if({there}, json_merge_patch(x, {cells.literal(patch)}), x)", objects)
    return cells.select("x::VARCHAR", objects)


def short_name(place: str, form: InputSettings) -> str:
    return place.removeprefix(f"{form.features_in}.")
