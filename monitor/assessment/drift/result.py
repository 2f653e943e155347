"""What the assessment says about feature drift. `Drift` and `Rolling` are also stored, as JSON."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from monitor.assessment.base import Findings, Internal, Interval, Result
from monitor.features.selection import IgnoreReason


@dataclass(frozen=True, slots=True)  # a quarter of a model's size, and there are many
class FeatureShift:
    """One feature: Kolmogorov-Smirnov or χ² with Bonferroni's correction, its share of drift, and PSI.

    The share is its own MMD², floored at 0, over the sum of them all; None if that sum is 0.
    """

    name: str
    p_value: float
    share: float | None
    psi: float


class Drift(Result):
    """A sample of features against the reference."""

    rows: int
    """Rows in the sample."""
    mmd2: float
    p_value: float
    features: list[FeatureShift]
    """The largest share first."""


class Bin(Result):
    """Shares of rows. A share of too few rows is withheld."""

    label: str
    reference: float | None
    now: float | None


class Distribution(Result):
    """The histogram of one drifted feature, in the reference and now."""

    name: str
    numeric: bool
    change: str
    """How it moved, in words."""
    bins: list[Bin]


class Rolling(Drift):
    """The latest three months, or the latest three strata where those are shorter."""

    start: datetime
    end: datetime
    distributions: list[Distribution]
    """The histograms of the leading drifted features."""


class MissingFeature(Result):
    """A feature that is blank far more often than in the reference. `now` is its share of blanks."""

    name: str
    reference: float | None
    """The share of blanks in the reference. A share of too few rows is withheld."""
    now: float


class Trajectory(Result):
    """The line through the MMD² of complete strata, against years since `developed`."""

    slope: float
    slope_interval: Interval
    intercept: float
    strata: int

    def at(self, t: float) -> float:
        """The fitted MMD² at the age `t` in years, floored at 0."""
        return max(self.intercept + self.slope * t, 0)


class Threshold(Result):
    """The MMD² above which FeatureDrift can fire."""

    mmd2: float
    source: Literal["default", "model", "setting"]
    """`model` is the model's own τ: the trajectory at the age when ECE passes the tolerance."""


class DriftSummary(Result):
    """Which features are watched, against what reference, and how far they have moved of late."""

    reference_rows: int = 0
    reference_end: datetime | None = None
    """None for a reference from a file."""
    features: int = 0
    """How many are watched."""
    features_over_limit: int = 0
    """Columns that passed `max_features`."""
    ignored: dict[str, IgnoreReason] = Field(default_factory=dict)
    """Columns that are not watched: blank in the reference, or like an id, a time or text."""
    new: list[str] = Field(default_factory=list)
    """Features of recent predictions that are not watched, since the reference lacks them."""
    rolling: Rolling | None = None
    missing: list[MissingFeature] = Field(default_factory=list)
    """Features that have gone blank."""
    seasonal: bool = False
    """Whether the latest window is past the threshold only as its season was in an earlier year."""
    trajectory: Trajectory | None = None
    tau: float | None = None
    """The paper's τ = f(t*) from today's fits, however weak they are."""
    threshold: Threshold | None = None
    """What the next complete window will be held to."""


class DriftFindings(Findings):
    """All that is found of a version's features. `strata.py` puts it beside their calibration."""

    by_stratum: Internal[dict[int, Drift]] = Field(default_factory=dict)
    """By the stratum's start."""
    summary: Internal[DriftSummary] = DriftSummary()
