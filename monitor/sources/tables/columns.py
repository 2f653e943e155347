"""A chunk of a table, and its columns as field paths find them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from monitor.config.input import InputSettings
from monitor.errors import UsageError
from monitor.features.rows import fold
from monitor.sources.field_paths import FIXED
from monitor.sources.parsing import cells, json_columns, paths
from monitor.sources.rejections import RowErrors
from monitor.util.arrays import Bools

MAX_COLUMNS = 2000
MAX_COLUMN_NAME = 1000  # characters
MAX_CELLS = 2**23
"""The most cells in one chunk of a text table."""
_NUMBER_OR_DATE = re.compile(
    r"^[-+.,]*\d[\d.,%\s]*([eE][-+]?\d+)?$|^\d+[-/. ]\w+[-/. ]\d|^\d+[A-Za-z]{3}\d\d|\d, \d{4}"
)


@dataclass(frozen=True)
class TableChunk:
    """Consecutive rows of a table, few enough to hold in memory."""

    table: pa.Table
    locate: Callable[[int], str]
    """Says where the row with this index is, such as "scores.csv line 40"."""
    row_errors: RowErrors
    """The errors that were found before the rows became columns, such as a row with too few cells."""


class TableColumns:
    """Finds the columns of a table by name or by field path."""

    def __init__(self, table: pa.Table, input_settings: InputSettings) -> None:
        self._table, self._input_settings = table, input_settings
        self.names = [name.strip() for name in table.column_names]
        self._folded = [fold(name) for name in self.names]
        self._texts: dict[int, pa.Array] = {}

    def index(self, name: str) -> int | None:
        """The position of the column with this name, or else with the same folded name, or None."""
        if name in self.names:
            return self.names.index(name)
        return self._folded.index(fold(name)) if fold(name) in self._folded else None

    def root_index(self, field_path: str) -> int | None:
        """The position of the column that a field path names or leads into, or None if there is none."""
        index = self.index(field_path)
        return self.index(json_columns.steps(field_path)[0]) if index is None else index

    def find(self, field_path: str) -> pa.Array | None:
        """The values at a field path, which may lead into a nested or JSON column. None if no column fits."""
        if field_path.startswith(FIXED):
            return pa.repeat(field_path.removeprefix(FIXED), self._table.num_rows)
        if (root := self.root_index(field_path)) is None:
            return None
        column = cells.combined(self._table.column(root))
        if self.index(field_path) is not None:
            return column
        if root not in self._texts:
            self._texts[root] = json_columns.without_too_deep(
                cells.text(column, self._input_settings.missing)
            )
        inner = tuple(json_columns.steps(field_path)[1:])
        found, _ = paths.values_at_steps(self._texts[root], [inner])
        return found[inner]

    def feature(self, field_path: str) -> pa.Array | None:
        """As `find`, but a column that is declared categorical stays a dictionary."""
        if (index := self.index(field_path)) is None or not cells.is_categorical(self._table.column(index)):
            return self.find(field_path)
        return self._table.column(index).combine_chunks()

    def has(self, field_path: str) -> bool:
        """Whether a field path names a column, or leads to a value in at least one row."""
        if self.index(field_path) is not None:
            return True
        return (column := self.find(field_path)) is not None and column.null_count < len(column)

    def look_like_data(self) -> bool:
        """Whether the header may be missing, so that the names are really a first row."""
        positions = set(map(str, range(len(self.names))))  # as pandas names columns that have no names
        return any(_NUMBER_OR_DATE.search(name) for name in self.names if name not in positions)

    def printable_names(self) -> list[str]:
        """The names for a message, or none if they could be a row of data, which may be private."""
        if self.look_like_data() or any(re.search(r"\d{5}|[@{]|.{65}", name) for name in self.names):
            return []
        return [re.sub(r"[^ -~\w]", "?", name) for name in self.names]

    def describe(self) -> str:
        """A sentence for an error message that lists the columns, or says why it does not."""
        if not (names := self.printable_names()):
            return "Its first row looks like data, so it is not shown: the table needs a header row"
        return f"Its columns are: {', '.join(names[:40])}{', ...' * (len(names) > 40)}"


def decimal_mark(table: pa.Table) -> str | None:
    """The decimal mark of the unambiguous numbers in the first 1,000 rows, or None if there are none."""
    head = [cells.combined(column[:1000]) for column in table.columns if column.type == pa.string()]
    return commoner_mark(head, r"^\s*-?(0[{0}]\d+|\d+(\D\d\d\d)*[{0}](\d\d?|\d\d\d\d+))\s*$")


def commoner_mark(columns: list[pa.Array], pattern: str) -> str | None:
    """The comma or the point, whichever matches more cells in place of `{}` in `pattern`. None if neither."""
    commas, points = (sum(cells.matches(c, pattern.format(mark)).sum() for c in columns) for mark in ",.")
    return "," if commas > points else "." if points else None


def blank_rows(table: pa.Table, input_settings: InputSettings) -> Bools:
    """The mask of the rows that have nothing in any column. They are skipped, not rejected."""
    candidates = np.arange(table.num_rows)
    for column in table.columns:
        if len(candidates):
            values = cells.combined(column if len(candidates) == len(column) else column.take(candidates))
            if cells.is_number(values) or pa.types.is_temporal(values.type):
                candidates = candidates[cells.to_mask(values.is_null(nan_is_null=True))]
            else:
                candidates = candidates[~cells.present(cells.text(values, input_settings.missing))]
    blank = np.zeros(table.num_rows, bool)
    blank[candidates] = True
    return blank


def check_names(columns: TableColumns, name: str) -> None:
    """Raise UsageError if the table called `name` has too many columns, or two with the same name."""
    if len(columns.names) > MAX_COLUMNS:
        raise UsageError(f"{name} has more than {MAX_COLUMNS:,} columns")
    counts = Counter(columns.names)
    if repeated := [str(i + 1) for i, column in enumerate(columns.names) if column and counts[column] > 1]:
        raise UsageError(f"in {name}, columns {', '.join(repeated[:10])} share a name. {columns.describe()}")
