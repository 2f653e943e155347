"""Assessing every version, again and again, without redoing what has not changed."""

import functools
import importlib.metadata
import logging
import math
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from monitor.alert_catalog import alert_catalog
from monitor.assessment.alert_log import PIPELINE, AlertLog
from monitor.assessment.alerts.feeds import assess_feeds
from monitor.assessment.alerts.pipeline import assess_pipeline
from monitor.assessment.alerts.status import PipelineStatus
from monitor.assessment.analyses import MODEL_ANALYSES, VERSION_ANALYSES, assess_version
from monitor.assessment.assembly import event_counts, fleet_findings, kafka_status, model_assessment
from monitor.assessment.base import Alert, Note
from monitor.assessment.history.model import ModelHistory
from monitor.assessment.history.reference_files import read_reference_files
from monitor.assessment.history.result_cache import StoredResults, program_digest
from monitor.assessment.history.view import History
from monitor.assessment.labels.losses import MISSING
from monitor.assessment.operator_notes import ShownNote, notes_on
from monitor.assessment.recalibration.assess import recommend
from monitor.assessment.recalibration.recommend import Recalibration
from monitor.assessment.result import (
    Assessment,
    ModelAssessment,
    VersionFindings,
)
from monitor.config import ModelSettings, Settings
from monitor.errors import StoreError
from monitor.events import FeedStatus
from monitor.ledger.ledger import Ledger
from monitor.ledger.notes import OperatorNote
from monitor.ledger.records import Version, pick_version
from monitor.ledger.series import SeriesKey
from monitor.periods import SECOND, from_micros

log = logging.getLogger(__name__)

# Samples change with every prediction, and say little from one second to the next.
_SAMPLE_PAUSE_SECONDS = 5
_RETRY_SECONDS = 60
_SAVE_CACHES_SECONDS = 60
_SHOWN_SETTINGS = {*ModelSettings.model_fields, "models", "timezone", "retention", "sample", "min_count"}
_SEGMENT_LIMIT = Note(
    code="segment_limit",
    text="`limits.segments` is reached, so further segments count in the totals only.",
)


def log_failure(what: str, error: Exception) -> None:
    """Log the kind of error and where it arose. Its message is left out, since it may quote an event."""
    log.error("%s: %s\n%s", what, type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))


@dataclass
class _VersionState:
    """The latest findings on a version, and the history from which they came: none before the first."""

    findings: VersionFindings
    tried_s: float
    settled_key: object = None
    """Changes whenever new labels call for another assessment at once."""
    history: History | None = None
    failure: str | None = None
    is_current: bool = False
    """Whether the findings include those on the whole model."""
    shown: ModelAssessment | None = None
    shown_key: object = None
    """All that `shown` was built from, besides the findings."""


class _Turn(NamedTuple):
    """A version that waits to be assessed."""

    can_wait: bool
    tried_s: float
    version: Version
    is_current: bool
    settled_key: object


