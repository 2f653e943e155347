"""The records of one Avro schema as JSON, in time and memory that grow no faster than their bytes."""

import io
import json
import uuid
from collections.abc import Callable, Sequence
from datetime import date, time
from decimal import Decimal
from functools import partial
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

MAX_EXPANSION = 100
"""Characters of names and nulls for each byte of a record. The schema holds them, so they cost no bytes."""
_FREE_CHARACTERS = 1024
_MAX_DECIMAL_BYTES = 512  # over 1,000 digits; the time to convert one grows with the square of its length
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_HOOK = "cdi-monitor-hook"


def _run_hook(value: object, schema: Any, _: object) -> object:
    return schema[_HOOK](value)


# Logical types are fastavro's way to run code on a value as it is read. Ours carries that code with it.
LOGICAL_READERS.update({f"{kind}-{_HOOK}": _run_hook for kind in (*_PRIMITIVES, "fixed", "enum", "record")})


class TooLarge(Exception):
    """A record would be too large as JSON."""


class RecordReader:
    """Turns the records of one schema into JSON, for one thread only.

    `texts` are the schemas that it refers to, followed by its own.
    """

    def __init__(self, texts: Sequence[str], max_bytes: int) -> None:
        self._max_bytes, self._characters_left = max_bytes, 0
        named: dict[str, Any] = {}
        for text in texts:
            # Only a record remembers the named types, and a schema may be a union of them.
            field = {"name": "value", "type": self._prepared(json.loads(text))}
            self._schema = parse_schema({"type": "record", "name": _HOOK, "fields": [field]}, named)

    def __call__(self, body: bytes) -> bytes:
        """One record as JSON. Raises TooLarge, RecursionError, or any error if it does not fit the schema."""
        self._characters_left = min(self._max_bytes, _FREE_CHARACTERS + MAX_EXPANSION * len(body))
        stream = io.BytesIO(body)
        record: Any = schemaless_reader(stream, self._schema, None)
        if stream.read(1):
            raise ValueError("bytes are left over")
        return _encode(record["value"]).encode()

    def _prepared(self, schema: Any) -> Any:
        """The schema with our hooks, and with only what lays out its bytes.

        Registries accept defaults, symbols and logical types that fastavro would refuse.
        """
        if isinstance(schema, list):
            return [self._prepared(branch) for branch in schema]
        if isinstance(schema, str):
            return schema
        kind = schema["type"]
        kept = {key: schema[key] for key in ("type", "name", "namespace", "size") if key in schema}
        if kind in ("record", "error"):
            fields = [{"name": str(f["name"]), "type": self._prepared(f["type"])} for f in schema["fields"]]
            shortest = [json.dumps({f["name"]: None if f["type"] == "null" else 0}) for f in fields]
            characters = sum(map(len, shortest)) or len("{}")
            return _hooked(kept, partial(self._spend_characters, characters), type="record", fields=fields)
        if kind == "enum":
            symbols = {f"_{number}": str(text) for number, text in enumerate(schema["symbols"])}
            return _hooked(
                kept, lambda key: self._spend_characters(len(symbols[key]), symbols[key]), symbols=[*symbols]
            )
        if kind == "array":
            if (items := self._prepared(schema["items"])) == "null":
                items = _hooked({"type": "null"}, partial(self._spend_characters, len("null, ")))
            return {"type": kind, "items": items}
        if kind == "map":
            return {"type": kind, "values": self._prepared(schema["values"])}
        if convert := LOGICAL_READERS.get(f"{kind}-{schema.get('logicalType')}"):
            return _hooked(kept, partial(_logical_as_text, convert, schema))
        return kept if kind == "fixed" else self._prepared(kind)

    def _spend_characters(self, characters: int, value: object) -> object:
        self._characters_left -= characters
        if self._characters_left < 0:
            raise TooLarge
        return value


def _hooked(schema: dict[str, Any], hook: Callable[[Any], object], **changes: object) -> dict[str, Any]:
    return {**schema, **changes, "logicalType": _HOOK, _HOOK: hook}


def _logical_as_text(convert: Callable[..., object], schema: dict[str, Any], value: object) -> str:
    """A value of a logical type as text. One that the type cannot hold is refused only if it is mapped."""
    try:
        if not (isinstance(value, bytes) and len(value) > _MAX_DECIMAL_BYTES):
            return _as_text(convert(value, schema, None))
    except (ArithmeticError, LookupError, TypeError, ValueError):
        pass
    return value if isinstance(value, str) else "out of range"


def _as_text(value: object) -> str:
    """Bytes and logical types as text."""
    if isinstance(value, (date, time)):
        return value.isoformat()
    if isinstance(value, (Decimal, uuid.UUID)):
        return str(value)
    return value.hex() if isinstance(value, bytes) else ""


_encode = json.JSONEncoder(default=_as_text, check_circular=False).encode
