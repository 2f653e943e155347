"""Decoding JSON or Avro messages, from Kafka or HTTP, into batches of events."""

import codecs
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.events import OUTCOMES, PREDICTIONS, Batch, Kind, Rejection
from monitor.features.filters import filter_of
from monitor.sources.field_paths import FIXED, all_field_paths
from monitor.sources.messages.avro import AvroConverter
from monitor.sources.messages.schema_registry import Unavailable
from monitor.sources.parsing import cells, features, json_columns
from monitor.sources.parsing.batched_scores import BatchedScores
from monitor.sources.parsing.paths import values_at_path, values_at_paths
from monitor.sources.parsing.times import check_formats
from monitor.sources.rejections import RowErrors
from monitor.sources.validation import Validation
from monitor.util.arrays import Ints

__all__ = ["Body", "Decoder", "Messages", "Unavailable"]

MAX_EVENTS = 1_000_000  # in one request
_TOO_MANY = f"the request has over {MAX_EVENTS:,} lines or events; send it in parts"
_KAFKA = "kafka:"
_NO_PREDICTIONS, _NO_OUTCOMES = (pa.Table.from_batches([], schema) for schema in (PREDICTIONS, OUTCOMES))


@dataclass
class Messages:
    """The records of one Kafka topic. Every sequence has one item for each record."""

    values: Sequence[bytes | None] | pa.Array
    locate: Callable[[int], str]
    """Says where the record with this index is, such as "predictions partition 2 offset 17"."""
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Sequence[tuple[str, bytes | None]] | None] | None = None
    timestamps: Sequence[int | None] | None = None
    """Milliseconds since 1970."""
    topic: str | None = None

    def subject(self, part: Literal["key", "value"]) -> str | None:
        """The name under which a schema registry usually keeps the schemas of the keys or the values."""
        return self.topic and f"{self.topic}-{part}"

    def header(self, name: str) -> Sequence[bytes | None]:
        """The value of one header in each record, with None where a record lacks it."""
        return [
            dict(pairs).get(name) if pairs else None for pairs in self.headers or [None] * len(self.values)
        ]


class Body(NamedTuple):
    """The records of one HTTP request, as bytes, and a function that says where each one is."""

    records: pa.Array
    locate: Callable[[int], str]

    @classmethod
    def of(cls, data: bytes, lines: bool) -> "Body":
        """Split a body of JSON Lines if `lines` is true, and otherwise a JSON object or an array of them."""
        data = data.removeprefix(codecs.BOM_UTF8)
        if lines and data.count(b"\n") > MAX_EVENTS:
            raise UsageError(_TOO_MANY)
        if lines:
            records, numbers = json_columns.lines(data)
            return cls(records, lambda row: f"line {numbers[row] + 1}")
        if len(records := json_columns.array_items(data)) > MAX_EVENTS:
            raise UsageError(_TOO_MANY)
        return cls(records, lambda row: f"event {row + 1}")


