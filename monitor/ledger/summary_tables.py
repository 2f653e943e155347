"""The tables that summarise ticks. Those of settled ticks outlive their rows.

Making a table, storing and restating its ticks, merging Spark's shards, reading and backups all follow
the lists below. Each table has a row for each series, tick, segment and its own keys, and every other column
is a sum, so that the summaries of disjoint ids add up.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from monitor.ledger import summarising
from monitor.ledger.join.fates import FATE
from monitor.ledger.store.session import Session
from monitor.ledger.summarising import Columns, JoinedRows
from monitor.summaries.tally import Sums


class SummaryTable(NamedTuple):
    """One table of the store. `keys` and `sums` give its own columns, each with its SQL type.

    Keys are small whole numbers from 0 up, such as the number of a bin.
    """

    name: str
    keys: Mapping[str, str]
    sums: Mapping[str, str]
    summarise: Callable[[JoinedRows], Columns]
    """Gives the columns `group`, `keys` and `sums`, with one row for each distinct group and keys."""

    @property
    def identity(self) -> str:
        """The columns that tell its rows apart, for SQL."""
        return ", ".join(["series", "tick", "segment", *self.keys])

    @property
    def merge_query(self) -> str:
        """The SQL that adds up the table `parts`, which holds the summaries of several shards."""
        keys = self.identity
        return (
            f"SELECT {keys}, sum(COLUMNS(* EXCLUDE ({keys}))::DOUBLE) FROM parts GROUP BY ALL ORDER BY {keys}"
        )


TALLIES = SummaryTable(
    "tallies",
    keys={"cell": "SMALLINT"},
    sums=dict.fromkeys(Sums._fields, "DOUBLE") | {"rows": "BIGINT", "events": "BIGINT"},
    summarise=summarising.tally_labelled,
)
CENSORED_TALLIES = TALLIES._replace(name="censored_tallies", summarise=summarising.tally_censored)
FATES = SummaryTable(
    "fates",
    keys={},
    sums=dict.fromkeys(FATE, "BIGINT") | dict.fromkeys(("seconds", "pairs", "followed", "dated"), "DOUBLE"),
    summarise=summarising.count_fates,
)
FOLLOW_UP = SummaryTable(
    "follow_up",
    keys={"kind": "TINYINT", "bin": "TINYINT", "age": "INTEGER"},
    sums=dict.fromkeys(("rows", "w", "wp", "pairs"), "DOUBLE"),
    summarise=summarising.follow_up,
)
PENDING_FOLLOW_UP = FOLLOW_UP._replace(name="pending_follow_up")
PENDING_SCORES = TALLIES._replace(name="pending_scores", summarise=summarising.tally_scores)

SUMMARY_TABLES = [TALLIES, CENSORED_TALLIES, FATES, FOLLOW_UP]
"""The tables of settled ticks."""
PENDING_TABLES = [PENDING_FOLLOW_UP, PENDING_SCORES]
"""The tables of the ticks that have yet to settle. Each must count `rows`."""


def create_summary_tables(session: Session) -> None:
    """Make the tables that the store lacks. Every tick that still has its rows settles again to fill them."""
    existing = {name for (name,) in session.rows("SHOW TABLES")}
    for table in (*SUMMARY_TABLES, *PENDING_TABLES):
        if table.name not in existing:
            own = ", ".join(f"{name} {kind}" for name, kind in {**table.keys, **table.sums}.items())
            with session.transaction():
                session.rows(
                    f"CREATE TABLE {table.name} (series INTEGER, tick BIGINT, segment VARCHAR, {own})"
                )
                session.rows("UPDATE clocks SET rules = ''")  # as if the join's settings had changed


def delete_summaries(
    session: Session, ticks: str, tables: Iterable[SummaryTable] | None = None, /, **inputs: object
) -> None:
    """Delete the ticks that a query gives, as `series` and `tick`: from some tables, or else from all."""
    for table in tables or (*SUMMARY_TABLES, *PENDING_TABLES):
        session.rows(
            f"""DELETE FROM {table.name} own USING ({ticks}) gone
            WHERE own.series = gone.series AND own.tick = gone.tick""",
            **inputs,
        )
