"""Waiting out an outage of something that the work needs."""

from collections.abc import Callable
from typing import TypeVar

Out = TypeVar("Out")


def retry_until_available(
    work: Callable[[], Out], outages: tuple[type[Exception], ...], wait: Callable[[Exception], object]
) -> Out:
    """Call `work` until it raises none of the `outages`. `wait` pauses after each, or raises to give up."""
    while True:
        try:
            return work()
        except outages as error:
            wait(error)