class Decoder:
    """Decodes the messages of one topic or HTTP route. A bad event is rejected, and the others are kept.

    `input` holds the settings in which the topic differs from `settings.input`.
    """

    def __init__(
        self,
        settings: Settings,
        holds: Literal["predictions", "outcomes", "both"],
        input: InputSettings | None = None,
    ) -> None:
        self._input_settings = input_settings = settings.input.under(input) if input else settings.input
        check_formats(input_settings)
        self._settings = settings
        self._kinds: tuple[Kind, ...] = ("predictions", "outcomes") if holds == "both" else (holds,)
        wanted = {path for kind in self._kinds for path in all_field_paths(input_settings, kind)}
        self._json_paths = sorted(path for path in wanted if not path.startswith((FIXED, _KAFKA)))
        self._kafka_paths = [path for path in wanted if path.startswith(_KAFKA)]
        self._batch_paths = BatchedScores(input_settings).field_paths if holds != "outcomes" else []
        self._avro = AvroConverter(input_settings) if input_settings.schema_registry else None

    @property
    def needs_metadata(self) -> bool:
        """Whether decoding needs the keys, headers and timestamps of the records."""
        return bool(self._kafka_paths or self._avro)

    def decode(self, messages: Messages, now_s: float) -> Batch:
        """The events of Kafka records. Raises `Unavailable` if the same ones should be tried again later."""
        row_errors = RowErrors(len(messages.values))
        values = pa.array(messages.values, pa.binary())
        if self._avro:
            frames = messages.header("__value_schema_id")
            texts = self._avro.to_json(values.to_pylist(), frames, row_errors, messages.subject("value"))
            values = pa.array(texts, pa.binary())
        kafka_columns = {path: self._kafka_column(path, messages) for path in self._kafka_paths}
        return self._batch(values, kafka_columns, row_errors, messages.locate, now_s)

    def decode_bodies(self, bodies: Sequence[Body], now_s: float) -> Batch:
        """The events of one or more requests as one batch, in which a sender is an index into `bodies`."""
        senders = np.repeat(np.arange(len(bodies)), [len(body.records) for body in bodies])

        def locate(row: int) -> str:
            sender = int(senders[row])
            return bodies[sender].locate(row - int(senders.searchsorted(sender)))

        records = pa.concat_arrays([body.records for body in bodies])
        return self._batch(records, {}, RowErrors(len(records)), locate, now_s, senders)

    def _kafka_column(self, field_path: str, messages: Messages) -> pa.Array | None:
        if field_path == "kafka:timestamp":
            stamps = pa.array(messages.timestamps or [None] * len(messages.values), pa.int64())
            known = cells.to_mask(pc.greater_equal(stamps, 0))  # Kafka gives -1 for a record that has none
            return cells.null_outside(stamps, known).cast(pa.timestamp("ms", "UTC"))
        is_key = field_path == "kafka:key"
        values = messages.keys if is_key else messages.header(field_path.removeprefix("kafka:header:"))
        if not values:
            return None
        if is_key and self._avro:  # a key that cannot be read stays as it is
            frames = messages.header("__key_schema_id")
            values = self._avro.to_json(values, frames, RowErrors(len(values)), messages.subject("key"))
        # A producer that writes keys as JSON puts quotes around them.
        return pc.utf8_trim(cells.text(pa.array(values, pa.binary()), ()), '"')

    def _batch(
        self,
        records: pa.Array,
        kafka_columns: dict[str, pa.Array | None],
        row_errors: RowErrors,
        locate: Callable[[int], str],
        now_s: float,
        senders: Ints | int = 0,
    ) -> Batch:
        if not len(records):
            return Batch()
        texts = json_columns.checked_texts(records, row_errors, self._input_settings.max_event_bytes)
        columns, parsed = values_at_paths(texts, [*self._json_paths, *self._batch_paths])
        row_errors.add(~parsed, "bad_json", "event", json_columns.BAD_JSON)
        columns |= kafka_columns

        def find(field_path: str) -> pa.Array | None:
            return columns[field_path] if field_path in columns else values_at_path(texts, field_path)

        tables = {"predictions": _NO_PREDICTIONS, "outcomes": _NO_OUTCOMES}
        rejections: list[Rejection] = []
        kept = np.empty(0, np.int64)
        for kind, part in self._by_kind(columns, row_errors):
            if part.valid.any():
                tables[kind] = Validation(
                    kind, find, part, self._input_settings, self._settings, now_s
                ).events()
            rejections += part.rejections(kind, locate, senders)
            if kind == "predictions":
                kept = np.flatnonzero(part.valid)

        def features_of(rows: Ints) -> Sequence[str]:
            if not len(rows):
                return []
            return features.without_ignored(self._features(texts.take(kept[rows])), self._input_settings)

        senders = senders if isinstance(senders, int) else senders[row_errors.valid]
        return Batch(tables["predictions"], tables["outcomes"], features_of, rejections, senders=senders)

    def _by_kind(
        self, columns: dict[str, pa.Array], row_errors: RowErrors
    ) -> Iterable[tuple[Kind, RowErrors]]:
        """On a topic with both kinds, an event with a score is a prediction."""
        if len(self._kinds) == 1:
            return [(self._kinds[0], row_errors)]
        score = columns.get(self._input_settings.probability)
        scored = ~row_errors.valid | (False if score is None else cells.present(score))
        return [("predictions", row_errors.among(scored)), ("outcomes", row_errors.among(~scored))]

    def _features(self, texts: pa.Array) -> pa.Array:
        """The features of each event as a JSON object."""
        input_settings = self._input_settings
        names, container = filter_of(input_settings).only, input_settings.features_in
        if names is None:
            if container == ".":
                return features.from_json(texts, self._json_paths, input_settings)
            fields = features.fields_among(self._json_paths, input_settings)
            return features.from_json(values_at_path(texts, container), fields, input_settings)
        if not names:
            return pa.repeat("{}", len(texts))
        found, _ = values_at_paths(texts, [*names, *(f"{container}.{name}" for name in names)])
        columns = {name: pc.coalesce(found[f"{container}.{name}"], found[name]) for name in names}
        return features.from_columns(columns, len(texts), input_settings)
