"""Storing a batch: its rows, its samples, its counts and its Kafka offsets."""

import collections
import contextlib
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config import Settings
from monitor.events import Batch, Kind, Rejection, SplitFeatures, by_sender, encode
from monitor.ledger.inputs.sampler import InputSampler
from monitor.ledger.intake.hashing import Hashed, hash_outcomes, hash_predictions
from monitor.ledger.intake.names import TextNames
from monitor.ledger.intake.reservoirs import select_for_reservoirs
from monitor.ledger.intake.segments import Segments
from monitor.ledger.records import RECENT_SECONDS
from monitor.ledger.series import SeriesKey, read_series
from monitor.ledger.store.cipher import Cipher, store_secret
from monitor.ledger.store.session import Session
from monitor.periods import Calendar, tick_unit
from monitor.util.arrays import Bools, Ints, groups
from monitor.util.threads import read_ahead

CountKey = tuple[str, str, str]
"""The kind, the fate and the reason under which arrivals are counted."""

INTAKE_REJECTIONS = {
    "too_many_models": ("model", "the limit on models is reached; see limits.models"),
    "too_many_versions": (
        "version",
        "the limit on versions is reached; see limits.versions and pool_versions",
    ),
    "too_heavy": ("weight", "above the model's max_weight"),
    "too_late": ("time", "its tick has settled and its rows have expired; see retention"),
}
"""For each reason for which the store itself rejects a prediction: the field at fault, and advice."""


class Receipt(NamedTuple):
    """What became of the events of one `append`. A sender is one of the requests that shared it."""

    by_sender: Mapping[int, int]
    """How many events of each sender were accepted."""
    rejections: list[Rejection]

    @property
    def accepted(self) -> int:
        """How many events were accepted, of all senders together."""
        return sum(self.by_sender.values())

    def of(self, sender: int) -> "Receipt":
        """The part that concerns one sender."""
        own = [rejection for rejection in self.rejections if rejection.sender == sender]
        return Receipt({sender: self.by_sender.get(sender, 0)}, own)


def add_counts(session: Session, counts: Mapping[CountKey, int], now: float) -> None:
    """Add arrivals to the table `counts`, at the wall time `now` in seconds."""
    if rows := [(*key, int(total)) for key, total in counts.items() if total]:
        session.rows(
            """MERGE INTO counts USING more USING (kind, fate, reason)
            WHEN MATCHED THEN UPDATE SET total = counts.total + more.total, last_at = $now,
                recent = recent * pow(0.5, greatest($now - last_at, 0) / $half_life) + more.total
            WHEN NOT MATCHED THEN INSERT
                VALUES (more.kind, more.fate, more.reason, more.total, $now, more.total)""",
            half_life=RECENT_SECONDS,
            more=pa.table(list(zip(*rows, strict=True)), names=["kind", "fate", "reason", "total"]),
            now=now,
        )


def note_sample_rate(session: Session, share: float, now: float) -> None:
    """Record the `sample` rate that is now in force, and the wall time at which the one before it ended."""
    session.rows("DELETE FROM sampling WHERE share = $share OR (FROM appended) = 0", share=share)
    session.rows("UPDATE sampling SET left_at = $now WHERE left_at IS NULL", now=now)
    session.insert("sampling", [(share, None)])


class Relay(Protocol):
    """Takes a batch's text in a Spark task, whose scratch store cannot know how many ids share it."""

    cipher: Cipher

    def add_samples(self, selected: pa.Table, features: Sequence[str]) -> None:
        """Collect the rows that enter reservoirs, with their features as JSON objects in clear."""

    def add_sightings(self, sightings: pa.Table) -> None:
        """Collect the sightings of segments, for the ledger's `Segments.place`."""


