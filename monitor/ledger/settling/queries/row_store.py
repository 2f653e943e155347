"""The one interface through which the ledger reads and deletes single rows."""

from monitor.config import Settings
from monitor.ledger.settling.queries.delete import DeleteExpired
from monitor.ledger.settling.queries.follow import FollowNewRows
from monitor.ledger.settling.queries.joining import ROWS_AT_ONCE
from monitor.ledger.settling.queries.results import QueryResult
from monitor.ledger.settling.queries.scan import FindNewestOutcomes, ScanNewRows
from monitor.ledger.settling.queries.tally import TallyTicks
from monitor.ledger.store.session import Session
from monitor.util.arrays import Ints

ShardQuery = ScanNewRows | FindNewestOutcomes | TallyTicks | FollowNewRows | DeleteExpired


class RowStore:
    """Where the single predictions and outcomes lie. This class serves those in the store itself."""

    in_store = True
    sweep_seconds = 3600
    """The time between two sweeps of expired rows, unless `retention` is short."""
    queries_ahead = 1
    """How many further queries may run while the result of one is being stored."""

    def execute(self, query: ShardQuery, session: Session, settings: Settings) -> QueryResult | None:
        """Run a query on all the rows.

        A remote store returns None until it has the result: try again later.
        """
        return query.run(session, settings)

    def ticks_at_once(self, sizes: Ints, rows_read: int, session: Session) -> int:
        """How many ticks of these sizes to tally next, if the last step read `rows_read` predictions."""
        # Each step scans every row, and reads all those of its ids: the more they are, the larger the steps.
        stored_rows = session.value("SELECT count(*) FROM predictions")
        return int(sizes.cumsum().searchsorted(max(ROWS_AT_ONCE, rows_read, stored_rows // 8), side="right"))
