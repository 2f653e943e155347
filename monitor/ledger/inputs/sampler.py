"""Which predictions enter the samples of inputs, and coding their scores and features."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config import Settings
from monitor.events import SplitFeatures
from monitor.features.codes import SCORE, Codes, column_code, number_codes, value_codes
from monitor.features.rows import fold, fold_all, spread, width_for
from monitor.ledger.inputs.pieces import Piece, opened, read_sample, store_pieces
from monitor.ledger.series import SeriesKey
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.periods import DAY, Calendar
from monitor.summaries.input_sample import (
    CELL,
    ROW,
    InputSample,
    in_day_sample,
    in_slot_sample,
    slots_of,
)
from monitor.util.arrays import Bools, Floats, Hashes, Ints, groups

_PIECE_ROWS = 4096
_PARSED_AT_ONCE = 200


class InputSampler:
    """Adds rows to the samples. It remembers each series' latest ranks, to skip rows that cannot enter.

    Forgetting them only stores more rows. But make it anew after a transaction fails.
    """

    def __init__(self, session: Session, settings: Settings, cipher: Cipher) -> None:
        self._session, self._settings, self._cipher = session, settings, cipher
        self._days = Calendar("day", settings.timezone)
        self._latest: dict[int, tuple[Ints, Hashes]] = {}

    def select(self, predictions: pa.Table) -> Ints:
        """The rows that enter, in order of series and slot. They must then be given to `add`."""
        series, time, rank = (predictions[name].to_numpy() for name in ("series", "time", "rank"))
        slot = slots_of(time, self._days)
        entering = [rows[self._enters(number, slot[rows], rank[rows])] for number, rows in groups(series)]
        return np.concatenate([rows[slot[rows].argsort(kind="stable")] for rows in entering])

    def add(
        self, known: Iterable[SeriesKey], predictions: pa.Table, entering: Ints, features: SplitFeatures
    ) -> None:
        """Store the predictions that `select` chose."""
        widths = {each.series: width_for(self._settings.of(each.model).max_features) for each in known}
        series, seq, time, rank, score = (
            predictions[name].to_numpy()[entering]
            for name in ("series", "seq", "time", "rank", "probability")
        )
        rows = np.zeros(len(entering), ROW)
        rows["slot"], rows["rank"] = slots_of(time, self._days), rank
        numbers = {SCORE: score} | {column_code(fold(name)): each for name, each in features.numbers.items()}
        pieces = []
        text_codes: dict[str, np.float32] = {}
        for number, own in groups(series):
            for first in range(own[0], own[-1] + 1, _PIECE_ROWS):
                some = slice(first, min(first + _PIECE_ROWS, own[-1] + 1))
                columns = {column: each[some] for column, each in numbers.items()}
                sample = _coded(rows[some], columns, features.others[some], widths[number], text_codes)
                pieces.append(Piece(number, int(seq[some].max()), sample))
        store_pieces(self._session, self._cipher, pieces)

    def merge(self, stored: pa.Table, cipher: Cipher) -> None:
        """Add what can enter of the pieces of another store, such as that of a Spark task."""
        pieces = []
        for series, seq, sample in opened(stored, cipher):
            slot, rank = sample.rows["slot"], sample.rows["rank"]
            if series not in self._latest:  # each of Spark's batches has a sampler of its own
                today = self._days.span(int(slot.max()))[0]
                known = read_sample(self._session, self._cipher, series, today, today + DAY).rows
                self._latest[series] = known["slot"], known["rank"]
            pieces.append(Piece(series, seq, sample.only(self._enters(series, slot, rank))))
        store_pieces(self._session, self._cipher, pieces)

    def _enters(self, series: int, slot: Ints, rank: Hashes) -> Bools:
        known_slot, known_rank = self._latest.get(series, (slot[:0], rank[:0]))
        slot, rank = np.concatenate([known_slot, slot]), np.concatenate([known_rank, rank])
        day = self._days.spans(slot)[0]
        today = day[len(known_slot) :].max()
        enters = in_day_sample(day, rank) | in_slot_sample(slot, rank)
        kept = enters & (slot >= today - DAY) & (slot < today + 2 * DAY)
        self._latest[series] = slot[kept], rank[kept]
        return enters[len(known_slot) :]


def _coded(
    rows: NDArray[np.void],
    numbers: Mapping[int, Floats],
    others: Sequence[str],
    width: int,
    text_codes: dict[str, np.float32],
) -> InputSample:
    """Rows with their cells: first those of the plain columns, and then those of a JSON object, if any."""
    plain = np.empty((len(rows), len(numbers)), CELL)
    plain["column"], plain["value"] = list(numbers), number_codes(np.column_stack(list(numbers.values())))
    rows["cells"] = len(numbers)
    if not others:
        return InputSample(rows, plain.ravel())
    parts = (
        _parsed(others[at : at + _PARSED_AT_ONCE], width, text_codes)
        for at in range(0, len(rows), _PARSED_AT_ONCE)
    )
    counts, columns, values = map(np.concatenate, zip(*parts, strict=True))
    parsed = np.empty(len(values), CELL)
    parsed["column"], parsed["value"] = columns, values
    rows["cells"] += counts
    places = (counts.cumsum() - counts).repeat(len(numbers))
    return InputSample(
        rows, np.insert(parsed.view(np.uint64), places, plain.view(np.uint64).ravel()).view(CELL)
    )


def _parsed(
    texts: Sequence[str], width: int, text_codes: dict[str, np.float32]
) -> tuple[Ints, NDArray[np.uint32], Codes]:
    """The number of cells in each JSON object, and the codes of all their names and values."""
    rows = spread(texts, width)
    codes_of = functools.cache(lambda names: np.array(list(map(column_code, fold_all(names))), np.uint32))
    columns = np.concatenate(list(map(codes_of, map(tuple, rows))))
    values = value_codes(list(chain.from_iterable(map(dict.values, rows))), text_codes)
    return np.fromiter(map(len, rows), np.int64), columns, values
