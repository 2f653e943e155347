"""The table `input_samples`, in which each row is an encrypted piece of a version's sample.

Pieces are only ever added, so that a batch costs one insert. They may hold rows that later ones displace.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.summaries.input_sample import InputSample


class Piece(NamedTuple):
    """Some rows of a series. `seq` is that of the last to arrive."""

    series: int
    seq: int
    sample: InputSample


def store_pieces(session: Session, cipher: Cipher, pieces: Iterable[Piece]) -> None:
    """Add those of the pieces that have rows."""
    filled = [piece for piece in pieces if len(piece.sample.rows)]
    encrypted = cipher.encrypt([piece.sample.to_bytes() for piece in filled]).to_pylist()
    rows = [
        (series, seq, int(sample.rows["slot"].min()), int(sample.rows["slot"].max()), stored)
        for (series, seq, sample), stored in zip(filled, encrypted, strict=True)
    ]
    if len(rows) == 1:  # as in most batches, for which registering a table would take four times as long
        *numbers, stored = rows[0]
        session.rows(
            f"INSERT INTO input_samples VALUES ({', '.join(map(str, numbers))}, $stored)", stored=stored
        )
    else:
        session.insert("input_samples", rows)


def opened(stored: pa.Table, cipher: Cipher) -> Iterator[Piece]:
    """The pieces in some rows of the table, in order of arrival."""
    columns = (stored[name].to_pylist() for name in ("series", "seq", "sample"))
    for series, seq, sample in sorted(zip(*columns, strict=True), key=lambda row: row[1]):
        yield Piece(series, seq, InputSample.from_bytes(cipher.decrypt_one(sample)))


def read_sample(session: Session, cipher: Cipher, series: int, start: int, end: int) -> InputSample:
    """A series' rows in the slots that start in [start, end), and maybe others."""
    stored = session.table(
        f"FROM input_samples WHERE series = {series} AND last >= {start} AND first < {end}"
    )
    return InputSample.joined([piece.sample for piece in opened(stored, cipher)])
