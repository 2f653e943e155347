"""Tables through the daemon's own path, in a store that lasts only as long as the replay."""

import contextlib
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from monitor.assessment.assessor import Assessor
from monitor.assessment.result import Assessment
from monitor.config import ModelSettings, Settings
from monitor.errors import UsageError
from monitor.events import Batch, Rejection, note_weights
from monitor.ledger.ledger import Ledger
from monitor.ledger.records import Version
from monitor.ledger.settling.clocks import BEFORE_ALL
from monitor.util.process import release_unused

if TYPE_CHECKING:
    from monitor.spark.backfill.backfill import Backfill

Progress = Callable[[str, float], None]
"""Takes the name of a stage and the share of it that is done."""


class Replay(NamedTuple):
    """What a replay found. The `assessor` can read the store only within the block of `replay`."""

    assessment: Assessment
    assessor: Assessor
    rejections: list[Rejection]


@contextlib.contextmanager
def replay(
    source: "Iterable[Batch] | Backfill", settings: Settings, progress: Progress = lambda stage, share: None
) -> Iterator[Replay]:
    """Store the events in a temporary ledger, settle all that can settle, and assess it once."""
    settings = _for_history(settings)
    rows = None if isinstance(source, Iterable) else source
    with (
        tempfile.TemporaryDirectory(prefix="cdi-replay-") as folder,
        contextlib.closing(Ledger(Path(folder), settings, durable=False, rows=rows)) as ledger,
    ):
        rejections, heaviest = (
            _fill(ledger, source) if isinstance(source, Iterable) else source.fill(ledger, settings)
        )
        release_unused()
        ledger.advance(
            lambda now: math.inf, end_of_input=True, progress=lambda share: progress("Settling", share)
        )
        release_unused()
        _require_horizon(ledger, settings)
        assessor = Assessor(ledger, _with_weights(settings, heaviest), live=False)
        assessment = assessor.assess(time.time(), progress=lambda share: progress("Assessing", share))
        yield Replay(assessment, assessor, rejections)


def _fill(ledger: Ledger, batches: Iterable[Batch]) -> tuple[list[Rejection], dict[str, float]]:
    heaviest: dict[str, float] = {}

    def noted(batch: Batch) -> Batch:
        note_weights(batch, heaviest)
        release_unused()
        return batch

    return ledger.append(map(noted, batches)).rejections, heaviest


def _for_history(settings: Settings) -> Settings:
    """Without a horizon, a table's labels are taken as final."""

    def defaults(own: ModelSettings, timeless: bool) -> dict[str, object]:
        values = {"labels_final": timeless, "max_weight": math.inf}
        return {key: values[key] for key in values.keys() - own.model_fields_set - settings.model_fields_set}

    models = {
        name: own.model_copy(update=defaults(own, settings.of(name).horizon is None))
        for name, own in settings.models.items()
    }
    return settings.model_copy(update=defaults(settings, settings.horizon is None) | {"models": models})


def _with_weights(settings: Settings, heaviest: dict[str, float]) -> Settings:
    """Where no `max_weight` is declared, it is the largest in the input."""
    models = {
        name: own.model_copy(update={"max_weight": heaviest.get(name, 1.0)})
        for name in [*settings.models, *(name for name, weight in heaviest.items() if weight != 1)]
        if math.isinf(settings.of(name).max_weight)
        for own in [settings.models.get(name, ModelSettings())]
    }
    default_weight = 1.0 if math.isinf(settings.max_weight) else settings.max_weight
    return settings.model_copy(update={"max_weight": default_weight, "models": settings.models | models})


def _require_horizon(ledger: Ledger, settings: Settings) -> None:
    versions = [each for each in ledger.versions() if settings.of(each.model).horizon is None]
    joined = {each.model for each in versions if each.outcome_clock or _has_labels(ledger, each)}
    for version in versions:
        if version.model not in joined:
            raise UsageError(
                f"no prediction of {version.model!r} has an outcome. Name the column of outcomes with "
                "--set input.outcome=COLUMN, or give a table of them, with the same ids, as "
                "--outcomes FILE. To assess feature drift alone, give any --horizon."
            )
        if version.pending:
            raise UsageError(
                f"some predictions of {version.model!r} have no outcome, and only a horizon can tell a late "
                "label from a missing one. Give the window that the model predicts, such as --horizon 30d, "
                "and --absent negative if only events are recorded."
            )


def _has_labels(ledger: Ledger, version: Version) -> bool:
    settled = ledger.reader.fates(version, BEFORE_ALL, -BEFORE_ALL, segments=False).values()
    return any((ticks.fates.event + ticks.fates.non_event).any() for ticks in settled)
