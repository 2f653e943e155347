"""Columns of any type, read as text or as numbers. A cell that cannot be read never raises."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.util.arrays import Bools, Floats, Ints

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    database.execute("SET GLOBAL TimeZone = 'UTC'")
    return database


def eval_sql(expression: str, column: pa.Array) -> pa.Array:
    """The values of an SQL expression in `x`, which stands for the column."""
    with _database().cursor() as cursor:
        cursor.execute("SET enable_progress_bar = false")  # it would write to standard output
        rows = cursor.from_arrow(pa.RecordBatch.from_arrays([column], ["x"]).__arrow_c_stream__())
        return combined(rows.project(expression).to_arrow_table().column(0))


def literal(value: str) -> str:
    """Text as an SQL string literal."""
    return "'" + value.replace("'", "''") + "'"


def combined(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one plain array: its chunks joined, and its dictionary or string views resolved."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if is_categorical(column):
        return combined(column.dictionary).take(column.indices)
    return column.cast(pa.string()) if pa.types.is_string_view(column.type) else column


def is_categorical(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether the table declared the column's values to be categories, as an Arrow dictionary does."""
    return bool(pa.types.is_dictionary(column.type))


def to_mask(column: pa.Array) -> Bools:
    """An Arrow column of booleans as a numpy mask, with null as false."""
    return np.asarray(column.fill_null(False) if column.null_count else column, bool)


def present(column: pa.Array) -> Bools:
    """The mask of the cells that are not null."""
    return to_mask(column.is_valid())


def matches(column: pa.Array, pattern: str) -> Bools:
    """The mask of the cells in which an RE2 pattern is found. A null never matches."""
    return to_mask(pc.match_substring_regex(column, pattern))


def longer_than(column: pa.Array, characters: int) -> Bools:
    """Which cells of text have more than this many characters. A null does not."""
    return to_mask(pc.greater(pc.utf8_length(column), characters))


def null_outside(column: pa.Array, rows: Bools) -> pa.Array:
    """The column with null in every row that is not in the mask `rows`."""
    return column if rows.all() else pc.if_else(rows, column, pa.nulls(1, column.type)[0])


def distinct(column: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct values, null included, and the index of each row's value among them."""
    encoded = column.dictionary_encode(null_encoding="encode")
    return encoded.dictionary, np.asarray(encoded.indices, np.int64)


def each_distinct(column: pa.Array, read: Callable[[str], Any], result: pa.DataType) -> pa.Array:
    """The column with `read` applied to each cell. It is called once for each distinct value but null."""
    values, index = distinct(column)
    return pa.array([None if v is None else read(v) for v in values.to_pylist()], result).take(index)


def cast_all(column: pa.Array, target: pa.DataType) -> pa.Array | None:
    """The column as another type, or None if any cell cannot be cast."""
    try:
        column[:16].cast(target)  # failing is slow, so fail early
        return column.cast(target)
    except pa.ArrowInvalid:
        return None


def utf8(column: pa.Array) -> pa.Array:
    """Bytes as text, or null where they are not UTF-8."""
    decoded = cast_all(column, pa.string())
    return eval_sql("try(decode(x))", column) if decoded is None else decoded


def is_number(column: pa.Array) -> bool:
    """Whether the column's type is an integer or a float."""
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def text(column: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Cells as a text file would hold them, trimmed. A blank, or a text in `missing`, becomes null."""
    column = combined(column)
    kind = column.type
    if pa.types.is_nested(kind):
        column = eval_sql("to_json(x)::VARCHAR", column)
    elif pa.types.is_floating(kind):
        column = eval_sql("CASE WHEN NOT isnan(x) THEN x::VARCHAR END", column)
    elif isinstance(kind, pa.BaseExtensionType):
        column = eval_sql("x::VARCHAR", column)
    elif "binary" in str(kind):
        column = eval_sql("coalesce(try(decode(x)), lower(hex(x)))", column.cast(pa.binary()))
    column = pc.utf8_trim_whitespace(column.cast(pa.string()))
    return null_outside(column, ~to_mask(pc.is_in(column, pa.array(["", *missing]))))


def without_zero_fraction(column: pa.Array) -> pa.Array:
    """Text such as 42.0 as 42, since one blank makes pandas write a column of integers as floats."""
    if not to_mask(pc.ends_with(column, "0")).any() or not to_mask(pc.match_substring(column, ".0")).any():
        return column
    return pc.replace_substring_regex(column, r"^(-?\d+)\.0+$", r"\1")


def with_decimal_point(column: pa.Array, decimal: str | None) -> pa.Array:
    """Text such as 1.234,5 as 1234.5. `decimal` is the decimal mark, and None means a point."""
    column = pc.replace_substring_regex(column, "^−", "-")
    mark, group = (",", r"[.'’ \x{a0}\x{202f}]") if decimal == "," else (r"\.", r"[,'’ \x{a0}\x{202f}]")
    grouped = matches(column, rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+({mark}\d+)?$")
    if grouped.any():
        column = pc.if_else(grouped, pc.replace_substring_regex(column, group, ""), column)
    if decimal == ",":
        fraction = matches(column, r"^[-+]?\d*,\d+([eE][-+]?\d+)?$")
        column = pc.if_else(fraction, pc.replace_substring(column, ",", "."), column)
    return column


def numbers(column: pa.Array, decimal: str | None = None) -> Floats:
    """Numbers, or trimmed text, as floats: NaN where a cell is no number."""
    if column.type == pa.float32():
        column = column.cast(pa.string())  # 0.1 stays 0.1, as it does in a text export
    if is_number(column):
        return np.asarray(column.cast(pa.float64(), safe=False), float)
    parsed = None if decimal == "," else cast_all(column, pa.float64())
    if parsed is None:
        column = with_decimal_point(column, decimal)
        parsed = null_outside(column, matches(column, _NUMBER)).cast(pa.float64())
    return np.asarray(parsed, float)
