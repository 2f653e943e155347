"""Tables, from files or from memory, to event columns."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.events import Batch, Kind
from monitor.features.filters import filter_of, short_name
from monitor.features.rows import FeatureFilter, fold
from monitor.sources.parsing import cells, features, json_columns, paths, times
from monitor.sources.rejections import RowErrors
from monitor.sources.tables import row_ids
from monitor.sources.tables.completeness import with_heartbeats
from monitor.sources.tables.suggestions import how_to_name, likely_columns
from monitor.sources.validation import FIXED, WHY_OUTCOME_TIME, Validation, field_paths_of
from monitor.util.arrays import Bools, Hashes, Ints

MAX_COLUMNS = 2000
MAX_COLUMN_NAME = 1000
MAX_CELLS = 2**23
"""In one piece of a text table."""
_ROW_LABEL_COLUMN = re.compile(r"|unnamed_\d+|index_level_\d+")  # as pandas and R save their row labels
_NUMBER_OR_DATE = re.compile(
    r"^[-+.,]*\d[\d.,%\s]*([eE][-+]?\d+)?$|^\d+[-/. ]\w+[-/. ]\d|^\d+[A-Za-z]{3}\d\d|\d, \d{4}"
)


@dataclass(frozen=True)
class TableChunk:
    """A piece of a table."""

    table: pa.Table
    locate: Callable[[int], str]
    row_errors: RowErrors
    """Those that were found before the rows became columns."""


class TableColumns:
    """A table's columns, found by place."""

    def __init__(self, table: pa.Table, input_settings: InputSettings) -> None:
        self._table, self._input_settings = table, input_settings
        self.names = [name.strip() for name in table.column_names]
        self._folded = [fold(name) for name in self.names]
        self._texts: dict[int, pa.Array] = {}

    def index(self, name: str) -> int | None:
        if name in self.names:
            return self.names.index(name)
        return self._folded.index(fold(name)) if fold(name) in self._folded else None

    def root_index(self, field_path: str) -> int | None:
        """The column that is the place, or that holds it."""
        return (
            found
            if (found := self.index(field_path)) is not None
            else self.index(json_columns.steps(field_path)[0])
        )

    def find(self, field_path: str) -> pa.Array | None:
        if field_path.startswith(FIXED):
            return pa.repeat(field_path.removeprefix(FIXED), self._table.num_rows)
        if (root_index := self.root_index(field_path)) is None:
            return None
        column = cells.combined(self._table.column(root_index))
        if self.index(field_path) is not None:
            return column
        if root_index not in self._texts:
            self._texts[root_index] = json_columns.without_too_deep(
                cells.text(column, self._input_settings.missing)
            )
        inner = tuple(json_columns.steps(field_path)[1:])
        return paths.values_at_steps(self._texts[root_index], [inner])[0][inner]

    def feature(self, field_path: str) -> pa.Array | None:
        """As `find`, but a column that is declared categorical stays a dictionary."""
        if (index := self.index(field_path)) is None or not cells.is_categorical(self._table.column(index)):
            return self.find(field_path)
        return self._table.column(index).combine_chunks()

    def has(self, field_path: str) -> bool:
        if self.index(field_path) is not None:
            return True
        return (column := self.find(field_path)) is not None and column.null_count < len(column)

    def look_like_data(self) -> bool:
        """Whether the header may be missing, so that the names are really a first row."""
        positions = set(map(str, range(len(self.names))))  # as pandas names columns that have no names
        return any(_NUMBER_OR_DATE.search(name) for name in self.names if name not in positions)

    def printable_names(self) -> list[str]:
        """The names, or none if they could be a first row of data, which must not reach a message."""
        if self.look_like_data() or any(re.search(r"\d{5}|[@{]|.{65}", name) for name in self.names):
            return []
        return [re.sub(r"[^ -~\w]", "?", name) for name in self.names]

    def describe(self) -> str:
        """A sentence that lists the columns."""
        if not (names := self.printable_names()):
            return "Its first row looks like data, so it is not shown: the table needs a header row"
        return f"Its columns are: {', '.join(names[:40])}{', ...' * (len(names) > 40)}"


