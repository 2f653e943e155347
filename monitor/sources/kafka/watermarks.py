"""Up to what wall time the topics have been read, for the daemon's poller and the Spark job alike."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from monitor.sources.kafka.clients.base import Client, Offsets, Partition, TopicMetadata
from monitor.sources.kafka.cursors import partitions_of
from monitor.util.text import first_few

OPEN_TRANSACTION_SECONDS = 480
"""Stream processors keep a transaction open from one checkpoint to the next, so a younger one is normal.
An older one raises ConsumerLagging and is named as its cause, before the lag alone would raise it."""
_MAX_UNREAD = 1000
_NAMED_PARTITIONS = 3


class EndOffsets(NamedTuple):
    """Where the partitions ended when the brokers were asked, just after `time_s` seconds since 1970."""

    time_s: float
    metadata: Mapping[str, TopicMetadata]
    high: Offsets
    """The high watermarks: the ends of all that was written."""
    stable: Offsets
    """The last stable offsets: the ends of what can be read. An open transaction hides all that follows."""


def reached(offsets: Offsets, ends: Offsets) -> bool:
    """Whether the offsets are at or past the end in every partition."""
    return all(offsets.get(partition, -1) >= end for partition, end in ends.items())


class Watermarks:
    """Turns offsets that have been read into a wall time up to which nothing is unread.

    Each call of `mark` notes the end offsets at a time, and `advance` gives the latest such time whose ends
    have been reached. Other threads may use `latest` and `lag`.
    """

    def __init__(self, topics: Sequence[str]) -> None:
        self.latest = EndOffsets(0, {}, {}, {})
        self._topics = topics
        self._unread: deque[EndOffsets] = deque()

    def mark(self, client: Client, now_s: float) -> EndOffsets:
        """Ask the brokers where the partitions end, and note it. `now_s` must be read before the call."""
        metadata = client.describe(self._topics)
        partitions = partitions_of(metadata)
        ends = EndOffsets(
            now_s, metadata, client.offsets(partitions, "high"), client.offsets(partitions, "stable")
        )
        if metadata != self.latest.metadata or not reached(ends.high, self.latest.high):
            self._unread.clear()  # a log that was replaced or cut short may never reach them
        self.latest = ends
        if not self.missing_topics and len(self._unread) < _MAX_UNREAD:
            self._unread.append(ends)
        return ends

    def advance(self, offsets: Offsets) -> float | None:
        """Drop the end offsets that `offsets` have reached, and give the time of the last one, if any."""
        read_through = None
        while self._unread and reached(offsets, self._unread[0].high):
            read_through = self._unread.popleft().time_s
        return read_through

    def lag(self, offsets: Offsets) -> dict[Partition, int]:
        """How many offsets each partition is behind its latest high watermark."""
        return {key: max(0, end - offsets[key]) for key, end in self.latest.high.items() if key in offsets}

    @property
    def missing_topics(self) -> list[str]:
        """The topics that the brokers lacked when they were last asked."""
        return [topic for topic in self._topics if topic not in self.latest.metadata]

    @property
    def waiting_for(self) -> str | None:
        """The missing topics or the long-open transaction that holds reading back, in words, or None."""
        if missing := self.missing_topics:
            return f"the topic{'s' * (len(missing) > 1)} {', '.join(missing)}"
        oldest, latest = self._unread[0] if self._unread else self.latest, self.latest
        blocked = sorted(key for key, end in oldest.high.items() if latest.stable[key] < end)
        if not blocked or latest.time_s - oldest.time_s < OPEN_TRANSACTION_SECONDS:
            return None
        names = first_few([f"{topic} partition {number}" for topic, number in blocked], _NAMED_PARTITIONS)
        return f"a producer to commit or abort the transaction that it left open on {names}"
