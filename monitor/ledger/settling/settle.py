"""Settling: a pure function from predictions and outcomes to the summaries of their ticks.

It needs every row of the ids that it is given, and nothing else, so results for disjoint ids add up.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.joining import JoinSettings
from monitor.events import encode
from monitor.ledger.join.fates import Joined, join
from monitor.ledger.join.labels import NO_LABEL, OutcomeRows
from monitor.ledger.series import SeriesKey
from monitor.ledger.summarising import JoinedRows
from monitor.ledger.summary_tables import SummaryTable
from monitor.periods import Calendar
from monitor.summaries.fates import ALL
from monitor.summaries.tally import cell_of
from monitor.util.arrays import Ints


def applies(outcomes: pa.Table, model: str, model_settings: JoinSettings) -> pa.ChunkedArray:
    """Which outcomes can label this model's predictions, by their `model` and `outcome_type`."""
    named = pc.equal(outcomes["model"], model)
    kind = outcomes["outcome_type"]
    if model_settings.outcome_type is None:
        return pc.fill_null(pc.coalesce(named, pc.is_null(kind)), False)
    return pc.and_(pc.fill_null(named, True), pc.fill_null(pc.equal(kind, model_settings.outcome_type), True))


def settle(
    predictions: pa.Table,
    outcomes: pa.Table,
    series: SeriesKey,
    model_settings: JoinSettings,
    ticks: Ints,
    segments: Mapping[str, str],
    tables: Sequence[SummaryTable],
) -> dict[str, pa.Table]:
    """The rows of each of the tables, without `series`, for one version's predictions in the given ticks.

    Predictions of other ticks are only context. `segments` maps what a row holds of a segment, which may be
    its hash, to the name under which it is summarised.
    """
    outcome_rows = _outcome_rows(outcomes, "time", "until")
    if not (relevant := applies(outcomes, series.model, model_settings).to_numpy()).all():
        outcome_rows = outcome_rows.take(relevant)
    own = _outcome_rows(predictions, "outcome_time", "outcome_until")
    joined = join(predictions["time"].to_numpy(), own, outcome_rows, model_settings)
    place = np.full(len(predictions), -1)
    place[joined.rows] = np.arange(len(joined.rows))
    wanted = place[(place >= 0) & np.isin(predictions["tick"].to_numpy(), ticks)]
    joined, length = Joined._make(column[wanted] for column in joined), Calendar(series.tick).length
    rows, groups = _by_group(predictions, joined, segments, model_settings, length)
    summaries = {}
    for table in tables:
        columns = dict(table.summarise(rows))
        keys = groups.take(columns.pop("group"))
        summaries[table.name] = pa.table({name: keys[name] for name in keys.column_names} | columns)
    return summaries


def _outcome_rows(table: pa.Table, time: str, until: str) -> OutcomeRows:
    dated = (pc.fill_null(table[name], NO_LABEL).to_numpy() for name in (time, until, "outcome"))
    return OutcomeRows(table["seq"].to_numpy(), table["id"].to_numpy(), *dated)


def _by_group(
    predictions: pa.Table, joined: Joined, placed: Mapping[str, str], settings: JoinSettings, tick_length: int
) -> tuple[JoinedRows, pa.Table]:
    """The rows as the summaries take them, and the `tick` and `segment` of each of their groups."""
    segments = predictions["segments"].take(joined.rows).combine_chunks()
    listed, codes = encode(segments.flatten())
    numbers = {name: number for number, name in enumerate([ALL, *sorted(set(placed.values()))])}
    number = np.array([numbers[placed.get(each, ALL)] for each in listed], np.int64)[codes]
    # A row counts once in the whole and once in each of its segments.
    row = np.concatenate([np.arange(len(segments)), pc.list_parent_indices(segments).to_numpy()[number > 0]])
    segment = np.concatenate([np.zeros(len(segments), np.int64), number[number > 0]])

    ticks, tick_number = np.unique(predictions["tick"].to_numpy()[joined.rows], return_inverse=True)
    groups, group = np.unique(tick_number[row] * len(numbers) + segment, return_inverse=True)
    columns = {name: column[row] for name, column in joined._asdict().items()}
    source = columns.pop("rows")
    for name in ("tick", "time", "probability", "weight"):
        columns[name] = predictions[name].to_numpy()[source]
    columns["cell"] = cell_of(columns["probability"][: len(segments)])[row]
    rows = JoinedRows(settings, tick_length, group, len(groups), is_whole=segment == 0, **columns)
    tick_number, segment = np.divmod(groups, len(numbers))
    return rows, pa.table({"tick": ticks[tick_number], "segment": pa.array(numbers).take(segment)})
