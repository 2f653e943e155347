"""Sudden changes of one version's inputs: how each stands, and the incidents."""

import numpy as np

from monitor.assessment.base import Result
from monitor.assessment.history.view import History
from monitor.assessment.input_changes.alerts import InputChange, incidents
from monitor.assessment.input_changes.checkpoints import detector_at, watched_features
from monitor.assessment.input_changes.result import InputChanges, InputFindings
from monitor.features.codes import SCORE
from monitor.stats.input_changes.detector import MARGIN
from monitor.summaries.input_sample import slots_of

_NAME = "input_changes"


class Followed(Result):
    """What a version's spans show, apart from the time that has passed since."""

    changes: list[InputChange]
    watched: int
    learning: int
    volatile: tuple[str, ...]


def _followed(history: History, until: int) -> Followed:
    """Judge the spans that end by `until`.

    It is no `analysis`, which would inherit all the settings of drift where only the features matter.
    """
    version, detectors, features = history.version, history.detectors, watched_features(history)
    key = detectors.start(version), until, detectors.revision(version, until), features
    if known := history.cache.get(_NAME, Followed, key):
        return known
    inputs = detector_at(history, features, until).inputs
    names = [(SCORE, None), *sorted(features.items(), key=lambda each: each[1])]
    learning = sum(each.track.is_learning for each in inputs.values())
    volatile = [name for column, name in features.items() if inputs[column].track.bars.is_volatile(MARGIN)]
    followed = Followed(
        changes=[
            InputChange(name, change) for column, name in names for change in inputs[column].track.changes
        ],
        watched=len(inputs) - learning,
        learning=learning,
        volatile=tuple(sorted(volatile)),
    )
    return history.cache.put(_NAME, followed, key)


def assess_input_changes(history: History) -> InputFindings:
    """Judge every span that the model's newest prediction has passed."""
    version, detectors = history.version, history.detectors
    now = int(slots_of(np.array([version.prediction_clock]), detectors.days)[0])
    followed = _followed(history, min(now, detectors.days.span(version.last)[1]))
    # The last day of a silent model is judged when it expires, but the wall clock must decide no finding.
    changes = [each for each in followed.changes if each.change.found <= now]
    is_serving = version.retired_at is None
    summary = InputChanges(
        watched=followed.watched,
        learning=followed.learning,
        volatile=followed.volatile,
        changed=tuple(each.shown() for each in changes if is_serving and each.change.end > now),
    )
    return InputFindings(input_changes=summary, alerts=tuple(incidents(changes, now, version.retired_at)))
