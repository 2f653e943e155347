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
from monitor.sources.validation import FIXED, WHY_DATED, Validation, places
from monitor.util.arrays import Bools, Hashes, Ints

MAX_COLUMNS = 2000
MAX_COLUMN_NAME = 1000
MAX_CELLS = 2**23
"""In one piece of a text table."""
_INDEX = re.compile(r"|unnamed_\d+|index_level_\d+")  # as pandas and R save their row labels
_DATA = re.compile(
    r"^[-+.,]*\d[\d.,%\s]*([eE][-+]?\d+)?$|^\d+[-/. ]\w+[-/. ]\d|^\d+[A-Za-z]{3}\d\d|\d, \d{4}"
)


@dataclass(frozen=True)
class TableChunk:
    """A piece of a table."""

    table: pa.Table
    locate: Callable[[int], str]
    faults: RowErrors
    """Those that were found before the rows became columns."""


class TableColumns:
    """A table's columns, found by place."""

    def __init__(self, table: pa.Table, form: InputSettings) -> None:
        self._table, self._form = table, form
        self.names = [name.strip() for name in table.column_names]
        self._folded = [fold(name) for name in self.names]
        self._texts: dict[int, pa.Array] = {}

    def index(self, name: str) -> int | None:
        if name in self.names:
            return self.names.index(name)
        return self._folded.index(fold(name)) if fold(name) in self._folded else None

    def root(self, place: str) -> int | None:
        """The column that is the place, or that holds it."""
        return found if (found := self.index(place)) is not None else self.index(json_columns.steps(place)[0])

    def find(self, place: str) -> pa.Array | None:
        if place.startswith(FIXED):
            return pa.repeat(place.removeprefix(FIXED), self._table.num_rows)
        if (root := self.root(place)) is None:
            return None
        column = cells.combined(self._table.column(root))
        if self.index(place) is not None:
            return column
        if root not in self._texts:
            self._texts[root] = json_columns.shallow(cells.text(column, self._form.missing))
        inner = tuple(json_columns.steps(place)[1:])
        return paths.values_at(self._texts[root], [inner])[0][inner]

    def feature(self, place: str) -> pa.Array | None:
        """As `find`, but a column that is declared categorical stays a dictionary."""
        if (index := self.index(place)) is None or not cells.is_categorical(self._table.column(index)):
            return self.find(place)
        return self._table.column(index).combine_chunks()

    def has(self, place: str) -> bool:
        if self.index(place) is not None:
            return True
        return (column := self.find(place)) is not None and column.null_count < len(column)

    def look_like_data(self) -> bool:
        """Whether the header may be missing, so that the names are really a first row."""
        positions = set(map(str, range(len(self.names))))  # as pandas names columns that have no names
        return any(_DATA.search(name) for name in self.names if name not in positions)

    def shown(self) -> list[str]:
        """The names, or none if they could be a first row of data, which must not reach a message."""
        if self.look_like_data() or any(re.search(r"\d{5}|[@{]|.{65}", name) for name in self.names):
            return []
        return [re.sub(r"[^ -~\w]", "?", name) for name in self.names]

    def describe(self) -> str:
        """A sentence that lists the columns."""
        if not (names := self.shown()):
            return "Its first row looks like data, so it is not shown: the table needs a header row"
        return f"Its columns are: {', '.join(names[:40])}{', ...' * (len(names) > 40)}"


