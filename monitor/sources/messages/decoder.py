"""Messages, from Kafka or HTTP, to event columns."""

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
from monitor.sources.messages.avro import Registry, Unavailable
from monitor.sources.parsing import cells, features, json_columns
from monitor.sources.parsing.batched_scores import BatchedScores
from monitor.sources.parsing.paths import at_places
from monitor.sources.parsing.times import check_formats
from monitor.sources.rejections import RowErrors
from monitor.sources.validation import FIXED, Validation, places
from monitor.util.arrays import Ints

__all__ = ["Body", "Decoder", "Messages", "Unavailable"]

MAX_EVENTS = 1_000_000
_TOO_MANY = f"the request has over {MAX_EVENTS:,} lines or events; send it in parts"
_KAFKA = "kafka:"


@dataclass
class Messages:
    values: Sequence[bytes | None] | pa.Array
    locate: Callable[[int], str]
    """Words for where a record stands, given its index here."""
    keys: Sequence[bytes | None] | None = None
    headers: Sequence[Sequence[tuple[str, bytes | None]] | None] | None = None
    timestamps: Sequence[int | None] | None = None
    """Milliseconds since 1970."""
    topic: str | None = None

    def subject(self, part: Literal["key", "value"]) -> str | None:
        """The name under which a schema registry usually keeps the schemas of the keys or the values."""
        return self.topic and f"{self.topic}-{part}"

    def header(self, name: str) -> Sequence[bytes | None]:
        return [
            dict(pairs).get(name) if pairs else None for pairs in self.headers or [None] * len(self.values)
        ]


class Body(NamedTuple):
    """The records of one request."""

    records: pa.Array
    locate: Callable[[int], str]

    @classmethod
    def of(cls, data: bytes, lines: bool) -> "Body":
        """From JSON Lines, or else from a JSON object or an array of them."""
        data = data.removeprefix(codecs.BOM_UTF8)
        if lines and data.count(b"\n") > MAX_EVENTS:
            raise UsageError(_TOO_MANY)
        if lines:
            records, numbers = json_columns.lines(data)
            return cls(records, lambda row: f"line {numbers[row] + 1}")
        if len(records := json_columns.elements(data)) > MAX_EVENTS:
            raise UsageError(_TOO_MANY)
        return cls(records, lambda row: f"event {row + 1}")


