"""When a model's alerts fire."""

from datetime import timedelta
from typing import Literal

from pydantic import Field, field_validator

from monitor.config.base import Duration, Group, parse_duration


class AlertSettings(Group):
    """The tolerances, error budgets and waiting times that decide when one model's alerts fire."""

    oe_tolerance: float = Field(1.5, gt=1)
    """The largest acceptable factor between observed and expected events."""
    false_pages_per_year: float = Field(0.05, gt=0, le=1)
    """The budget of false pages for each version."""
    min_coverage: float = Field(0.95, ge=0, le=1)
    """The share of recent predictions, censored ones apart, that need a label for a tick to give evidence."""
    max_censored: float | None = Field(None, ge=0, le=1)
    """The share of recent predictions that may be censored for a tick to give evidence. No limit if not set,
    unless outcomes have no time of their own: then it is 0.1."""
    event_curve: Literal["even"] | dict[Duration, float] | None = None
    """How soon events come, until settled labels show it: `"even"`, or the share of a horizon's events that
    have happened by some ages, such as `{ 1y = 0.08, 5y = 0.47 }`."""
    lead_time: Duration = timedelta(days=90)
    """How long before the forecast date RecalibrationDue fires."""
    max_weight: float = Field(1, gt=0)
    """The largest `weight` of a prediction; a heavier one is rejected. A replay reads it from the file."""
    outcome_silence: Duration | None = Field(None, gt=timedelta(0))
    """How long outcomes may pause before OutcomesStalled fires. Learned from the feed if not set."""
    prediction_silence: Duration | None = Field(None, gt=timedelta(0))
    """How long predictions may pause before PredictionsStopped fires. Learned from the feed if not set."""

    @field_validator("event_curve", mode="before")
    @classmethod
    def _rising_shares(cls, curve: object) -> object:
        """Checked here, since pydantic would explain a failure once for each form that it may take."""
        if curve is None or curve == "even":
            return curve
        if not isinstance(curve, dict) or not all(type(share) in (int, float) for share in curve.values()):
            raise ValueError('give "even", or shares by age such as { 1y = 0.08, 5y = 0.47 }')
        by_age = dict(sorted((parse_duration(age), share) for age, share in curve.items()))
        shares = [0, *by_age.values(), 1]
        if shares != sorted(shares) or not all(0 <= share <= 1 for share in shares):
            raise ValueError(
                "each share counts all the events so far, so they must rise with age from 0 to 1"
            )
        return by_age or "even"
