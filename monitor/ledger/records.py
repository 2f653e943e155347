"""What the ledger tells about one version of a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from monitor.errors import UsageError
from monitor.periods import Unit
from monitor.summaries.fates import Fates
from monitor.util.arrays import Bools, Floats, Ints


class ReportingDelay(NamedTuple):
    """How long after their own time a model's events arrive, in microseconds."""

    median: int
    nearly_all: int
    """The delay within which 97% of the events arrive."""
    wait: int
    """The same, held to two horizons; and that long while slower reports may be on their way."""
    is_established: bool
    """Whether the feed has been watched for so long that later reports would have shown."""


@dataclass(frozen=True)
class Version:
    """A version, or all of a model's versions where they are pooled. Times are in microseconds."""

    model: str
    version: str
    series: int
    """The store's number for it."""
    tick: Unit
    tally_revision: int
    """Rises whenever one of its ticks settles or is restated."""
    sample_revision: int
    """Rises whenever a row enters one of its reservoirs."""
    developed: int
    first: int
    """Its first prediction, strays apart."""
    strays: int
    """The few predictions that precede a gap of over a year."""
    last: int
    """Its newest prediction."""
    prediction_clock: int
    """The newest prediction of any version of the model."""
    outcome_clock: int | None
    settled_through: int | None
    """Every tick that ends by this time has settled."""
    followed_through: int | None
    reported_through: int | None
    """These two are those of `FollowUpFrontier`."""
    follow_up_revision: int
    """Rises whenever a pending tick changes in a step of its follow-up that is over."""
    scores_revision: int
    """Rises whenever the scores of a pending tick change."""
    reporting_delay: ReportingDelay | None
    pending: int
    """The number of predictions in ticks that have not settled. `settled` counts the others."""
    settled: int
    retired_at: int | None
    """The event time at which it retired."""
    stopped_at: int | None
    """The event time at which it was plainly out of use: retired, or silent while other versions scored."""
    retired_on_command: int | None
    """The event time at which `retire` was last run on it."""
    predictions_seen_s: float
    """The wall time, in seconds, at which a prediction of the model last arrived."""
    outcomes_seen_s: float | None
    """The wall time, in seconds, at which the outcome clock last moved."""

    @property
    def newest_event(self) -> int:
        """The time of the model's newest prediction or outcome."""
        return max(self.prediction_clock, self.outcome_clock or self.last)


def pick_version(versions: Sequence[Version], model: str | None, version: str | None) -> Version:
    """The version that the user means. A name may be left out where that leaves one, or one in service."""
    found = [each for each in versions if model in (None, each.model) and version in (None, each.version)]
    serving = [each for each in found if each.retired_at is None]
    if len(found) == 1 or len(serving) == 1:
        return (serving or found)[0]
    names = (
        ", ".join(f"{each.model!r} version {each.version!r}" for each in (found or versions)[:20]) or "none"
    )
    problem = "choose one with --model and --version" if found else "there is no such model and version"
    raise UsageError(f"{problem}; the monitor has {names}")


class Ticks(NamedTuple):
    """The ticks that hold predictions, in order."""

    start: Ints
    end: Ints
    rows: Ints
    settled: Bools
    revision: Ints


class SettledTicks(NamedTuple):
    """The settled ticks of a version or of one of its segments, in order."""

    start: Ints
    end: Ints
    fates: Fates
    seconds: Floats
    """The sum, over labelled rows, of the seconds from the tick's start to the prediction."""
    pairs: Floats
    """As in a tally, over all predictions but the repeats."""
    followed: Floats
    """The censored predictions whose time without an event is known, so that they count in the figures."""
    dated: Floats
    """The events whose age is known."""

    @property
    def scores_per_case(self) -> Floats:
        """By how much each tick's counts overstate the number of independent cases."""
        counted = np.sum(self.fates, axis=0) - self.fates.repeat
        return np.asarray(np.maximum(self.pairs, 1) / np.maximum(counted, 1))

    def between(self, start: int, end: int) -> "SettledTicks":
        """Only the ticks that start in [start, end)."""
        rows = slice(*self.start.searchsorted([start, end]))
        fates = Fates._make(column[rows] for column in self.fates)
        return SettledTicks(self.start[rows], self.end[rows], fates, *(column[rows] for column in self[3:]))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One run of ticks from several, which are given in order of time."""
        start, end, fates, *sums = (np.concatenate(each, axis=-1) for each in zip(*parts, strict=True))
        return cls(start, end, Fates(*fates), *sums)

    @property
    def entries(self) -> int:
        """Its size, as a `TickCache` counts it."""
        return len(self.start)


_NONE = np.empty(0, np.int64)
NO_TICKS = SettledTicks(_NONE, _NONE, Fates(*[_NONE] * len(Fates._fields)), *[np.empty(0)] * 4)


class OutcomeDays(NamedTuple):
    """For each day of outcome time in UTC: the outcomes, and those that join no prediction."""

    day: Ints
    outcomes: Ints
    unjoined: Ints


class SamplePeriod(NamedTuple):
    """A month of predictions, or a shorter stratum, cut at `developed`. Each has a reservoir."""

    start: int
    end: int
    size: int
    """Rows in the reservoir; 0 once they have been deleted."""
    revision: int


RECENT_SECONDS = 3600


class Count(NamedTuple):
    """How many arrivals have had one kind, fate and reason."""

    total: int
    last_at: float
    """The wall time, in seconds, at which it last rose."""
    recent: float = 0
    """The total as of `last_at`, with each arrival fading by half in `RECENT_SECONDS`."""

    def recent_at(self, now: float) -> float:
        """`recent`, faded until the wall time `now`, in seconds."""
        return float(self.recent * 0.5 ** (max(now - self.last_at, 0) / RECENT_SECONDS))
