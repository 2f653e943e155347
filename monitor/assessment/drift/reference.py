"""The rows that features are compared with, and which of their columns are watched."""

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Result
from monitor.assessment.history.view import History
from monitor.features.rows import names_in, parse, width_for
from monitor.features.selection import Selection, never_sent, select
from monitor.features.stand_ins import reveal_keys
from monitor.periods import ROLLING_PERIODS
from monitor.summaries.reservoir import Reservoir


class SelectedFeatures(Result):
    """The reference's columns that are watched, and why the others are not."""

    selection: Selection


def reference_of(history: History) -> tuple[Reservoir, int | None]:
    """The rows that features are compared with, and when they end. A file has no end."""
    return (history.reference_file.rows, None) if history.reference_file else history.stored_reference


def unsent_features(history: History, given: Reservoir) -> list[str]:
    """The columns of a reference file that no prediction carries.

    The first predictions count as well as the latest, so that a feature which stops is still missed.
    """
    latest = Reservoir.total(map(history.reservoir, history.sample_periods[-ROLLING_PERIODS:]))
    earliest, _ = history.stored_reference
    width = width_for(history.settings.max_features)
    reference = parse(given.features, width)
    sent = reveal_keys(earliest.features + latest.features, {each: each for each in names_in(reference)})
    return never_sent(reference, parse(sent, width))


@analysis("drift/features", inputs=[], settings=["max_features", "min_count"])
def select_features(history: History, basis: str, unsent: list[str]) -> SelectedFeatures:
    """Judge the reference's columns. `basis` stands in the key for the reference and the filters."""
    reference, settings = reference_of(history)[0], history.settings
    chosen = select(
        reference.features,
        reference.ids.tolist(),
        limit=settings.max_features,
        min_count=settings.min_count,
        filters=history.feature_filters,
        unsent=unsent,
    )
    return SelectedFeatures(selection=chosen)
