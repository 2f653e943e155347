"""The thread that talks to the brokers."""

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
from monitor.sources.kafka.watermarks import Mark, Watermarks, reached

log = logging.getLogger(__name__)

ROUND_SECONDS = 1.0
PARCEL_RECORDS = 100_000
PARCEL_BYTES = 16 * 2**20
_POLL_RECORDS = 1000  # few enough that their objects are gone before the garbage collector looks
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class PollResult:
    """What one round read. Once it is stored, so is all that the brokers held at `read_through`."""

    records: Mapping[str, Records] = field(default_factory=dict)
    positions: Sequence[Position] = ()
    lost: int = 0
    read_through: float | None = None


def gather(client: Client, ends: Offsets, limit: int = PARCEL_RECORDS) -> Mapping[str, Records]:
    """Poll until `ends` are reached, a parcel is full or time is up."""
    records: dict[str, Records] = defaultdict(Records)
    count = size = 0
    step = 16  # records may be a megabyte each, so see some before asking for many
    deadline = time.monotonic() + 3 * ROUND_SECONDS  # full parcels spread the cost of a commit
    while count < limit and size < PARCEL_BYTES and time.monotonic() < deadline:
        polled, polled_size = client.poll(records, min(step, limit - count), _POLL_SECONDS)
        count, size = count + polled, size + polled_size
        if polled < step and reached(client.positions(), ends):
            break
        if polled:
            step = max(1, min(_POLL_RECORDS, polled * PARCEL_BYTES // 4 // max(polled_size, 1)))
    return records


class Poller(threading.Thread):
    """Fills `parcels`. After any trouble or change it connects anew, and goes on from the last parcel."""

    def __init__(
        self, settings: KafkaSettings, connect: Callable[[], Client], positions: Sequence[Position]
    ) -> None:
        super().__init__(name="kafka-reader", daemon=True)  # a frozen broker must not hold up an exit
        self.parcels: queue.Queue[PollResult] = queue.Queue(maxsize=1)
        self.stored = Cursors(positions)
        self.hurry = threading.Event()
        """Set it to begin the next round at once."""
        self._finish = threading.Event()
        self.failure: BaseException | None = None
        self.waiting_for: str | None = f"the broker at {settings.brokers}"
        self._settings, self._connect = settings, connect
        self._topics = [topic.name for topic in settings.topics]
        self.watermarks = Watermarks(self._topics)
        self._handed = Cursors(positions)
        self._refused: Sequence[Position] = ()
        self._committed: Offsets = {}
        self._commit_after, self._failed_commits = 0.0, 0
        self._said: tuple[str | None, float] = None, 0

    def run(self) -> None:
        try:
            while not self._finish.is_set():
                try:
                    with closing(self._connect()) as client:
                        self._read(client)
                except BrokerError as error:
                    self._wait_for(f"the broker at {self._settings.brokers}", f": {error}")
                    self._finish.wait(ROUND_SECONDS)
        except BaseException as error:
            self.failure = error

    def close(self) -> None:
        self._finish.set()
        self.hurry.set()
        self.join(1.5 * ROUND_SECONDS)

    def _read(self, client: Client) -> None:
        """Read for as long as the topics stay as they are."""
        layouts = self._begin(client)
        moved_at = time.monotonic()
        while not self._finish.is_set():
            began = time.monotonic()
            self.hurry.clear()
            mark = self._mark(client)
            ends = mark.stable
            if mark.layouts != layouts or (read := self._round(client, layouts, ends)) is None:
                return
            records, offsets = read
            positions = self._handed.changes(layouts, offsets)
            self._hand_over(
                client, PollResult(records, positions, read_through=self.watermarks.advance(offsets))
            )
            if positions or offsets == ends:
                moved_at = time.monotonic()
            elif began > moved_at + 3 * TIMEOUT_SECONDS:
                raise BrokerError("it has records, but delivers none")
            self._wait_for(self.watermarks.waiting_for)
            if time.monotonic() >= self._commit_after:
                self._commit(client)
            if reached(offsets, ends):  # a trickle is fetched and stored once a round, not record by record
                self.hurry.wait(began + ROUND_SECONDS - time.monotonic())

    def _round(
        self, client: Client, layouts: Mapping[str, TopicMetadata], ends: Offsets
    ) -> tuple[Mapping[str, Records], Offsets] | None:
        """The next records and the offsets after them, or None if reading must begin anew."""
        before = self._handed.offsets(layouts)
        if before == ends:
            return {}, before
        try:
            records, offsets = gather(client, ends), client.positions()
        except OutOfRange as error:
            self._refused = [Position(t, layouts[t].id, n, before[t, n]) for t, n in error.partitions]
            return None
        # The libraries carry on in a recreated topic at the old offset, so records count only once
        # their topic is known to have outlived the poll.
        return (records, offsets) if client.describe(self._topics) == layouts else None

    def _begin(self, client: Client) -> Mapping[str, TopicMetadata]:
        layouts = client.describe(self._topics)
        starts = client.offsets(partitions_of(layouts), "start")
        offsets, lost = self._handed.resume(layouts, starts, self._refused)
        self._hand_over(client, PollResult(positions=self._handed.changes(layouts, offsets), lost=lost))
        self._refused = ()
        client.assign(offsets)
        return layouts

    def _mark(self, client: Client) -> Mark:
        mark = self.watermarks.mark(client, time.time())
        self._handed.note_ends(mark.layouts, mark.high)
        return mark

    def _hand_over(self, client: Client, parcel: PollResult) -> None:
        while not self._finish.is_set():
            try:
                self.parcels.put(parcel, timeout=ROUND_SECONDS)
            except queue.Full:
                self._mark(client)  # so that the lag is seen to grow
            else:
                self._handed.move(parcel.positions)
                return

    def _commit(self, client: Client) -> None:
        """Show the stored offsets to lag tools. Nothing else depends on them."""
        offsets = self.stored.offsets(self.watermarks.latest.layouts)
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
        self.waiting_for = what and what + cause
        said, said_at = self._said
        if what and (what != said or time.monotonic() > said_at + 60):
            log.warning("Waiting for %s", self.waiting_for)
            self._said = what, time.monotonic()
        elif said and not what:
            log.info("Reading from Kafka again.")
            self._said = None, 0
