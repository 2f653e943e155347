"""The daemon's side of the live job. It needs no Spark."""

import math
import time
from collections.abc import Callable, Sequence

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.events import FeedStatus, Rejection
from monitor.ledger.ledger import Ledger
from monitor.ledger.records import Version
from monitor.ledger.settling.shard_queries import QueryResult, ShardQuery
from monitor.ledger.store.session import Session
from monitor.spark.protocol import JobRequest, JobStatus, LedgerState, QueryResponse, row_settings_json
from monitor.spark.row_store import SparkRowStore
from monitor.spark.tasks import ledger_state, store_summary

QUIET_SECONDS = 60


class SparkCoordinator(SparkRowStore):
    """The ledger moves only when the job calls, so that nothing expires while a batch is being taken."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._settings, self._clock = settings, clock
        self._question: ShardQuery | None = None
        self._reply: QueryResponse | None = None
        self._heard: tuple[float, FeedStatus] | None = None
        self._started = clock()

    def ask(self, question: ShardQuery, session: Session, settings: Settings) -> QueryResult | None:
        reply = self._reply
        if reply and reply.question == question and reply.rules == row_settings_json(settings):
            self._reply = None
            return reply.answer
        self._question = question
        return None

    def receive(
        self, call: JobRequest, ledger: Ledger, assessed: Sequence[Version]
    ) -> tuple[LedgerState, list[Rejection]]:
        """Store what the call brings, and move on as far as the next question."""
        now, rejections = self._clock(), []
        with ledger.delivering() as session:
            stored = self._check(call, session)
            if (delivery := call.delivery) and delivery.batch == stored + 1:
                store_summary(session, self._settings, delivery.summary, call.job, delivery.batch, now)
                rejections = delivery.summary.rejections
        self._question, self._reply = None, call.reply
        ledger.advance(lambda now: call.read_through or -math.inf)
        if self._question is None and stored >= 0 and ledger.is_sweep_due():
            ledger.expire(assessed)
        with ledger.delivering() as session:
            return ledger_state(session, self._settings).model_copy(
                update={"question": self._question}
            ), rejections

    def _check(self, call: JobRequest, session: Session) -> int:
        """The last batch stored. The job may be one behind, if it never heard that it was."""
        job, stored = next(iter(session.rows("FROM deliveries")), (call.job, -1))
        if job != call.job:
            raise UsageError("the daemon's store was filled by another job, with another spark.folder")
        if not call.delivered <= stored <= call.delivered + 1:
            raise UsageError(
                f"the daemon has stored {stored + 1} batches and the job has sent {call.delivered + 1}: "
                "restore --state and spark.folder from one moment, or start both anew"
            )
        return int(stored)

    def record_heartbeat(self, heartbeat: JobStatus) -> float:
        """Returns the wall time, by which the job dates its reading."""
        now = self._clock()
        lag = {(topic, partition): records for topic, partition, records in heartbeat.lag}
        self._heard = now, FeedStatus(heartbeat.waiting_for, lag, heartbeat.read_through)
        return now

    @property
    def status(self) -> FeedStatus:
        heard_at, status = self._heard or (self._started, FeedStatus())
        if self._clock() - heard_at < QUIET_SECONDS:
            return status
        return FeedStatus("the Spark job, which has gone quiet", read_through=status.read_through)
