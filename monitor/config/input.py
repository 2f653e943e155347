"""Where the fields of an event are found, and how they are written."""

from monitor.config.base import Group


class InputSettings(Group):
    segments: tuple[str, ...] = ()
    """Columns or paths whose values are assessed apart."""
