"""The ledger: events in, settled summaries out."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from monitor.config import Settings
from monitor.errors import StoreError, UsageError
from monitor.events import Batch, Position
from monitor.ledger import expiry
from monitor.ledger.input_expiry import expire_inputs
from monitor.ledger.intake.intake import Intake, Receipt, add_counts, note_sample_rate
from monitor.ledger.intake.reservoirs import FROZEN
from monitor.ledger.intake.scrub import scrub
from monitor.ledger.notes import Draft, OperatorNote, add_note
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import OutcomeDays, Version
from monitor.ledger.series import SeriesKey
from monitor.ledger.settling.clocks import Clocks
from monitor.ledger.settling.follower import Follower
from monitor.ledger.settling.queries.delete import DeleteExpired
from monitor.ledger.settling.queries.results import row_count_of
from monitor.ledger.settling.queries.row_store import RowStore
from monitor.ledger.settling.scheduler import Scheduler
from monitor.ledger.settling.shorter_ticks import shorten_ticks
from monitor.ledger.store import rewrite
from monitor.ledger.store.backup import copy_store
from monitor.ledger.store.session import Session, open_store
from monitor.ledger.summary_tables import create_summary_tables
from monitor.ledger.upgrade import hide_old_text
from monitor.util.process import release_unused

log = logging.getLogger(__name__)


class _Settling(NamedTuple):
    clocks: Clocks
    scheduler: Scheduler
    follower: Follower


class Ledger:
    """Stores events, settles their ticks and expires their rows. `reader` reads the summaries.

    Any thread may `append`. Everything else belongs to one thread at a time, and runs beside it. `clock`
    gives the wall time in seconds, and `rows` says where the single rows lie.
    """

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        *,
        durable: bool = True,
        clock: Callable[[], float] = time.time,
        rows: RowStore | None = None,
    ) -> None:
        self._row_store = rows or RowStore()
        self._sweep: DeleteExpired | None = None
        self._settings = settings
        self._folder = folder
        self._clock = clock
        self._opened_s = clock()
        self._session = open_store(folder, settings, durable=durable)
        self._intake_session = self._session.cursor()
        self._intake_lock = threading.RLock()
        self._intake: Intake | None = None
        self._cached_state: _Settling | None = None
        self._versions: list[Version] | None = None
        self._scrubbed: dict[int, tuple[int, bool]] = {}
        self.reader = SummaryReader(self._session, settings)
        try:
            self._check_row_store()
            create_summary_tables(self._session)
            if self._row_store.in_store:
                shorten_ticks(self._session, settings)
            hide_old_text(self._session, settings)
            self._rewrite()
            with self._settling_state() as (clocks, _, _), self._session.transaction():
                note_sample_rate(self._session, settings.sample, clock())
                clocks.adopt_settings(clock())
                clocks.save()
        except BaseException:
            self.close()
            raise

    def _check_row_store(self) -> None:
        filled_by_spark = bool(self._session.rows("FROM deliveries"))
        if self._session.value("FROM appended") and filled_by_spark == self._row_store.in_store:
            was, change = ("Spark", "set") if filled_by_spark else ("the daemon itself", "unset")
            raise UsageError(
                f"this store was filled by {was}: {change} spark.folder, or give another --state"
            )

    def close(self) -> None:
        """Close the store, once any `append` that is under way has ended."""
        with self._intake_lock:
            self._intake_session.close()
            self._session.close()

    def reopen(self) -> None:
        """Open the store anew, since after some failed writes DuckDB refuses all further work."""
        with self._intake_lock:
            self.close()
            self._intake = self._cached_state = None
            self._session.replace_connection(open_store(self._folder, self._settings))
            self._intake_session.replace_connection(self._session.cursor())

    def _rewrite(self) -> None:
        """Write the file anew if text has been deleted from it. That takes room for a copy."""
        with self._intake_lock:
            if rewrite.needs_rewrite(self._session):
                try:
                    rewrite.replace_with_copy(self._session, self._folder)
                except (StoreError, OSError) as error:
                    log.error("Deleted text stays in the store's file until it can be copied: %s", error)
                    return
                try:
                    self.reopen()
                except UsageError as error:  # as when a backup took the lock meanwhile
                    raise StoreError(str(error)) from None
                rewrite.finish_rewrite(self._session, self._folder)

    def release_memory(self) -> None:
        """Give the store's cache back to the system, which DuckDB does only to get under its limit."""
        with self._intake_lock:
            try:
                self._session.rows("CHECKPOINT")
                with contextlib.suppress(StoreError):  # it may not get so low
                    self._session.rows("SET memory_limit = '16MB'")
            finally:
                self._session.rows(f"SET memory_limit = '{self._settings.limits.store_memory_mb}MB'")
        release_unused()

    def append(self, batches: Iterable[Batch]) -> Receipt:
        """Store all the batches or none. When it returns, they are durable."""
        if not self._row_store.in_store:
            raise UsageError("this monitor takes its events from Spark alone; send them to its Kafka topics")
        with self._intake_lock:
            intake, self._intake = self._intake or Intake(self._intake_session, self._settings), None
            receipt = intake.append(batches, self._clock())
            self._intake = intake
            return receipt

    @contextlib.contextmanager
    def intake_transaction(self) -> Iterator[Session]:
        """A transaction in which to store, in place of `append`, the summary of rows that lie elsewhere."""
        with self._intake_lock, self._intake_session.transaction():
            yield self._intake_session

    def positions(self) -> list[Position]:
        """The Kafka offsets that were stored with the events. Empty if none came from Kafka."""
        with self._intake_lock:
            rows = self._intake_session.rows('SELECT topic, topic_id, "partition", "offset" FROM offsets')
        return [Position(*row) for row in rows]

    @contextlib.contextmanager
    def _settling_state(self) -> Iterator[_Settling]:
        """The clocks and what they drive. They cache tables, and so are thrown away if the work fails."""
        cached_state, self._cached_state = self._cached_state, None
        if cached_state is None:
            clocks = Clocks(self._session, self._settings, self._row_store)
            parts = self._session, self._settings, clocks, self._row_store
            cached_state = _Settling(clocks, Scheduler(*parts), Follower(*parts))
            self._versions = None
        yield cached_state
        self._cached_state = cached_state

    def advance(
        self,
        read_through: Callable[[float], float] = lambda now: now,
        *,
        skip_pause: bool = False,
        end_of_input: bool = False,
        progress: Callable[[float], None] = lambda share: None,
    ) -> bool:
        """Move the clocks by what has been appended, settle what has matured, and follow up the rest.

        `read_through` is given the wall time, and returns the latest wall time such that everything
        sent by then had been appended before this call. `skip_pause` says that no backlog follows what was
        just appended, and `end_of_input` that no more input will come at all.

        Says whether something that has fallen due still waits for `read_through`.
        """
        with self._settling_state() as (clocks, scheduler, follower):
            now = self._clock()
            read = read_through(now)
            head_start = self._settings.settle_pause.total_seconds() if skip_pause else 0
            scanned = self._scan(clocks, scheduler, now - head_start, end_of_input)
            if scanned and self._delete_expired(now):
                if scheduler.settle(now, read, progress):
                    self._versions = None
                follower.time_arrivals(now, read, is_history=skip_pause or end_of_input)
                follower.mark(now, skip_pause=skip_pause or end_of_input)
                if not scheduler.awaits_rows and follower.follow(now, read):
                    self._versions = None
            return scheduler.needs_reading > read

    def _scan(self, clocks: Clocks, scheduler: Scheduler, now: float, end_of_input: bool = False) -> bool:
        scanned = clocks.scanned
        with self._session.transaction():
            if done := clocks.scan(now):
                scheduler.mark(now, end_of_input)
            if clocks.save() or clocks.scanned != scanned:
                self._versions = None
        return done

    def versions(self) -> list[Version]:
        """Every version that `advance` has seen a prediction of, in order of model and version."""
        with self._settling_state() as (clocks, _, _):
            if self._versions is None:
                self._versions = self.reader.versions(clocks)
            return self._versions

    def outcome_days(self) -> OutcomeDays:
        """The outcomes by day, with those that join nothing. It is read again only after a follow-up."""
        with self._settling_state() as (_, _, follower):
            follower.outcome_days = follower.outcome_days or self.reader.outcome_days()
            return follower.outcome_days

    def retire(self, version: Version, retired: bool = True) -> None:
        """Retire a version as of its model's newest event, or undo that."""
        with self._settling_state() as (clocks, _, _), self._session.transaction():
            clocks.of[version.series].retired = version.newest_event if retired else None
            clocks.save()
            self._versions = None

    def note(self, draft: Draft) -> OperatorNote:
        """Keep an operator's note, and return it as it is stored. The same note twice is one note."""
        return add_note(self._session, self.versions(), draft, self._clock())

    def back_up(self, file: Path) -> None:
        """Write a checked copy of the store into a file."""
        copy_store(self._session, file)

    def is_sweep_due(self) -> bool:
        """Whether it is time to `expire`. After a start, the daemon's own backlog may first restate ticks."""
        every = min(self._row_store.sweep_seconds, self._settings.retention.total_seconds() / 4)
        now = self._clock()
        if self._row_store.in_store and now - self._opened_s < every:
            return False
        return bool(now - self._session.value("SELECT coalesce(max(swept_at), 0) FROM sweeps") >= every)

    def expire(self, assessed: Sequence[Version]) -> None:
        """Delete what `retention` lets go. Samples go only as far as `assessed` has seen them."""
        now = self._clock()
        cutoff = now - self._settings.retention.total_seconds()
        with self._intake_lock, self._settling_state() as (clocks, scheduler, _):
            if not self._scan(clocks, scheduler, now):
                return
            with self._session.transaction():
                sweep = expiry.plan_sweep(self._session, clocks, cutoff, now)
                expiry.expire_samples(self._session, self._settings, assessed, cutoff, now)
                expire_inputs(self._session, self._settings, assessed, sweep.seq)
            self._sweep = sweep
            self._delete_expired(now)
        for version in assessed:
            self._scrub(version)
        self._rewrite()
        self.release_memory()

    def _scrub(self, version: Version) -> None:
        """Judge a version's columns again, if it has new samples or its reference has been frozen."""
        is_frozen = bool(self._session.rows(f"SELECT 1 {FROZEN} LIMIT 1", series=version.series))
        if self._scrubbed.get(version.series) != (state := (version.sample_revision, is_frozen)):
            series = SeriesKey(version.series, version.model, version.version, version.tick)
            with self._intake_lock, self._session.transaction():
                self._intake = None  # it caches the names
                scrub(self._session, self._settings, series)
            self._scrubbed[version.series] = state

    def _delete_expired(self, now: float) -> bool:
        """Carry out the sweep that is planned, if any. Says whether that is done."""
        sweep, self._sweep = self._sweep, None  # one that fails is left to the next
        if sweep:
            with self._session.transaction():
                if (found := self._row_store.execute(sweep, self._session, self._settings)) is None:
                    self._sweep = sweep
                    return False
                add_counts(self._session, {("outcomes", "unmatched", ""): row_count_of(found)}, now)
        return True

    def drop_caches(self, keep_prefix: str) -> None:
        """Delete the cached results whose keys begin otherwise, as those of an earlier release do."""
        self._session.rows("DELETE FROM results WHERE NOT starts_with(stamp, $prefix)", prefix=keep_prefix)

    def save_results(
        self,
        results: Sequence[tuple[int, str, str | None, str]],
        alerts: Sequence[tuple[str | None, str | None, str]],
    ) -> None:
        """Store results (series, name, stamp, JSON), and log alerts (model, version, JSON)."""
        if not results and not alerts:
            return
        with self._session.transaction():
            if results:
                keys = [
                    {"series": series, "name": name, "is_archived": stamp is None}
                    for series, name, stamp, _ in results
                ]
                self._session.rows(
                    "DELETE FROM results WHERE (series, name, stamp IS NULL) IN (FROM keys)",
                    keys=pa.Table.from_pylist(keys),
                )
                self._session.insert("results", results)
            if alerts:
                first = self._session.value("SELECT coalesce(max(entry) + 1, 0) FROM alert_log")
                now = self._clock()
                entries = [(entry, now, *alert) for entry, alert in enumerate(alerts, first)]
                self._session.insert("alert_log", entries)
