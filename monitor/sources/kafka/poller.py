"""The thread that fetches records from the brokers, in rounds of about a second."""

import logging
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from monitor.config.kafka import KafkaSettings
from monitor.events import Position
from monitor.sources.kafka.clients.base import (
    TIMEOUT_SECONDS,
    BrokerError,
    Client,
    Offsets,
    OutOfRange,
    Records,
    TopicMetadata,
)
from monitor.sources.kafka.cursors import Cursors, partitions_of
from monitor.sources.kafka.watermarks import EndOffsets, Watermarks, reached

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
MAX_ROUND_RECORDS = 100_000
MAX_ROUND_BYTES = 16 * 2**20
_POLL_RECORDS = 1000  # few enough that their objects are gone before the garbage collector looks
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class PollResult:
    """What one round read, and the positions that follow it."""

    records: Mapping[str, Records] = field(default_factory=dict)
    positions: Sequence[Position] = ()
    lost: int = 0
    """How many records the broker deleted before they were read."""
    read_through: float | None = None
    """A wall time in seconds. Once this result is stored, so is all that the brokers held at that time."""


def poll_records(client: Client, ends: Offsets, limit: int = MAX_ROUND_RECORDS) -> Mapping[str, Records]:
    """Poll until `ends` are reached, `limit` records or `MAX_ROUND_BYTES` are read, or time is up.

    It gives the records by topic, and leaves out a topic that had none.
    """
    records: dict[str, Records] = defaultdict(Records)
    count = size = 0
    step = 16  # records may be a megabyte each, so see some before asking for many
    deadline = time.monotonic() + 3 * ROUND_SECONDS  # large rounds spread the cost of a commit
    while count < limit and size < MAX_ROUND_BYTES and time.monotonic() < deadline:
        polled, polled_size = client.poll(records, min(step, limit - count), _POLL_SECONDS)
        count, size = count + polled, size + polled_size
        if polled < step and reached(client.positions(), ends):
            break
        if polled:
            step = max(1, min(_POLL_RECORDS, polled * MAX_ROUND_BYTES // 4 // max(polled_size, 1)))
    return records


class Poller(threading.Thread):
    """Puts a `PollResult` into the queue `results` for each round.

    After a broker's error or a change of the topics, it connects again and resumes after the last queued
    result.
    """

    def __init__(
        self, settings: KafkaSettings, connect: Callable[[], Client], positions: Sequence[Position]
    ) -> None:
        super().__init__(name="kafka-reader", daemon=True)  # a frozen broker must not hold up an exit
        self.results: queue.Queue[PollResult] = queue.Queue(maxsize=1)
        self.stored = Cursors(positions)
        """The offsets after all that is stored. Whoever stores the results moves them."""
        self.poll_now = threading.Event()
        """Set it to begin the next round at once."""
        self._closing = threading.Event()
        self.failure: BaseException | None = None
        self.waiting_for: str | None = f"the broker at {settings.brokers}"
        self._settings, self._connect = settings, connect
        self._topics = [topic.name for topic in settings.topics]
        self.watermarks = Watermarks(self._topics)
        self._queued = Cursors(positions)  # the offsets after the last result that was queued
        self._out_of_range: Sequence[Position] = ()
        self._committed: Offsets = {}
        self._commit_after, self._failed_commits = 0.0, 0
        self._last_warning: tuple[str | None, float] = None, 0

    def run(self) -> None:
        """Poll until `close` is called. An error that reconnecting cannot mend is left in `failure`."""
        try:
            while not self._closing.is_set():
                try:
                    with closing(self._connect()) as client:
                        self._read(client)
                except BrokerError as error:
                    self._wait_for(f"the broker at {self._settings.brokers}", f": {error}")
                    self._closing.wait(ROUND_SECONDS)
        except BaseException as error:
            self.failure = error

    def close(self) -> None:
        """Ask the thread to end, and wait for it briefly. It may outlast the wait if a broker is frozen."""
        self._closing.set()
        self.poll_now.set()
        self.join(1.5 * ROUND_SECONDS)

    def _read(self, client: Client) -> None:
        """Read for as long as the topics stay as they are."""
        metadata = self._assign(client)
        moved_at = time.monotonic()
        while not self._closing.is_set():
            began = time.monotonic()
            self.poll_now.clear()
            end_offsets = self._fetch_end_offsets(client)
            ends = end_offsets.stable
            if end_offsets.metadata != metadata or (read := self._poll_round(client, metadata, ends)) is None:
                return
            records, offsets = read
            positions = self._queued.changes(metadata, offsets)
            self._enqueue(
                client, PollResult(records, positions, read_through=self.watermarks.advance(offsets))
            )
            if positions or offsets == ends:
                moved_at = time.monotonic()
            elif began > moved_at + 3 * TIMEOUT_SECONDS:
                raise BrokerError("it has records, but delivers none")
            self._wait_for(self.watermarks.waiting_for)
            if time.monotonic() >= self._commit_after:
                self._commit(client)
            if reached(offsets, ends):  # so a slow topic is stored once a round, not record by record
                self.poll_now.wait(began + ROUND_SECONDS - time.monotonic())

    def _poll_round(
        self, client: Client, metadata: Mapping[str, TopicMetadata], ends: Offsets
    ) -> tuple[Mapping[str, Records], Offsets] | None:
        """The next records and the offsets after them, or None if reading must begin anew."""
        before = self._queued.offsets(metadata)
        if before == ends:
            return {}, before
        try:
            records, offsets = poll_records(client, ends), client.positions()
        except OutOfRange as error:
            self._out_of_range = [Position(t, metadata[t].id, n, before[t, n]) for t, n in error.partitions]
            return None
        # The libraries carry on in a recreated topic at the old offset, so records count only once
        # their topic is known to have outlived the poll.
        return (records, offsets) if client.describe(self._topics) == metadata else None

    def _assign(self, client: Client) -> Mapping[str, TopicMetadata]:
        """Tell the client where to resume, queue the count of lost records, and give the metadata."""
        metadata = client.describe(self._topics)
        starts = client.offsets(partitions_of(metadata), "start")
        offsets, lost = self._queued.resume(metadata, starts, self._out_of_range)
        self._enqueue(client, PollResult(positions=self._queued.changes(metadata, offsets), lost=lost))
        self._out_of_range = ()
        client.assign(offsets)
        return metadata

    def _fetch_end_offsets(self, client: Client) -> EndOffsets:
        end_offsets = self.watermarks.mark(client, time.time())
        self._queued.note_ends(end_offsets.metadata, end_offsets.high)
        return end_offsets

    def _enqueue(self, client: Client, polled: PollResult) -> None:
        """Queue a result, and wait for as long as the one before it has not been taken."""
        while not self._closing.is_set():
            try:
                self.results.put(polled, timeout=ROUND_SECONDS)
            except queue.Full:
                self._fetch_end_offsets(client)  # so that the lag is seen to grow
            else:
                self._queued.move(polled.positions)
                return

    def _commit(self, client: Client) -> None:
        """Commit the stored offsets to the consumer group. Only lag tools read them."""
        offsets = self.stored.offsets(self.watermarks.latest.metadata)
        if offsets == self._committed or not offsets:
            return
        try:
            client.commit(offsets)
            self._committed, self._failed_commits = offsets, 0
        except BrokerError as error:
            self._failed_commits += 1
            if self._failed_commits == 4:  # the first few are usual while a coordinator is elected
                log.warning("Lag tools will not see the group %s: %s", self._settings.group, error)
        self._commit_after = time.monotonic() + 2 ** min(self._failed_commits, 6) - 0.5

    def _wait_for(self, what: str | None, cause: str = "") -> None:
        """Set `waiting_for`, and log it when it changes and once a minute while it lasts."""
        self.waiting_for = what and what + cause
        warned_of, warned_at = self._last_warning
        if what and (what != warned_of or time.monotonic() > warned_at + 60):
            log.warning("Waiting for %s", self.waiting_for)
            self._last_warning = what, time.monotonic()
        elif warned_of and not what:
            log.info("Reading from Kafka again.")
            self._last_warning = None, 0