class Decoder:
    """Reads the messages of one topic or route. A bad event is rejected alone."""

    def __init__(
        self,
        settings: Settings,
        holds: Literal["predictions", "outcomes", "both"],
        input: InputSettings | None = None,
    ) -> None:
        self._form = form = settings.input.under(input) if input else settings.input
        check_formats(form)
        self._settings = settings
        self._kinds: tuple[Kind, ...] = ("predictions", "outcomes") if holds == "both" else (holds,)
        wanted = {place for kind in self._kinds for found in places(form, kind).values() for place in found}
        self._paths = sorted(place for place in wanted if not place.startswith((FIXED, _KAFKA)))
        self._batch_signs = BatchedScores(form).places if holds != "outcomes" else []
        self._metadata = [place for place in wanted if place.startswith(_KAFKA)]
        self._registry = Registry(form) if form.schema_registry else None

    @property
    def needs_metadata(self) -> bool:
        """Whether keys, headers and timestamps must be collected."""
        return bool(self._metadata or self._registry)

    def decode(self, messages: Messages, now: float) -> Batch:
        """Raises `Unavailable` if the same messages should be tried again later."""
        faults = RowErrors(len(messages.values))
        values = pa.array(messages.values, pa.binary())
        if self._registry:
            frames = messages.header("__value_schema_id")
            texts = self._registry.to_json(values.to_pylist(), frames, faults, messages.subject("value"))
            values = pa.array(texts, pa.binary())
        metadata = {place: self._from_record(place, messages) for place in self._metadata}
        return self._batch(values, metadata, faults, messages.locate, now)

    def decode_bodies(self, bodies: Sequence[Body], now: float) -> Batch:
        """One batch, in which each body is a sender."""
        senders = np.repeat(np.arange(len(bodies)), [len(body.records) for body in bodies])

        def locate(row: int) -> str:
            sender = int(senders[row])
            return bodies[sender].locate(row - int(senders.searchsorted(sender)))

        records = pa.concat_arrays([body.records for body in bodies])
        return self._batch(records, {}, RowErrors(len(records)), locate, now, senders)

    def _from_record(self, place: str, messages: Messages) -> pa.Array | None:
        if place == "kafka:timestamp":
            stamps = pa.array(messages.timestamps or [None] * len(messages.values), pa.int64())
            return cells.null_outside(stamps, cells.to_mask(pc.greater_equal(stamps, 0))).cast(
                pa.timestamp("ms", "UTC")
            )
        values = (
            messages.keys if place == "kafka:key" else messages.header(place.removeprefix("kafka:header:"))
        )
        if not values:
            return None
        if place == "kafka:key" and self._registry:  # a key that cannot be read stays as it is
            frames = messages.header("__key_schema_id")
            values = self._registry.to_json(values, frames, RowErrors(len(values)), messages.subject("key"))
        # A producer that writes keys as JSON puts quotes around them.
        return pc.utf8_trim(cells.text(pa.array(values, pa.binary()), ()), '"')

    def _batch(
        self,
        records: pa.Array,
        metadata: dict[str, pa.Array | None],
        faults: RowErrors,
        locate: Callable[[int], str],
        now: float,
        senders: Ints | int = 0,
    ) -> Batch:
        if not len(records):
            return Batch()
        texts = json_columns.screen(records, faults, self._form.max_event_bytes)
        columns, parsed = at_places(texts, [*self._paths, *self._batch_signs])
        faults.add(~parsed, "bad_json", "event", json_columns.BAD_JSON)
        columns |= metadata

        def find(place: str) -> pa.Array | None:
            return columns[place] if place in columns else at_places(texts, [place])[0][place]

        tables = {"predictions": _NO_PREDICTIONS, "outcomes": _NO_OUTCOMES}
        rejections: list[Rejection] = []
        kept = np.empty(0, np.int64)
        for kind, part in self._by_kind(columns, faults):
            if part.valid.any():
                tables[kind] = Validation(kind, find, part, self._form, self._settings, now).events()
            rejections += part.rejections(kind, locate, senders)
            if kind == "predictions":
                kept = np.flatnonzero(part.valid)

        def chosen(rows: Ints) -> Sequence[str]:
            return features.storable(self._features(texts.take(kept[rows])), self._form) if len(rows) else []

        senders = senders if isinstance(senders, int) else senders[faults.valid]
        return Batch(tables["predictions"], tables["outcomes"], chosen, rejections, senders=senders)

    def _by_kind(self, columns: dict[str, pa.Array], faults: RowErrors) -> Iterable[tuple[Kind, RowErrors]]:
        """On a topic with both kinds, an event with a score is a prediction."""
        if len(self._kinds) == 1:
            return [(self._kinds[0], faults)]
        score = columns.get(self._form.probability)
        scored = ~faults.valid | (False if score is None else cells.present(score))
        return [("predictions", faults.among(scored)), ("outcomes", faults.among(~scored))]

    def _features(self, texts: pa.Array) -> pa.Array:
        form = self._form
        names = filter_of(form).only
        if names is None:
            if form.features_in == ".":
                return features.from_json(texts, [], self._paths, form)
            objects = at_places(texts, [form.features_in])[0][form.features_in]
            return features.from_json(objects, [], features.fields_among(self._paths, form), form)
        if not names:
            return pa.repeat("{}", len(texts))
        found, _ = at_places(texts, [*names, *(f"{form.features_in}.{name}" for name in names)])
        chosen = {name: pc.coalesce(found[f"{form.features_in}.{name}"], found[name]) for name in names}
        return features.from_columns(chosen, len(texts), form)


_NO_PREDICTIONS, _NO_OUTCOMES = (pa.Table.from_batches([], schema) for schema in (PREDICTIONS, OUTCOMES))