class TableFeatures:
    """The features of a table: its `features` objects if it has them, and otherwise its other columns."""

    def __init__(self, table: pa.Table, form: InputSettings) -> None:
        self._table, self._form = table, form
        columns = TableColumns(table, form)
        mapped = [place for found in places(form, "predictions").values() for place in found]
        taken = {columns.root(place) for place in [*mapped, form.outcome_type]}
        self._fields = features.fields_among(mapped, form)
        unignored = FeatureFilter(ignore=filter_of(form).ignore)
        self._objects = form.features is None and columns.has(form.features_in) and form.features_in != "."
        self._places: dict[str, list[str]] = {}
        if form.features is not None:
            names = [short_name(place, form) for place in form.features]
            self._places = {name: [f"{form.features_in}.{name}", name] for name in names}
        elif not self._objects:
            for index, name in enumerate(columns.names):
                if index not in taken and not _INDEX.fullmatch(fold(name)):
                    self._places[short_name(name, form)] = [name]
        self._places = {name: found for name, found in self._places.items() if unignored.keeps(name)}

    def __bool__(self) -> bool:
        return self._objects or bool(self._places)

    def json(self, rows: Ints) -> list[str]:
        columns, objects = self._read(self._table.take(rows))
        found = features.from_columns(columns, len(rows), self._form) if objects is None else objects
        return features.storable(found, self._form)

    def hashes(self) -> Hashes:
        return row_ids.feature_hashes(*self._read(self._table), self._table.num_rows, self._form)

    def _read(self, table: pa.Table) -> tuple[dict[str, pa.Array], pa.Array | None]:
        form, columns = self._form, TableColumns(table, self._form)
        blank = pa.nulls(table.num_rows, pa.string())
        if self._objects:
            found = columns.find(form.features_in)
            return {}, features.from_json(cells.text(found, form.missing), [], self._fields, form)
        return {
            name: next((columns.feature(place) for place in found if columns.has(place)), blank)
            for name, found in self._places.items()
        }, None


class TableReader:
    """Turns the pieces of one table into batches. They share its form and its count of copies."""

    def __init__(self, settings: Settings, kind: Kind, name: str = "the table", joined: bool = False) -> None:
        """`joined` says that the outcomes come in a table of their own."""
        times.check_formats(settings.input)
        self._form, self._settings = settings.input, settings
        self._kind, self._name, self._joined = kind, name, joined
        self.copies = row_ids.DuplicateCounter()
        self._has_ids: bool | None = None
        self.vouched: set[str] = set()
        """The models that have had the heartbeat of `input.outcomes_through`."""

    def read_rows(self, rows: TableChunk, now: float) -> Batch:
        return with_heartbeats(self._events(rows, now), self._settings, now, self.vouched)

    def _events(self, rows: TableChunk, now: float) -> Batch:
        table, faults = rows.table, rows.faults
        if not faults.valid.any():
            return Batch(rejections=faults.rejections(self._kind, rows.locate))
        columns = TableColumns(table, self._form)
        if self._has_ids is None:
            self._check(columns)
            self._has_ids = columns.has(self._form.id) or self._kind == "outcomes"
        self._learn_form(table)
        faults = faults.among(~faults.valid | ~blank_rows(table, self._form))
        validation = Validation(self._kind, columns.find, faults, self._form, self._settings, now)
        events = validation.events(needs_id=self._has_ids)
        rejections = faults.rejections(self._kind, rows.locate)
        for rejection in rejections:
            if rejection.reason == "ambiguous_time":  # to drop such rows would bias the rest
                raise UsageError(str(rejection))
        if self._kind == "outcomes":
            return Batch(outcomes=events, rejections=rejections)
        kept, found = np.flatnonzero(faults.valid), TableFeatures(table, self._form)
        if not self._has_ids:
            ids = self.copies.ids(row_ids.event_hashes(events, found.hashes()[kept]))
            events = events.set_column(events.column_names.index("id"), "id", ids)
        return Batch(events, features=lambda rows: found.json(kept[rows]), rejections=rejections)

    def _check(self, columns: TableColumns) -> None:
        check_names(columns, self._name)
        form, wanted = self._form, places(self._form, self._kind)
        if self._kind == "outcomes":
            needed = [field for field in wanted if field in ("id", "outcome_id", "outcome_time", "outcome")]
        else:
            optional = ["id", "model", "version", "weight"] + ["outcome", "outcome_time"] * (not self._joined)
            needed = ["time", "probability", *(field for field in optional if form.is_set(field))]
            needed += ["id"] * self._joined + [f"segments.{place}" for place in form.segments]
            for place in form.features or ():
                wanted[f"features.{place}"] = [place, f"{form.features_in}.{place}"]
                needed.append(f"features.{place}")
        taken = {columns.root(place) for found in wanted.values() for place in found}
        unignored = FeatureFilter(ignore=filter_of(form).ignore)
        free = [name for at, name in enumerate(columns.shown()) if at not in taken and unignored.keeps(name)]
        problems = [
            problem
            for field in dict.fromkeys(needed)
            if wanted[field] and not any(map(columns.has, wanted[field]))
            if (problem := self._lack_of(field, wanted[field], free))
        ]
        if problems:
            raise UsageError("\n".join([*problems, columns.describe()]))

    def _lack_of(self, field: str, looked_at: list[str], free: list[str]) -> str | None:
        """What to say of a field that has no column, or None if the table can do without it."""
        place = looked_at[-1 if field == "outcome_time" else 0]
        lacks, likely = f"{self._name} has no column {place}:", likely_columns(field, place, free)
        if "." in field:
            guesses = "".join(f" is it {name}?" for name in likely)
            return f"{lacks}{guesses} {'Check' if likely else 'check'} input.{field.partition('.')[0]}"
        problem = f"{lacks} {how_to_name(field, likely)}"
        if field != "outcome_time" or self._form.is_set(field):
            return problem
        if self._settings.horizon:
            return f"{problem}\n{WHY_DATED}"
        return f"{problem}\nTo join by id alone, put that column in input.ignore." if likely else None

    def _learn_form(self, table: pa.Table) -> None:
        """Settle the decimal mark and the order of day and month, where the table leaves no doubt."""
        form, columns = self._form, TableColumns(table, self._form)

        def texts(*wanted: str) -> pa.Array:
            found = [column for place in wanted if (column := columns.find(place)) is not None]
            found = [column.cast(pa.string()) for column in found if "string" in str(column.type)]
            return pc.utf8_trim_whitespace(pa.concat_arrays([pa.nulls(0, pa.string()), *found]))

        if not form.decimal and len(scores := texts(form.probability)):
            mark = _commoner_mark([scores], "[{}]") or decimal_mark(table)
            form = form.model_copy(update={"decimal": mark})
        if not form.date_order and not form.time_format:
            dates = texts(form.time, form.outcome_time)
            if times.has_year_last(dates[:1000]).any():
                form = form.model_copy(update={"date_order": times.evident_date_order(dates)})
        self._form = form


