"""Columns of JSON text: checking that records are safe to parse, and extracting values from them."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import UsageError
from monitor.sources.parsing import cells
from monitor.sources.rejections import RowErrors
from monitor.util.arrays import Bools

MAX_DEPTH = 32
MAX_VALUES = 4_000_000  # in one JSON array
BAD_JSON = "is not a JSON object"


def steps(path: str) -> list[str]:
    """The keys and list positions along a path.

    >>> steps("outputs[0].data[1]")
    ['outputs', '0', 'data', '1']
    """
    return re.findall(r"[^.\[\]]+", path.removeprefix("$.")) or [path]


def pointer(keys: Sequence[str]) -> str:
    """The JSON Pointer (RFC 6901) for a sequence of keys and list positions."""
    return "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys)


def checked_texts(records: pa.Array, row_errors: RowErrors, max_bytes: int) -> pa.Array:
    """Records of bytes as text. One that is empty, too large, too deep, not UTF-8 or no object is null.

    Each such record gets an error in `row_errors`. The others are not parsed yet, and may be invalid JSON.
    """
    size = np.asarray(pc.binary_length(records).fill_null(0))
    row_errors.add(size == 0, "empty_record", "event", "is null or empty")
    row_errors.add(size > max_bytes, "too_large", "event", f"is over input.max_event_bytes ({max_bytes:,})")
    records = cells.null_outside(records, row_errors.valid).cast(pa.binary())
    is_object = cells.to_mask(pc.starts_with(records, "{"))
    if not is_object.all():
        is_object = cells.matches(records, r"^\s*\{")
        advice = "looks like Avro; set input.schema_registry"
        row_errors.add(cells.to_mask(pc.starts_with(records, "\0")), "bad_json", "event", advice)
    texts = cells.utf8(records)
    row_errors.add(
        ~cells.present(texts), "bad_encoding", "event", "is not UTF-8; for Avro, set input.schema_registry"
    )
    row_errors.add(~is_object, "bad_json", "event", BAD_JSON)
    row_errors.add(too_deep(texts), "too_deep", "event", f"is nested more than {MAX_DEPTH} deep")
    return cells.null_outside(texts, row_errors.valid)


def too_deep(texts: pa.Array) -> Bools:
    """The mask of the texts that are nested more than `MAX_DEPTH` deep, found without parsing them."""
    deep = np.zeros(len(texts), bool)
    if texts.null_count == len(texts):
        return deep
    # Only a text with more than MAX_DEPTH opening brackets can be too deep, and those are quick to count.
    _, offsets, data = texts.buffers()
    edges = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
    brackets_as_braces = np.frombuffer(data, np.uint8) | 0x20  # { and [ differ in that bit
    opening = np.flatnonzero(np.equal(brackets_as_braces, ord("{"), out=brackets_as_braces.view(bool)))
    suspects = np.flatnonzero(np.diff(opening.searchsorted(edges)) > MAX_DEPTH)
    if len(suspects):
        brackets = pc.replace_substring_regex(texts.take(suspects), r'"(?:[^"\\]|\\.)*"?|[^"\[\]{}]+', "")
        for row, left in zip(suspects, brackets.fill_null("").to_pylist(), strict=True):
            signs = np.where(np.frombuffer(left.encode(), np.uint8) | 0x20 == ord("{"), 1, -1)
            deep[row] = signs.cumsum().max(initial=0) > MAX_DEPTH
    return deep


def without_too_deep(texts: pa.Array) -> pa.Array:
    """The texts, with null for those that are nested too deep to be parsed."""
    return cells.null_outside(texts, ~too_deep(texts))


def extract(texts: pa.Array, pointers: Sequence[str]) -> tuple[list[pa.Array], Bools]:
    """A column of text for each JSON Pointer, from one parse, and the mask of rows that are valid JSON."""
    wanted = ", ".join(map(cells.literal, pointers))
    found = cells.eval_sql(f"try(json_extract_string(x, [{wanted}]))", texts)
    parsed = cells.present(found)
    flat = found.flatten()
    first = pa.array((parsed.cumsum() - 1) * len(pointers), mask=~parsed)
    return [flat.take(pc.add(first, column)) for column in range(len(pointers))], parsed


def keys(texts: pa.Array) -> pa.Array:
    """The list of each object's keys, or null where the text is not valid JSON."""
    return cells.eval_sql("try(json_keys(x))", texts)


def values(texts: pa.Array) -> pa.Array:
    """The list of each object's values as text, in the order of its keys. The texts must be valid JSON."""
    return cells.eval_sql("json_extract_string(x, '$.*')", texts)


def array_items(document: bytes) -> pa.Array:
    """The items of a JSON array, as records of bytes. Any other document is one record."""
    record = pa.array([document], pa.binary())
    if re.match(rb"\s*\[", document):
        if sum(map(document.count, (b",", b"[", b"{"))) > MAX_VALUES:  # the parser holds them all at once
            raise UsageError(f"a JSON array holds over {MAX_VALUES:,} values; write it as JSON Lines")
        items = cells.eval_sql("try(json_extract(x, '$[*]')::VARCHAR[])", cells.utf8(record))
        if not items.null_count:
            return items.flatten().cast(pa.binary())
    return record


def lines(document: bytes) -> tuple[pa.Array, np.ndarray]:
    """The lines that are not blank, as records of bytes, and their line numbers counted from 0."""
    records = pc.split_pattern(pa.array([document], pa.binary()), "\n").flatten()
    filled = cells.matches(records, r"\S")
    return records.filter(filled), np.flatnonzero(filled)
