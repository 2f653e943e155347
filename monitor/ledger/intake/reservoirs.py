"""The stored reservoirs: which predictions enter them, and how their rows are read."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.features.stand_ins import reveal_keys
from monitor.ledger.series import SeriesKey
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.periods import Calendar, sample_unit
from monitor.summaries.reservoir import SIZE, Reservoir, lowest
from monitor.util.arrays import Ints, groups

FROZEN = "FROM reference WHERE series = $series"
"""The rows of a reference that has been copied aside."""

_HIGHEST_RANK = 2**64 - 1
_PERIOD_COLUMNS = ["series", "period", "until", "size", "bar", "revision", "left_at"]


def sample_spans(series: SeriesKey, settings: Settings, times: Ints) -> tuple[Ints, Ints]:
    """The sample period of each time. One that holds `developed` is cut in two there."""
    start, end = Calendar(sample_unit(settings.of(series.model)), settings.timezone).spans(times)
    if (cut := series.declared_start(settings)) is None:
        return start, end
    return np.where(times >= cut, np.maximum(start, cut), start), np.where(
        times < cut, np.minimum(end, cut), end
    )


def select_for_reservoirs(
    session: Session, settings: Settings, known: Iterable[SeriesKey], predictions: pa.Table
) -> tuple[Ints, pa.Table]:
    """The rows that enter their periods' reservoirs, and their columns there, less the features."""
    series, time, seq, rank = (predictions[name].to_numpy() for name in ("series", "time", "seq", "rank"))
    max_ranks = {
        (number, period): max_rank
        for number, period, max_rank in session.rows(
            "SELECT series, period, bar FROM periods WHERE until > $first AND period <= $last",
            first=int(time.min()),
            last=int(time.max()),
        )
    }
    by_number = {each.series: each for each in known}
    period, until = np.empty((2, len(time)), np.int64)
    selected = []
    for number, rows in groups(series):
        period[rows], until[rows] = sample_spans(by_number[number], settings, time[rows])
        for start, some in groups(period[rows]):
            candidates = rows[some][rank[rows[some]] <= max_ranks.get((number, start), _HIGHEST_RANK)]
            selected.append(candidates[lowest(rank[candidates])])
    rows = np.concatenate(selected)
    ids = predictions["id"].to_numpy()
    columns = {"seq": seq, "series": series, "period": period, "rank": rank, "id": ids, "until": until}
    return rows, pa.table({name: column[rows] for name, column in columns.items()})


def store_samples(session: Session, selected: pa.Table) -> None:
    """Add rows to their reservoirs, and cut each back to its size."""
    session.rows("INSERT INTO samples BY NAME SELECT * EXCLUDE (until) FROM selected", selected=selected)
    series, period, until, seq, rank = session.columns(
        """SELECT series, period, until, seq, rank FROM samples JOIN (
            SELECT series, period, max(until) AS until FROM selected GROUP BY ALL
        ) USING (series, period) ORDER BY seq""",
        selected=selected,
    )
    surplus = np.ones(len(seq), bool)
    periods = []
    for number, rows in groups(series):
        for start, some in groups(period[rows]):
            lowest_ranked, newest = rows[some][lowest(rank[rows[some]])], rows[some[-1]]
            surplus[lowest_ranked] = False
            max_rank = rank[lowest_ranked[-1]] if len(lowest_ranked) == SIZE else np.uint64(_HIGHEST_RANK)
            periods.append((number, start, until[newest], len(lowest_ranked), max_rank, seq[newest], None))
    if surplus.any():
        session.rows(
            "DELETE FROM samples WHERE seq IN (FROM surplus)", surplus=pa.table({"seq": seq[surplus]})
        )
    session.rows(
        """MERGE INTO periods USING touched USING (series, period)
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT""",
        touched=pa.table(list(zip(*periods, strict=True)), _PERIOD_COLUMNS),
    )


def read_samples(session: Session, series: int, rows: str) -> Reservoir:
    """The rows that a query from `FROM` on finds for `$series`, decrypted, with the names of their keys."""
    table = session.table(f"SELECT rank, coalesce(id, rank) AS id, seq, features {rows}", series=series)
    return as_reservoir(table, Cipher.of(session), feature_spellings(session, series))


def feature_spellings(session: Session, series: int) -> dict[str, str]:
    """How each feature that has been named was first spelled."""
    query = "SELECT feature, label FROM names WHERE series = $series AND code IS NULL"
    return dict(session.rows(query, series=series))


def as_reservoir(table: pa.Table, cipher: Cipher, spellings: Mapping[str, str]) -> Reservoir:
    """A reservoir from the stored columns `rank`, `id`, `seq` and `features`, with its rows decrypted."""
    table = table.take(table["rank"].to_numpy().argsort())
    rank, ids, seq = (table[name].to_numpy() for name in ("rank", "id", "seq"))
    return Reservoir(rank, reveal_keys(cipher.decrypt(table["features"]), spellings), ids, seq)
