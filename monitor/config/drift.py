"""How feature drift is measured."""

from pathlib import Path

from pydantic import Field

from monitor.config.base import Group


class DriftSettings(Group):
    """What one model's features are compared with, and how large a difference counts as drift."""

    reference: Path | None = None
    """A table of the features that the model was developed on."""
    max_features: int = Field(256, ge=1)
    """Features of one version that are watched. Further ones are counted, and 256 of them stored."""
    mmd_threshold: float | None = Field(None, gt=0)
    """A fixed MMD² above which FeatureDrift can fire, in place of the default and of the model's own."""
    false_drifts_per_year: float = Field(0.01, gt=0, le=1)
    """The budget of FeatureDrift incidents for a version whose features do not change."""
