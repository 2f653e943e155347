"""The live job's driver: it takes micro-batches, delivers their summaries and answers the daemon."""

import functools
import json
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.ledger.settling.shard_queries import DeleteExpired, QueryResult, ShardQuery, count_in, counted
from monitor.ledger.store.backup import flush
from monitor.spark.cluster import for_executors, on_shards, shuffle
from monitor.spark.live.shard import Shard
from monitor.spark.protocol import BatchCommit, JobRequest, LedgerState, QueryResponse
from monitor.spark.tasks import ShuffleRecord, TaskPlan
from monitor.util.retry import retry_until_available

if TYPE_CHECKING:
    from pyspark import RDD, SparkContext

log = logging.getLogger(__name__)

Send = Callable[[str, bytes], bytes]
"""Posts JSON to a route of the daemon. Raises ConnectionError if it should be tried again."""

_RETRY_SECONDS = 5


class Job:
    """The order of a batch is: rows to storage, summary to the daemon, then Spark's checkpoint. A batch that
    Spark runs again is skipped if the daemon has it, and otherwise replaces the rows of its earlier attempt.
    """

    def __init__(self, context: "SparkContext", settings: Settings, send: Send) -> None:
        assert settings.spark.folder
        self._context, self._send, self._own = context, send, for_executors(settings)
        self._folder = settings.spark.folder.absolute()
        self.checkpoint = self._folder / "checkpoint"
        self._name, self._id_key, self._shards = _identity(self._folder, settings.spark.shards)
        self._delivered = max((int(path.name) for path in self.checkpoint.glob("commits/[0-9]*")), default=-1)
        self._lock = threading.Lock()
        self.read_through: float | None = None
        self.answered_through: float | None = None
        """The `read_through` at which the daemon last had no question left."""

    def take(self, read: Callable[[TaskPlan], "RDD[ShuffleRecord]"], batch: int) -> None:
        with self._lock:
            briefing = self._sync()
            if briefing.batch == batch:
                return
            if briefing.batch != batch - 1:
                raise UsageError(f"the checkpoint in {self._folder} is not the one that filled its rows")
            began, plan, folder = time.monotonic(), self._plan(briefing), self._folder
            summary, parcels = shuffle(read, plan)

            def add(shard: int, parcels: Iterable[ShuffleRecord]) -> QueryResult:
                Shard(folder, shard, plan).add(parcels)
                return {}

            on_shards(parcels, plan, add)
            self._sync(BatchCommit(batch=batch, summary=summary))
            events = sum(total for _, fate, _, total in summary.counts if fate == "accepted")
            log.info("Batch %d took %d events in %.1f s", batch, events, time.monotonic() - began)

    def keep_up(self) -> None:
        """Ticks fall due with wall time too, so the daemon may have questions while no record comes."""
        with self._lock:
            self._sync()

    def _sync(self, delivery: BatchCommit | None = None) -> LedgerState:
        """Call until no question is left. `read_through` stands still, so that none changes meanwhile."""
        through = self.read_through
        call = functools.partial(JobRequest, job=self._name, read_through=through)
        briefing = self._call(call(delivered=self._delivered, delivery=delivery))
        while question := briefing.question:
            answer = dict(self._answer(question, self._plan(briefing)))
            reply = QueryResponse(question=question, rules=briefing.rules, answer=answer)
            briefing = self._call(call(delivered=self._delivered, reply=reply))
        self.answered_through = through
        return briefing

    def _call(self, call: JobRequest) -> LedgerState:
        send = functools.partial(self._send, "/v1/spark", call.model_dump_json().encode())
        answer = retry_until_available(send, (ConnectionError,), _wait_for_daemon)
        briefing = LedgerState.model_validate_json(answer)
        self._delivered = briefing.batch
        return briefing

    def _plan(self, briefing: LedgerState) -> TaskPlan:
        """The daemon's settings rule the rows. The job's own say only how to read the topics."""
        reading = {"input": self._own.input, "kafka": self._own.kafka}
        settings = Settings.model_validate_json(briefing.rules).model_copy(update=reading)
        return TaskPlan(settings, briefing, self._shards, self._id_key, time.time())

    def _answer(self, question: ShardQuery, plan: TaskPlan) -> QueryResult:
        folder = self._folder
        shards: RDD[ShuffleRecord] = self._context.parallelize([], self._shards)
        answer = on_shards(shards, plan, lambda shard, _: Shard(folder, shard, plan).answer(question))
        return (
            counted(count_in(answer) - question.unmatched) if isinstance(question, DeleteExpired) else answer
        )


def _wait_for_daemon(error: Exception) -> None:
    log.warning("Waiting for the daemon: %s", error)
    time.sleep(_RETRY_SECONDS)


def _identity(folder: Path, shards: int) -> tuple[str, str, int]:
    """The job's name, the key that hashes its ids, and its number of shards, all made at its first start."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = folder / "job.json"
    if not file.exists():
        draft = folder / "job.draft"
        draft.touch(mode=0o600)
        made = {"name": secrets.token_hex(8), "id_key": secrets.token_hex(16), "shards": shards}
        draft.write_text(json.dumps(made))
        flush(draft)
        draft.rename(file)
        flush(folder)
    found = json.loads(file.read_text())
    if found["shards"] != shards:
        raise UsageError(f"{folder} holds {found['shards']} shards: set spark.shards = {found['shards']}")
    return found["name"], found["id_key"], shards
