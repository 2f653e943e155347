"""One shard's rows on shared storage, as Parquet files that are written once and never changed."""

import contextlib
import shutil
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from monitor.errors import StoreError
from monitor.ledger.intake.segments import hide_unplaced
from monitor.ledger.settling.queries.delete import DeleteExpired
from monitor.ledger.settling.queries.results import QueryResult, row_count, row_count_of
from monitor.ledger.settling.queries.row_store import ShardQuery
from monitor.ledger.store.backup import flush
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import Session
from monitor.sources.parsing.cells import literal
from monitor.spark.tasks import KINDS, ShuffleRecord, TaskPlan, load_shard, scratch_store

_FULL_BYTES = 2**29
_DRAFT_SECONDS = 86400


class Run(NamedTuple):
    """The rows of some consecutive batches, in a folder named by these numbers."""

    first: int
    last: int
    edition: int
    unmatched: int
    """The outcomes that have been swept from it without ever joining a prediction."""

    @property
    def name(self) -> str:
        """The name of its folder."""
        return "-".join(map(str, self))


class Shard:
    """The rows of a share of the ids. It sees only the batches that the ledger has stored.

    Any step may be cut short and run again.
    """

    def __init__(self, folder: Path, number: int, plan: TaskPlan) -> None:
        self._folder, self._plan = folder / "rows" / str(number), plan

    def add(self, shuffled: Iterable[ShuffleRecord]) -> None:
        """Write the next batch, in place of any earlier attempt at it."""
        batch = self._plan.ledger.batch + 1
        self._compact()
        with self._scratch() as session:
            load_shard(session, shuffled)
            self._write(session, batch, batch, 0)

    def execute(self, query: ShardQuery) -> QueryResult:
        """Run a query on the shard's rows. After a `DeleteExpired`, what is left is written as one run."""
        runs = self._runs()
        with self._scratch() as session:
            self._open(session, runs, "TABLE" if isinstance(query, DeleteExpired) else "VIEW")
            result = query.run(session, self._plan.settings)
            if isinstance(query, DeleteExpired):
                hide_unplaced(session, Cipher.of_secret(self._plan.id_key))
                # The count since the start, so that none is lost if this result is.
                result = row_count(self._replace(session, runs, row_count_of(result)))
        return result

    def _scratch(self) -> contextlib.AbstractContextManager[Session]:
        return scratch_store(self._plan.settings, self._plan.ledger.tables)

    def _all_runs(self) -> list[Run]:
        return [Run(*map(int, path.name.split("-"))) for path in self._folder.glob("[0-9]*")]

    def _runs(self) -> list[Run]:
        """The newest and widest runs that hold each stored batch once."""
        stored, runs, wanted = self._plan.ledger.batch, [], 0
        for run in sorted(self._all_runs(), key=lambda run: (run.first, -run.edition)):
            if run.first == wanted and run.last <= stored:
                runs.append(run)
                wanted = run.last + 1
        if wanted <= stored:
            raise StoreError(
                f"{self._folder} lacks batch {wanted}: spark.folder must be shared by all executors"
            )
        return runs

    def _compact(self) -> None:
        """Merging runs of like size keeps them few, and the total work at n log n."""
        runs = self._runs()
        self._tidy()
        count = total = 0
        for run in reversed(runs):
            size = sum(file.stat().st_size for file in (self._folder / run.name).iterdir())
            if size > _FULL_BYTES or (count and size > 2 * total):
                break
            count, total = count + 1, total + size
        if count > 1:
            with self._scratch() as session:
                self._open(session, runs[-count:], "VIEW")
                self._replace(session, runs[-count:], 0)

    def _open(self, session: Session, runs: Sequence[Run], relation: str) -> None:
        for kind in KINDS:
            files = ", ".join(literal(str(self._folder / run.name / f"{kind}.parquet")) for run in runs)
            session.rows(f"DROP TABLE {kind}")
            session.rows(
                f"CREATE {relation} {kind} AS FROM read_parquet([{files}], hive_partitioning = false)"
            )

    def _replace(self, session: Session, runs: Sequence[Run], unmatched: int) -> int:
        unmatched += sum(run.unmatched for run in runs)
        self._write(session, runs[0].first, runs[-1].last, unmatched)
        self._tidy()
        return unmatched

    def _write(self, session: Session, first: int, last: int, unmatched: int) -> None:
        draft = self._folder / f"draft-{uuid.uuid4().hex}"
        draft.mkdir(parents=True)
        for kind in KINDS:
            file = draft / f"{kind}.parquet"
            session.rows(f"COPY {kind} TO {literal(str(file))} (FORMAT parquet)")
            flush(file)
        flush(draft)
        edition = max((run.edition for run in self._all_runs()), default=0) + 1
        draft.rename(self._folder / Run(first, last, edition, unmatched).name)
        flush(self._folder)

    def _tidy(self) -> None:
        """Delete replaced runs and abandoned drafts, and nothing that a later step may have made."""
        stored = {run for run in self._all_runs() if run.last <= self._plan.ledger.batch}
        for run in stored.difference(self._runs()):
            shutil.rmtree(self._folder / run.name)
        for draft in self._folder.glob("draft-*"):
            if draft.stat().st_mtime < self._plan.now - _DRAFT_SECONDS:
                shutil.rmtree(draft)
