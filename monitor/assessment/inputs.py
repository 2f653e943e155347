"""The data that an analysis can declare as its inputs."""

from monitor.assessment.analysis import Input
from monitor.assessment.history.view import History


def _retirement(history: History) -> object:
    version = history.version
    return version.retired_at, version.stopped_at, version.retired_at and version.outcome_clock


def _samples(history: History) -> object:
    version, reference = history.version, history.reference_file
    # Of the ticks, only the count of rows matters, so those that settle change nothing.
    rows = version.pending + version.settled
    clocks = version.first, history.predicted_through, history.sampled_through
    # The stored reference ends with a stratum of the wanted unit, even where the ticks are too long for it.
    which_reference = reference and reference.digest, history.wanted_stratum
    return version.sample_revision, rows, clocks, which_reference, history.feature_filters


SETTLED_TICKS = Input(lambda history: history.settled_span)
"""The summaries of every settled tick. They change with each new tick."""

SCORES = Input(lambda history: (history.settled_span, history.version.scores_revision))
"""The scores of every tick, settled or not. They change every few minutes while predictions arrive."""

FOLLOW_UP = Input(lambda history: history.model.key)
"""All the summaries of all the model's versions, but for the steps of follow-up that are not over yet."""

REPORTING_DELAY = Input(lambda history: history.version.reporting_delay is None)
"""Whether the delay of the model's reports has been measured."""

CLOSED_STRATA = Input(lambda history: history.closed_strata, settings=("stratum",))
"""The summaries of the closed strata. They change when one closes or is restated."""

FEATURE_SAMPLES = Input(_samples, settings=("stratum",))
"""The sampled rows and their reference. They change with nearly every prediction."""

RETIREMENT = Input(_retirement)
"""When the version stopped and retired, and how far its outcomes have come since."""


def of_every_version(data: Input) -> Input:
    """The same input for each version of the model, which a model's analysis reads by `History.versions`."""
    return Input(
        lambda history: [
            (each.version.version, each.developed, data.key(each)) for each in history.versions()
        ],
        data.settings,
    )
