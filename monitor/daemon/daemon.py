"""The running monitor: events come in on some threads while one settles and assesses."""

import contextlib
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from monitor.assessment.assessor import Assessor, log_failure
from monitor.assessment.result import Assessment
from monitor.config import Settings
from monitor.daemon.rejection_log import RejectionLog
from monitor.daemon.runtime import Runtime
from monitor.errors import StoreError, UsageError
from monitor.events import Batch
from monitor.ledger.intake.intake import Receipt
from monitor.ledger.ledger import Ledger
from monitor.ledger.store.backup import SCRATCH_NAME
from monitor.spark.live.coordinator import SparkCoordinator
from monitor.spark.protocol import JobRequest, LedgerState

log = logging.getLogger(__name__)

_ASSESS_SECONDS = 4
_QUIET_SECONDS = 10


class Daemon:
    """Owns the threads, the lock on the summaries and the latest assessment. `clock` gives the wall time."""

    def __init__(
        self,
        settings: Settings,
        stop: threading.Event,
        *,
        simulated: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.stop, self._clock = stop, clock
        self.runtime = Runtime.open(settings, self.append, clock, simulated=simulated)
        self.scratch = settings.state / SCRATCH_NAME
        shutil.rmtree(self.scratch, ignore_errors=True)  # what a kill left behind
        self.scratch.mkdir()
        self._summaries_lock = threading.RLock()
        self._rejection_log = RejectionLog()
        self._appended_s: float | None = time.monotonic()
        self._assessment: Assessment | None = None
        self._assessed = threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def settings(self) -> Settings:
        """The settings that are in force."""
        return self.runtime.settings

    def start(self) -> None:
        """Start the assessment's thread and the feed's."""
        self.spawn("assessment", self._assess_forever)
        self.spawn(self.runtime.feed.name, lambda: self.runtime.feed.run(self.stop))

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
        """Stop the threads, wait for them, and close the store."""
        self.stop.set()
        for thread in self._threads:
            thread.join()
        with self._summaries_lock:
            self.runtime.close(self._clock())

    def dead_threads(self) -> list[str]:
        """The names of the threads that have ended. Before `stop`, any such is a failure."""
        return [thread.name for thread in self._threads if not thread.is_alive()]

    def assessment(self, wait_seconds: float = 0) -> Assessment | None:
        """The latest assessment, or None if the first is not ready within `wait_seconds`.

        An empty one never stands in for it, since that would resolve alerts.
        """
        self._assessed.wait(wait_seconds)
        return self._assessment

    def append(self, batches: Iterable[Batch]) -> Receipt:
        """Store all the batches or none, and log their rejections. Any thread may call it."""
        with self._rejection_log.storing():
            receipt = self.runtime.ledger.append(batches)
        self._appended_s = time.monotonic()
        self._rejection_log.log(receipt.rejections)
        return receipt

    def load(self, batches: Iterable[Batch]) -> Receipt:
        """Add history and assess it. No backlog follows it, so the ticks that it matures need not wait."""
        with self.working():
            self.runtime.ledger.advance(self.runtime.feed.read_through)
            receipt = self.append(batches)
            self.runtime.ledger.advance(self.runtime.feed.read_through, skip_pause=True)
            self._assess()
            while self.runtime.assessor.is_behind:
                self._assess()
            return receipt

    def receive(self, spark: SparkCoordinator, request: JobRequest) -> LedgerState:
        """Serve one request of the Spark job, between two assessments."""
        with self._summaries_lock, self._rejection_log.storing():
            assessed = self.runtime.assessor.assessed_versions()
            state, rejections = spark.receive(request, self.runtime.ledger, assessed)
        self._rejection_log.log(rejections)
        return state

    @contextlib.contextmanager
    def working(self) -> Iterator[tuple[Ledger, Assessor]]:
        """Sole use of the summaries, between two assessments."""
        with self._summaries_lock:
            yield self.runtime.ledger, self.runtime.assessor

    def _new_assessment(self) -> Assessment:
        return self.runtime.assessor.assess(
            self._clock(),
            self.runtime.feed.status(),
            refusing_seconds=self._rejection_log.failing_seconds,
            seconds=_ASSESS_SECONDS,
            progress=self._check_stop,
        )

    def _assess(self) -> None:
        self._assessment = self._new_assessment()
        self._assessed.set()
        self.runtime.assessor.save(self._clock())

    def _assess_forever(self) -> None:
        failing = False
        with contextlib.suppress(InterruptedError):
            while not self.stop.is_set():
                with self._summaries_lock:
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
        feed, ledger = self.runtime.feed, self.runtime.ledger
        feed.settle(ledger, self.stop, self._check_stop)
        self._assess()
        feed.expire(ledger, self.runtime.assessor.assessed_versions())
        if self._appended_s and time.monotonic() - self._appended_s > _QUIET_SECONDS:
            self._appended_s = None
            self.runtime.ledger.release_memory()

    def _recover(self) -> None:
        """Show the pipeline's alerts meanwhile. The models' figures are stale, so the date stays."""
        with contextlib.suppress(UsageError, StoreError):
            self.runtime.ledger.reopen()
            if stale := self._assessment:
                fresh = self._new_assessment()
                self._assessment = fresh.model_copy(update={"assessed_at": stale.assessed_at})

    def _rest(self) -> None:
        """Pause between assessments, and for longer while a backlog needs the processor."""
        is_behind = self.runtime.assessor.is_behind
        self.stop.wait(0.01 if is_behind else self.settings.assess_every.total_seconds())
        self.runtime.feed.yield_to_backlog(self.stop)

    def _check_stop(self, share: float) -> None:
        if self.stop.is_set():
            raise InterruptedError
