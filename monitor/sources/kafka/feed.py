"""From the topics into the store: one thread polls while another decodes and stores."""

import logging
import queue
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from monitor.config.settings import Settings
from monitor.errors import StoreError
from monitor.events import Batch, FeedStatus, Position
from monitor.sources.decode import Unavailable
from monitor.sources.kafka.connection import connector
from monitor.sources.kafka.decoding import TopicDecoders
from monitor.sources.kafka.reader import ROUND_SECONDS, Parcel, Reader

log = logging.getLogger(__name__)


class KafkaFeed:
    """Reads on from `positions`. `store` must commit its batches, positions included, in one transaction."""

    def __init__(
        self, settings: Settings, positions: Sequence[Position], store: Callable[[Sequence[Batch]], None]
    ) -> None:
        self._store = store
        self._decoders = TopicDecoders(settings)
        self._reader = Reader(settings.kafka, connector(settings.kafka, self._decoders.detailed), positions)
        self._waiting_for: str | None = None
        self._read_through: float | None = None

    @property
    def status(self) -> FeedStatus:
        read_through, survey = self._read_through, self._reader.survey
        stored = self._reader.stored.offsets(survey.layouts)
        return FeedStatus(
            waiting_for=self._waiting_for or self._reader.waiting_for,
            lag={key: max(0, end - stored[key]) for key, end in survey.ends.items() if key in stored},
            read_through=read_through,
        )

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set. Whatever is not stored by then is read again at the next start."""
        # Polling holds the GIL, and each return from DuckDB or Arrow would wait 5 ms to get it back.
        switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(min(switch_interval, 0.0005))
        self._reader.start()
        try:
            while not stop.is_set():
                if self._reader.failure:
                    raise self._reader.failure
                with suppress(queue.Empty):
                    self._keep(self._reader.parcels.get(timeout=ROUND_SECONDS / 4), stop)
        finally:
            sys.setswitchinterval(switch_interval)
            self._reader.finish.set()
            self._reader.join(1.5 * ROUND_SECONDS)

    def _keep(self, parcel: Parcel, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if parcel.records or parcel.positions or parcel.lost:
                    self._store(self._batches(parcel))
            except (StoreError, Unavailable) as error:
                waiting_for = (
                    f"the {'store' if isinstance(error, StoreError) else 'schema registry'}: {error}"
                )
                if self._waiting_for is None:
                    log.error("Waiting for %s", waiting_for)
                self._waiting_for = waiting_for
                stop.wait(ROUND_SECONDS)
            else:
                self._reader.stored.move(parcel.positions)
                self._read_through = parcel.read_through or self._read_through
                self._waiting_for = None
                return

    def _batches(self, parcel: Parcel) -> list[Batch]:
        now = time.time()
        batches = [self._decoders.decode(topic, records, now) for topic, records in parcel.records.items()]
        last = batches.pop() if batches else Batch()
        return [*batches, replace(last, positions=parcel.positions, lost=parcel.lost)]
