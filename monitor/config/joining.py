"""How a model's predictions are joined to their outcomes."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from monitor.config.base import Duration, Group


class JoinSettings(Group):
    """Which outcome labels a prediction, and how long the monitor waits for it."""

    horizon: Duration | None = Field(None, gt=timedelta(0))
    """The window that the model predicts, such as `30d`. No default is safe."""
    grace: Duration | None = None
    """The longest delay in reporting an outcome. If not set, it is a quarter of the horizon, or the
    measured delay where that is longer."""
    absent: Literal["unknown", "negative"] = "unknown"
    """What a prediction with no outcome is: `unknown`, or `negative` when only events are reported."""
    labels_final: bool = False
    """Labels never change, so a fully labelled tick settles once over. On in a replay with no horizon."""
    repeats: Literal["all", "first"] = "all"
    """Which scores of one id count: `all`, or with `first` only those that are a horizon apart."""
    recurrent: bool | None = None
    """Whether an id can have the event again. If `true`, a score that follows an event counts; if `false`, it
    is left out. If not set, it is left out when no earlier score foresaw that event."""
    outcome_type: str | None = None
    """The `outcome_type` of the outcomes that this model predicts."""
    outcome_times: Literal["happened", "reported", "scored", "status"] = "happened"
    """What dates an outcome: the moment that it `happened`, that it was `reported`, or that its case was
    `scored`. Give `status` if each outcome says only whether the event happened at its own time."""

    @property
    def outcomes_have_ages(self) -> bool:
        """Whether an outcome's time tells how long after its prediction it happened."""
        return self.horizon is not None and self.outcome_times in ("happened", "status")

    @property
    def maturity(self) -> timedelta | None:
        """How long after a prediction its label is complete: horizon plus grace. None with no horizon."""
        if self.horizon is None:
            return None
        return self.horizon + (self.horizon / 4 if self.grace is None else self.grace)
