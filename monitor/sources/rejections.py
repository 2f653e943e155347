"""Why events are rejected: recorded for each row, and reported once for each reason."""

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
    """The first error of each row of a batch. `valid` is the mask of the rows that have none."""

    def __init__(self, rows: int) -> None:
        self.valid: Bools = np.ones(rows, bool)
        self._errors: list[_Error] = []

    def __len__(self) -> int:
        return len(self.valid)

    def add(self, rows: Bools, reason: RejectionReason, field: str, advice: str) -> None:
        """Record an error for the rows in a mask, except those that already have one."""
        rows = rows & self.valid
        if rows.any():
            self.valid = self.valid & ~rows
            self._errors.append(_Error(rows, reason, field, advice))

    def among(self, rows: Bools) -> "RowErrors":
        """A copy for the rows in a mask. All other rows are not valid in it, but have no error to report."""
        part = RowErrors(len(self))
        part.valid = rows
        for error in self._errors:
            part.add(*error)
        part.valid = part.valid & self.valid
        return part

    def rejections(
        self, kind: Kind, locate: Callable[[int], str], senders: Ints | int = 0
    ) -> list[Rejection]:
        """One rejection for each recorded error and sender, in the order of their first rows.

        `locate` says where the row with an index is, and `senders` is as in `Batch`.
        """
        found = {
            first: Rejection(kind, reason, field, count, locate(first), advice, sender)
            for rows, reason, field, advice in self._errors
            for sender, first, count in by_sender(rows, senders)
        }
        return [found[first] for first in sorted(found)]
