"""Yearly cycles in the features: learning them, and comparing a window with its own season.

Features that leave the reference and come back within a year may be following the seasons. From then on, a
window at that time of year is also compared with the first such year. A lasting shift never comes back, so it
is never learned, and a shift on top of a cycle differs from both. See docs/methods/drift.md.
"""

from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.assessment.drift.archived import Periods, WindowTest
from monitor.ledger.records import SamplePeriod
from monitor.periods import ROLLING_PERIODS, YEAR, Calendar, from_micros
from monitor.stats.drift.embedding import Embedding, combined
from monitor.stats.drift.mmd import tail_probability

_SIGNIFICANT, _PLAUSIBLE = 0.01, 0.1

TimeOfYear = tuple[int, ...]


class _TestedWindow(NamedTuple):
    window: Periods
    test: WindowTest


class _Season(NamedTuple):
    period: SamplePeriod
    """The reference's own at this time of year, or else the first after which the features came back."""
    is_proven: bool
    """False if the features had hardly left the reference, as when a slow shift begins."""
    leading: set[str]


class Seasons:
    """Learns the seasons of one version from its windows, which it must be given in order."""

    def __init__(self, calendar: Calendar, reference: Embedding, reference_span: int) -> None:
        """`reference_span` is the time that the reference covers, in microseconds."""
        self._calendar, self._reference = calendar, reference
        self._span = round(min(reference_span, YEAR) / calendar.length)
        self._embeddings: dict[SamplePeriod, Embedding] = {}
        self._seasons: dict[TimeOfYear, _Season] = {}
        self._last_year: dict[TimeOfYear, WindowTest] = {}
        self._away: list[_TestedWindow] = []
        self._peak: _TestedWindow | None = None
        self._recent: list[SamplePeriod] = []

    def add_reference_period(self, period: SamplePeriod, embedding: Embedding) -> None:
        """A period inside the reference is normal for its time of year."""
        self._embeddings[period] = embedding
        self._seasons[self._time_of_year(period)] = _Season(period, True, set())

    def adjusted(
        self, window: Periods, test: WindowTest, embedding: Embedding | None, threshold: float
    ) -> WindowTest:
        """The window's test against its own season, if that is nearer than the reference.

        `embedding` is that of the window's last period.
        """
        if embedding is None:
            return test
        self._embeddings[window[-1]] = embedding
        self._recent.append(window[-1])
        window = tuple(period for period in window if period in self._embeddings)
        self._learn(_TestedWindow(window, test), threshold)
        time_of_year = self._time_of_year(window[-1])
        last_year = self._last_year.pop(time_of_year, None)
        if len(window) == ROLLING_PERIODS:
            self._last_year[time_of_year] = test
        # What did not come again last year was a fault, and no season.
        if last_year and last_year.mmd2 < threshold / 4:
            return test
        known = [season for each in window if (season := self._seasons.get(self._time_of_year(each)))]
        proven = tuple(season.period for season in known if season.is_proven)
        if len(known) < len(window) or not proven:
            return test
        swing = self._from_reference(proven)
        difference = self._difference(window, tuple(season.period for season in known))
        if tail_probability(swing.mmd2, swing.noise_sd) > _PLAUSIBLE or difference.mmd2 >= test.mmd2:
            return test
        leading = [each for each in test.leading if _name(each) not in known[-1].leading]
        return WindowTest(difference.mmd2, difference.noise_sd, leading or test.leading)

    def _learn(self, tested: _TestedWindow, threshold: float) -> None:
        """Once the features are back, the periods since they left stand for their times of year."""
        test, end = tested.test, tested.window[-1].end
        self._away.append(tested)
        highest = self._peak.test.mmd2 if self._peak else threshold / 2
        if test.mmd2 > highest and tail_probability(test.mmd2, test.null_sd) <= _SIGNIFICANT:
            self._peak = tested
        if not self._is_back(test, threshold):
            return
        is_yearly = end - self._away[0].window[-1].end <= YEAR + ROLLING_PERIODS * self._calendar.length
        if is_yearly and self._peak:
            # A lasting shift may dip by chance, but it then still resembles its peak.
            fall = self._difference(tested.window, self._peak.window)
            if tail_probability(fall.mmd2, fall.noise_sd) > _SIGNIFICANT:
                return
        for window, earlier in self._away if is_yearly else []:
            season = _Season(window[-1], bool(self._peak), set(map(_name, earlier.leading)))
            self._seasons.setdefault(self._time_of_year(window[-1]), season)
        self._away, self._peak = [], None

    def _is_back(self, test: WindowTest, threshold: float) -> bool:
        """A reference of many seasons is matched by no one window, but by as long a time as it covers."""
        if test.mmd2 < max(threshold / 2, 2 * test.null_sd):
            return True
        if not ROLLING_PERIODS < self._span <= len(self._recent):
            return False
        # Every so many periods stand for the rest, so that short strata cost no more than months.
        pooled = self._from_reference(tuple(self._recent[-self._span :: max(self._span // 24, 1)]))
        return pooled.mmd2 < max(threshold / 2, 2 * pooled.noise_sd)

    def _from_reference(self, periods: Periods) -> Embedding:
        parts = [self._embeddings[period] for period in periods]
        return combined([-1] + [1 / len(parts)] * len(parts), [self._reference, *parts])

    def _difference(self, now: Periods, then: Periods) -> Embedding:
        """A period that is on both sides cancels, with its noise."""
        weights = {period: (period in now) / len(now) - (period in then) / len(then) for period in now + then}
        return combined(list(weights.values()), [self._embeddings[period] for period in weights])

    def _time_of_year(self, period: SamplePeriod) -> TimeOfYear:
        """Periods shorter than a month go by the week's number, so that weekdays match."""
        start = from_micros(period.start).astimezone(ZoneInfo(self._calendar.zone))
        if self._calendar.unit == "month":
            return (start.month,)
        return min(start.isocalendar().week, 52), start.weekday(), start.hour


def _name(leading: str) -> str:
    return leading.rpartition(" (")[0]
