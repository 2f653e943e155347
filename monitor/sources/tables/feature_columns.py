"""Which columns of a table hold features, and those features as JSON objects and as hashes."""

import re
from collections import Counter

import pyarrow as pa

from monitor.config.input import InputSettings
from monitor.events import SplitFeatures
from monitor.features.filters import ignore_filter_of, short_name
from monitor.features.rows import fold
from monitor.sources.field_paths import all_field_paths
from monitor.sources.parsing import cells, features
from monitor.sources.tables import row_ids
from monitor.sources.tables.columns import TableColumns
from monitor.util.arrays import Hashes, Ints

_ROW_LABEL_COLUMN = re.compile(r"|unnamed_\d+|index_level_\d+")  # as pandas and R save their row labels


class TableFeatures:
    """The features of a table, which is false if it has none.

    They are those that `input.features` lists; or else the objects at `input.features_in`; or else every
    column that holds no field of the event.
    """

    def __init__(self, table: pa.Table, input_settings: InputSettings) -> None:
        self._table, self._input_settings = table, input_settings
        columns = TableColumns(table, input_settings)
        mapped = all_field_paths(input_settings, "predictions")
        taken = {columns.root_index(path) for path in [*mapped, input_settings.outcome_type]}
        self._fields = features.fields_among(mapped, input_settings)
        listed, container = input_settings.features, input_settings.features_in
        self._has_objects = listed is None and columns.has(container) and container != "."
        paths_by_name: dict[str, list[str]] = {}
        if listed is not None:
            names = [short_name(path, input_settings) for path in listed]
            paths_by_name = {name: [f"{container}.{name}", name] for name in names}
        elif not self._has_objects:
            for index, name in enumerate(columns.names):
                if index not in taken and not _ROW_LABEL_COLUMN.fullmatch(fold(name)):
                    paths_by_name[short_name(name, input_settings)] = [name]
        keeps = ignore_filter_of(input_settings).keeps
        self._field_paths = {name: found for name, found in paths_by_name.items() if keeps(name)}

    def __bool__(self) -> bool:
        return self._has_objects or bool(self._field_paths)

    def json(self, rows: Ints) -> list[str]:
        """The features of the rows with these indices, as JSON objects."""
        return self._json(*self._read(self._table.take(rows)), len(rows))

    def split(self, rows: Ints) -> SplitFeatures:
        """The same features as `json` gives, with the columns of plain numbers apart."""
        columns, objects = self._read(self._table.take(rows))
        spellings = Counter(map(fold, columns))  # names that clash keep their spelling, as only JSON tells
        numbers = {
            name: found
            for name, column in columns.items()
            if spellings[fold(name)] == 1
            and (found := features.plain_numbers(column, self._input_settings)) is not None
        }
        others = {name: column for name, column in columns.items() if name not in numbers}
        return SplitFeatures(numbers, self._json(others, objects, len(rows)) if others or objects else [])

    def _json(self, columns: dict[str, pa.Array], objects: pa.Array | None, rows: int) -> list[str]:
        if objects is None:
            objects = features.from_columns(columns, rows, self._input_settings)
        return features.without_ignored(objects, self._input_settings)

    def hashes(self) -> Hashes:
        """A hash of each row's features, which does not depend on the format of the file."""
        return row_ids.feature_hashes(*self._read(self._table), self._table.num_rows, self._input_settings)

    def _read(self, table: pa.Table) -> tuple[dict[str, pa.Array], pa.Array | None]:
        """The features as columns by name and None, or as no columns and a column of JSON objects."""
        input_settings, columns = self._input_settings, TableColumns(table, self._input_settings)
        blank = pa.nulls(table.num_rows, pa.string())
        if self._has_objects:
            texts = cells.text(columns.find(input_settings.features_in), input_settings.missing)
            return {}, features.from_json(texts, self._fields, input_settings)
        return {
            name: next((columns.feature(path) for path in found if columns.has(path)), blank)
            for name, found in self._field_paths.items()
        }, None
