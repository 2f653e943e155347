"""Turning the chunks of a table, from a file or from memory, into batches of events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.events import Batch, Kind
from monitor.features.filters import ignore_filter_of
from monitor.sources.field_paths import field_paths_of
from monitor.sources.parsing import times
from monitor.sources.tables import row_ids
from monitor.sources.tables.columns import (
    TableChunk,
    TableColumns,
    blank_rows,
    check_names,
    commoner_mark,
    decimal_mark,
)
from monitor.sources.tables.completeness import with_heartbeats
from monitor.sources.tables.feature_columns import TableFeatures
from monitor.sources.tables.suggestions import how_to_name, likely_columns
from monitor.sources.validation import WHY_OUTCOME_TIME, Validation


class TableReader:
    """Turns the chunks of one table into batches, in order.

    It keeps what earlier chunks showed: whether rows have ids, the decimal mark and the order of dates.
    """

    def __init__(self, settings: Settings, kind: Kind, name: str = "the table", joined: bool = False) -> None:
        """`name` is the table's name in messages. `joined` says that outcomes come in a separate table."""
        times.check_formats(settings.input)
        self._input_settings, self._settings = settings.input, settings
        self._kind, self._name, self._has_outcome_table = kind, name, joined
        self.copies = row_ids.DuplicateCounter()
        """Numbers identical rows, so that each gets an id of its own in a table that has no ids."""
        self._has_ids: bool | None = None
        self.completed_models: set[str] = set()
        """The models that have had the heartbeat of `input.outcomes_through`."""

    def read_rows(self, chunk: TableChunk, now_s: float) -> Batch:
        """The events of the next chunk. Raises UsageError if a column is missing or dates are ambiguous."""
        return with_heartbeats(self._events(chunk, now_s), self._settings, now_s, self.completed_models)

    def _events(self, chunk: TableChunk, now_s: float) -> Batch:
        table, row_errors = chunk.table, chunk.row_errors
        if not row_errors.valid.any():
            return Batch(rejections=row_errors.rejections(self._kind, chunk.locate))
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
        rejections = row_errors.rejections(self._kind, chunk.locate)
        for rejection in rejections:
            if rejection.reason == "ambiguous_time":  # to drop such rows would bias the rest
                raise UsageError(str(rejection))
        if self._kind == "outcomes":
            return Batch(outcomes=events, rejections=rejections)
        kept, found = np.flatnonzero(row_errors.valid), TableFeatures(table, self._input_settings)
        if not self._has_ids:
            ids = self.copies.ids(row_ids.event_hashes(events, found.hashes()[kept]))
            events = events.set_column(events.column_names.index("id"), "id", ids)
        return Batch(
            events,
            features=lambda rows: found.json(kept[rows]),
            rejections=rejections,
            split_features=lambda rows: found.split(kept[rows]),
        )

    def _check_columns(self, columns: TableColumns) -> None:
        """Raise UsageError for the fields that have no column, with a suggestion for each."""
        check_names(columns, self._name)
        input_settings, wanted = self._input_settings, field_paths_of(self._input_settings, self._kind)
        if self._kind == "outcomes":
            needed = [field for field in wanted if field in ("id", "outcome_id", "outcome_time", "outcome")]
        else:
            optional = ["id", "model", "version", "weight"]
            if not self._has_outcome_table:
                optional += ["outcome", "outcome_time"]
            needed = ["time", "probability", *filter(input_settings.is_set, optional)]
            if self._has_outcome_table:
                needed.append("id")
            needed += [f"segments.{path}" for path in input_settings.segments]
            for path in input_settings.features or ():
                wanted[f"features.{path}"] = [path, f"{input_settings.features_in}.{path}"]
                needed.append(f"features.{path}")
        taken = {columns.root_index(path) for found in wanted.values() for path in found}
        keeps = ignore_filter_of(input_settings).keeps
        names = columns.printable_names()
        unused = [name for at, name in enumerate(names) if at not in taken and keeps(name)]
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
        path = looked_at[-1 if field == "outcome_time" else 0]
        lacks, likely = f"{self._name} has no column {path}:", likely_columns(field, path, unused)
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
        """Infer the decimal mark and the order of day and month from the table, unless they are set."""
        input_settings, columns = self._input_settings, TableColumns(table, self._input_settings)

        def texts(*wanted: str) -> pa.Array:
            found = [column for path in wanted if (column := columns.find(path)) is not None]
            found = [column.cast(pa.string()) for column in found if "string" in str(column.type)]
            return pc.utf8_trim_whitespace(pa.concat_arrays([pa.nulls(0, pa.string()), *found]))

        if not input_settings.decimal and len(scores := texts(input_settings.probability)):
            mark = commoner_mark([scores], "[{}]") or decimal_mark(table)
            input_settings = input_settings.model_copy(update={"decimal": mark})
        if not input_settings.date_order and not input_settings.time_format:
            dates = texts(input_settings.time, input_settings.outcome_time)
            if times.has_year_last(dates[:1000]).any():
                input_settings = input_settings.model_copy(
                    update={"date_order": times.evident_date_order(dates)}
                )
        self._input_settings = input_settings
