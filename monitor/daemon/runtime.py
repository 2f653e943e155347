"""The parts of a daemon that are made from its settings."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from monitor.assessment.assessor import Assessor
from monitor.config import Settings
from monitor.daemon.feeds import Append, Feed, feed_for
from monitor.errors import StoreError
from monitor.ledger.ledger import Ledger
from monitor.outputs.prometheus.exposition import Exporter


@dataclass(frozen=True)
class Runtime:
    """Threads and routes reach these through `Daemon.runtime` each time, so it can be replaced whole."""

    settings: Settings
    feed: Feed
    ledger: Ledger
    assessor: Assessor
    exporter: Exporter

    @classmethod
    def open(
        cls, settings: Settings, append: Append, clock: Callable[[], float], *, simulated: bool
    ) -> "Runtime":
        """Open the store and read the reference files. The feed will store its events with `append`."""
        feed = feed_for(settings)
        with contextlib.ExitStack() as on_failure:
            ledger = Ledger(settings.state, settings, clock=clock, rows=feed.row_store)
            on_failure.callback(ledger.close)
            assessor = Assessor(ledger, settings, live=True, simulated=simulated)
            feed.connect(ledger, append)
            on_failure.pop_all()
        return cls(settings, feed, ledger, assessor, Exporter(settings))

    def close(self, now: float) -> None:
        """Save the caches, so that the next start recomputes nothing, and close the store."""
        with contextlib.suppress(StoreError):
            self.assessor.save(now, caches=True)
        self.ledger.close()
