"""The functions that turn joined rows into the sums of each summary table."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.joining import JoinSettings
from monitor.ledger.join.fates import FATE
from monitor.periods import DAY, SECOND, to_micros
from monitor.summaries.fates import LABELLED_FATES
from monitor.summaries.follow_up import AT_ONCE, BIN_OF_CELL, RISK_BINS, Entry, step_ends
from monitor.summaries.tally import CELLS, Sums
from monitor.util.arrays import Bools, Floats, Ints

_QUANTUM = 2.0**-40

Columns = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class JoinedRows:
    """One version's predictions in some ticks, joined to their outcomes. Times are in microseconds.

    A prediction stands once for the whole model, and once more for each of its segments.
    """

    settings: JoinSettings
    tick_length: int
    group: Ints
    """Numbers the row's tick and segment together, from 0 up to `groups`."""
    groups: int
    is_whole: Bools
    """Whether the row stands for the whole model."""
    tick: Ints
    time: Ints
    probability: Floats
    cell: Ints
    """Where the probability lies on the grid of the tallies."""
    weight: Floats
    fate: Ints
    """The last four are those of the join's result."""
    pairs: Ints
    label_time: Ints
    is_withdrawn: Bools

    def has(self, fate: str) -> Bools:
        """Which rows met this fate."""
        return np.asarray(self.fate == FATE[fate])

    @functools.cached_property
    def is_answered_at_once(self) -> Bools:
        """Whose label came at once. With no horizon, every label does."""
        if self.settings.horizon is None:
            return np.ones(len(self.time), bool)
        return self.label_time - self.time <= AT_ONCE * to_micros(self.settings.horizon)

    @functools.cached_property
    def is_followed(self) -> Bools:
        """Who was censored after a known time without an event."""
        censored = self.has("censored") & self.settings.outcomes_have_ages
        if not censored.any():
            return censored
        # Leaving a case out keeps its fellows' events, so that is done within a day at most.
        return censored & ~(self.is_answered_at_once & (self.label_time - self.time <= DAY))

    @functools.cached_property
    def can_have_outcome(self) -> Bools:
        """All but the rows that are no part of the population."""
        return (self.fate < LABELLED_FATES) | self.has("unlabelled") | self.is_followed


def tally_labelled(rows: JoinedRows) -> Columns:
    """The sums of the labelled predictions, in each occupied cell of the grid of probabilities."""
    return _tally(rows, rows.fate < LABELLED_FATES, rows.has("event"))


def tally_censored(rows: JoinedRows) -> Columns:
    """The same for those that were censored after some follow-up."""
    return _tally(rows, rows.is_followed)


def tally_scores(rows: JoinedRows) -> Columns:
    """The same for all that can have an outcome, in the whole model alone, as if none were an event."""
    return _tally(rows, rows.is_whole & rows.can_have_outcome)


def _tally(rows: JoinedRows, is_chosen: Bools, is_event: Bools | None = None) -> Columns:
    chosen = np.flatnonzero(is_chosen)
    p = rows.probability[chosen]
    y = np.zeros_like(p) if is_event is None else is_event[chosen].astype(np.float64)
    entries, entry = _distinct(rows.group[chosen] * CELLS + rows.cell[chosen])
    terms = Sums.of_rows(_exact(p), y, rows.weight[chosen], rows.pairs[chosen])
    sums = terms._replace(wpp=terms.w * _exact(p**2)).grouped(entry, len(entries))
    return {"group": entries // CELLS, "cell": entries % CELLS} | sums._asdict()


def _distinct(places: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with the inverse, but with no sorting where the places lie close together."""
    if (size := places.max(initial=0) + 1) > 16 * len(places):
        return np.unique(places, return_inverse=True)
    is_taken, number = np.zeros(size, bool), np.empty(size, np.int32)
    is_taken[places] = True
    taken = np.flatnonzero(is_taken)
    number[taken] = np.arange(len(taken))
    return taken, number[places].astype(np.int64)


def _exact(values: Floats) -> Floats:
    """Multiples of one power of two add without rounding, so their order cannot show in a tally."""
    return np.rint(values / _QUANTUM) * _QUANTUM


def count_fates(rows: JoinedRows) -> Columns:
    """How many predictions met each fate, with the sums that `SettledTicks` describes."""
    counts = np.bincount(rows.fate * rows.groups + rows.group, minlength=len(FATE) * rows.groups)
    terms = {
        "seconds": (rows.time - rows.tick) // SECOND * (rows.fate < LABELLED_FATES),
        "pairs": rows.pairs,
        "followed": rows.is_followed,
        "dated": rows.has("event") & (rows.label_time != rows.time) & rows.settings.outcomes_have_ages,
    }
    return {
        "group": np.arange(rows.groups),
        **dict(zip(FATE, counts.reshape(len(FATE), rows.groups), strict=True)),
        **{
            name: np.bincount(rows.group, each, rows.groups).astype(np.float64)
            for name, each in terms.items()
        },
    }


def follow_up(rows: JoinedRows) -> Columns:
    """The entries of the follow-up table. Without a horizon there are no ages, and so none."""
    has_horizon = rows.settings.horizon is not None
    edges = np.append(0, step_ends(rows.settings, rows.tick_length))
    members = {
        Entry.ENTERED: rows.can_have_outcome,
        Entry.EVENT: rows.has("event"),
        Entry.CENSORED: rows.is_followed,
        Entry.COMPETING: rows.has("competing"),
        Entry.UNLABELLED: rows.has("unlabelled"),
        Entry.ASSUMED: rows.is_whole & rows.has("assumed_non_event"),
        Entry.PROVISIONAL: rows.is_whole & rows.has("non_event") & rows.is_answered_at_once,
        Entry.UNDATED: rows.is_whole & rows.has("event") & (rows.label_time == rows.time),
        Entry.WITHDRAWN: rows.is_whole & rows.is_withdrawn,
    }
    parts = []
    for kind, is_member in members.items():
        chosen = np.flatnonzero(is_member & has_horizon)
        risk_bin = BIN_OF_CELL[rows.cell[chosen]] * (kind <= Entry.UNLABELLED)
        place, ages = rows.group[chosen] * RISK_BINS + risk_bin, edges[:1]
        if kind in (Entry.EVENT, Entry.CENSORED, Entry.COMPETING):
            elapsed = (rows.label_time[chosen] - rows.tick[chosen]) / rows.tick_length
            place, ages = place * len(edges) + _edge_of(kind, elapsed, edges), edges
        entries, entry = _distinct(place)
        (group, risk_bin), age = np.divmod(entries // len(ages), RISK_BINS), ages[entries % len(ages)]
        w = rows.weight[chosen]
        terms = {
            "rows": None,
            "w": w,
            "wp": w * _exact(rows.probability[chosen]),
            "pairs": rows.pairs[chosen],
        }
        sums = {
            name: np.bincount(entry, each, len(entries)).astype(np.float64) for name, each in terms.items()
        }
        parts.append({"group": group, "kind": np.full(len(group), kind), "bin": risk_bin, "age": age} | sums)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _edge_of(kind: Entry, elapsed: Floats, edges: Ints) -> Ints:
    """The number of the steps' edge under which each is filed, given the ticks that had elapsed."""
    if kind == Entry.CENSORED:
        # It was at risk until the nearest end of a step, which is right on average.
        return ((edges[:-1] + edges[1:]) / 2).searchsorted(elapsed)
    return 1 + edges[1:-1].searchsorted(elapsed, side="right")
