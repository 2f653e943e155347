"""Where a daemon's events come from: posts alone, Kafka topics or a Spark job, behind one interface."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from monitor.config import Settings
from monitor.events import Batch, FeedStatus
from monitor.ledger.ledger import Ledger
from monitor.ledger.records import Version
from monitor.ledger.settling.queries.row_store import RowStore
from monitor.sources.kafka.feed import KafkaFeed
from monitor.spark.live.coordinator import SparkCoordinator

Append = Callable[[Iterable[Batch]], object]
"""Stores batches of events in one transaction."""
Progress = Callable[[float], None]
"""Takes the share of some work that is done, and may raise to cut it short."""

_BACKLOG_RECORDS, _BACKLOG_SECONDS = 10_000, 6
_CATCH_UP_SECONDS = 0.25


class Feed:
    """The interface of a feed. This base class serves events that are posted, which need no reading."""

    name = "feed"
    """The name of its thread."""

    def __init__(self) -> None:
        self.row_store = RowStore()

    def connect(self, ledger: Ledger, append: Append) -> None:
        """Get ready to read on from where the ledger stands. Faulty settings are refused here."""

    def run(self, stop: threading.Event) -> None:
        """Read events until `stop` is set."""
        stop.wait()

    def status(self) -> FeedStatus | None:
        """How far it has read, and what it waits for. None if it has nothing to read."""
        return None

    def read_through(self, now: float) -> float:
        """The wall time, in seconds, by which everything that was sent has been stored."""
        status = self.status()
        return now if status is None else status.read_through or -math.inf

    def settle(self, ledger: Ledger, stop: threading.Event, progress: Progress) -> None:
        """Settle the ticks that are due and have been read."""
        ledger.advance(self.read_through, progress=progress)

    def expire(self, ledger: Ledger, assessed: Sequence[Version]) -> None:
        """Delete expired rows, if it is time to."""
        if ledger.is_sweep_due():
            ledger.expire(assessed)

    def yield_to_backlog(self, stop: threading.Event) -> None:
        """Wait a while if a backlog needs the processor."""


class KafkaTopics(Feed):
    """The daemon reads the topics itself, and takes posts too."""

    name = "Kafka"

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings, self._has_died = settings, False

    def connect(self, ledger: Ledger, append: Append) -> None:
        """Make the reader, which goes on from the offsets in the store."""
        self._topics = KafkaFeed(self._settings, ledger.positions(), append)

    def run(self, stop: threading.Event) -> None:
        """Poll, decode and store until `stop` is set."""
        try:
            self._topics.run(stop)
        finally:
            self._has_died = not stop.is_set()

    def status(self) -> FeedStatus:
        """The reader's status, or that a restart is needed if its thread has died."""
        status = self._topics.status
        return replace(status, waiting_for="a restart: the Kafka thread died") if self._has_died else status

    def settle(self, ledger: Ledger, stop: threading.Event, progress: Progress) -> None:
        """Ticks that have just fallen due wait for the brokers to be read. Asking now saves them a round."""
        is_waiting = ledger.advance(self.read_through, progress=progress)
        if is_waiting and self._topics.catch_up(_CATCH_UP_SECONDS, stop):
            ledger.advance(self.read_through, progress=progress)

    def yield_to_backlog(self, stop: threading.Event) -> None:
        """Wait a few seconds, or until the topics have been read."""
        if sum(self.status().lag.values()) > _BACKLOG_RECORDS:
            self._topics.catch_up(_BACKLOG_SECONDS, stop)


class SparkJob(Feed):
    """A Spark job holds the rows, and calls the daemon."""

    def __init__(self, settings: Settings) -> None:
        self.row_store = self.coordinator = SparkCoordinator(settings)

    def status(self) -> FeedStatus:
        """The status in the job's last heartbeat."""
        return self.coordinator.status

    def settle(self, ledger: Ledger, stop: threading.Event, progress: Progress) -> None:
        """Nothing: ticks settle during the job's requests, when it can run queries on the rows."""

    def expire(self, ledger: Ledger, assessed: Sequence[Version]) -> None:
        """Nothing: rows expire during the job's requests, and so never while it takes a batch."""


def feed_for(settings: Settings) -> Feed:
    """The feed that the settings call for."""
    if settings.spark.folder:
        return SparkJob(settings)
    return KafkaTopics(settings) if settings.kafka.brokers else Feed()
