"""The state of the pipeline at the moment of an assessment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from monitor.events import FeedStatus
from monitor.ledger.records import Count


@dataclass(frozen=True)
class PipelineStatus:
    """What the alerts about feeds and about the pipeline are decided from."""

    now: float | None
    """The wall time in seconds. None in a replay, where only event time has meaning."""
    started_s: float | None
    """The wall time of the daemon's first assessment. None in a replay."""
    counts: Mapping[tuple[str, str, str], Count]
    """Arrivals since the store was made, by kind, fate and reason.

    The fates are accepted, rejected, sampled_out, unmatched (an outcome that expired without joining),
    lost (kind "records": the broker deleted them unread) and unsegmented (past the limit on segments).
    """
    feed: FeedStatus | None = None
    refusing_seconds: float = 0
    """For how long every attempt to store events has failed."""
    full_models: Sequence[str] = ()
    """The models whose segments take every place, once some row has gone unsegmented."""