class TableFeatures:
    """The features of a table: its `features` objects if it has them, and otherwise its other columns."""

    def __init__(self, table: pa.Table, input_settings: InputSettings) -> None:
        self._table, self._input_settings = table, input_settings
        columns = TableColumns(table, input_settings)
        mapped = [
            field_path
            for found in field_paths_of(input_settings, "predictions").values()
            for field_path in found
        ]
        taken = {columns.root_index(field_path) for field_path in [*mapped, input_settings.outcome_type]}
        self._fields = features.fields_among(mapped, input_settings)
        unignored = FeatureFilter(ignore=filter_of(input_settings).ignore)
        self._has_objects = (
            input_settings.features is None
            and columns.has(input_settings.features_in)
            and input_settings.features_in != "."
        )
        self._field_paths: dict[str, list[str]] = {}
        if input_settings.features is not None:
            names = [short_name(field_path, input_settings) for field_path in input_settings.features]
            self._field_paths = {name: [f"{input_settings.features_in}.{name}", name] for name in names}
        elif not self._has_objects:
            for index, name in enumerate(columns.names):
                if index not in taken and not _ROW_LABEL_COLUMN.fullmatch(fold(name)):
                    self._field_paths[short_name(name, input_settings)] = [name]
        self._field_paths = {
            name: found for name, found in self._field_paths.items() if unignored.keeps(name)
        }

    def __bool__(self) -> bool:
        return self._has_objects or bool(self._field_paths)

    def json(self, rows: Ints) -> list[str]:
        columns, objects = self._read(self._table.take(rows))
        found = (
            features.from_columns(columns, len(rows), self._input_settings) if objects is None else objects
        )
        return features.without_ignored(found, self._input_settings)

    def hashes(self) -> Hashes:
        return row_ids.feature_hashes(*self._read(self._table), self._table.num_rows, self._input_settings)

    def _read(self, table: pa.Table) -> tuple[dict[str, pa.Array], pa.Array | None]:
        input_settings, columns = self._input_settings, TableColumns(table, self._input_settings)
        blank = pa.nulls(table.num_rows, pa.string())
        if self._has_objects:
            found = columns.find(input_settings.features_in)
            return {}, features.from_json(
                cells.text(found, input_settings.missing), [], self._fields, input_settings
            )
        return {
            name: next(
                (columns.feature(field_path) for field_path in found if columns.has(field_path)), blank
            )
            for name, found in self._field_paths.items()
        }, None


