"""The error that a user can act on."""


class UsageError(ValueError):
    """Wrong use or unusable input. The message says what to change; the command exits with status 2."""
