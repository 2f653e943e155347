"""How calibration and its decay are measured."""

from typing import Annotated

from pydantic import Field

from monitor.config.base import Group


class AnalysisSettings(Group):
    """How much miscalibration is acceptable for one model, and how much data a finding needs."""

    tolerance: float = Field(0.05, gt=0, lt=0.5)
    """The largest ECE that is acceptable."""
    min_rows: int = Field(500, ge=1)
    """Labelled cases that a point of the decay fit needs, and that a verdict needs."""
    min_events: int = Field(50, ge=0)
    """Events that a point of the decay fit needs."""
    labels_checked: bool = False
    """Its horizon, ids and class are right, so a version that was far off from the start gets a map."""
    thresholds: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    """The probabilities at which decisions are taken."""
