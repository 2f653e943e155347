"""Reading JSON Lines and JSON arrays as chunks of a table in which every cell is text."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.errors import UsageError
from monitor.features.rows import fold
from monitor.sources.parsing import cells, json_columns
from monitor.sources.rejections import RowErrors
from monitor.sources.tables.columns import MAX_CELLS, MAX_COLUMN_NAME, MAX_COLUMNS, TableChunk
from monitor.util.arrays import Ints

MAX_DOCUMENT = 2**26
"""The most bytes in a JSON array, and the most characters in a line of any text file."""


def read_json(
    blocks: Iterator[str], name: str, by_line: bool, expected: Collection[str], input_settings: InputSettings
) -> Iterator[TableChunk]:
    """The chunks of a file of JSON Lines if `by_line` is true, and otherwise of a JSON array.

    `blocks` is its text in runs of whole lines, and `expected` holds the folded names of the fields.
    """

    def chunks(records: pa.Array, numbers: Any) -> Iterator[TableChunk]:
        row_errors = RowErrors(len(records))
        texts, keys = _objects(records, row_errors, input_settings.max_event_bytes)
        row = np.asarray(pc.list_parent_indices(keys), np.int64)
        names, column = _columns(keys.flatten(), row, expected)
        if len(names) > MAX_COLUMNS:
            raise UsageError(f"{name} has more than {MAX_COLUMNS:,} different keys")
        if len(records) * max(len(names), 16) > MAX_CELLS:  # a rare key still takes a cell in every row
            for half in (slice(len(records) // 2), slice(len(records) // 2, None)):
                yield from chunks(records[half], numbers[half])
            return
        table = _table(texts, names, row, column)
        yield TableChunk(
            table, lambda at: f"{name} {'line' if by_line else 'event'} {numbers[at] + 1}", row_errors
        )

    encoded = (block.encode(errors="surrogateescape") for block in blocks)
    if not by_line:
        records = _array_records(encoded, name)
        yield from chunks(records, range(len(records)))
        return
    line = 0
    for block in encoded:
        records, numbers = json_columns.lines(block)
        yield from chunks(records, numbers + line)
        line += block.count(b"\n")


def _array_records(blocks: Iterator[bytes], name: str) -> pa.Array:
    document = b""
    for block in blocks:
        if len(document := document + block) > MAX_DOCUMENT:
            raise UsageError(f"{name} is a JSON array of over {MAX_DOCUMENT >> 20} MB; save it as JSON Lines")
    records = json_columns.array_items(document)
    if len(records) == 1 and records[0].as_py() == document:
        raise UsageError(f"{name} starts as a JSON array, but is damaged, cut short or not UTF-8")
    return records


def _objects(records: pa.Array, row_errors: RowErrors, max_bytes: int) -> tuple[pa.Array, pa.Array]:
    """The records as text, and their keys. Both are null for a record that could be no row of a table."""
    texts = json_columns.checked_texts(records, row_errors, max_bytes)
    keys = json_columns.keys(texts)
    row_errors.add(~cells.present(keys), "bad_json", "event", json_columns.BAD_JSON)
    oversized = cells.to_mask(pc.greater(pc.list_value_length(keys), MAX_COLUMNS))
    if (long := cells.longer_than(keys.flatten(), MAX_COLUMN_NAME)).any():
        oversized[np.asarray(pc.list_parent_indices(keys))[long]] = True
    advice = f"has over {MAX_COLUMNS:,} keys, or one of over {MAX_COLUMN_NAME:,} characters"
    row_errors.add(oversized, "too_large", "event", advice)
    return cells.null_outside(texts, row_errors.valid), cells.null_outside(keys, row_errors.valid)


def _columns(keys: pa.Array, row: Ints, fields: Collection[str]) -> tuple[list[str], Ints]:
    """The columns' names, and the column of each key. Spellings of a field that no row mixes share one."""
    spellings, index = cells.distinct(keys)
    numbered: dict[str, tuple[int, str]] = {}
    columns = [
        numbered.setdefault(fold(key) if fold(key) in fields else key.strip(), (len(numbered), key))[0]
        for key in spellings.to_pylist()
    ]
    column = np.array(columns, np.int64)[index]
    if fields and len(numbered) < len(spellings) and len(np.unique(row * len(numbered) + column)) < len(row):
        return _columns(keys, row, ())
    return [key for _, key in numbered.values()] or [""], column


def _table(texts: pa.Array, names: list[str], row: Ints, column: Ints) -> pa.Table:
    """Put each value of the objects in its cell in one pass, since looking up each key is quadratic."""
    values = json_columns.values(texts).flatten()
    source = np.full(len(names) * len(texts), len(values), np.int32)
    np.minimum.at(source, column * len(texts) + row, np.arange(len(values), dtype=np.int32))  # the first wins
    sources = source.reshape(len(names), len(texts))
    return pa.table([values.take(pa.array(each, mask=each == len(values))) for each in sources], names)
