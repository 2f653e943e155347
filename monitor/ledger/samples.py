"""Filling the stored reservoirs as predictions arrive."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa

from monitor.arrays import Ints, groups
from monitor.config import Settings
from monitor.ledger.series import Series
from monitor.ledger.store import Session
from monitor.periods import Calendar, sample_unit
from monitor.summaries.reservoir import SIZE, lowest

_HIGHEST_RANK = 2**64 - 1
_PERIOD_COLUMNS = ["series", "period", "until", "size", "bar", "revision", "left_at"]


def sample_spans(series: Series, settings: Settings, times: Ints) -> tuple[Ints, Ints]:
    """The sample period of each time. One that holds `developed` is cut in two there."""
    start, end = Calendar(sample_unit(settings.of(series.model)), settings.timezone).spans(times)
    if (cut := series.declared_start(settings)) is None:
        return start, end
    return np.where(times >= cut, np.maximum(start, cut), start), np.where(
        times < cut, np.minimum(end, cut), end
    )


def add_samples(
    session: Session,
    settings: Settings,
    known: Iterable[Series],
    predictions: pa.Table,
    features: Callable[[Ints], Sequence[str]],
) -> None:
    """Offer each prediction to its period's reservoir. Only those that enter have their features read."""
    series, time, seq, rank = (predictions[name].to_numpy() for name in ("series", "time", "seq", "rank"))
    bars = {
        (number, period): bar
        for number, period, bar in session.rows(
            "SELECT series, period, bar FROM periods WHERE until > $first AND period <= $last",
            first=int(time.min()),
            last=int(time.max()),
        )
    }
    by_number = {each.series: each for each in known}
    period, until = np.empty((2, len(time)), np.int64)
    entrants = []
    for number, rows in groups(series):
        period[rows], until[rows] = sample_spans(by_number[number], settings, time[rows])
        for start, some in groups(period[rows]):
            hopeful = rows[some][rank[rows[some]] <= bars.get((number, start), _HIGHEST_RANK)]
            entrants.append(hopeful[lowest(rank[hopeful])])
    rows = np.concatenate(entrants)
    if len(rows):
        columns = {"seq": seq, "series": series, "period": period, "rank": rank, "until": until}
        table = pa.table({name: column[rows] for name, column in columns.items()})
        store_samples(session, table.append_column("features", pa.array(features(rows), pa.string())))


def store_samples(session: Session, entrants: pa.Table) -> None:
    """Add rows to their reservoirs, and cut each back to its size."""
    session.rows("INSERT INTO samples BY NAME SELECT * EXCLUDE (until) FROM entrants", entrants=entrants)
    series, period, until, seq, rank = session.columns(
        """SELECT series, period, until, seq, rank FROM samples JOIN (
            SELECT series, period, max(until) AS until FROM entrants GROUP BY ALL
        ) USING (series, period) ORDER BY seq""",
        entrants=entrants,
    )
    surplus = np.ones(len(seq), bool)
    periods = []
    for number, rows in groups(series):
        for start, some in groups(period[rows]):
            kept, newest = rows[some][lowest(rank[rows[some]])], rows[some[-1]]
            surplus[kept] = False
            bar = rank[kept[-1]] if len(kept) == SIZE else np.uint64(_HIGHEST_RANK)
            periods.append((number, start, until[newest], len(kept), bar, seq[newest], None))
    if surplus.any():
        session.rows(
            "DELETE FROM samples WHERE seq IN (FROM surplus)", surplus=pa.table({"seq": seq[surplus]})
        )
    session.rows(
        """MERGE INTO periods USING touched USING (series, period)
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT""",
        touched=pa.table(list(zip(*periods, strict=True)), _PERIOD_COLUMNS),
    )
