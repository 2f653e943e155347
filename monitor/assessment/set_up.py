"""What a user should know about how a version is set up."""

from monitor.assessment.base import Findings, Note
from monitor.assessment.history.view import History


class SetUpFindings(Findings):
    """The notes, and the count of predictions that `developed` leaves out."""

    before_developed: int


def assess_set_up(history: History) -> SetUpFindings:
    """Notes on a missing horizon, on ticks that are too long, and on predictions that are left out."""
    notes = {}
    if history.settings.horizon is None and not history.settings.labels_final:
        notes["no_horizon"] = "This model has no `horizon`, so none of its predictions can settle."
    if history.settings.stratum != (wanted := history.wanted_stratum):
        notes["long_ticks"] = (
            f"Its history is filed by the {history.version.tick}, so it is assessed by that and not by the "
            f"{wanted}. To get shorter strata, send its predictions under a new `version`."
        )
    if history.version.strays:
        notes["strays"] = (
            f"{history.version.strays} early predictions precede a gap of over a year, and are left out. "
            "Set `developed` to count them."
        )
    if history.version.last < history.developed:
        notes["before_developed"] = (
            "Every prediction is older than `developed`, so there is nothing to assess yet."
        )
    return SetUpFindings(
        before_developed=history.version.settled - int(history.ticks.rows[history.ticks.settled].sum()),
        notes=tuple(Note(code=code, text=text) for code, text in notes.items()),
    )
