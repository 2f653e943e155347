"""Hiding the text in sampled rows, and naming what `min_count` ids share.

A stored row has a stand-in for each string, and for each key that is not named yet. It also lists the keyed
hashes of its unnamed text. The text itself is known only while its row arrives. If by then enough ids list
its hash, it enters the table `names`, and reports may show it. See docs/guide/privacy.md.
"""

import collections
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config import Settings
from monitor.features.filters import filters_for
from monitor.features.rows import CUT, Row, dump, fold, fold_all, spread, width_for
from monitor.features.stand_ins import code_of, hide_key, hide_value
from monitor.features.values import DECLARED, Value, canonical, is_declared
from monitor.ledger.intake.reservoirs import store_samples
from monitor.ledger.intake.scrub import private_columns, text_hash
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.stats.drift.histograms import label_of
from monitor.util.arrays import Hashes, Ints, groups

_PARSED_AT_ONCE = 200
_FIRST_ROWS = 100
_ROWS_BETWEEN_CHECKS = 100
_SLOTS = 2**14
_UNNAMED = "SELECT series, unnest(unnamed) AS hash, id FROM (FROM samples UNION ALL BY NAME FROM reference)"


class TextName(NamedTuple):
    """A row of the table `names`."""

    series: int
    feature: str
    """Its name, as `fold` gives it."""
    code: int | None
    """The code of one of the feature's categories. None for the feature's own name."""
    label: str
    """The text in clear."""


