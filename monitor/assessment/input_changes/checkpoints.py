"""A version's detector at any time, resumed from a checkpoint so that a new block costs little."""

from collections.abc import Collection

from monitor.assessment.base import Result
from monitor.assessment.drift.archived import WatchedFeatures
from monitor.assessment.drift.assess import assess_drift
from monitor.assessment.history.view import History
from monitor.features.codes import column_code
from monitor.ledger.intake.scrub import WATCHED
from monitor.periods import DAY
from monitor.stats.input_changes.detector import Detector

_FIRST, _LATEST = "input_changes/first", "input_changes/latest"


class Checkpoint(Result):
    """An encrypted detector, with its time and the revision of the samples that it has taken."""

    through: int
    revision: tuple[int | None, int | None]
    detector: str


def watched_features(history: History) -> dict[int, str]:
    """The features that drift watches, by their codes. Columns of ids, times and text are not among them."""
    assess_drift(history)
    watched = history.archive.get(WATCHED, WatchedFeatures)
    return {column_code(name): name for name in (watched.names if watched else ())}


def detector_at(history: History, columns: Collection[int], until: int) -> Detector:
    """The detector that has taken the blocks that end by `until`, and any later ones that have expired."""
    detectors, version = history.detectors, history.version
    # Rows often come a little late, and would void a checkpoint at the latest midnight.
    through = max(detectors.days.span(until - DAY // 2)[0], detectors.start(version))
    revision = detectors.revision(version, through)
    key = detectors.start(version), sorted(columns)
    saved = history.cache.get(_LATEST, Checkpoint, key)
    if saved and saved.through <= through and saved.revision == detectors.revision(version, saved.through):
        detector = detectors.decrypt(saved.detector)
    else:
        detector = detectors.stored(version) or _first_detector(history)
    if detector.through < through:
        text = detectors.encrypt(detectors.advance(detector, version, columns, through))
        history.cache.put(_LATEST, Checkpoint(through=through, revision=revision, detector=text), key)
    return detectors.advance(detector, version, columns, until)


def _first_detector(history: History) -> Detector:
    """The detector with which a version begins. It is cached, since it rests on all earlier versions."""
    detectors, start = history.detectors, history.detectors.start(history.version)
    histories = {each.version: each for each in history.versions()}
    if (earlier := detectors.predecessor(history.version, list(histories))) is None:
        return Detector(start)
    revision = detectors.revision(history.version, start)
    columns = sorted(watched_features(histories[earlier]))
    key = start, revision, earlier.series, columns
    if saved := history.cache.get(_FIRST, Checkpoint, key):
        return detectors.decrypt(saved.detector)
    detector = detector_at(histories[earlier], columns, start).for_successor(start)
    history.cache.put(
        _FIRST, Checkpoint(through=start, revision=revision, detector=detectors.encrypt(detector)), key
    )
    return detector
