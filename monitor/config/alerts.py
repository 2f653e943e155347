"""When a model's alerts fire."""

from datetime import timedelta

from pydantic import Field

from monitor.config.base import Duration, Group


class AlertSettings(Group):
    """The tolerances, error budgets and waiting times that decide when one model's alerts fire."""

    oe_tolerance: float = Field(1.5, gt=1)
    """The largest acceptable factor between observed and expected events."""
    false_pages_per_year: float = Field(0.05, gt=0, le=1)
    """The budget of false pages for each version."""
    min_coverage: float = Field(0.95, ge=0, le=1)
    """The share of recent predictions, censored ones apart, that need a label for a tick to give evidence."""
    max_censored: float = Field(0.1, ge=0, le=1)
    """The share of recent predictions that may be censored for a tick to give evidence."""
    lead_time: Duration = timedelta(days=90)
    """How long before the forecast date RecalibrationDue fires."""
    max_weight: float = Field(1, gt=0)
    """The largest `weight` of a prediction; a heavier one is rejected. A replay reads it from the file."""
    outcome_silence: Duration | None = Field(None, gt=timedelta(0))
    """How long outcomes may pause before OutcomesStalled fires. Learned from the feed if not set."""
    prediction_silence: Duration | None = Field(None, gt=timedelta(0))
    """How long predictions may pause before PredictionsStopped fires. Learned from the feed if not set."""
