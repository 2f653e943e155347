"""Tables in memory, from Arrow, pandas or Polars, as batches of Arrow columns."""

import contextlib
import json
from typing import Any

import pyarrow as pa

from monitor.errors import UsageError

_BLANKS = {"None", "nan", "NaT", "<NA>"}


def open_frame(source: Any, name: str) -> tuple[pa.RecordBatchReader, int]:
    """A reader of the table's batches, and its number of rows, or 0 if that is not known.

    pandas and Polars tables are recognized by their attributes, so that neither library is imported.
    """
    if hasattr(source, "collect_schema") and hasattr(source, "lazy"):  # Polars
        source = _table([(column.name, column) for column in source.lazy().collect().get_columns()])
    elif hasattr(source, "iloc") and hasattr(source, "columns"):  # pandas
        levels = [level for level in source.index.names if level and level not in source.columns]
        index = [(level, source.index.get_level_values(level).to_series()) for level in levels]
        source = _table([*index, *source.items()])
    try:
        return pa.RecordBatchReader.from_stream(source), getattr(source, "num_rows", 0)
    except (pa.ArrowException, TypeError):
        raise UsageError(f"{name} must be a path, or an Arrow, pandas or Polars table") from None


def _table(columns: list[tuple[Any, Any]]) -> pa.Table:
    return pa.table([_column(series) for _, series in columns], [str(name) for name, _ in columns])


def _column(series: Any) -> pa.ChunkedArray:
    """A series as an Arrow column. One with no plain Arrow type, such as mixed values, becomes text."""
    with contextlib.suppress(pa.ArrowException, TypeError, ValueError, OverflowError):
        # pandas 2 offers no Arrow stream, and `chunked_array` would take each of its cells for a chunk.
        column = pa.table([series], ["cells"])[0] if hasattr(series, "iloc") else pa.chunked_array(series)
        if "extension" not in str(column.type) and str(series.dtype) != "Object":
            return column
    texts = (json.dumps(cell, default=str) if isinstance(cell, dict | list) else str(cell) for cell in series)
    column = pa.chunked_array([[None if text in _BLANKS else text for text in texts]], pa.string())
    return column.dictionary_encode() if str(series.dtype) == "category" else column
