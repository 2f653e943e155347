"""Reading CSV and other delimited text as chunks of a table in which every cell is text."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from monitor.errors import UsageError
from monitor.sources.rejections import RowErrors
from monitor.sources.tables.columns import MAX_CELLS, MAX_COLUMN_NAME, MAX_COLUMNS, TableChunk
from monitor.sources.tables.csv_header import Header, find_header

_MAX_ROW_CHARACTERS = 2**20


def read_delimited(
    blocks: Iterator[str], name: str, expected: Collection[str], delimiter: str | None
) -> Iterator[TableChunk]:
    """The chunks of a delimited file, from its text in one or more `blocks` of whole lines.

    `expected` and `delimiter` are as in `find_header`. A row with the wrong number of cells gets an error.
    """
    csv.field_size_limit(2**31 - 1)  # or one long cell would stop the file; lines have a limit of their own
    block = next(blocks)
    header = find_header(block, expected, delimiter)
    if len(header.names) > MAX_COLUMNS:
        raise UsageError(f"{name} has more than {MAX_COLUMNS:,} columns")
    if max(map(len, header.names)) > MAX_COLUMN_NAME:
        raise UsageError(
            f"{name} has a column's name of over {MAX_COLUMN_NAME:,} characters; check its quotes"
        )
    blocks = _split_long_blocks(
        itertools.chain(iter([block.split("\n", header.lines)[-1]]), blocks), len(header.names)
    )
    block = next(blocks)
    line, filled = header.lines + 1, re.compile(f"[^\n{re.escape(header.delimiter)}]")
    while True:
        following = next(blocks, None)
        cut = len(block) if following is None else _last_whole_row(block)
        lines = range(line, line := line + block.count("\n", 0, cut))
        if filled.search(block, 0, cut):  # a spreadsheet can end in a million blank rows
            yield _parse(block[:cut], header, name, lines)
        if following is None:
            return
        block = block[cut:] + following


def _split_long_blocks(blocks: Iterator[str], width: int) -> Iterator[str]:
    """Split the blocks that would exceed `MAX_CELLS`. Even an empty line takes a whole row of cells."""
    max_lines = MAX_CELLS // max(width, 16)
    for block in blocks:
        if block.count("\n") <= max_lines:
            yield block
        else:
            lines = io.StringIO(block)
            while part := "".join(itertools.islice(lines, max_lines)):
                yield part


def _last_whole_row(block: str) -> int:
    """The index at which to cut a block, so that a quoted cell with line breaks is not divided."""
    quotes, end = '"' in block and block.count('"'), len(block)
    while quotes % 2 and end and len(block) - end < _MAX_ROW_CHARACTERS:
        start = block.rfind("\n", 0, end - 1) + 1
        quotes -= block.count('"', start, end)
        end = start
    return len(block) if quotes % 2 else end


def _parse(block: str, header: Header, name: str, lines: range) -> TableChunk:
    ragged: dict[int, bool] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged[row.number - 1] = bool(row.text.strip(header.delimiter + " \t\x1a"))
        return "skip"

    data = block.encode()
    numbered = [str(column) for column in range(len(header.names))]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=numbered, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=header.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(numbered, pa.string()), check_utf8=False),
    ).rename_columns(header.names)
    count = table.num_rows + len(ragged)
    row_errors = RowErrors(count)
    if ragged:
        complete, broken = np.ones(count, bool), np.zeros(count, bool)
        complete[list(ragged)], broken[list(ragged)] = False, list(ragged.values())
        table = table.take(pa.array(complete.cumsum() - 1, mask=~complete))
        advice = (
            f"does not have the {len(numbered)} cells of the header; check its quotes and input.delimiter"
        )
        row_errors.add(broken, "bad_row", "row", advice)
    starts = range(count) if count == len(lines) else _first_lines(block, header, name, lines.start)
    return TableChunk(
        table, lambda row: f"{name} line {lines.start + starts[min(row, len(starts) - 1)]}", row_errors
    )


def _first_lines(block: str, header: Header, name: str, first_line: int) -> list[int]:
    """Where each row starts, when cells span lines. A stray quote would swallow rows, so this is strict."""
    reader = csv.reader(io.StringIO(block), delimiter=header.delimiter, strict=True)
    lines = [0]
    try:
        lines.extend(reader.line_num for _ in reader)
    except csv.Error:
        raise UsageError(f"{name} line {first_line + lines[-1]}: a quote is not closed") from None
    return lines
