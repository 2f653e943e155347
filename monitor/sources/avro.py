"""Avro in Confluent's framing, turned into JSON so that it takes the same path as any other message."""

import base64
import io
import json
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from http.client import HTTPException
from typing import Any

import numpy as np

from monitor.config.input import InputSettings
from monitor.errors import UsageError
from monitor.sources.rejections import Faults

_FRAME = 5  # a zero byte, then the schema's id in four
_GUID_FRAME = 17  # a one, then its GUID in sixteen
_JSON = object()
_NO_SUCH_SCHEMA = 40403
_TIMEOUT_SECONDS = 10


class Unavailable(Exception):
    """A service that decoding needs did not answer. No event is at fault: try the same ones again."""


class Registry:
    def __init__(self, form: InputSettings) -> None:
        try:
            import fastavro
        except ImportError:
            raise UsageError(
                "input.schema_registry needs the extra: pip install '.[avro]' in a clone"
            ) from None
        self._avro = fastavro
        self._form = form
        self._url = str(form.schema_registry).rstrip("/")
        self._schemas: dict[bytes, Any] = {}

    def to_json(
        self, values: Sequence[bytes | None], frames: Sequence[bytes | None], faults: Faults
    ) -> list[bytes | None]:
        """A record's schema is named by its header in `frames`, or else by its own first bytes.

        Records that name none, or are too large, stay as they are for the next step to judge.
        """
        records = list(values)
        unknown: set[bytes] = set()  # for this batch only: they may yet be registered
        broken = np.zeros(len(records), bool)
        for row, (value, frame) in enumerate(zip(values, frames, strict=True)):
            if value and (frame or value[0] == 0) and len(value) <= self._form.max_event_bytes:
                frame, body = (frame, value) if frame else (value[:_FRAME], value[_FRAME:])
                if frame not in self._schemas and frame not in unknown:
                    if (schema := self._schema(frame)) is None:
                        unknown.add(frame)
                    else:
                        self._schemas[frame] = schema
                record = self._read(body, self._schemas[frame]) if frame in self._schemas else None
                records[row], broken[row] = record or value, record is None
        advice = "does not fit its schema, or the registry has no Avro or JSON schema with its id"
        faults.add(broken, "bad_avro", "event", advice)
        return records

    def _read(self, body: bytes, schema: Any) -> bytes | None:
        if schema is _JSON:
            return body
        stream = io.BytesIO(body)
        try:
            record = self._avro.schemaless_reader(stream, schema, None)
            return None if stream.read(1) else json.dumps(record, default=_plain).encode()
        except Exception:  # the reader fails on damaged bytes in many ways
            return None

    def _schema(self, frame: bytes) -> Any:
        answer = None
        if (frame[0], len(frame)) == (0, _FRAME):
            answer = self._get(f"schemas/ids/{int.from_bytes(frame[1:])}")
        elif (frame[0], len(frame)) == (1, _GUID_FRAME):
            answer = self._get(f"schemas/guids/{uuid.UUID(bytes=frame[1:])}")
        if answer is None:
            return None
        kind = answer.get("schemaType", "AVRO")
        return self._parse(answer, {}, set()) if kind == "AVRO" else _JSON if kind == "JSON" else None

    def _parse(self, answer: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        for reference in answer.get("references") or ():
            subject = urllib.parse.quote(reference["subject"], safe="")
            path = f"subjects/{subject}/versions/{int(reference['version'])}"
            if path not in seen:
                seen.add(path)
                self._parse(self._get(path) or {}, named, seen)
        try:
            return self._avro.parse_schema(json.loads(answer["schema"]), named)
        except Exception:  # as above; but a registry's fault must not cost events
            raise Unavailable(f"the schema registry at {self._url} gave a schema that is not Avro") from None

    def _get(self, path: str) -> dict[str, Any] | None:
        """The registry's answer, or None if it says that it has no such schema."""
        request = urllib.request.Request(f"{self._url}/{path}")
        if auth := self._form.schema_registry_auth:
            secret = base64.b64encode(auth.get_secret_value().encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {secret}")
        try:
            try:
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                    return dict(json.load(response))
            except urllib.error.HTTPError as error:
                with error:
                    # A proxy or a wrong URL gives a 404 too, but without this code.
                    if error.code == 404 and str(_NO_SUCH_SCHEMA).encode() in error.read(1000):
                        return None
                raise
        except (OSError, HTTPException, ValueError, TypeError) as error:
            raise Unavailable(f"the schema registry at {self._url} cannot be read: {error}") from None


def _plain(value: object) -> str:
    """Avro's logical types as text."""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | uuid.UUID):
        return str(value)
    return value.hex() if isinstance(value, bytes) else ""
