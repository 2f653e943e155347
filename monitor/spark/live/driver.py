"""The live job's driver: it takes micro-batches, commits their summaries and runs the daemon's queries."""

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
from monitor.ledger.settling.queries.delete import DeleteExpired
from monitor.ledger.settling.queries.results import QueryResult, row_count, row_count_of
from monitor.ledger.settling.queries.row_store import ShardQuery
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
    """Keeps the rows on shared storage and the daemon's ledger in step.

    A batch goes in this order: its rows to storage, its summary to the daemon, then Spark's checkpoint. A
    batch that Spark runs again is skipped if the daemon has it, and otherwise replaces the rows of its
    earlier attempt.
    """

    def __init__(self, context: "SparkContext", settings: Settings, send: Send) -> None:
        assert settings.spark.folder
        self._context, self._send, self._own = context, send, for_executors(settings)
        self._folder = settings.spark.folder.absolute()
        self.checkpoint = self._folder / "checkpoint"
        self._name, self._id_key, self._shards = _identity(self._folder, settings.spark.shards)
        self._committed = max((int(path.name) for path in self.checkpoint.glob("commits/[0-9]*")), default=-1)
        self._lock = threading.Lock()
        self.read_through: float | None = None
        self.synced_through: float | None = None
        """The `read_through` at which the daemon last had no query left."""

    def take(self, read: Callable[[TaskPlan], "RDD[ShuffleRecord]"], batch: int) -> None:
        """Store the micro-batch with this number, whose events `read` gives, unless the daemon has it
        already.
        """
        with self._lock:
            state = self._sync()
            if state.batch == batch:
                return
            if state.batch != batch - 1:
                raise UsageError(f"the checkpoint in {self._folder} is not the one that filled its rows")
            began, plan, folder = time.monotonic(), self._plan(state), self._folder
            summary, shuffled = shuffle(read, plan)

            def add(shard: int, shuffled: Iterable[ShuffleRecord]) -> QueryResult:
                Shard(folder, shard, plan).add(shuffled)
                return {}

            on_shards(shuffled, plan, add)
            self._sync(BatchCommit(batch=batch, summary=summary))
            events = sum(total for _, fate, _, total in summary.counts if fate == "accepted")
            log.info("Batch %d took %d events in %.1f s", batch, events, time.monotonic() - began)

    def keep_up(self) -> None:
        """Run the daemon's queries.

        Ticks fall due with wall time too, so it may have some while no record comes.
        """
        with self._lock:
            self._sync()

    def _sync(self, commit: BatchCommit | None = None) -> LedgerState:
        """Send requests until no query is left.

        `read_through` stands still, so that none changes meanwhile.
        """
        through = self.read_through
        make_request = functools.partial(JobRequest, job=self._name, read_through=through)
        state = self._request(make_request(committed=self._committed, commit=commit))
        while query := state.query:
            result = dict(self._execute(query, self._plan(state)))
            response = QueryResponse(query=query, row_settings=state.row_settings, result=result)
            state = self._request(make_request(committed=self._committed, response=response))
        self.synced_through = through
        return state

    def _request(self, request: JobRequest) -> LedgerState:
        send = functools.partial(self._send, "/v1/spark", request.model_dump_json().encode())
        body = retry_until_available(send, (ConnectionError,), _wait_for_daemon)
        state = LedgerState.model_validate_json(body)
        self._committed = state.batch
        return state

    def _plan(self, state: LedgerState) -> TaskPlan:
        """The daemon's settings decide what is done with rows. The job's own say only how to read topics."""
        reading = {"input": self._own.input, "kafka": self._own.kafka}
        settings = Settings.model_validate_json(state.row_settings).model_copy(update=reading)
        return TaskPlan(settings, state, self._shards, self._id_key, time.time())

    def _execute(self, query: ShardQuery, plan: TaskPlan) -> QueryResult:
        folder = self._folder
        shards: RDD[ShuffleRecord] = self._context.parallelize([], self._shards)
        result = on_shards(shards, plan, lambda shard, _: Shard(folder, shard, plan).execute(query))
        if isinstance(query, DeleteExpired):  # shards count from the start, and the ledger wants the increase
            return row_count(row_count_of(result) - query.unmatched)
        return result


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
