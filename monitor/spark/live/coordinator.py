"""The daemon's side of the live job. It needs no Spark. See docs/guide/spark.md."""

import math
import time
from collections.abc import Callable, Sequence

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.events import FeedStatus, Rejection
from monitor.ledger.ledger import Ledger
from monitor.ledger.records import Version
from monitor.ledger.settling.queries.results import QueryResult
from monitor.ledger.settling.queries.row_store import ShardQuery
from monitor.ledger.store.session import Session
from monitor.spark.protocol import JobRequest, JobStatus, LedgerState, QueryResponse, row_settings_json
from monitor.spark.row_store import SparkRowStore
from monitor.spark.tasks import ledger_state, store_summary

QUIET_SECONDS = 60


class SparkCoordinator(SparkRowStore):
    """The row store of a daemon whose rows lie with a Spark job.

    The ledger moves only during the job's requests, so that nothing expires while a batch is being taken.
    """

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._settings, self._clock = settings, clock
        self._query: ShardQuery | None = None
        self._response: QueryResponse | None = None
        self._last_heartbeat: tuple[float, FeedStatus] | None = None
        self._started_s = clock()

    def execute(self, query: ShardQuery, session: Session, settings: Settings) -> QueryResult | None:
        """The result, if the job has just sent it. Otherwise None, and the query goes to the job next."""
        response = self._response
        if response and response.query == query and response.row_settings == row_settings_json(settings):
            self._response = None
            return response.result
        self._query = query
        return None

    def receive(
        self, request: JobRequest, ledger: Ledger, assessed: Sequence[Version]
    ) -> tuple[LedgerState, list[Rejection]]:
        """Store what the request brings, and advance the ledger until it needs another query run."""
        now, rejections = self._clock(), []
        with ledger.intake_transaction() as session:
            stored = self._check(request, session)
            if (commit := request.commit) and commit.batch == stored + 1:
                store_summary(session, self._settings, commit.summary, request.job, commit.batch, now)
                rejections = commit.summary.rejections
        self._query, self._response = None, request.response
        ledger.advance(lambda now: request.read_through or -math.inf)
        if self._query is None and stored >= 0 and ledger.is_sweep_due():
            ledger.expire(assessed)
        with ledger.intake_transaction() as session:
            state = ledger_state(session, self._settings)
        return state.model_copy(update={"query": self._query}), rejections

    def _check(self, request: JobRequest, session: Session) -> int:
        """The last batch that is stored, or -1. The job may be one behind, if a response was lost."""
        job, stored = next(iter(session.rows("SELECT job, batch FROM deliveries")), (request.job, -1))
        if job != request.job:
            raise UsageError("the daemon's store was filled by another job, with another spark.folder")
        if not request.committed <= stored <= request.committed + 1:
            raise UsageError(
                f"the daemon has stored {stored + 1} batches and the job has sent {request.committed + 1}: "
                "restore --state and spark.folder from one moment, or start both anew"
            )
        return int(stored)

    def record_heartbeat(self, heartbeat: JobStatus) -> float:
        """Note the job's status. Returns the wall time in seconds, by which the job dates its reading."""
        now = self._clock()
        lag = {(topic, partition): records for topic, partition, records in heartbeat.lag}
        self._last_heartbeat = now, FeedStatus(heartbeat.waiting_for, lag, heartbeat.read_through)
        return now

    @property
    def status(self) -> FeedStatus:
        """What the job last reported, or that it has gone quiet."""
        heartbeat_s, status = self._last_heartbeat or (self._started_s, FeedStatus())
        if self._clock() - heartbeat_s < QUIET_SECONDS:
            return status
        return FeedStatus("the Spark job, which has gone quiet", read_through=status.read_through)
