"""Where to read each partition, given what was read before and what the broker has now."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence

from monitor.events import Position
from monitor.sources.kafka.clients.base import Offsets, Partition, TopicMetadata

log = logging.getLogger(__name__)


def partitions_of(layouts: Mapping[str, TopicMetadata]) -> list[Partition]:
    return [(topic, number) for topic, layout in layouts.items() for number in range(layout.partitions)]


class Cursors:
    """The next offset of each partition, under the id of its topic."""

    def __init__(self, positions: Iterable[Position]) -> None:
        self._next = {position[:3]: position.offset for position in positions}
        self._ends: dict[tuple[str, str, int], int] = {}

    def move(self, positions: Sequence[Position]) -> None:
        """Go on to these positions, and forget earlier topics of their names."""
        ids = {position.topic: position.topic_id for position in positions}
        kept = {key: offset for key, offset in self._next.items() if ids.get(key[0], key[1]) == key[1]}
        # One assignment, since other threads may be reading.
        self._next = kept | {position[:3]: position.offset for position in positions}

    def note_ends(self, layouts: Mapping[str, TopicMetadata], ends: Offsets) -> None:
        """Remember how long the partitions are, to count what is lost if a topic is deleted."""
        self._ends |= {(topic, layouts[topic].id, number): end for (topic, number), end in ends.items()}

    def offsets(self, layouts: Mapping[str, TopicMetadata]) -> Offsets:
        """The cursors that lie in these topics as they are now."""
        return {
            (topic, number): offset
            for (topic, identity, number), offset in self._next.items()
            if topic in layouts and layouts[topic].id == identity
        }

    def changes(self, layouts: Mapping[str, TopicMetadata], offsets: Offsets) -> Sequence[Position]:
        """The moves that lead to these offsets."""
        now = self.offsets(layouts)
        return [
            Position(topic, layouts[topic].id, number, offset)
            for (topic, number), offset in offsets.items()
            if now.get((topic, number)) != offset
        ]

    def resume(
        self, layouts: Mapping[str, TopicMetadata], starts: Offsets, refused: Collection[Position]
    ) -> tuple[Offsets, int]:
        """Where to read, and how many records are gone unread. The broker lacks the offsets in `refused`."""
        now = self.offsets(layouts)
        followed = {topic for topic, _, _ in self._next} & set(layouts)
        offsets, lost = {}, 0
        for topic in sorted(followed - {topic for topic, _ in now}):
            old = {key: offset for key, offset in self._next.items() if key[0] == topic}
            unread = sum(max(0, self._ends.get(key, 0) - offset) for key, offset in old.items())
            message = "The topic %s was recreated, with %d or more records unread. Reading it from its start."
            log.log(logging.ERROR if unread else logging.WARNING, message, topic, unread)
            lost += unread
        for (topic, number), start in starts.items():
            # What a topic shed before the monitor ever saw it is no loss. What it shed since, is.
            offset = now.get((topic, number), 0 if topic in followed else start)
            place = f"{topic} partition {number}"
            if offset < start:
                message = "Lost %d records of %s: the broker deleted offsets %d to %d before they were read."
                log.error(message, start - offset, place, offset, start - 1)
                lost += start - offset
            elif Position(topic, layouts[topic].id, number, offset) in refused:
                log.error("The broker has rolled %s back from offset %d. Reading it again.", place, offset)
                offset = start
            offsets[topic, number] = max(offset, start)
        return offsets, lost