class TableReader:
    """Turns the pieces of one table into batches. They share its form and its count of copies."""

    def __init__(self, settings: Settings, kind: Kind, name: str = "the table", joined: bool = False) -> None:
        """`joined` says that the outcomes come in a table of their own."""
        times.check_formats(settings.input)
        self._input_settings, self._settings = settings.input, settings
        self._kind, self._name, self._has_outcome_table = kind, name, joined
        self.copies = row_ids.DuplicateCounter()
        self._has_ids: bool | None = None
        self.completed_models: set[str] = set()
        """The models that have had the heartbeat of `input.outcomes_through`."""

    def read_rows(self, rows: TableChunk, now_s: float) -> Batch:
        return with_heartbeats(self._events(rows, now_s), self._settings, now_s, self.completed_models)

    def _events(self, rows: TableChunk, now_s: float) -> Batch:
        table, row_errors = rows.table, rows.row_errors
        if not row_errors.valid.any():
            return Batch(rejections=row_errors.rejections(self._kind, rows.locate))
        columns = TableColumns(table, self._input_settings)
        if self._has_ids is None:
            self._check_columns(columns)
            self._has_ids = columns.has(self._input_settings.id) or self._kind == "outcomes"
        self._infer_formats(table)
        row_errors = row_errors.among(~row_errors.valid | ~blank_rows(table, self._input_settings))
        validation = Validation(
            self._kind, columns.find, row_errors, self._input_settings, self._settings, now_s
        )
        events = validation.events(needs_id=self._has_ids)
        rejections = row_errors.rejections(self._kind, rows.locate)
        for rejection in rejections:
            if rejection.reason == "ambiguous_time":  # to drop such rows would bias the rest
                raise UsageError(str(rejection))
        if self._kind == "outcomes":
            return Batch(outcomes=events, rejections=rejections)
        kept, found = np.flatnonzero(row_errors.valid), TableFeatures(table, self._input_settings)
        if not self._has_ids:
            ids = self.copies.ids(row_ids.event_hashes(events, found.hashes()[kept]))
            events = events.set_column(events.column_names.index("id"), "id", ids)
        return Batch(events, features=lambda rows: found.json(kept[rows]), rejections=rejections)

    def _check_columns(self, columns: TableColumns) -> None:
        check_names(columns, self._name)
        input_settings, wanted = self._input_settings, field_paths_of(self._input_settings, self._kind)
        if self._kind == "outcomes":
            needed = [field for field in wanted if field in ("id", "outcome_id", "outcome_time", "outcome")]
        else:
            optional = ["id", "model", "version", "weight"] + ["outcome", "outcome_time"] * (
                not self._has_outcome_table
            )
            needed = ["time", "probability", *(field for field in optional if input_settings.is_set(field))]
            needed += ["id"] * self._has_outcome_table + [
                f"segments.{field_path}" for field_path in input_settings.segments
            ]
            for field_path in input_settings.features or ():
                wanted[f"features.{field_path}"] = [field_path, f"{input_settings.features_in}.{field_path}"]
                needed.append(f"features.{field_path}")
        taken = {columns.root_index(field_path) for found in wanted.values() for field_path in found}
        unignored = FeatureFilter(ignore=filter_of(input_settings).ignore)
        unused = [
            name
            for at, name in enumerate(columns.printable_names())
            if at not in taken and unignored.keeps(name)
        ]
        problems = [
            problem
            for field in dict.fromkeys(needed)
            if wanted[field] and not any(map(columns.has, wanted[field]))
            if (problem := self._describe_missing(field, wanted[field], unused))
        ]
        if problems:
            raise UsageError("\n".join([*problems, columns.describe()]))

    def _describe_missing(self, field: str, looked_at: list[str], unused: list[str]) -> str | None:
        """What to say of a field that has no column, or None if the table can do without it."""
        field_path = looked_at[-1 if field == "outcome_time" else 0]
        lacks, likely = f"{self._name} has no column {field_path}:", likely_columns(field, field_path, unused)
        if "." in field:
            guesses = "".join(f" is it {name}?" for name in likely)
            return f"{lacks}{guesses} {'Check' if likely else 'check'} input.{field.partition('.')[0]}"
        problem = f"{lacks} {how_to_name(field, likely)}"
        if field != "outcome_time" or self._input_settings.is_set(field):
            return problem
        if self._settings.horizon:
            return f"{problem}\n{WHY_OUTCOME_TIME}"
        return f"{problem}\nTo join by id alone, put that column in input.ignore." if likely else None

    def _infer_formats(self, table: pa.Table) -> None:
        """Settle the decimal mark and the order of day and month, where the table leaves no doubt."""
        input_settings, columns = self._input_settings, TableColumns(table, self._input_settings)

        def texts(*wanted: str) -> pa.Array:
            found = [column for field_path in wanted if (column := columns.find(field_path)) is not None]
            found = [column.cast(pa.string()) for column in found if "string" in str(column.type)]
            return pc.utf8_trim_whitespace(pa.concat_arrays([pa.nulls(0, pa.string()), *found]))

        if not input_settings.decimal and len(scores := texts(input_settings.probability)):
            mark = _commoner_mark([scores], "[{}]") or decimal_mark(table)
            input_settings = input_settings.model_copy(update={"decimal": mark})
        if not input_settings.date_order and not input_settings.time_format:
            dates = texts(input_settings.time, input_settings.outcome_time)
            if times.has_year_last(dates[:1000]).any():
                input_settings = input_settings.model_copy(
                    update={"date_order": times.evident_date_order(dates)}
                )
        self._input_settings = input_settings


def decimal_mark(table: pa.Table) -> str | None:
    """With no scores to go by, the mark of the numbers that can be read in one way only."""
    head = [cells.combined(column[:1000]) for column in table.columns if column.type == pa.string()]
    return _commoner_mark(head, r"^\s*-?(0[{0}]\d+|\d+(\D\d\d\d)*[{0}](\d\d?|\d\d\d\d+))\s*$")


def _commoner_mark(columns: list[pa.Array], pattern: str) -> str | None:
    commas, points = (sum(cells.matches(c, pattern.format(mark)).sum() for c in columns) for mark in ",.")
    return "," if commas > points else "." if points else None


def blank_rows(table: pa.Table, input_settings: InputSettings) -> Bools:
    """Rows with nothing in any column, which are no events."""
    left = np.arange(table.num_rows)
    for column in table.columns:
        if len(left):
            some = cells.combined(column if len(left) == len(column) else column.take(left))
            if cells.is_number(some) or pa.types.is_temporal(some.type):
                left = left[cells.to_mask(some.is_null(nan_is_null=True))]
            else:
                left = left[~cells.present(cells.text(some, input_settings.missing))]
    blank = np.zeros(table.num_rows, bool)
    blank[left] = True
    return blank


def check_names(columns: TableColumns, name: str) -> None:
    if len(columns.names) > MAX_COLUMNS:
        raise UsageError(f"{name} has more than {MAX_COLUMNS:,} columns")
    counts = Counter(columns.names)
    if repeated := [str(i + 1) for i, column in enumerate(columns.names) if column and counts[column] > 1]:
        raise UsageError(f"in {name}, columns {', '.join(repeated[:10])} share a name. {columns.describe()}")
