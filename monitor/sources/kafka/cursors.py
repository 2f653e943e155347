"""Where to read each partition, given what was read before and what the broker has now."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from monitor.events import Position
from monitor.sources.kafka.clients.base import Offsets, Partition, TopicMetadata

log = logging.getLogger(__name__)


def partitions_of(metadata: Mapping[str, TopicMetadata]) -> list[Partition]:
    """Every partition of the topics, as a topic's name and a number."""
    return [(topic, number) for topic, each in metadata.items() for number in range(each.partitions)]


class _Key(NamedTuple):
    topic: str
    topic_id: str
    partition: int


def _key_of(position: Position) -> _Key:
    return _Key(position.topic, position.topic_id, position.partition)


class Cursors:
    """The next offset to read in each partition.

    Offsets are kept under the id of their topic, so that none is applied to a recreated topic of the same
    name.
    """

    def __init__(self, positions: Iterable[Position]) -> None:
        self._next = {_key_of(position): position.offset for position in positions}
        self._ends: dict[_Key, int] = {}

    def move(self, positions: Sequence[Position]) -> None:
        """Advance to these positions, and forget the offsets of earlier topics that had the same names."""
        ids = {position.topic: position.topic_id for position in positions}
        kept = {key: at for key, at in self._next.items() if ids.get(key.topic, key.topic_id) == key.topic_id}
        # One assignment, since other threads may be reading.
        self._next = kept | {_key_of(position): position.offset for position in positions}

    def note_ends(self, metadata: Mapping[str, TopicMetadata], ends: Offsets) -> None:
        """Remember where the partitions end, to count the lost records if a topic is deleted."""
        self._ends |= {_Key(topic, metadata[topic].id, number): end for (topic, number), end in ends.items()}

    def offsets(self, metadata: Mapping[str, TopicMetadata]) -> Offsets:
        """The next offsets in these topics. Those of an earlier topic of the same name are left out."""
        return {
            (topic, number): offset
            for (topic, topic_id, number), offset in self._next.items()
            if topic in metadata and metadata[topic].id == topic_id
        }

    def changes(self, metadata: Mapping[str, TopicMetadata], offsets: Offsets) -> Sequence[Position]:
        """The positions to pass to `move` to reach these offsets. It is empty if none differs."""
        current = self.offsets(metadata)
        return [
            Position(topic, metadata[topic].id, number, offset)
            for (topic, number), offset in offsets.items()
            if current.get((topic, number)) != offset
        ]

    def resume(
        self, metadata: Mapping[str, TopicMetadata], starts: Offsets, out_of_range: Collection[Position]
    ) -> tuple[Offsets, int]:
        """The offset at which to read each partition, and how many records were deleted unread.

        `starts` are the first offsets that the broker has, and `out_of_range` the positions that it refused.
        """
        current = self.offsets(metadata)
        followed = {key.topic for key in self._next} & set(metadata)
        offsets, lost = {}, 0
        for topic in sorted(followed - {topic for topic, _ in current}):
            old = {key: offset for key, offset in self._next.items() if key.topic == topic}
            unread = sum(max(0, self._ends.get(key, 0) - offset) for key, offset in old.items())
            message = "The topic %s was recreated, with %d or more records unread. Reading it from its start."
            log.log(logging.ERROR if unread else logging.WARNING, message, topic, unread)
            lost += unread
        for (topic, number), start in starts.items():
            # Records that were deleted before the monitor first saw their topic do not count as lost.
            offset = current.get((topic, number), 0 if topic in followed else start)
            name = f"{topic} partition {number}"
            if offset < start:
                message = "Lost %d records of %s: the broker deleted offsets %d to %d before they were read."
                log.error(message, start - offset, name, offset, start - 1)
                lost += start - offset
            elif Position(topic, metadata[topic].id, number, offset) in out_of_range:
                log.error("The broker has rolled %s back from offset %d. Reading it again.", name, offset)
                offset = start
            offsets[topic, number] = max(offset, start)
        return offsets, lost