class Assessor:
    """Keeps each version's findings, and renews them when its summaries change.

    A `live` one also watches the feeds and the pipeline by the wall clock, and outlasts a failing analysis.
    """

    def __init__(self, ledger: Ledger, settings: Settings, *, live: bool, simulated: bool = False) -> None:
        self._ledger = ledger
        self._settings = settings
        self._live = live
        self._simulated = simulated
        self._references = read_reference_files(settings)
        self._results: dict[int, StoredResults] = {}
        self._states: dict[int, _VersionState] = {}
        self._log = AlertLog(ledger.reader.alert_log())
        self.is_behind = self._has_dropped_caches = False
        self._started_s: float | None = None
        self._caches_saved_s = -float(_SAVE_CACHES_SECONDS)
        self._about: dict[str, Any] = {
            "program": importlib.metadata.version("cdi-monitor"),
            "settings": settings.model_dump(mode="json", include=_SHOWN_SETTINGS)
            | {"models": {name: settings.of(name).model_dump(mode="json") for name in settings.models}},
        }

    def assess(
        self,
        now: float,
        feed: FeedStatus | None = None,
        *,
        refusing_seconds: float = 0,
        seconds: float = math.inf,
        progress: Callable[[float], None] = lambda share: None,
    ) -> Assessment:
        """Assess the versions that have changed, as of the wall time `now` in seconds.

        Versions that get no turn within `seconds` keep their findings, and `is_behind` says so.
        """
        versions = self._ledger.versions()
        noted = self._ledger.reader.notes()
        self._refresh(versions, noted, now, seconds, progress)
        self._started_s = self._started_s or now
        counts, when = self._ledger.reader.counts(), from_micros(round(now) * SECOND)
        full = self._ledger.reader.full_models() if ("predictions", "unsegmented", "") in counts else []
        status = PipelineStatus(now, self._started_s, counts, feed, refusing_seconds, full)
        status = status if self._live else PipelineStatus(None, None, counts, full_models=full)
        models = tuple(self._build_result(each, status, when, notes_on(each, noted)) for each in versions)
        silent_models = (
            sorted(self._settings.models.keys() - {each.model for each in versions}) if versions else None
        )
        troubles = assess_pipeline(status, self._log.firing(PIPELINE), silent_models)
        alerts = tuple(self._log.with_original_start(PIPELINE, troubles))
        self._log.record(PIPELINE, alerts, when)
        return Assessment(
            assessed_at=from_micros(now * SECOND) if self._live else None,
            simulated=self._simulated,
            events=event_counts(status, self._ledger.outcome_days()),
            models=models,
            fleet=fleet_findings(models),
            kafka=kafka_status(feed) if feed else None,
            alerts=alerts,
            past_alerts=self._log.past(),
            **self._about,
        )

    def recalibrate(self, model: str | None, version: str | None) -> Recalibration:
        """The map for a version, from every tick that has settled by now."""
        return recommend(self.history(pick_version(self._ledger.versions(), model, version)))

    def history(self, version: Version) -> History:
        """A new view of the version's summaries, with the results that earlier assessments have left."""
        own = _by_model(self._ledger.versions())[version.model]
        histories = self._histories(own, self._ledger.reader.notes())
        return next(each for each in histories if each.version.series == version.series)

    def _histories(self, versions: list[Version], notes: Sequence[OperatorNote]) -> list[History]:
        """A new view of each of one model's versions. They share what is read of the whole model."""
        reader, histories = self._ledger.reader, list[History]()
        for version in versions:
            if version.series not in self._results:
                self._results[version.series] = StoredResults(reader, version)
        cache = self._results[versions[0].series].cache
        name = versions[0].model
        alone_until = min(
            (each.first for each in self._ledger.versions() if each.model != name), default=None
        )
        model = ModelHistory(reader, versions, self._settings, cache, _confirmed(name, notes), alone_until)
        for version in versions:
            key = SeriesKey(version.series, version.model, version.version, version.tick)
            reference = self._references.get(key.reference_file(self._settings))
            results = self._results[version.series]
            histories.append(
                History(reader, version, self._settings, results, model, reference, histories.copy)
            )
        return histories

    def save(self, now: float, *, caches: bool = False) -> None:
        """Store alerts and lasting results now. Caches change often and can be remade, so they may wait."""
        if caches := caches or now - self._caches_saved_s >= _SAVE_CACHES_SECONDS:
            self._caches_saved_s = now
        if caches and not self._has_dropped_caches:
            self._ledger.drop_caches(keep_prefix=program_digest())
            self._has_dropped_caches = True
        rows = [row for results in self._results.values() for row in results.unsaved(caches)]
        self._ledger.save_results(rows, self._log.unsaved)
        self._log.unsaved.clear()
        for results in self._results.values():
            results.mark_saved(caches)

    def assessed_versions(self) -> list[Version]:
        """Each version as it was when last assessed without a failure."""
        return [
            state.history.version for state in self._states.values() if state.history and not state.failure
        ]

    def _refresh(
        self,
        versions: list[Version],
        notes: list[OperatorNote],
        now: float,
        seconds: float,
        progress: Callable[[float], None],
    ) -> None:
        """Assess the versions that have changed: first those with new labels, the longest waiting first."""
        queue, by_model = [], _by_model(versions)
        current = {
            model: max(own, key=lambda each: (each.retired_at is None, each.first))
            for model, own in by_model.items()
        }
        # Each version's findings rest on the others' too, by the event curve and the losses of the feed.
        model_keys = {
            model: ([*map(_settled_key, own)], _confirmed(model, notes)) for model, own in by_model.items()
        }
        for version in versions:
            is_current = version is current[version.model]
            if version.series not in self._states:
                # Until its turn comes, what the log says is firing must go on firing.
                owners = [(version.model, version.version), *[(version.model, None)] * is_current]
                alerts = tuple(alert for owner in owners for alert in self._log.firing(owner))
                self._states[version.series] = _VersionState(VersionFindings(alerts=alerts), now)
            state = self._states[version.series]
            settled_key = is_current, model_keys[version.model]
            state.is_current &= is_current
            turn = _Turn(False, state.tried_s, version, is_current, settled_key)
            if not state.history or settled_key != state.settled_key:
                queue.append(turn)
            elif state.failure or _sampled_key(version) != _sampled_key(state.history.version):
                pause_seconds = _RETRY_SECONDS if state.failure else _SAMPLE_PAUSE_SECONDS
                if not 0 <= now - state.tried_s < pause_seconds:
                    queue.append(turn._replace(can_wait=True))
        began, self.is_behind = time.monotonic(), False

        @functools.lru_cache(maxsize=1)
        def histories(model: str) -> dict[int, History]:
            return {each.version.series: each for each in self._histories(by_model[model], notes)}

        for done, turn in enumerate(sorted(queue, key=lambda turn: (turn.can_wait, turn.tried_s))):
            if done and time.monotonic() - began > seconds / (8 if turn.can_wait else 1):
                self.is_behind = not turn.can_wait
                return
            self._assess_version(turn, histories(turn.version.model)[turn.version.series], now)
            progress((done + 1) / len(queue))

    def _assess_version(self, turn: _Turn, history: History, now: float) -> None:
        version = turn.version
        analyses = VERSION_ANALYSES + MODEL_ANALYSES if turn.is_current else VERSION_ANALYSES
        try:
            findings, failure = assess_version(history, analyses), None
        except Exception as error:
            if not self._live or isinstance(error, StoreError):
                raise
            log_failure(f"Assessing version {version.version!r} of {version.model!r} failed", error)
            findings, failure = self._states[version.series].findings, type(error).__name__
        history.release()
        self._states[version.series] = _VersionState(
            findings, now, turn.settled_key, history, failure, turn.is_current
        )

    def _build_result(
        self, version: Version, status: PipelineStatus, now: datetime, noted: tuple[ShownNote, ...]
    ) -> ModelAssessment:
        """The findings, with what changes between two of them: clocks, counts and the feeds' alerts."""
        state, owner = self._states[version.series], (version.model, version.version)
        findings = state.findings
        if state.failure:
            summary = f"The monitor cannot assess this version ({state.failure}), so its figures are stale."
            current = [Alert.of("AssessmentFailing", fired_at=now, summary=summary)]
        elif state.history and findings.coverage:
            current = assess_feeds(state.history.at(version), status, findings.coverage)
        else:
            current = []
        if state.history and any(each.name == MISSING and not each.resolved_at for each in findings.alerts):
            current = [alert for alert in current if alert.name != MISSING]  # its cause is known
        current = self._log.with_original_start(owner, current)
        notes = (*findings.notes, _SEGMENT_LIMIT) if version.model in status.full_models else findings.notes
        # An unchanged version keeps its object, by which the exporter knows that it has nothing to write.
        if state.shown is None or state.shown_key != (version, current, notes, noted):
            names = {alert.name for alert in current}
            alerts = (
                *(alert for alert in findings.alerts if alert.resolved_at or alert.name not in names),
                *current,
            )
            # An alert about the whole model stays one incident while its current version changes.
            of_model = tuple(alert for alert in alerts if alert_catalog()[alert.name].scope == "model")
            self._log.record(owner, tuple(alert for alert in alerts if alert not in of_model), now)
            if state.is_current:
                self._log.record((version.model, None), of_model, now)
            findings = findings.model_copy(update={"alerts": alerts, "notes": notes, "operator_notes": noted})
            settings = state.history.settings if state.history else self._settings.of(version.model)
            state.shown = model_assessment(version, self._settings, findings, settings.stratum, state.failure)
            state.shown_key = version, current, notes, noted
        return state.shown


def _by_model(versions: list[Version]) -> dict[str, list[Version]]:
    by_model: dict[str, list[Version]] = {}
    for version in sorted(versions, key=lambda each: each.first):
        by_model.setdefault(version.model, []).append(version)
    return by_model


def _confirmed(model: str, notes: Sequence[OperatorNote]) -> list[int]:
    return [note.at for note in notes if note.model == model and note.kind == "outcomes_complete"]


def _settled_key(version: Version) -> object:
    return (
        version.tally_revision,
        version.settled_through,
        version.retired_at,
        version.stopped_at,
        version.retired_on_command,
        version.follow_up_revision,
        version.followed_through,
        version.reported_through,
        version.first,
        version.developed,
    )


def _sampled_key(version: Version) -> object:
    rows = version.pending + version.settled  # a late one may enter the samples of inputs and no reservoir
    return (
        version.sample_revision,
        version.scores_revision,
        version.last,
        version.prediction_clock,
        version.strays,
        rows,
    )
