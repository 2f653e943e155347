"""The ledger's own intake, run on a scratch store in each task, and the summaries that it leaves."""

import contextlib
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.events import Batch, Rejection, merge_rejections, note_weights
from monitor.features.rows import narrowed, width_for
from monitor.ledger.inputs.sampler import InputSampler
from monitor.ledger.intake.intake import Intake, add_counts
from monitor.ledger.intake.names import TextNames
from monitor.ledger.intake.reservoirs import store_samples
from monitor.ledger.intake.segments import SIGHTINGS, Segments, first_sightings
from monitor.ledger.series import SeriesKey
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session, open_store
from monitor.spark import keys
from monitor.spark.protocol import BatchSummary, LedgerState, row_settings_json
from monitor.util.arrays import groups

KINDS = ("predictions", "outcomes")

_SEQ_PER_TASK = 2**28
_ROWS_HELD = 500_000

ShuffleRecord = tuple[int, bytes]
"""A shard's number and some of its rows; or, under the number after the last shard's, a task's summary."""


@dataclass(frozen=True)
class TaskPlan:
    """All that a task needs. It is fixed beforehand, so that a task that is run again gives the same."""

    settings: Settings
    ledger: LedgerState
    shards: int
    id_key: str
    now: float


def ledger_state(session: Session, settings: Settings) -> LedgerState:
    """What the job must know of the store in order to take a batch or run a query."""
    sources = {"series": "", "segments": "", "periods": "", "sampling": "", "ticks": "WHERE expired"}
    return LedgerState(
        row_settings=row_settings_json(settings),
        batch=session.value("SELECT coalesce(max(batch), -1) FROM deliveries"),
        seq=session.value("FROM appended"),
        tables={name: session.table(f"FROM {name} {rows}") for name, rows in sources.items()},
        public_key=keys.public_key(session),
    )


class _Relay:
    """Keeps a task's sampled features and sightings encrypted, for the ledger to count and to name."""

    def __init__(self, session: Session, plan: TaskPlan) -> None:
        self._session, self._settings = session, plan.settings
        self.cipher = keys.job_cipher(plan.id_key)
        self.sightings = SIGHTINGS.empty_table()

    def add_samples(self, selected: pa.Table, features: Sequence[str]) -> None:
        models = dict(self._session.rows("SELECT series, model FROM series"))
        widths = {
            number: width_for(self._settings.of(model).max_features) for number, model in models.items()
        }
        rows = zip(selected["series"].to_pylist(), features, strict=True)
        encrypted = self.cipher.encrypt([narrowed(text, widths[series]) for series, text in rows])
        store_samples(self._session, selected.append_column("features", encrypted))

    def add_sightings(self, sightings: pa.Table) -> None:
        if len(sightings):
            both = pa.concat_tables([self.sightings, sightings], promote_options="permissive")
            self.sightings = first_sightings(self._session, both, self._settings.min_count)


@contextlib.contextmanager
def scratch_store(settings: Settings, tables: Mapping[str, pa.Table]) -> Iterator[Session]:
    """A store in memory that begins with these rows."""
    with (
        tempfile.TemporaryDirectory(prefix="cdi-spark-") as folder,
        contextlib.closing(open_store(Path(folder), settings, durable=False)) as session,
    ):
        for name, table in tables.items():
            if len(table):
                session.rows(f"INSERT INTO {name} FROM given", given=table)
        yield session


def ingest_task(plan: TaskPlan, task: int, batches: Iterable[Batch]) -> Iterator[ShuffleRecord]:
    """Admit one task's events. A later task's rows count as having arrived later."""
    rejections: list[Rejection] = []
    usable: set[str] = set()
    heaviest: dict[str, float] = {}
    with scratch_store(plan.settings, plan.ledger.tables) as session:
        session.rows("UPDATE installation SET id_key = $key", key=plan.id_key)
        relay = _Relay(session, plan)
        intake = Intake(session, plan.settings, relay)
        intake.seq = sent = plan.ledger.seq + task * _SEQ_PER_TASK
        try:
            for batch in batches:
                rejections = merge_rejections([*rejections, *intake.append([batch], plan.now).rejections])
                usable |= {kind for kind in KINDS if len(getattr(batch, kind))}
                note_weights(batch, heaviest)
                if intake.seq - sent >= _ROWS_HELD:
                    yield from _drain(session, plan.shards)
                    sent = intake.seq
        except UsageError as error:  # Spark would try again, and then bury the message in a trace
            yield plan.shards, pickle.dumps((task, error))
            return
        yield from _drain(session, plan.shards)
        yield plan.shards, pickle.dumps((task, _summary(session, relay, rejections, usable, heaviest)))


