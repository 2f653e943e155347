"""Structured Streaming from Kafka into the job, and the thread that reports how far it has read."""

import contextlib
import functools
import json
import logging
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import SecretStr

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.events import Batch
from monitor.sources.kafka.clients.base import BrokerError, Client, Offsets, Records
from monitor.sources.kafka.clients.connect import connector
from monitor.sources.kafka.clients.options import brokers, security_protocol
from monitor.sources.kafka.decoding import TopicDecoders
from monitor.sources.kafka.watermarks import Watermarks
from monitor.sources.messages.decoder import Unavailable
from monitor.spark.live.driver import Job, Send
from monitor.spark.protocol import JobStatus
from monitor.spark.tasks import ShuffleRecord, TaskPlan, ingest_task
from monitor.util.retry import retry_until_available

if TYPE_CHECKING:
    from pyspark import RDD
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.streaming.query import StreamingQuery

log = logging.getLogger(__name__)

_ROUND_SECONDS = 2
_FIXED_OPTIONS = {"kafka.isolation.level": "read_committed", "kafka.allow.auto.create.topics": "false"}


def stream(spark: "SparkSession", settings: Settings, send: Send) -> None:
    """Work until Spark gives up. The process may be ended at any moment."""
    stop = threading.Event()
    job = Job(spark.sparkContext, settings, send)
    watcher = _OffsetWatcher(settings, job, send)
    job.keep_up()
    watching = threading.Thread(target=watcher.run, args=[stop], name="watch", daemon=True)
    watching.start()
    while watching.is_alive() and not watcher.has_topics:
        time.sleep(0.2)
    errors: list[UsageError] = []

    def take_batch(records: "DataFrame", batch: int) -> None:
        try:
            job.take(functools.partial(_read, records), batch)
        except UsageError as error:
            errors.append(error)
            raise

    watcher.query = query = (
        _source(spark, settings)
        .writeStream.foreachBatch(take_batch)
        .option("checkpointLocation", f"file://{job.checkpoint}")
        .trigger(processingTime=f"{settings.spark.interval.total_seconds() * 1000:.0f} milliseconds")
        .start()
    )
    try:
        while not query.awaitTermination(_ROUND_SECONDS):
            if not watching.is_alive():
                raise ConnectionError("the watch on the topics has died, as the log tells")
            job.keep_up()
    finally:
        stop.set()
        if errors:  # Spark would bury the message in a trace
            raise errors[0]


def _source(spark: "SparkSession", settings: Settings) -> "DataFrame":
    kafka, detailed = settings.kafka, bool(TopicDecoders(settings).detailed)
    chosen = {
        key: value.get_secret_value() if isinstance(value, SecretStr) else value
        for key, value in settings.spark.options.items()
    }
    options = {
        "startingOffsets": "earliest",
        "maxRecordsPerPartition": 2_000_000,
        "kafka.security.protocol": security_protocol(kafka),
        **chosen,
        **_FIXED_OPTIONS,
        "kafka.bootstrap.servers": brokers(kafka),
        "subscribe": ",".join(topic.name for topic in kafka.topics),
        "maxOffsetsPerTrigger": settings.spark.batch_records,
        "includeHeaders": detailed,
    }
    details = ["key", "headers", "unix_millis(timestamp) AS timestamp"] * detailed
    records = spark.readStream.format("kafka").options(**options).load()
    return records.selectExpr("topic", "partition", "offset", "value", *details)


def _read(records: "DataFrame", plan: TaskPlan) -> "RDD[ShuffleRecord]":
    shuffled = records.mapInArrow(functools.partial(_shuffle_records, plan), "shard int, payload binary")
    return shuffled.rdd.map(lambda row: (row[0], bytes(row[1])))


def _shuffle_records(plan: TaskPlan, polled: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    from pyspark import TaskContext

    task = TaskContext.get()
    assert task
    for shard, payload in ingest_task(plan, task.partitionId(), _decoded(plan, polled)):
        yield pa.record_batch({"shard": pa.array([shard], pa.int32()), "payload": [payload]})


def _decoded(plan: TaskPlan, polled: Iterable[pa.RecordBatch]) -> Iterator[Batch]:
    decoders = TopicDecoders(plan.settings)
    for mixed in polled:
        for topic in pc.unique(mixed["topic"]).to_pylist():
            some = mixed.filter(pc.equal(mixed["topic"], topic))
            records = Records(
                [some["value"]], *(some[name].to_numpy().tolist() for name in ("partition", "offset"))
            )
            if topic in decoders.detailed:
                records.keys, records.timestamps = some["key"].to_pylist(), some["timestamp"].to_pylist()
                records.headers = [
                    [(each["key"], each["value"]) for each in headers or ()]
                    for headers in some["headers"].to_pylist()
                ]
            yield retry_until_available(
                functools.partial(decoders.decode, topic, records, plan.now),
                (Unavailable,),
                _wait_for_registry,
            )


def _wait_for_registry(error: Exception) -> None:
    log.warning("Waiting for the schema registry: %s", error)
    time.sleep(_ROUND_SECONDS)


class _OffsetWatcher:
    """Notes where the partitions end, and when Spark has passed those ends. Each round sends a heartbeat."""

    def __init__(self, settings: Settings, job: Job, send: Send) -> None:
        self._kafka, self._job, self._send = settings.kafka, job, send
        self._connect = connector(settings.kafka, ())
        self._watermarks = Watermarks([topic.name for topic in settings.kafka.topics])
        self._lag: list[tuple[str, int, int]] = []
        self._waiting_for: str | None = None
        self.has_topics = False
        self.query: StreamingQuery | None = None

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with contextlib.closing(self._connect()) as client:
                    while not stop.is_set():
                        if now := self._send_heartbeat():
                            self._check_offsets(client, now)
                        stop.wait(_ROUND_SECONDS)
            except BrokerError as error:
                self._wait_for(f"the broker at {self._kafka.brokers}: {error}")
                self._send_heartbeat()
                stop.wait(_ROUND_SECONDS)

    def _send_heartbeat(self) -> float | None:
        """Returns the daemon's wall time, so that the two machines' clocks need not agree."""
        status = JobStatus(
            waiting_for=self._waiting_for, lag=self._lag, read_through=self._job.synced_through
        )
        with contextlib.suppress(ConnectionError, UsageError):  # the job's own calls report these
            return float(self._send("/v1/spark/heartbeat", status.model_dump_json().encode()))
        return None

    def _check_offsets(self, client: Client, now: float) -> None:
        watermarks = self._watermarks
        watermarks.mark(client, now)
        stored = self._stored()
        self._job.read_through = watermarks.advance(stored) or self._job.read_through
        self._lag = [(*partition, records) for partition, records in watermarks.lag(stored).items()]
        self._wait_for(watermarks.waiting_for)
        self.has_topics = not watermarks.missing_topics

    def _stored(self) -> Offsets:
        """Spark reports a batch's progress once it has been committed."""
        progress = self.query and self.query.lastProgress
        sources = json.loads(progress.json)["sources"] if progress else []
        ends = sources[0]["endOffset"] or {} if sources else {}
        return {(topic, int(number)): end for topic in ends for number, end in ends[topic].items()}

    def _wait_for(self, what: str | None) -> None:
        if what and what != self._waiting_for:
            log.warning("Waiting for %s", what)
        self._waiting_for = what
