"""What the ledger must know of rows that lie on a Spark cluster."""

from monitor.ledger.settling.queries.row_store import RowStore
from monitor.ledger.store.session import Session
from monitor.summaries.tally import CELLS
from monitor.util.arrays import Ints

_CELLS_AT_ONCE = 2_000_000


class SparkRowStore(RowStore):
    """Each query is a pass over all shards, so there are few, each as large as its result's size allows."""

    in_store = False
    sweep_seconds = 86400  # a sweep writes every row anew
    queries_ahead = 0

    def ticks_at_once(self, sizes: Ints, rows_read: int, session: Session) -> int:
        """As many of the ticks as give a bounded number of tally cells, whatever their rows."""
        segments = session.value("SELECT max(n) FROM (SELECT count(*) AS n FROM segments GROUP BY model)")
        cells = sizes.clip(max=CELLS) * (1 + (segments or 0))
        return int(cells.cumsum().searchsorted(_CELLS_AT_ONCE, side="right"))