class Intake:
    """Writes batches to the store.

    It caches a few small tables, so make it anew after a transaction fails.
    """

    def __init__(self, session: Session, settings: Settings, relay: Relay | None = None) -> None:
        self._session = session
        self._settings = settings
        self._relay = relay
        self._id_key = store_secret(session)
        self._cipher = relay.cipher if relay else Cipher.of(session)
        self._samples = relay or TextNames(session, settings)
        self._inputs = InputSampler(session, settings, self._cipher)
        self._segments = Segments(session, settings)
        self.seq: int = session.value("FROM appended")
        self._series: dict[str, dict[str, SeriesKey]] = {}
        self._numbers: set[int] = set()
        for series in read_series(session):
            self._numbers.add(series.series)
            self._series.setdefault(series.model, {})[series.version] = series
        # Predictions that were sampled at a higher rate need their outcomes until they expire.
        longest = max(each.maturity or timedelta() for each in (settings, *map(settings.of, settings.models)))
        self._earlier_sample_rates = session.rows(
            "SELECT share, left_at + $seconds FROM sampling WHERE left_at NOTNULL",
            seconds=(longest + settings.retention).total_seconds(),
        )
        self._counts: collections.Counter[CountKey] = collections.Counter()
        self._accepted: collections.Counter[int] = collections.Counter()

    def append(self, batches: Iterable[Batch], now: float) -> Receipt:
        """Store all the batches or none: their rows, counts and offsets commit in one transaction."""
        self._counts, self._accepted = collections.Counter(), collections.Counter()
        rejections: list[Rejection] = []
        with (
            contextlib.closing(read_ahead(self._hashed(batches, now))) as hashed,
            self._session.transaction(),
        ):
            for batch, predictions, outcomes in hashed:
                self._counts["records", "lost", ""] += batch.lost
                rejected = [*batch.rejections, *self._add_predictions(batch, predictions)]
                self._add_outcomes(batch, outcomes)
                self._add_positions(batch)
                for rejection in rejected:
                    self._counts[rejection.kind, "rejected", rejection.reason] += rejection.events
                rejections += rejected
            add_counts(self._session, self._counts, now)
            self._session.rows("UPDATE appended SET seq = $seq", seq=self.seq)
        return Receipt(self._accepted, rejections)

    def _hashed(self, batches: Iterable[Batch], now: float) -> Iterator[tuple[Batch, Hashed, Hashed]]:
        sample = self._settings.sample
        outcome_share = max([sample, *(share for share, until in self._earlier_sample_rates if now < until)])
        with contextlib.closing(self._session.cursor()) as session:
            for batch in batches:
                predictions = hash_predictions(session, batch.predictions, self._id_key, sample)
                outcomes = hash_outcomes(session, batch.outcomes, self._id_key, outcome_share)
                yield batch, predictions, outcomes

    def _add_positions(self, batch: Batch) -> None:
        if batch.positions:
            # A recreated topic may have fewer partitions, so every offset of its old id goes.
            self._session.rows(
                """DELETE FROM offsets USING moved WHERE offsets.topic = moved.topic
                AND (offsets.partition = moved.partition OR offsets.topic_id != moved.topic_id)""",
                moved=pa.Table.from_pylist([position._asdict() for position in batch.positions]),
            )
            self._session.insert("offsets", batch.positions)

    def _add_outcomes(self, batch: Batch, outcomes: Hashed) -> None:
        self._counts["outcomes", "sampled_out", ""] += len(batch.outcomes) - len(outcomes.rows)
        if len(outcomes.rows):
            self._session.rows(
                """INSERT INTO outcomes
                SELECT seq, model, outcome_type, id, time, until, outcome, false FROM arrived""",
                arrived=self._accept(outcomes.table, "outcomes", batch.senders_of(outcomes.rows)),
            )

    def _add_predictions(self, batch: Batch, predictions: Hashed) -> list[Rejection]:
        table = predictions.table
        self._counts["predictions", "sampled_out", ""] += len(batch.predictions) - len(table)
        if not len(table):
            return []
        accepted, senders = np.ones(len(table), bool), batch.senders_of(predictions.rows)
        series, tick = np.zeros((2, len(table)), np.int64)
        time, weight = table["time"].to_numpy(), table["weight"].to_numpy()
        rejected: dict[str, Bools] = collections.defaultdict(lambda: np.zeros(len(table), bool))
        models, model_code = encode(table["model"])
        versions, version_code = encode(table["version"])
        known = []
        for code, rows in groups(model_code * len(versions) + version_code):
            model = models[code // len(versions)]
            model_settings = self._settings.of(model)
            version = "" if model_settings.pool_versions else versions[code % len(versions)]
            found = self.find_series(model, version)
            if isinstance(found, str):
                rejected[found][rows] = True
                continue
            known.append(found)
            series[rows] = found.series
            tick[rows] = Calendar(found.tick, self._settings.timezone).spans(time[rows])[0]
            rejected["too_heavy"][rows] = weight[rows] > model_settings.max_weight
        table = table.append_column("series", [series]).append_column("tick", [tick])
        rejected["too_late"] = self._too_late(table)

        rejections = []
        for reason, is_rejected in rejected.items():
            field, advice = INTAKE_REJECTIONS[reason]
            rejections += [
                Rejection("predictions", reason, field, count, "a prediction", advice, sender)
                for sender, _, count in by_sender(is_rejected & accepted, senders)
            ]
            accepted &= ~is_rejected
        if accepted.any():
            table = self._accept(
                table if accepted.all() else table.filter(accepted), "predictions", senders[accepted]
            )
            segments = self._hide_segments(table, models, model_code[accepted])
            self._session.rows(
                """INSERT INTO predictions SELECT seq, series, tick, id, time,
                probability, weight, segments, outcome, outcome_time, outcome_until FROM arrived""",
                arrived=table.drop_columns("segments").append_column("segments", segments),
            )
            self._add_samples(batch, known, table, predictions.rows[accepted])
        return rejections

    def _add_samples(self, batch: Batch, known: list[SeriesKey], table: pa.Table, places: Ints) -> None:
        """Only sampled rows have their features read. `places` are the rows' places in the batch."""
        rows, selected = select_for_reservoirs(self._session, self._settings, known, table)
        entering = self._inputs.select(table)
        # Each reading has a fixed cost, so the two kinds of sample share one.
        wanted = rows if batch.split_features else np.union1d(rows, entering)
        read = batch.features(places[wanted]) if len(wanted) else []
        texts = dict(zip(wanted.tolist(), read, strict=True))
        if len(rows):
            self._samples.add_samples(selected, list(map(texts.__getitem__, rows.tolist())))
        if len(entering):
            features = (
                batch.split_features(places[entering])
                if batch.split_features
                else SplitFeatures({}, list(map(texts.__getitem__, entering.tolist())))
            )
            self._inputs.add(known, table, entering, features)

    def find_series(self, model: str, version: str) -> SeriesKey | str:
        """The series, made if need be, or the reason why there can be none."""
        versions = self._series.get(model, {})
        if version not in versions:
            if not versions and len(self._series) >= self._settings.limits.models:
                return "too_many_models"
            if len(versions) >= self._settings.limits.versions:
                return "too_many_versions"
            # The number follows from the names, so that Spark's tasks agree on it without talking.
            number = zlib.crc32(f"{model}\0{version}".encode()) >> 2
            while number in self._numbers:
                number += 1
            self._numbers.add(number)
            versions[version] = SeriesKey(number, model, version, tick_unit(self._settings.of(model)))
            self._series[model] = versions
            self._session.insert("series", [versions[version]])
        return versions[version]

    def _too_late(self, table: pa.Table) -> Bools:
        late = np.zeros(len(table), bool)
        earliest = pc.min(table["tick"]).as_py()
        expired = self._session.table(
            "SELECT series, tick FROM ticks WHERE expired AND tick >= $at", at=earliest
        )
        if len(expired):
            numbered = table.select(["series", "tick"]).append_column("row", [np.arange(len(table))])
            query = "SELECT row FROM numbered SEMI JOIN gone USING (series, tick)"
            (rows,) = self._session.columns(query, numbered=numbered, gone=expired)
            late[rows] = True
        return late

    def _hide_segments(self, predictions: pa.Table, models: list[str], model_code: Ints) -> pa.ListArray:
        segments, sightings, unsegmented = self._segments.hide(predictions, models, model_code, self._cipher)
        if self._relay:
            self._relay.add_sightings(sightings)
        else:
            unsegmented += self._segments.place(sightings, self._cipher)
        self._counts["predictions", "unsegmented", ""] += unsegmented
        return segments

    def _accept(self, table: pa.Table, kind: Kind, senders: Ints) -> pa.Table:
        """Count and number the rows."""
        self._accepted.update(dict(enumerate(np.bincount(senders).tolist())))
        self._counts[kind, "accepted", ""] += len(table)
        self.seq += len(table)
        return table.append_column("seq", [np.arange(self.seq - len(table), self.seq) + 1])
