"""Deciding which segments are named: those that `min_count` ids share, while `limits.segments` has room.

A named segment is said to have a place. A row holds the keyed hash of each segment that has none. A sighting
records that an id had such a hash, so that the ids can be counted without the name being stored.
"""

import collections
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config import Settings
from monitor.events import encode
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.util.arrays import Bools, Hashes, Ints

MAX_UNNAMED = 10_000
"""The values of one model whose ids are being counted. Those that last gained an id longest ago give way."""

SIGHTINGS = pa.schema(
    {
        "model": pa.string(),
        "hash": pa.string(),
        "id": pa.uint64(),
        "seq": pa.int64(),
        "rows": pa.int64(),  # all the rows of a hash, whichever of its sightings counts them
        "name": pa.binary(),  # encrypted, and never stored
    }
)


class HiddenSegments(NamedTuple):
    """Some predictions' segments, as they are stored."""

    segments: pa.ListArray
    sightings: pa.Table
    unsegmented: int
    """The rows that have a segment for which no place is left."""


class Segments:
    """Hides segments, and gives them places.

    It caches their table, so make it anew after a failed transaction.
    """

    def __init__(self, session: Session, settings: Settings) -> None:
        self._session, self._settings = session, settings
        self._cipher = Cipher.of(session)
        self._placed: dict[str, set[str]] = collections.defaultdict(set)
        for model, segment in session.rows("SELECT model, segment FROM segments"):
            self._placed[model].add(segment)

    def hide(
        self, predictions: pa.Table, models: Sequence[str], model_code: Ints, cipher: Cipher
    ) -> HiddenSegments:
        """Hash the segments that have no place. `cipher` encrypts the names in their sightings."""
        segments = predictions["segments"].combine_chunks()
        if not len(listed := segments.flatten()):
            return HiddenSegments(segments, SIGHTINGS.empty_table(), 0)
        row = pc.list_parent_indices(segments).to_numpy()
        names, name_code = encode(listed)
        codes, pair = np.unique(model_code[row] * len(names) + name_code, return_inverse=True)
        pairs = [(models[code // len(names)], names[code % len(names)]) for code in codes.tolist()]
        unplaced = np.array([name not in self._placed[model] for model, name in pairs])
        if not unplaced.any():
            return HiddenSegments(segments, SIGHTINGS.empty_table(), 0)
        stored = pa.array(
            _hash(self._cipher, *each) if hides else each[1]
            for each, hides in zip(pairs, unplaced, strict=True)
        )
        has_room = np.array([self._has_room(model) for model, _ in pairs])
        seen = np.flatnonzero((unplaced & has_room)[pair])
        sightings = SIGHTINGS.empty_table()
        if len(seen):
            ids, seq = (predictions[name].to_numpy()[row[seen]] for name in ("id", "seq"))
            first, is_head = _first_ids(pair[seen], ids, self._settings.min_count)
            value = pair[seen[first]]
            columns = {
                "model": pa.array(models).take(codes[value] // len(names)),
                "hash": stored.take(value),
                "id": ids[first],
                "seq": seq[first],
                "rows": np.bincount(pair)[value] * is_head,
                "name": value,  # a number for now, since a query may spill to disk
            }
            sightings = pa.table(columns)
            if len(pairs) > MAX_UNNAMED:
                sightings = first_sightings(self._session, sightings, self._settings.min_count)
            encrypted = cipher.encrypt([pairs[each][1].encode() for each in sightings["name"].to_pylist()])
            sightings = sightings.drop_columns("name").append_column("name", encrypted)
        offsets = np.append(0, np.bincount(row, minlength=len(segments)).cumsum()).astype(np.int32)
        unsegmented = len(np.unique(row[(unplaced & ~has_room)[pair]]))
        return HiddenSegments(pa.ListArray.from_arrays(offsets, stored.take(pair)), sightings, unsegmented)

    def place(self, sightings: pa.Table, cipher: Cipher) -> int:
        """Count the sightings, and give places in the order in which segments come to be shared.

        Returns the rows of those that are shared and find no place.
        """
        if not len(sightings):
            return 0
        self._session.rows(
            """INSERT INTO sightings
            SELECT model, hash, id, seq FROM found ANTI JOIN sightings USING (hash, id)""",
            found=sightings,
        )
        shared = self._session.table(
            """SELECT reached, model, hash, rows, name FROM (
                SELECT hash, seq AS reached FROM sightings SEMI JOIN found USING (hash)
                QUALIFY row_number() OVER (PARTITION BY hash ORDER BY seq) = $min_count
            ) JOIN (
                SELECT model, hash, sum(rows)::BIGINT AS rows, any_value(name) AS name FROM found GROUP BY ALL
            ) USING (hash)""",
            found=sightings,
            min_count=self._settings.min_count,
        )
        reached, models, hashes, rows = (
            shared[name].to_pylist() for name in ("reached", "model", "hash", "rows")
        )
        in_order = sorted(zip(reached, cipher.decrypt(shared["name"]), models, hashes, rows, strict=True))
        placed, unsegmented, newest = [], 0, pc.max(sightings["seq"]).as_py()
        for _, name, model, hashed, count in in_order:
            if self._has_room(model):
                self._placed[model].add(name)
                placed.append((model, name, hashed, newest))
            else:
                unsegmented += count
        self._session.insert("segments", placed)
        self._session.rows(
            f"""DELETE FROM sightings WHERE hash IN (
                SELECT hash FROM shared UNION ALL
                SELECT hash FROM sightings WHERE model IN (SELECT model FROM found) GROUP BY model, hash
                QUALIFY row_number() OVER (PARTITION BY model ORDER BY max(seq) DESC) > {MAX_UNNAMED}
            )""",
            shared=shared,
            found=sightings,
        )
        return unsegmented

    def _has_room(self, model: str) -> bool:
        return len(self._placed[model]) < self._settings.limits.segments


def _first_ids(value: Ints, ids: Hashes, count: int) -> tuple[Ints, Bools]:
    """The rows that bring each value its first `count` ids, and which of them is its very first."""
    # Ids are hashes, so no two of them lie close enough for these sums to meet.
    rows = np.sort(np.unique(ids + value.astype(np.uint64), return_index=True)[1])
    rows = rows[value[rows].argsort(kind="stable")]
    place = np.arange(len(rows)) - value[rows].searchsorted(value[rows])
    return rows[place < count], place[place < count] == 0


def first_sightings(session: Session, sightings: pa.Table, min_count: int) -> pa.Table:
    """The sightings that can matter: the first `min_count` ids of the shared values and the newest others."""
    return session.table(
        f"""WITH by_id AS (
            SELECT model, hash, id, min(seq) AS seq, sum(rows) AS rows, any_value(name) AS name
            FROM found GROUP BY ALL
        ), first AS (
            SELECT *, row_number() OVER (PARTITION BY hash ORDER BY seq) AS place,
                sum(rows) OVER (PARTITION BY hash) AS total
            FROM by_id QUALIFY place <= $min_count
        )
        SELECT model, hash, id, seq, if(place = 1, total, 0)::BIGINT AS rows, name FROM first WHERE hash IN (
            SELECT hash FROM first GROUP BY model, hash QUALIFY row_number() OVER (
                PARTITION BY model ORDER BY if(count(*) = $min_count, max(seq), NULL), max(seq) DESC
            ) <= {MAX_UNNAMED})""",
        found=sightings,
        min_count=min_count,
    )


def segment_names(session: Session) -> dict[str, dict[str, str]]:
    """By model, the name of each segment that has a place, under both forms in which a row may hold it."""
    names: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for model, name, hashed in session.rows("SELECT model, segment, coalesce(hash, segment) FROM segments"):
        names[model] |= {name: name, hashed: name}
    return names


def hide_unplaced(session: Session, cipher: Cipher) -> None:
    """Hash the segments that rows of format 1 hold in clear, where they have no place any more."""
    unplaced = session.rows(
        """SELECT model, list(segment) FROM (
            SELECT DISTINCT model, unnest(segments) AS segment FROM predictions JOIN series USING (series)
        ) ANTI JOIN segments USING (model, segment) WHERE segment LIKE '%=%' GROUP BY model"""
    )
    for model, names in unplaced:
        session.rows(
            """UPDATE predictions SET segments = list_transform(
                segments, lambda name: coalesce($hashes[list_position($names, name)], name))
            WHERE series IN (SELECT series FROM series WHERE model = $model)
            AND list_has_any(segments, $names)""",
            model=model,
            names=names,
            hashes=[_hash(cipher, model, name) for name in names],
        )


def _hash(cipher: Cipher, model: str, name: str) -> str:
    """The form in which a row holds an unnamed segment. Unlike every name, it has no "=" in it."""
    return format(cipher.hash(f"{model}\0{name}"), "016x")
