"""Settling: a pure function from predictions and outcomes to tallies.

It needs every row of the ids that it is given, and nothing else, so results for disjoint ids add up.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.joining import JoinSettings
from monitor.events import encode
from monitor.ledger.join.fates import FATE, join
from monitor.ledger.join.labels import NO_LABEL, OutcomeRows
from monitor.periods import SECOND
from monitor.summaries.fates import ALL, LABELLED_FATES, Fates
from monitor.summaries.tally import CELLS, Sums, cell_of
from monitor.util.arrays import Floats, Ints

_QUANTUM = 2.0**-40
_SUMMED = ["tick", "time", "probability", "weight", "segments"]


class Settled(NamedTuple):
    """Rows for the store's tables of the same names, without their `series`."""

    tallies: pa.Table
    fates: pa.Table


def applies(outcomes: pa.Table, model: str, model_settings: JoinSettings) -> pa.ChunkedArray:
    """Which outcomes are this model's business, by their `model` and `outcome_type`."""
    named = pc.equal(outcomes["model"], model)
    kind = outcomes["outcome_type"]
    if model_settings.outcome_type is None:
        return pc.fill_null(pc.coalesce(named, pc.is_null(kind)), False)
    return pc.and_(pc.fill_null(named, True), pc.fill_null(pc.equal(kind, model_settings.outcome_type), True))


def settle(
    predictions: pa.Table,
    outcomes: pa.Table,
    model: str,
    model_settings: JoinSettings,
    ticks: Ints,
    segments: Mapping[str, str],
) -> Settled:
    """Tally one version's predictions in the given ticks. Those of other ticks are only context.

    `segments` names those that are tallied apart, by what a row holds of them.
    """
    labels = _labels(outcomes, "time", "until")
    if not (relevant := applies(outcomes, model, model_settings).to_numpy()).all():
        labels = labels.take(relevant)
    own = _labels(predictions, "outcome_time", "outcome_until")
    rows, fate, pairs = join(predictions["time"].to_numpy(), own, labels, model_settings)
    fate_of_row, pairs_of_row = np.full((2, len(predictions)), -1)
    fate_of_row[rows], pairs_of_row[rows] = fate, pairs
    wanted = (fate_of_row >= 0) & np.isin(predictions["tick"].to_numpy(), ticks)
    summed = predictions.select(_SUMMED).filter(wanted)
    return _summarise(summed, fate_of_row[wanted], pairs_of_row[wanted], segments)


def _labels(table: pa.Table, time: str, until: str) -> OutcomeRows:
    dated = (pc.fill_null(table[name], NO_LABEL).to_numpy() for name in (time, until, "outcome"))
    return OutcomeRows(table["seq"].to_numpy(), table["id"].to_numpy(), *dated)


def _summarise(predictions: pa.Table, fate: Ints, pairs: Ints, placed: Mapping[str, str]) -> Settled:
    tick, time, p, weight = (
        predictions[name].to_numpy() for name in ("tick", "time", "probability", "weight")
    )
    ticks, tick_number = np.unique(tick, return_inverse=True)

    # A row counts once in the whole and once in each of its segments.
    segments = predictions["segments"].combine_chunks()
    listed, codes = encode(segments.flatten())
    places = {name: place for place, name in enumerate([ALL, *sorted(set(placed.values()))])}
    place = np.array([places[placed.get(each, ALL)] for each in listed], np.int64)[codes]
    names = pa.array(places)
    row = np.concatenate([np.arange(len(fate)), pc.list_parent_indices(segments).to_numpy()[place > 0]])
    segment = np.concatenate([np.zeros(len(fate), np.int64), place[place > 0]])
    groups, group = np.unique(tick_number[row] * len(names) + segment, return_inverse=True)

    def named(groups: Ints) -> dict[str, object]:
        return {"tick": ticks[groups // len(names)], "segment": names.take(groups % len(names))}

    counts = np.bincount(fate[row] * len(groups) + group, minlength=len(FATE) * len(groups))
    fates = named(groups) | Fates(*counts.reshape(len(FATE), len(groups)))._asdict()
    all_pairs = np.bincount(group, pairs[row], len(groups)).astype(np.float64)
    labelled = fate[row] < LABELLED_FATES
    row, group = row[labelled], group[labelled]
    seconds = np.bincount(group, (time - tick)[row] // SECOND, len(groups)).astype(np.float64)
    fates |= {"seconds": seconds, "pairs": all_pairs}

    entries, entry = np.unique(group * CELLS + cell_of(p)[row], return_inverse=True)
    y = (fate[row] == FATE["event"]).astype(np.float64)
    terms = Sums.of_rows(_exact(p[row]), y, weight[row], pairs[row])
    sums = terms._replace(wpp=terms.w * _exact(p[row] ** 2)).grouped(entry, len(entries))
    tallies = named(groups[entries // CELLS]) | {"cell": entries % CELLS} | sums._asdict()
    return Settled(pa.table(tallies), pa.table(fates))


def _exact(values: Floats) -> Floats:
    """Multiples of one power of two add without rounding, so their order cannot show in a tally."""
    return np.rint(values / _QUANTUM) * _QUANTUM