class _Frequencies:
    """For each version, a bound on how many stored rows list a hash. Hashes share slots, to save memory.

    It spares most batches a query, since a name or a note is seldom seen twice.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._counts: dict[int, NDArray[np.uint32]] = {}

    def add(self, series: int, hashes: Sequence[int]) -> None:
        """Count rows that are about to be stored."""
        if series in self._counts:
            np.add.at(self._counts[series], np.array(hashes, np.uint64) % _SLOTS, 1)

    def at_most(self, series: Ints, hashes: Hashes) -> Ints:
        """The bound for each hash."""
        if new := list(set(series.tolist()) - self._counts.keys()):
            query = f"SELECT series, hash FROM ({_UNNAMED}) WHERE series IN $new"
            owner, stored = self._session.columns(query, new=new)
            self._counts |= {number: np.zeros(_SLOTS, np.uint32) for number in new}
            for number, rows in groups(owner):
                self.add(number, stored[rows])
        counts = np.empty(len(hashes), np.int64)
        for number, rows in groups(series):
            counts[rows] = self._counts[number][hashes[rows] % _SLOTS]
        return counts


class TextNames:
    """Hides and stores sampled rows.

    It caches the table `names`, so make it anew after a transaction fails.
    """

    def __init__(self, session: Session, settings: Settings) -> None:
        self._session, self._settings = session, settings
        self._cipher = Cipher.of(session)
        self._models: dict[int, str] = {}
        self._named: dict[int, set[tuple[str, int | None]]] = {}
        self._just_hidden: dict[int, TextName] = {}
        self._frequencies = _Frequencies(session)
        self._rows_seen: collections.Counter[int] = collections.Counter()
        self._private_until: dict[tuple[int, str], int] = {}

    def add_samples(self, selected: pa.Table, features: Sequence[str]) -> None:
        """Add rows to their reservoirs, given their features as JSON objects in clear."""
        series = selected["series"].to_numpy()
        # A new version's first rows name most of its text, which spares all the others their hashes.
        first = np.zeros(len(series), bool)
        for number, rows in groups(series):
            first[rows[:_FIRST_ROWS]] = not self._names_of(number)
        for some in filter(None, (np.flatnonzero(each).tolist() for each in (first, ~first))):
            store_samples(self._session, self.hidden(selected.take(some), [features[row] for row in some]))
            self.name_shared()

    def hidden(self, samples: pa.Table, features: Sequence[str]) -> pa.Table:
        """The samples by series, with the columns `features` and `unnamed` that the store keeps of them."""
        texts: list[bytes] = []
        unnamed: list[Sequence[int]] = []
        by_series = list(groups(samples["series"].to_numpy()))
        for series, rows in by_series:
            for text, hashes in self._hide(series, list(map(features.__getitem__, rows.tolist()))):
                texts.append(text)
                unnamed.append(hashes)
            self._frequencies.add(series, list(itertools.chain(*unnamed[-len(rows) :])))
            self._rows_seen[series] += len(rows)
        samples = samples.take(np.concatenate([rows for _, rows in by_series]))
        samples = samples.append_column("unnamed", pa.array(unnamed, pa.list_(pa.uint64())))
        return samples.append_column("features", self._cipher.encrypt(texts))

    def name_shared(self) -> list[TextName]:
        """Name what enough stored rows share of the text that was last hidden. Returns the rest."""
        just_hidden, self._just_hidden = self._just_hidden, {}
        due = [just_hidden.pop(each) for each in self._shared(just_hidden)]
        self._add([name for name in due if name.code is None])  # first, since judging columns needs them
        categories = collections.defaultdict(list)
        for name in due:
            if name.code is not None:
                categories[name.series].append(name)
        named = [name for series, some in categories.items() for name in self._outside_private(series, some)]
        self._add(named)
        return [*just_hidden.values(), *set().union(*categories.values()).difference(named)]

    def _shared(self, names: Mapping[int, TextName]) -> list[int]:
        """Those of the hashes that `min_count` different ids list."""
        hashes, min_count = np.fromiter(names, np.uint64), self._settings.min_count
        series = np.fromiter((name.series for name in names.values()), np.int64)
        if not (likely := self._frequencies.at_most(series, hashes) >= min_count).any():
            return []
        rows = self._session.rows(
            f"""SELECT hash FROM ({_UNNAMED}) SEMI JOIN likely USING (series, hash)
            GROUP BY hash HAVING count(DISTINCT id) >= $min_count""",
            likely=pa.table({"series": series[likely], "hash": hashes[likely]}),
            min_count=min_count,
        )
        return [each for (each,) in rows]

    def has(self, name: TextName) -> bool:
        """Whether the table `names` holds this text."""
        return (name.feature, name.code) in self._names_of(name.series)

    def _add(self, names: Sequence[TextName]) -> None:
        self._session.insert("names", names)
        for name in names:
            self._named[name.series].add((name.feature, name.code))

    def _outside_private(self, series: int, categories: Sequence[TextName]) -> list[TextName]:
        """The categories outside columns of ids, times or text.

        Such a column is judged again now and then.
        """
        seen = self._rows_seen[series]
        features = {name.feature for name in categories}
        features = {each for each in features if self._private_until.get((series, each), 0) <= seen}
        private = private_columns(self._session, self._settings, series, self._models[series], features)
        self._private_until |= {(series, each): seen + _ROWS_BETWEEN_CHECKS for each in private}
        return [name for name in categories if name.feature in features and name.feature not in private]

    def _names_of(self, series: int) -> set[tuple[str, int | None]]:
        if series not in self._named:
            rows = self._session.rows(
                """SELECT model, feature, code FROM series LEFT JOIN names USING (series)
                WHERE series = $number""",
                number=series,
            )
            self._models[series] = rows[0][0]
            self._named[series] = {(feature, code) for _, feature, code in rows if feature is not None}
        return self._named[series]

    def _hide(self, series: int, texts: Sequence[str]) -> Iterator[tuple[bytes, tuple[int, ...]]]:
        """Each row as JSON, and the hashes of its unnamed text. The work is done once for each text."""
        named, model = self._names_of(series), self._models[series]
        filters = filters_for(model, self._settings)

        def note(name: TextName) -> int:
            self._just_hidden[found := text_hash(self._cipher, series, name.feature, name.code)] = name
            return found

        @functools.cache
        def hide_cell(key: str, text: str) -> tuple[Value, int | None]:
            if not isinstance(value := canonical(text), str):
                return "" if value is None else f"{DECLARED}{value}" if is_declared(text) else value, None
            stand_in = hide_value(value)
            name = TextName(series, fold(key), code_of(stand_in), label_of(value))
            return stand_in, None if (name.feature, name.code) in named else note(name)

        @functools.lru_cache(maxsize=_PARSED_AT_ONCE)
        def hide_keys(spelled: tuple[str, ...]) -> tuple[list[str], tuple[int, ...]]:
            keys, hashes = list(spelled), []
            for place, name in enumerate(fold_all(spelled)):
                if not ((name, None) in named or name == CUT or any(c.spells_out(name) for c in filters)):
                    keys[place] = hide_key(name)
                    hashes.append(note(TextName(series, name, None, spelled[place])))
            return keys, tuple(hashes)

        def hide_row(row: Row) -> tuple[bytes, tuple[int, ...]]:
            keys, hashes = hide_keys(tuple(row))
            unnamed = hashes
            for key, value in row.items():
                if type(value) is str:
                    row[key], found = hide_cell(key, value)
                    if found is not None:
                        unnamed += (found,)
            return dump(dict(zip(keys, row.values(), strict=True)) if hashes else row), unnamed

        width = width_for(self._settings.of(model).max_features)
        for start in range(0, len(texts), _PARSED_AT_ONCE):
            yield from map(hide_row, spread(texts[start : start + _PARSED_AT_ONCE], width))
