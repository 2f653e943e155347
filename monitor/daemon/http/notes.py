"""Reading the request that adds an operator's note."""

from typing import get_args

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.datastructures import QueryParams

from monitor.config.input import InputSettings
from monitor.errors import UsageError
from monitor.ledger.notes import Draft, NoteKind
from monitor.sources.parsing.times import read_times

MAX_NOTE_BYTES = 2**20


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str
    kind: NoteKind = "remark"
    at: str | None = None


def read_draft(query: QueryParams, body: bytes, zone: str) -> Draft:
    """The note of a request. A time with no offset is in `zone`, and a bare date means its midnight."""
    if "model" not in query:
        raise UsageError("name the model that the note is about")
    try:
        given = _Body.model_validate_json(body)
    except ValidationError:
        kinds = " or ".join(get_args(NoteKind))
        raise UsageError(
            f'send a JSON object in UTF-8 with "text", and optionally "at" (a time) and "kind" ({kinds})'
        ) from None
    at = None if given.at is None else _read_time(given.at, zone)
    return Draft(query["model"], query.get("version"), at, given.kind, given.text)


def _read_time(text: str, zone: str) -> int:
    times = read_times(pa.array([text.strip()]), InputSettings(), zone)
    if not times.readable[0]:
        raise UsageError("the note's time cannot be read; write it as 2026-03-01 or 2026-03-01T14:30")
    return int(times.start[0])
