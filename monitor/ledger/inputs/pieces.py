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
    if filled := [piece for piece in pieces if len(piece.sample.rows)]:
        rows = [
            f"({series}, {seq}, {sample.rows['slot'].min()}, {sample.rows['slot'].max()}, $p{place})"
            for place, (series, seq, sample) in enumerate(filled)
        ]
        encrypted = cipher.encrypt([piece.sample.to_bytes() for piece in filled]).to_pylist()
        # Most batches have one piece, and registering a table for it would take four times as long.
        values = {f"p{place}": each for place, each in enumerate(encrypted)}
        session.rows(f"INSERT INTO input_samples VALUES {', '.join(rows)}", **values)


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
