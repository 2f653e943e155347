"""Why events are refused, noted row by row and reported reason by reason."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from monitor.events import Kind, Rejection, by_sender
from monitor.util.arrays import Bools, Ints

RejectionReason = Literal[
    "empty_record",
    "too_large",
    "too_deep",
    "bad_encoding",
    "bad_json",
    "bad_avro",
    "bad_row",
    "missing_field",
    "bad_id",
    "bad_name",
    "bad_time",
    "ambiguous_time",
    "future_time",
    "batched_scores",
    "bad_probability",
    "bad_weight",
    "bad_outcome",
    "bad_segments",
]


class _Error(NamedTuple):
    rows: Bools
    reason: RejectionReason
    field: str
    advice: str


class RowErrors:
    """The first fault of each row of a batch."""

    def __init__(self, rows: int) -> None:
        self.valid: Bools = np.ones(rows, bool)
        self._errors: list[_Error] = []

    def __len__(self) -> int:
        return len(self.valid)

    def add(self, rows: Bools, reason: RejectionReason, field: str, advice: str) -> None:
        rows = rows & self.valid
        if rows.any():
            self.valid = self.valid & ~rows
            self._errors.append(_Error(rows, reason, field, advice))

    def among(self, rows: Bools) -> "RowErrors":
        """A copy in which all other rows are neither valid nor at fault."""
        part = RowErrors(len(self))
        part.valid = rows
        for error in self._errors:
            part.add(*error)
        part.valid = part.valid & self.valid
        return part

    def rejections(
        self, kind: Kind, locate: Callable[[int], str], senders: Ints | int = 0
    ) -> list[Rejection]:
        found = {
            first: Rejection(kind, reason, field, count, locate(first), advice, sender)
            for rows, reason, field, advice in self._errors
            for sender, first, count in by_sender(rows, senders)
        }
        return [found[first] for first in sorted(found)]