def decimal_mark(table: pa.Table) -> str | None:
    """With no scores to go by, the mark of the numbers that can be read in one way only."""
    head = [cells.combined(column[:1000]) for column in table.columns if column.type == pa.string()]
    return _commoner_mark(head, r"^\s*-?(0[{0}]\d+|\d+(\D\d\d\d)*[{0}](\d\d?|\d\d\d\d+))\s*$")


def _commoner_mark(columns: list[pa.Array], pattern: str) -> str | None:
    commas, points = (sum(cells.matches(c, pattern.format(mark)).sum() for c in columns) for mark in ",.")
    return "," if commas > points else "." if points else None


def blank_rows(table: pa.Table, form: InputSettings) -> Bools:
    """Rows with nothing in any column, which are no events."""
    left = np.arange(table.num_rows)
    for column in table.columns:
        if len(left):
            some = cells.combined(column if len(left) == len(column) else column.take(left))
            if cells.is_number(some) or pa.types.is_temporal(some.type):
                left = left[cells.to_mask(some.is_null(nan_is_null=True))]
            else:
                left = left[~cells.present(cells.text(some, form.missing))]
    blank = np.zeros(table.num_rows, bool)
    blank[left] = True
    return blank


def check_names(columns: TableColumns, name: str) -> None:
    if len(columns.names) > MAX_COLUMNS:
        raise UsageError(f"{name} has more than {MAX_COLUMNS:,} columns")
    counts = Counter(columns.names)
    if repeated := [str(i + 1) for i, column in enumerate(columns.names) if column and counts[column] > 1]:
        raise UsageError(f"in {name}, columns {', '.join(repeated[:10])} share a name. {columns.describe()}")
