"""Hashing ids: to hide them, to choose the events that `sample` keeps, and to rank them for reservoirs.

The hashes are stored, so they are SHA-256, which no library can change. They are the slowest step of intake.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from monitor.ledger.store.session import Session
from monitor.util.arrays import Ints

_PIECE_ROWS = 2**14  # DuckDB shares work among its threads by the piece


def _digest(text: str) -> str:
    return f"('0x' || left(sha256({text}), 16))::UBIGINT"


_KEYED_ID = _digest("$key || id")
_RANK = _digest("concat(time, ' ', version, ' ', id)")
_SHARE_OF_ID = _digest("id") + " / 2 ** 64"  # with no key, so that installations choose alike


class Hashed(NamedTuple):
    """The events of one kind that `sample` keeps. Their `id` is a hash, and predictions have a `rank`."""

    table: pa.Table
    rows: Ints
    """Their places in the batch."""


def hash_predictions(session: Session, predictions: pa.Table, key: str, share: float) -> Hashed:
    """The predictions of a `share` of all ids, each with its id hashed under `key` and its reservoir rank."""
    return _hashed(session, predictions, f"{_KEYED_ID} AS id, {_RANK} AS rank", key, share)


def hash_outcomes(session: Session, outcomes: pa.Table, key: str, share: float) -> Hashed:
    """The outcomes of a `share` of all ids, with the ids hashed under `key`. Heartbeats always stay."""
    return _hashed(session, outcomes, f"{_KEYED_ID} AS id", key, share)


def _hashed(session: Session, table: pa.Table, hashes: str, key: str, share: float) -> Hashed:
    rows = np.arange(len(table))
    if len(table) and share < 1:
        query = f"SELECT coalesce({_SHARE_OF_ID} < $share, true) FROM events"
        rows = np.flatnonzero(session.columns(query, events=table.select(["id"]), share=share)[0])
        table = table.take(rows)
    if len(table):
        pieces = pa.Table.from_batches(table.to_batches(_PIECE_ROWS))
        found = session.table(f"SELECT {hashes} FROM events", events=pieces, key=key)
        table = table.drop_columns("id")
        for name in found.column_names:
            table = table.append_column(name, found[name])
    return Hashed(table, rows)
