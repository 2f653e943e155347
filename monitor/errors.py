"""The two errors that are reported to the user as a message, without a traceback."""


class UsageError(ValueError):
    """Wrong use or unusable input. The message says what to change; the command exits with status 2."""


class StoreError(OSError):
    """The store could not be read or written. Nothing of the failed write was kept."""
