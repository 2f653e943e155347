"""Telling of the events that the daemon does not take, without flooding its log."""

import contextlib
import logging
import math
import time
from collections.abc import Iterable, Iterator

from monitor.errors import StoreError
from monitor.events import Rejection

log = logging.getLogger(__name__)

_LOG_SECONDS = 10


class RejectionLog:
    """Logs rejected events, and times how long the store has been failing to take any."""

    def __init__(self) -> None:
        self._logged_s: dict[tuple[str, str], float] = {}
        self._failures: tuple[float, float] | None = None

    def log(self, rejections: Iterable[Rejection]) -> None:
        """Log each kind of rejection at most once in ten seconds. The metrics count them all."""
        now = time.monotonic()
        for rejection in rejections:
            key = rejection.kind, rejection.reason
            if now - self._logged_s.get(key, -math.inf) >= _LOG_SECONDS:
                self._logged_s[key] = now
                log.warning("Rejected %s: %s", rejection.kind, rejection)

    @contextlib.contextmanager
    def storing(self) -> Iterator[None]:
        """Wrap each attempt to store events in this. The first of a run of failures is logged."""
        try:
            yield
        except StoreError as error:
            now, failures = time.monotonic(), self._failures
            if not failures:
                log.error("Refusing events until the store recovers: %s", error)
            self._failures = failures[0] if failures else now, now
            raise
        self._failures = None

    @property
    def failing_seconds(self) -> float:
        """The time from the first to the last failed attempt since one succeeded, or 0."""
        first, last = self._failures or (0, 0)
        return last - first
