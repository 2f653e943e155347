"""The tables that summarise settled ticks, and outlive their rows.

Making a table, storing and restating its ticks, merging Spark's shards, reading and backups all follow
`SUMMARY_TABLES`. Each table has a row for each series, tick, segment and its own keys, and every other column
is a sum, so that the summaries of disjoint ids add up.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.ledger.join.fates import FATE
from monitor.ledger.store.session import Session
from monitor.periods import SECOND
from monitor.summaries.fates import LABELLED_FATES
from monitor.summaries.tally import CELLS, Sums, cell_of
from monitor.util.arrays import Floats, Ints

_QUANTUM = 2.0**-40

Columns = Mapping[str, NDArray[Any]]


class SettledRows(NamedTuple):
    """One version's predictions in some ticks, joined to their outcomes. Times are in microseconds.

    A prediction stands once for the whole model, and once more for each of its segments.
    """

    group: Ints
    """Numbers the row's tick and segment together, from 0 up to `groups`."""
    groups: int
    tick: Ints
    time: Ints
    probability: Floats
    weight: Floats
    fate: Ints
    """The last four are those of the join's result."""
    pairs: Ints
    event_time: Ints
    censor_time: Ints


class SummaryTable(NamedTuple):
    """One table of the store. `keys` and `sums` give its own columns, each with its SQL type.

    Keys are small whole numbers from 0 up, such as the number of a bin.
    """

    name: str
    keys: Mapping[str, str]
    sums: Mapping[str, str]
    summarise: Callable[[SettledRows], Columns]
    """Gives the columns `group`, `keys` and `sums`, with one row for each distinct group and keys."""

    @property
    def merge_query(self) -> str:
        """The SQL that adds up the table `parts`, which holds the summaries of several shards."""
        keys = ", ".join(["series", "tick", "segment", *self.keys])
        return (
            f"SELECT {keys}, sum(COLUMNS(* EXCLUDE ({keys}))::DOUBLE) FROM parts GROUP BY ALL ORDER BY {keys}"
        )


def _tally(rows: SettledRows) -> Columns:
    """The sums of the labelled predictions, in each occupied cell of the grid of probabilities."""
    labelled = np.flatnonzero(rows.fate < LABELLED_FATES)
    p, y = rows.probability[labelled], (rows.fate[labelled] == FATE["event"]).astype(np.float64)
    entries, entry = np.unique(rows.group[labelled] * CELLS + cell_of(p), return_inverse=True)
    terms = Sums.of_rows(_exact(p), y, rows.weight[labelled], rows.pairs[labelled])
    sums = terms._replace(wpp=terms.w * _exact(p**2)).grouped(entry, len(entries))
    return {"group": entries // CELLS, "cell": entries % CELLS} | sums._asdict()


def _exact(values: Floats) -> Floats:
    """Multiples of one power of two add without rounding, so their order cannot show in a tally."""
    return np.rint(values / _QUANTUM) * _QUANTUM


def _count_fates(rows: SettledRows) -> Columns:
    """How many predictions met each fate, with the sums that `SettledTicks` describes."""
    counts = np.bincount(rows.fate * rows.groups + rows.group, minlength=len(FATE) * rows.groups)
    seconds = (rows.time - rows.tick) // SECOND * (rows.fate < LABELLED_FATES)
    return {
        "group": np.arange(rows.groups),
        **dict(zip(FATE, counts.reshape(len(FATE), rows.groups), strict=True)),
        "seconds": np.bincount(rows.group, seconds, rows.groups).astype(np.float64),
        "pairs": np.bincount(rows.group, rows.pairs, rows.groups).astype(np.float64),
    }


TALLIES = SummaryTable(
    "tallies",
    keys={"cell": "SMALLINT"},
    sums=dict.fromkeys(Sums._fields, "DOUBLE") | {"rows": "BIGINT", "events": "BIGINT"},
    summarise=_tally,
)
FATES = SummaryTable(
    "fates",
    keys={},
    sums=dict.fromkeys(FATE, "BIGINT") | {"seconds": "DOUBLE", "pairs": "DOUBLE"},
    summarise=_count_fates,
)

SUMMARY_TABLES = [TALLIES, FATES]


def create_summary_tables(session: Session) -> None:
    """Make the tables that the store lacks. Every tick that still has its rows settles again to fill them."""
    existing = {name for (name,) in session.rows("SHOW TABLES")}
    for table in SUMMARY_TABLES:
        if table.name not in existing:
            own = ", ".join(f"{name} {kind}" for name, kind in {**table.keys, **table.sums}.items())
            with session.transaction():
                session.rows(
                    f"CREATE TABLE {table.name} (series INTEGER, tick BIGINT, segment VARCHAR, {own})"
                )
                session.rows("UPDATE clocks SET rules = ''")  # as if the join's settings had changed


def delete_summaries(session: Session, ticks: str, **inputs: object) -> None:
    """Delete from every table the ticks that a query gives, as `series` and `tick`."""
    for table in SUMMARY_TABLES:
        session.rows(
            f"""DELETE FROM {table.name} own USING ({ticks}) gone
            WHERE own.series = gone.series AND own.tick = gone.tick""",
            **inputs,
        )
