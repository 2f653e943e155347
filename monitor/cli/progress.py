"""Progress of long work, on standard error."""

import contextlib
import sys
import time
from collections.abc import Iterator

from monitor.replay import Progress

_TERMINAL_DELAY_SECONDS = 1
_LOG_INTERVAL_SECONDS = 5


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    """One line that a terminal rewrites, or a line now and then in a log. Quick work shows nothing."""
    terminal = sys.stderr.isatty()
    next_at = time.monotonic() + (_TERMINAL_DELAY_SECONDS if terminal else _LOG_INTERVAL_SECONDS)

    def show(stage: str, share: float) -> None:
        nonlocal next_at
        if time.monotonic() >= next_at:
            next_at = time.monotonic() + (0 if terminal else _LOG_INTERVAL_SECONDS)
            print(f"{stage} {share:.0%}", end="\x1b[K\r" if terminal else "\n", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
