"""The result of a query on the rows, and merging those of several shards."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from monitor.ledger.store.session import Session
from monitor.ledger.summary_tables import PENDING_TABLES, SUMMARY_TABLES

QueryResult = Mapping[str, pa.Table]
"""The tables that a query returns, by name."""

_MERGES = {
    "fresh": """SELECT series, tick, min(first) AS first, max(last) AS last, sum(rows)::BIGINT AS rows
        FROM parts GROUP BY ALL ORDER BY ALL""",
    "touched": "SELECT DISTINCT * FROM parts",
    "newest": "SELECT series, model, outcome_type, is_ahead, max(time) AS time FROM parts GROUP BY ALL",
    "heard": "SELECT DISTINCT * FROM parts",
    "outcome_days": "SELECT day, named, sum(COLUMNS(* EXCLUDE (day, named)))::BIGINT FROM parts GROUP BY ALL",
    "delays": "FROM parts",
    "rows": "SELECT sum(count)::BIGINT AS count FROM parts",
}


def merge(session: Session, results: Sequence[QueryResult]) -> QueryResult:
    """Combine the results of one query on disjoint ids. A result may leave out a table that is empty."""
    merged, tables = {}, (*SUMMARY_TABLES, *PENDING_TABLES)
    for name, query in (_MERGES | {table.name: table.merge_query for table in tables}).items():
        if parts := [result[name] for result in results if name in result]:
            joined = pa.concat_tables(parts, promote_options="permissive")
            merged[name] = session.table(query, parts=joined) if len(parts) > 1 else joined
    return merged


def row_count(rows: int) -> QueryResult:
    """A result that holds only a number of rows."""
    return {"rows": pa.table({"count": [rows]})}


def row_count_of(result: QueryResult) -> int:
    """The number that `row_count` put into a result, summed over the shards if it was merged."""
    return int(result["rows"]["count"][0].as_py())
