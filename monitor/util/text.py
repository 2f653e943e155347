"""Wording that many messages share."""

from collections.abc import Sequence


def first_few(names: Sequence[str], most: int) -> str:
    """At most `most` of the names, and a count of the rest.

    >>> first_few(["a", "b"], 2), first_few(["a", "b", "c", "d"], 2)
    ('a, b', 'a, b and 2 more')
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
