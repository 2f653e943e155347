"""The running monitor: events come in on some threads while one settles and assesses."""

import contextlib
import logging
import math
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from monitor.assessment.assessor import Assessor, log_failure
from monitor.assessment.result import Assessment
from monitor.config import Settings
from monitor.daemon.rejection_log import RejectionLog
from monitor.errors import StoreError, UsageError
from monitor.events import Batch, FeedStatus
from monitor.ledger.intake.intake import Receipt
from monitor.ledger.ledger import Ledger
from monitor.ledger.store.backup import SCRATCH_NAME
from monitor.sources.kafka.feed import KafkaFeed
from monitor.spark.live.coordinator import SparkCoordinator
from monitor.spark.protocol import JobRequest, LedgerState

log = logging.getLogger(__name__)

_SWEEP_SECONDS = 3600
_ASSESS_SECONDS = 4
_QUIET_SECONDS = 10
_BACKLOG_RECORDS, _BACKLOG_SECONDS = 10_000, 6
_CATCH_UP_SECONDS = 0.25


class Daemon:
    def __init__(self, settings: Settings, stop: threading.Event, *, simulated: bool = False) -> None:
        self.settings = settings
        self.stop = stop
        self.spark = SparkCoordinator(settings) if settings.spark.folder else None
        self._ledger = Ledger(settings.state, settings, rows=self.spark)
        self.scratch = settings.state / SCRATCH_NAME
        shutil.rmtree(self.scratch, ignore_errors=True)  # what a kill left behind
        self.scratch.mkdir()
        self._assessor = Assessor(self._ledger, settings, live=True, simulated=simulated)
        self._working = threading.RLock()
        self._rejection_log = RejectionLog()
        self._appended_at: float | None = time.monotonic()
        self._swept_at = time.monotonic()
        self._assessment: Assessment | None = None
        self._assessed = threading.Event()
        self._threads: list[threading.Thread] = []
        reads_kafka = settings.kafka.brokers and not self.spark
        self._feed = KafkaFeed(settings, self._ledger.positions(), self.append) if reads_kafka else None

    def start(self) -> None:
        self.spawn("assessment", self._assess_forever)
        if feed := self._feed:
            self.spawn("Kafka", lambda: feed.run(self.stop))

    def spawn(self, name: str, work: Callable[[], None]) -> None:
        """Run work that should last until `stop`. If it ends sooner, the health probe fails."""

        def guarded() -> None:
            try:
                work()
            except Exception as error:
                log_failure(f"The {name} thread died", error)

        self._threads.append(threading.Thread(target=guarded, name=name, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        self.stop.set()
        for thread in self._threads:
            thread.join()
        with self._working:
            with contextlib.suppress(StoreError):
                self._assessor.save(time.time(), caches=True)
            self._ledger.close()

    def dead_threads(self) -> list[str]:
        return [thread.name for thread in self._threads if not thread.is_alive()]

    def assessment(self, patience: float = 0) -> Assessment | None:
        """The latest snapshot. Just after a start there is none, since an empty one would resolve alerts."""
        self._assessed.wait(patience)
        return self._assessment

    def append(self, batches: Iterable[Batch]) -> Receipt:
        with self._rejection_log.storing():
            receipt = self._ledger.append(batches)
        self._appended_at = time.monotonic()
        self._rejection_log.log(receipt.rejections)
        return receipt

    def load(self, batches: Iterable[Batch]) -> Receipt:
        """Add history. It is whole, so the ticks that it matures need not wait for a backlog."""
        with self.working():
            self._ledger.advance(self._read_through)
            receipt = self.append(batches)
            self._ledger.advance(self._read_through, whole=True)
            self._assess()
            while self._assessor.is_behind:
                self._assess()
            return receipt

    def receive(self, spark: SparkCoordinator, call: JobRequest) -> LedgerState:
        with self._working, self._rejection_log.storing():
            briefing, rejections = spark.receive(call, self._ledger, self._assessor.assessed_versions())
        self._rejection_log.log(rejections)
        return briefing

    @contextlib.contextmanager
    def working(self) -> Iterator[tuple[Ledger, Assessor]]:
        """Sole use of the summaries, between two assessments."""
        with self._working:
            yield self._ledger, self._assessor

    def _feed_status(self) -> FeedStatus | None:
        if self.spark:
            return self.spark.status
        if self._feed and "Kafka" in self.dead_threads():
            return FeedStatus(waiting_for="a restart: the Kafka thread died")
        return self._feed.status if self._feed else None

    def _read_through(self, now: float) -> float:
        feed = self._feed or self.spark
        return (feed.status.read_through or -math.inf) if feed else now

    def _advance(self) -> None:
        """Ticks that have just fallen due wait for the brokers to be read. Asking now saves them a round."""
        waiting = self._ledger.advance(self._read_through, progress=self._check_stop)
        if waiting and self._feed and self._feed.catch_up(_CATCH_UP_SECONDS, self.stop):
            self._ledger.advance(self._read_through, progress=self._check_stop)

    def _look(self) -> Assessment:
        return self._assessor.assess(
            time.time(),
            self._feed_status(),
            refusing_seconds=self._rejection_log.seconds,
            seconds=_ASSESS_SECONDS,
            progress=self._check_stop,
        )

    def _assess(self) -> None:
        self._assessment = self._look()
        self._assessed.set()
        self._assessor.save(time.time())

    def _assess_forever(self) -> None:
        failing = False
        with contextlib.suppress(InterruptedError):
            while not self.stop.is_set():
                with self._working:
                    try:
                        self._work()
                        failing = False
                    except StoreError as error:
                        if not failing:
                            log.error("Cannot settle or assess until the store recovers: %s", error)
                        failing = True
                        self._recover()
                self._rest()

    def _work(self) -> None:
        if not self._assessed.is_set():
            self._assess()
        if not self.spark:  # whose calls do this, and expire rows
            self._advance()
        self._assess()
        sweep_every = min(_SWEEP_SECONDS, self.settings.retention.total_seconds() / 4)
        if not self.spark and time.monotonic() - self._swept_at >= sweep_every:
            self._ledger.expire(self._assessor.assessed_versions())
            self._swept_at = time.monotonic()
        if self._appended_at and time.monotonic() - self._appended_at > _QUIET_SECONDS:
            self._appended_at = None
            self._ledger.release_memory()

    def _recover(self) -> None:
        """Show the pipeline's alerts meanwhile. The models' figures are stale, so the date stays."""
        with contextlib.suppress(UsageError, StoreError):
            self._ledger.reopen()
            if stale := self._assessment:
                self._assessment = self._look().model_copy(update={"assessed_at": stale.assessed_at})

    def _rest(self) -> None:
        """Pause between assessments, and for longer while a backlog needs the processor."""
        self.stop.wait(0.01 if self._assessor.is_behind else self.settings.assess_every.total_seconds())
        if self._feed and sum(self._feed.status.lag.values()) > _BACKLOG_RECORDS:
            self._feed.catch_up(_BACKLOG_SECONDS, self.stop)

    def _check_stop(self, share: float) -> None:
        if self.stop.is_set():
            raise InterruptedError
