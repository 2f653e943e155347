"""How feature drift is measured."""

from pathlib import Path

from monitor.config.base import Group


class DriftSettings(Group):
    reference: Path | None = None
    """A table of the features that the model was developed on."""
