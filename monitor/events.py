"""Events as Arrow tables, in the batches that every source gives and the ledger takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from monitor.util.arrays import Bools, Floats, Ints, groups

Kind = Literal["predictions", "outcomes"]

NON_EVENT, EVENT, CENSORED, COMPETING, EXCLUDED = OUTCOME_CODES = range(5)  # the column `outcome`
DEFAULT_MODEL = "default"
UNDATED = -(2**62), 2**60
"""The `time` and `until` of an outcome that has no time: it may have come at any moment."""

# Times are microseconds since 1970 in UTC. An outcome holds from `time` to `until`, which differ
# only for a bare date: that covers its whole day, up to the last microsecond.
PREDICTIONS = pa.schema(
    {
        "model": pa.string(),
        "version": pa.string(),
        "id": pa.string(),
        "time": pa.int64(),
        "probability": pa.float64(),
        "weight": pa.float64(),
        "segments": pa.list_(pa.string()),  # each "name=value"; null if there are none
        "outcome": pa.int8(),  # this and the next two: the row's own label, or null
        "outcome_time": pa.int64(),
        "outcome_until": pa.int64(),
    }
)
OUTCOMES = pa.schema(
    {
        "model": pa.string(),  # null: every model that has the id
        "outcome_type": pa.string(),
        "id": pa.string(),  # null, and `outcome` too, in a heartbeat
        "time": pa.int64(),
        "until": pa.int64(),
        "outcome": pa.int8(),
    }
)


class Rejection(NamedTuple):
    """The events that were refused for one reason. It never holds a value from an event."""

    kind: Kind
    reason: str  # from a fixed list, since it becomes a metric label
    field: str
    events: int
    position: str  # of the first one, such as "predictions partition 2 offset 17" or "line 40"
    advice: str  # what is wrong, and the setting that helps
    sender: int = 0  # the number of the request, where several share a batch

    def told(self) -> dict[str, object]:
        """The fields that go into the HTTP response to the sender of these events."""
        return {name: value for name, value in self._asdict().items() if name != "sender"}

    def __str__(self) -> str:
        others = f" and {self.events - 1:,} more" if self.events > 1 else ""
        return f"{self.position}{others}: {self.field}: {self.advice} ({self.reason})"


class Position(NamedTuple):
    """The next offset to read in one Kafka partition. It is stored together with the events before it."""

    topic: str
    topic_id: str
    partition: int
    offset: int


class SplitFeatures(NamedTuple):
    """The features of some predictions, with columns of plain numbers apart, since JSON is slow."""

    numbers: Mapping[str, Floats]
    others: Sequence[str]
    """A JSON object for each row, or none at all if there are no other features."""


def _no_features(rows: Ints) -> Sequence[str]:
    return ["{}"] * len(rows)


@dataclass(frozen=True)
class Batch:
    """Valid events in order of arrival, and everything that must be stored in the same transaction."""

    predictions: pa.Table = field(default_factory=PREDICTIONS.empty_table)
    outcomes: pa.Table = field(default_factory=OUTCOMES.empty_table)
    features: Callable[[Ints], Sequence[str]] = _no_features
    """Gives the features of the predictions at some indices, as JSON. It is lazy, since few are sampled."""
    rejections: Sequence[Rejection] = ()
    positions: Sequence[Position] = ()
    lost: int = 0
    """Records that the broker deleted before they were read."""
    senders: Ints | int = 0
    """Where HTTP requests share a batch, the number of each event's request. All are then of one kind."""
    split_features: Callable[[Ints], SplitFeatures] | None = None
    """A quicker way to the same `features`, which a table has."""

    def senders_of(self, rows: Ints) -> Ints:
        """The number of the request that sent each of these rows."""
        return np.full(len(rows), self.senders) if isinstance(self.senders, int) else self.senders[rows]


@dataclass(frozen=True)
class FeedStatus:
    """How far the reading of Kafka has got."""

    waiting_for: str | None = None
    """What keeps the feed from reading, such as "the topic outcomes"."""
    lag: Mapping[tuple[str, int], int] = field(default_factory=dict)
    """Records not yet stored, by topic and partition, with those that an open transaction hides."""
    read_through: float | None = None
    """The latest wall time, in seconds, at which all that the broker then held is known to be stored."""


def by_sender(rows: Bools, senders: Ints | int) -> Iterator[tuple[int, int, int]]:
    """For each sender that has rows in the mask `rows`: its number, its first such row and their count."""
    chosen = np.flatnonzero(rows)
    for sender, own in groups(np.broadcast_to(senders, len(rows))[chosen]):
        yield sender, int(chosen[own[0]]), len(own)


def merge_rejections(rejections: Iterable[Rejection]) -> list[Rejection]:
    """One rejection for each kind, reason and field, with the first position and the total count."""
    merged: dict[tuple[str, str, str], Rejection] = {}
    for each in rejections:
        key = each.kind, each.reason, each.field
        first = merged.get(key)
        merged[key] = first._replace(events=first.events + each.events) if first else each
    return list(merged.values())


def note_weights(batch: Batch, max_weights: dict[str, float]) -> None:
    """Update `max_weights`, the largest weight seen for each model, with the batch's predictions."""
    weights = batch.predictions["weight"].to_numpy()
    for model, rows in rows_by_value(batch.predictions["model"]):
        max_weights[model] = max(max_weights.get(model, 0), float(weights[rows].max()))


def encode(column: pa.ChunkedArray | pa.Array) -> tuple[list[str], Ints]:
    """The distinct texts of a column that has no nulls, and the index of each row's text among them."""
    encoded = pa.chunked_array(column).combine_chunks().dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy().astype(np.int64)


def rows_by_value(column: pa.ChunkedArray) -> Iterator[tuple[str, Ints]]:
    """Each distinct text of a column that has no nulls, with the indices of the rows that hold it."""
    values, codes = encode(column)
    return ((values[code], rows) for code, rows in groups(codes))
