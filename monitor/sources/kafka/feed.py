"""Moving events from Kafka into the store. One thread polls, one decodes and one stores."""

import logging
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from monitor.config.settings import Settings
from monitor.errors import StoreError
from monitor.events import Batch, FeedStatus, Position
from monitor.sources.kafka.clients.connect import connector
from monitor.sources.kafka.decoding import TopicDecoders
from monitor.sources.kafka.poller import ROUND_SECONDS, Poller, PollResult
from monitor.sources.messages.decoder import Unavailable
from monitor.util.retry import retry_until_available

log = logging.getLogger(__name__)

In = TypeVar("In")
Out = TypeVar("Out")


class KafkaFeed:
    """Reads on from `positions`. `store` must commit its batches, positions included, in one transaction."""

    def __init__(
        self, settings: Settings, positions: Sequence[Position], store: Callable[[Sequence[Batch]], object]
    ) -> None:
        self._store = store
        self._decoders = TopicDecoders(settings)
        self._reader = Poller(settings.kafka, connector(settings.kafka, self._decoders.detailed), positions)
        self._waiting_for: dict[str, str | None] = {"the store": None, "the schema registry": None}
        self._read_through: float | None = None

    @property
    def status(self) -> FeedStatus:
        """How far the feed has got, and what it is waiting for. Any thread may read it."""
        read_through, watermarks = self._read_through, self._reader.watermarks
        return FeedStatus(
            waiting_for=next(filter(None, self._waiting_for.values()), self._reader.waiting_for),
            lag=watermarks.lag(self._reader.stored.offsets(watermarks.latest.metadata)),
            read_through=read_through,
        )

    def catch_up(self, seconds: float, stop: threading.Event) -> bool:
        """Wait until all that the brokers now hold is stored. Says whether that took under `seconds`."""
        now, deadline = time.time(), time.monotonic() + seconds
        self._reader.poll_now.set()
        while (self._read_through or 0) < now:
            if time.monotonic() > deadline or stop.wait(0.02):
                return False
        return True

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set. Whatever is not stored by then is read again at the next start."""
        # Polling holds the GIL, and each return from DuckDB or Arrow would wait 5 ms to get it back.
        switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(switch_interval, 0.0005))
        self._reader.start()
        try:
            with suppress(InterruptedError), ThreadPoolExecutor(1, "kafka-writer") as writer:
                kept = writer.submit(lambda: None)
                while not stop.is_set():
                    polled = self._next()
                    batches = self._when_available("the schema registry", stop, self._batches, polled)
                    kept.result()
                    kept = writer.submit(self._keep, batches, polled.read_through, stop)
                kept.result()
        finally:
            sys.setswitchinterval(switch_interval)
            self._reader.close()

    def _next(self) -> PollResult:
        """The poller's next result, or an empty one if none comes soon. Raises what ended the poller."""
        if self._reader.failure:
            raise self._reader.failure
        try:
            return self._reader.results.get(timeout=ROUND_SECONDS / 4)
        except queue.Empty:
            return PollResult()

    def _keep(self, batches: Sequence[Batch], read_through: float | None, stop: threading.Event) -> None:
        """Store one round's batches, and then record how far the feed has got."""
        if batches:
            self._when_available("the store", stop, self._store, batches)
            self._reader.stored.move(batches[-1].positions)
        self._read_through = read_through or self._read_through

    def _when_available(self, part: str, stop: threading.Event, work: Callable[[In], Out], given: In) -> Out:
        """Call `work` until `part` is available. Raises InterruptedError if `stop` is set meanwhile."""

        def wait(error: Exception) -> None:
            if self._waiting_for[part] is None:
                log.error("Waiting for %s: %s", part, error)
            self._waiting_for[part] = f"{part}: {error}"
            if stop.wait(ROUND_SECONDS):
                raise InterruptedError from None

        result = retry_until_available(lambda: work(given), (StoreError, Unavailable), wait)
        self._waiting_for[part] = None
        return result

    def _batches(self, polled: PollResult) -> list[Batch]:
        """A batch for each topic. The last carries the round's positions and its count of lost records."""
        if not (polled.records or polled.positions or polled.lost):
            return []
        now = time.time()
        batches = [self._decoders.decode(topic, records, now) for topic, records in polled.records.items()]
        last = batches.pop() if batches else Batch()
        return [*batches, replace(last, positions=polled.positions, lost=polled.lost)]