def _drain(session: Session, shards: int) -> Iterator[ShuffleRecord]:
    for kind in KINDS:
        # By the high bits, since settling divides a shard further by the low ones.
        rows = session.table(f"SELECT *, coalesce((id >> 32) % {shards}, 0)::BIGINT AS shard FROM {kind}")
        session.rows(f"CREATE OR REPLACE TABLE {kind} AS FROM {kind} LIMIT 0")
        shard, rows = rows["shard"].to_numpy(), rows.drop_columns("shard").combine_chunks()
        for number, some in groups(shard):
            yield number, pickle.dumps((kind, rows.take(some)))


def load_shard(session: Session, shuffled: Iterable[ShuffleRecord]) -> None:
    """Put a shard's shuffled rows into the tables `predictions` and `outcomes`."""
    held: dict[str, list[pa.Table]] = {kind: [] for kind in KINDS}

    def insert(kind: str) -> None:
        if held[kind]:
            session.rows(f"INSERT INTO {kind} FROM given", given=pa.concat_tables(held[kind]))
            held[kind].clear()

    for _, payload in shuffled:
        kind, rows = pickle.loads(payload)
        held[kind].append(rows)
        if sum(map(len, held[kind])) >= _ROWS_HELD:
            insert(kind)
    for kind in KINDS:
        insert(kind)


def _summary(
    session: Session, relay: _Relay, rejections: list[Rejection], usable: set[str], heaviest: dict[str, float]
) -> BatchSummary:
    return BatchSummary(
        series=session.table("FROM series"),
        sightings=relay.sightings,
        samples=session.table(
            "SELECT samples.* EXCLUDE (unnamed), until FROM samples JOIN periods USING (series, period)"
        ),
        input_samples=session.table("FROM input_samples"),
        counts=session.rows("SELECT kind, fate, reason, total FROM counts"),
        seq=session.value("FROM appended"),
        rejections=rejections,
        usable=usable,
        heaviest=heaviest,
    )


def merge_summaries(
    plan: TaskPlan, shuffled: Iterable[ShuffleRecord]
) -> tuple[BatchSummary, bool] | UsageError:
    """The tasks' summaries as one, and whether it is final; or the first task's error.

    Each task admits new models and versions as if it were alone. Where together they pass a limit, the
    summary is not final, and the events must be taken again with the series that it holds.
    """
    series: dict[SeriesKey, tuple[int, int]] = {}
    rejections: list[tuple[int, list[Rejection]]] = []
    errors: dict[int, UsageError] = {}
    usable: set[str] = set()
    heaviest: dict[str, float] = {}
    with scratch_store(plan.settings, plan.ledger.tables) as session:
        relay = _Relay(session, plan)
        inputs = InputSampler(session, plan.settings, relay.cipher)
        for _, payload in shuffled:
            task, part = pickle.loads(payload)
            if isinstance(part, UsageError):
                errors[task] = part
                continue
            _add_counts(session, part, plan.now)
            relay.add_sightings(part.sightings)
            if len(part.samples):
                store_samples(session, part.samples)
            inputs.merge(part.input_samples, relay.cipher)
            for place, row in enumerate(part.series.to_pylist()):
                name = SeriesKey(**row)
                series[name] = min(series.get(name, (task, place)), (task, place))
            rejections.append((task, part.rejections))
            usable |= part.usable
            heaviest |= {model: max(most, heaviest.get(model, 0)) for model, most in part.heaviest.items()}
        if errors:
            return errors[min(errors)]
        intake = Intake(session, plan.settings)
        in_order = sorted(series, key=series.__getitem__)
        agreed = [intake.find_series(each.model, each.version) == each for each in in_order]
        all_rejections = merge_rejections(each for _, some in sorted(rejections) for each in some)
        summary = _summary(session, relay, all_rejections, usable, heaviest)
        sealed = keys.sealed_key(plan.id_key, plan.ledger.public_key)
        return summary.model_copy(update={"sealed_key": sealed}), all(agreed)


def _add_counts(session: Session, summary: BatchSummary, now: float) -> None:
    add_counts(session, {(kind, fate, reason): total for kind, fate, reason, total in summary.counts}, now)
    if any(fate == "accepted" for _, fate, _, _ in summary.counts):
        session.rows("UPDATE appended SET seq = greatest(seq, $seq)", seq=summary.seq)


def store_summary(
    session: Session, settings: Settings, summary: BatchSummary, job: str, batch: int, now: float
) -> None:
    """Add a batch's summary to the ledger, with its number."""
    session.rows("INSERT INTO series FROM given EXCEPT FROM series", given=summary.series)
    cipher = keys.opened_cipher(session, summary.sealed_key)
    if len(samples := summary.samples):
        TextNames(session, settings).add_samples(
            samples.drop_columns("features"), cipher.decrypt(samples["features"])
        )
    InputSampler(session, settings, Cipher.of(session)).merge(summary.input_samples, cipher)
    unsegmented = Segments(session, settings).place(summary.sightings, cipher)
    add_counts(session, {("predictions", "unsegmented", ""): unsegmented}, now)
    _add_counts(session, summary, now)
    session.rows("DELETE FROM deliveries")
    session.insert("deliveries", [(job, batch)])
