"""What the assessment says of sudden changes of input."""

from datetime import datetime

from monitor.assessment.base import Findings, Result
from monitor.stats.input_changes.rule import Kind

_WORDS: dict[Kind, str] = {
    "blank": "has gone blank",
    "one_value": "has one value in most rows",
    "new_values": "has values unlike any before",
    "shift": "has shifted",
}


class ChangedInput(Result):
    """An input whose sudden change has been neither mended nor accepted."""

    feature: str | None
    """None for the score."""
    kind: Kind
    since: datetime

    @property
    def words(self) -> str:
        """What has happened, as a clause that holds no value."""
        return f"{self.feature or 'the score'} {_WORDS[self.kind]}"


class InputChanges(Result):
    """How the score and the watched features stand."""

    watched: int
    """The inputs that can raise the alert. `learning` counts those that have too short a past as yet."""
    learning: int
    volatile: tuple[str, ...]
    """The features that move so much by themselves that only some kinds of break would show, or none."""
    changed: tuple[ChangedInput, ...]


class InputFindings(Findings):
    """The analysis' part of a version's assessment."""

    input_changes: InputChanges
