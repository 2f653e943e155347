"""Avro in Confluent's framing, turned into JSON so that it takes the same path as any other message."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.util import find_spec

import numpy as np

from monitor.config.input import InputSettings
from monitor.errors import UsageError
from monitor.sources.messages.schema_registry import RegistryClient, Unavailable, UnusableSchema
from monitor.sources.rejections import RejectionReason, RowErrors

_ID_FRAME_BYTES = 5  # a zero byte, then the schema's id in four
_GUID_FRAME_BYTES = 17  # a one, then its GUID in sixteen
_MAX_FAILED_LOOKUPS = 100  # in one batch: bytes of another format can name a new id in every record

_Read = Callable[[bytes], bytes]


class AvroConverter:
    """Turns Avro records into JSON by the schemas that they name, which it caches. For one thread only."""

    def __init__(self, input_settings: InputSettings) -> None:
        if not find_spec("fastavro"):
            raise UsageError("input.schema_registry needs the extra: pip install '.[avro]' in a clone")
        self._client = RegistryClient(
            str(input_settings.schema_registry), input_settings.schema_registry_auth
        )
        self._max_bytes = input_settings.max_event_bytes
        self._readers: dict[tuple[bytes, str | None], _Read] = {}

    def to_json(
        self,
        values: Sequence[bytes | None],
        frames: Sequence[bytes | None],
        row_errors: RowErrors,
        subject: str | None = None,
    ) -> list[bytes | None]:
        """The records as JSON. Only an outage of the registry raises an error, which is `Unavailable`.

        A record's schema is named by its header in `frames`, or else by its own first bytes. A record that
        names none or is too large is returned unchanged, for the JSON checks to judge. So is one that gets an
        error in `row_errors`. `subject` is the topic's name with `-key` or `-value`.
        """
        from monitor.sources.messages.avro_records import TooLarge

        bodies: dict[bytes, dict[int, bytes]] = defaultdict(dict)
        for row, (value, frame) in enumerate(zip(values, frames, strict=True)):
            if value and (frame or value[0] == 0) and len(value) <= self._max_bytes:
                bodies[frame or value[:_ID_FRAME_BYTES]][row] = value if frame else value[_ID_FRAME_BYTES:]
        records, failed_lookups = list(values), 0
        rejected: dict[tuple[RejectionReason, str], list[int]] = defaultdict(list)
        # Real schemas have many records or low ids, so they are looked up before junk reaches the limit.
        for frame in sorted(bodies, key=lambda frame: (-len(bodies[frame]), frame[0] == 0, frame)):
            try:
                read = self._reader(frame, subject, may_ask=failed_lookups < _MAX_FAILED_LOOKUPS)
            except UnusableSchema as advice:
                rejected["bad_avro", str(advice)] += bodies[frame]
                failed_lookups += 1
                continue
            for row, body in bodies[frame].items():
                try:
                    records[row] = read(body)
                except TooLarge:
                    rejected["too_large", "would be too large as JSON"].append(row)
                except RecursionError:
                    rejected["too_deep", "is nested too deep"].append(row)
                except Exception:  # fastavro fails on damaged bytes in many ways
                    rejected["bad_avro", "does not fit its schema"].append(row)
        for (reason, words), rows in rejected.items():
            row_errors.add(np.isin(np.arange(len(records)), rows), reason, "event", words)
        return records

    def _reader(self, frame: bytes, subject: str | None, may_ask: bool) -> _Read:
        """The function that turns a schema's records into JSON. A failure is not cached, as it may pass."""
        if (frame, subject) not in self._readers:
            if not may_ask:
                raise UnusableSchema("is one of many that name unknown schemas; is the topic Avro?")
            self._readers[frame, subject] = self._new_reader(frame, subject)
        return self._readers[frame, subject]

    def _new_reader(self, frame: bytes, subject: str | None) -> _Read:
        from monitor.sources.messages.avro_records import RecordReader

        try:
            kind, texts = self._client.schema(_schema_key(frame), subject)
            if kind not in ("AVRO", "JSON"):
                raise UnusableSchema("names a schema that is neither Avro nor JSON Schema")
            return RecordReader(texts, self._max_bytes) if kind == "AVRO" else bytes
        except (Unavailable, UnusableSchema):
            raise
        except Exception:  # whatever a schema holds, asking again would give the same
            raise UnusableSchema("names a schema that is not valid Avro") from None


def _schema_key(frame: bytes) -> int | uuid.UUID:
    if (frame[0], len(frame)) == (1, _GUID_FRAME_BYTES):
        return uuid.UUID(bytes=frame[1:])
    if (frame[0], len(frame)) == (0, _ID_FRAME_BYTES) and (
        number := int.from_bytes(frame[1:], signed=True)
    ) >= 0:
        return number
    raise UnusableSchema("has no valid schema id in its first bytes or its header")
