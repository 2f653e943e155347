"""The interface to a Kafka library. All rules about offsets are in its callers, for both libraries alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import pyarrow as pa

TIMEOUT_SECONDS = 10
FETCH_BYTES = 8 * 2**20

Partition = tuple[str, int]  # a topic's name and a partition's number
Offsets = Mapping[Partition, int]
Edge = Literal["start", "stable", "high"]


class BrokerError(Exception):
    """The brokers cannot be reached or refuse a request. A new connection may succeed."""


class OutOfRange(Exception):
    """The broker does not have the offset that was asked for."""

    def __init__(self, partitions: Collection[Partition]) -> None:
        self.partitions = partitions


class TopicMetadata(NamedTuple):
    """A topic as the broker has it now."""

    id: str
    """As `str(uuid.UUID)` writes it, whatever the library. A recreated topic has a new one."""
    partitions: int


@dataclass
class Records:
    """The records read from one topic, as columns.

    Keys, headers and timestamps (in milliseconds since 1970) are filled only for the topics that need them.
    """

    value_chunks: list[pa.Array] = field(default_factory=list)
    partitions: list[int] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    headers: list[Any] = field(default_factory=list)
    timestamps: list[int] = field(default_factory=list)

    def add_values(self, values: list[bytes | None]) -> int:
        """Append values and give their size in bytes. They are packed now, while in the processor's cache."""
        self.value_chunks.append(pa.array(values, pa.binary()))
        return int(self.value_chunks[-1].total_values_length)


class Client(Protocol):
    """One connection, for one thread. It creates no topic and joins no group. Calls raise BrokerError."""

    def describe(self, topics: Sequence[str]) -> dict[str, TopicMetadata]:
        """The metadata of those of the topics that exist, by name."""

    def offsets(self, partitions: Collection[Partition], edge: Edge) -> Offsets:
        """Each partition's first offset, its last stable offset or its high watermark."""

    def assign(self, offsets: Offsets) -> None:
        """Begin to read at these offsets. Called once."""

    def poll(self, into: Mapping[str, Records], limit: int, seconds: float) -> tuple[int, int]:
        """Append at most `limit` records under their topics, and give their number and their bytes.

        It waits up to `seconds` for them, and may raise OutOfRange.
        """

    def positions(self) -> Offsets:
        """The offsets after all that was polled, and after aborted records and transaction markers."""

    def commit(self, offsets: Offsets) -> None:
        """Set the offsets of the consumer group."""

    def close(self) -> None:
        """Release the connections. No offsets are committed."""
