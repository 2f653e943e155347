"""The notes that tell a user what the drift analysis could not watch."""

from collections.abc import Iterator

from monitor.assessment.base import Note
from monitor.assessment.drift.alerts import describe_missing
from monitor.assessment.drift.result import DriftSummary
from monitor.assessment.drift.samples import DriftComparer
from monitor.util.text import first_few


def _some(names: list[str]) -> str:
    return first_few(names, 5)


def drift_notes(summary: DriftSummary, comparer: DriftComparer) -> Iterator[Note]:
    """Why drift is not measured, or not in every feature, with the setting that helps."""
    if not summary.features:
        text = (
            "Feature drift is not watched: the reference holds no usable feature. "
            "Send `features` with the predictions, or give a table of them as `reference`."
        )
        yield Note(code="no_features", text=text)
    elif summary.rolling is None:
        text = (
            f"Too few predictions follow the feature reference ({summary.reference_rows:,} rows) to "
            "measure drift. With a table of features as `reference`, it is measured from the start."
        )
        yield Note(code="drift_pending", text=text)
    if summary.seasonal:
        text = "The features differ from the reference as they did at this time of an earlier year."
        yield Note(code="drift_seasonal", text=text)
    if summary.missing:
        yield Note(code="features_missing", text=describe_missing(summary.missing))
    if unsent := [name for name, reason in summary.ignored.items() if reason == "unsent"]:
        text = f"Drift is not watched in {_some(unsent)}, which the reference has and no prediction carries."
        yield Note(code="features_unsent", text=text)
    if summary.new:
        text = (
            f"Drift is not watched in {_some(summary.new)}, which the reference lacks. "
            "Give newer rows as `reference`, or list them in `input.ignore`."
        )
        yield Note(code="features_new", text=text)
    if summary.features_over_limit:
        text = (
            f"Drift is not watched in {summary.features_over_limit:,} columns past the limit on features. "
            "Raise `max_features`, or choose with `input.features` or `input.ignore`."
        )
        yield Note(code="features_over_limit", text=text)
    if scrubbed := comparer.scrubbed():
        text = (
            f"Drift is not watched in {_some(scrubbed)}, whose values were deleted as ids, times or text "
            "before `input.features` listed them. Give newer rows as `reference`."
        )
        yield Note(code="features_scrubbed", text=text)
    if comparer.outdated:
        text = (
            "The feature reference or its settings changed after older samples were deleted. "
            "Their drift stands as it was measured, and is left out of the trajectory."
        )
        yield Note(code="drift_outdated", text=text)
