"""Tables of events and of reference features, read in bounded memory."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from monitor.config.input import InputSettings
from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.events import Batch, Kind, Rejection, merge_rejections
from monitor.features.rows import fold
from monitor.sources.field_paths import all_field_paths
from monitor.sources.tables import row_ids
from monitor.sources.tables.columns import TableColumns, blank_rows, check_names, decimal_mark
from monitor.sources.tables.feature_columns import TableFeatures
from monitor.sources.tables.mapping import TableReader
from monitor.sources.tables.opening import open_table
from monitor.summaries.reservoir import Reservoir, lowest

Table = Any
"""The path of a file or of a folder of Parquet, or a table that offers the Arrow stream protocol."""


def read_tables(
    predictions: Table | None,
    outcomes: Table | None,
    settings: Settings,
    now_s: float,
    progress: Callable[[float], None] | None = None,
) -> Iterator[Batch]:
    """The events of the predictions and then of the outcomes, in a batch for each chunk.

    Either table may be None. `now_s` is the wall time in seconds since 1970, and `progress` is called with
    the share that has been read, from 0 to 1. A table with no usable row raises UsageError.
    """
    both: list[tuple[Kind, Table]] = [("predictions", predictions), ("outcomes", outcomes)]
    given = [(kind, source) for kind, source in both if source is not None]
    for number, (kind, source) in enumerate(given):
        source, name = _named(source, kind)
        reader = TableReader(settings, kind, name, joined=outcomes is not None)
        usable, rejections = 0, list[Rejection]()
        for chunk, share in open_table(source, name, expected_names(settings.input, kind), settings.input):
            batch = reader.read_rows(chunk, now_s)
            usable += len(batch.predictions) + len(batch.outcomes)
            rejections = merge_rejections([*rejections, *batch.rejections])
            yield batch
            del chunk, batch  # or two chunks would be in memory at once
            if progress:
                progress((number + share) / len(given))
        if not usable:
            raise UsageError("\n".join([f"{name} has no usable row", *map(str, rejections)]))
        if settings.input.outcomes_through and predictions is None and not reader.completed_models:
            raise UsageError(
                f"{name} names no model, so say whose outcomes are complete: --set input.model=fixed:NAME"
            )


def read_reference(path: Table, settings: Settings) -> Reservoir:
    """A sample of a reference table's features, which does not depend on the order of its rows.

    A table with no features, no usable row or a malformed row raises UsageError.
    """
    (source, name), input_settings = _named(path, "reference"), settings.input
    sample, duplicates = Reservoir.total([]), row_ids.DuplicateCounter()
    for chunk, _ in open_table(source, name, expected_names(input_settings, "predictions"), input_settings):
        for rejection in chunk.row_errors.rejections("predictions", chunk.locate):
            raise UsageError(str(rejection))  # nothing else would tell the user of a reference's bad rows
        table = chunk.table.filter(~blank_rows(chunk.table, input_settings))
        if not len(table):
            continue
        columns = TableColumns(table, input_settings)
        check_names(columns, name)
        input_settings = input_settings.model_copy(
            update={"decimal": input_settings.decimal or decimal_mark(table)}
        )
        found = TableFeatures(table, input_settings)
        if not found or columns.look_like_data():
            raise UsageError(f"{name} has no features. {columns.describe()}")
        hashes = found.hashes()
        rank = row_ids.mix(hashes + row_ids.mix(duplicates.number(hashes).astype(np.uint64) + np.uint64(1)))
        kept = lowest(rank)
        sample = Reservoir.total([sample, Reservoir(rank[kept], found.json(kept))])
    if not len(sample):
        raise UsageError(f"{name} has no usable row")
    return sample


def _named(source: Table, role: str) -> tuple[Table, str]:
    if isinstance(source, str | os.PathLike):
        return Path(source), str(source)
    return source, f"the {role} table"


def expected_names(input_settings: InputSettings, kind: Kind) -> set[str]:
    """The folded names of the columns that hold fields. A header row is recognized by them."""
    return set(map(fold, all_field_paths(input_settings, kind)))
