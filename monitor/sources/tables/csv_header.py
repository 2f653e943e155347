"""Finding the header row and the delimiter at the start of a text table."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from monitor.features.rows import fold
from monitor.sources.tables.columns import MAX_COLUMN_NAME

_DELIMITERS = ",;\t|"
_HEAD_ROWS = 60
_HEAD_CHARACTERS = 2**20


class Header(NamedTuple):
    """A row at the start of a text table that may be its header."""

    names: list[str]
    delimiter: str
    lines: int  # the number of lines up to and including this row


def find_header(text: str, expected: Collection[str], delimiter: str | None) -> Header:
    """The first row that has the most `expected` names; failing that, the first as wide as the data.

    `expected` holds folded names. If `delimiter` is None, the one that fits best is taken.
    """
    head = text[:_HEAD_CHARACTERS]
    candidates = delimiter or _DELIMITERS + " " * _may_be_spaced(head.partition("\n")[0], expected)
    return max((_scored_header(head, expected, each) for each in candidates), key=lambda found: found[0])[1]


def _may_be_spaced(line: str, expected: Collection[str]) -> bool:
    """Whether spaces may be the delimiter, as R writes it. Any title has spaces, so more is needed."""
    return bool(re.fullmatch(r'"[^"]*"( "[^"]*")+', line)) or _count_expected(line.split(" "), expected) > 1


def _count_expected(names: list[str], expected: Collection[str]) -> int:
    return len({fold(name) for name in names if len(name) <= MAX_COLUMN_NAME}.intersection(expected))


def _scored_header(head: str, expected: Collection[str], delimiter: str) -> tuple[tuple[int, ...], Header]:
    """The header if this is the delimiter, and how well that reading fits."""
    reader = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
    written = (Header(row, delimiter, reader.line_num) for row in reader if "".join(row).strip())
    rows = list(itertools.islice(written, _HEAD_ROWS)) or [Header([""], delimiter, 1)]
    width, agreeing = Counter(len(row.names) for row in reversed(rows)).most_common(1)[0]
    known = [_count_expected(row.names, expected) for row in rows]
    if max(known):
        at = known.index(max(known))
    else:
        filled = [sum(bool(name.strip()) for name in row.names) for row in rows]
        most = max(filled)
        at = next((i for i, row in enumerate(rows) if len(row.names) == width and 2 * filled[i] > most), 0)
        if at and rows[at].names[0].isdigit() and _lacks_row_names(head, rows[at - 1 :], width):
            at -= 1
    header = rows[at]
    if _lacks_row_names(head, rows[at:], width):
        header = header._replace(names=["", *header.names])
    return (max(known), width > 1, agreeing if len(header.names) == width else 0, width), header


def _lacks_row_names(head: str, rows: list[Header], width: int) -> bool:
    """Whether the first of `rows` is a header with no cell above a column of row names, as R writes it.

    Rows also have a cell too many if they end in a delimiter, or hold "Smith, John" without quotes.
    """
    header, data = rows[0], [row.names for row in rows[1:] if len(row.names) == width]
    if len(header.names) != width - 1 or not any(row[-1].strip() for row in data):
        return False
    body = head.split("\n", header.lines)[-1]
    if not body.startswith('"') and f"{header.delimiter} " in body:
        return False
    return len({row[0] for row in data} - {""}) == len(data)
