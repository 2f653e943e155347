"""Ids for rows that have none: a hash of the content, and the row's number among identical rows.

The ids are stored, so the hash is built from MD5 and SplitMix64 alone, which no upgrade changes.
It is taken from values and not from their spelling, so a table has the same ids in every format.
"""

import hashlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.input import InputSettings
from monitor.features.rows import fold
from monitor.sources.parsing import cells, json_columns
from monitor.util.arrays import Hashes, Ints


def mix(value: Hashes) -> Hashes:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014). It keeps 0 as 0."""
    value = (value ^ (value >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(value ^ (value >> 31), np.uint64)


def _md5(texts: pa.Array) -> Hashes:
    return np.asarray(cells.eval_sql("coalesce(md5_number_lower(x), 0)::UBIGINT", texts), np.uint64)


def _name_hash(name: str) -> np.uint64:
    digest = hashlib.md5(fold(name).encode(), usedforsecurity=False).digest()
    return np.uint64(int.from_bytes(digest[:8]) | 1)


def _number_hashes(column: pa.Array) -> Hashes:
    value = cells.numbers(column) + 0.0
    return np.where(np.isfinite(value), mix(~value.view(np.uint64)), np.uint64(0))


def _cell_hashes(column: pa.Array, input_settings: InputSettings) -> Hashes:
    """A blank gives 0, so that it equals a feature that is left out."""
    column = cells.combined(column)
    if cells.is_number(column):
        return _number_hashes(column)
    column = cells.text(column, input_settings.missing)
    if input_settings.decimal != "," and (parsed := cells.cast_all(column, pa.float64())) is not None:
        return _number_hashes(parsed)
    values, index = cells.distinct(column)
    number = cells.numbers(values, input_settings.decimal)
    words = cells.null_outside(
        values, np.isnan(number) & ~cells.matches(values, r"(?i)^[-+]?(nan|inf|infinity)$")
    )
    words = pc.if_else(cells.matches(words, "(?i)^(true|false)$"), pc.ascii_lower(words), words)
    # To order a run of accents takes the square of its length, and no language has a long one.
    plain = pc.utf8_normalize(cells.null_outside(words, ~cells.matches(words, r"\pM{32}")), "NFD")
    return (_number_hashes(pa.array(number)) + _md5(pc.coalesce(plain, words)))[index]


def feature_hashes(
    columns: Mapping[str, pa.Array], objects: pa.Array | None, rows: int, input_settings: InputSettings
) -> Hashes:
    """A hash of each row's features, whether they stand in columns or in JSON objects, in any order."""
    total = np.zeros(rows, np.uint64)
    for name, column in columns.items():
        total += mix(_cell_hashes(column, input_settings) * _name_hash(name))
    if objects is not None:
        keys = json_columns.keys(objects)
        names, index = cells.distinct(keys.flatten())
        factors = np.array([_name_hash(name) for name in names.to_pylist()], np.uint64)
        values = json_columns.values(objects).flatten()
        parents = np.asarray(pc.list_parent_indices(keys))
        np.add.at(total, parents, mix(_cell_hashes(values, input_settings) * factors[index]))
    return total


def event_hashes(predictions: pa.Table, features: Hashes) -> Hashes:
    """A hash of each prediction's fields but its id, combined with the hash of its features."""
    total = features
    for name in sorted(set(predictions.column_names) - {"id"}):
        column = cells.combined(predictions[name])
        if name == "segments":
            column = pc.binary_join(column, "\n")
        if column.type == pa.string():
            values, index = cells.distinct(column)
            total = mix(total + _md5(values)[index])
        else:
            total = mix(total + _number_hashes(column))
    return total


class DuplicateCounter:
    """Numbers identical rows across batches. It holds eight bytes for each row that it has seen."""

    def __init__(self) -> None:
        self._runs: list[Hashes] = []

    def number(self, hashes: Hashes) -> Ints:
        """For each hash, how many times it was seen before, in this call or an earlier one."""
        order = hashes.argsort()
        run = hashes[order]
        before = np.arange(len(run)) - run.searchsorted(run)
        for earlier in self._runs:
            before += earlier.searchsorted(run, "right") - earlier.searchsorted(run)
        # Merging runs of like size keeps them few, and the total work at n log n.
        while self._runs and len(self._runs[-1]) <= 2 * len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs.append(run)
        numbers = np.empty_like(before)
        numbers[order] = before
        return numbers

    def ids(self, hashes: Hashes) -> pa.Array:
        """An id for each row, as the text `row-HASH-NUMBER`."""
        parts = (pa.array(part).cast(pa.string()) for part in (hashes, self.number(hashes)))
        return pc.binary_join_element_wise("row", *parts, "-")
