"""One version's summaries, as the analyses read them."""

import copy
import functools
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from monitor.assessment.history.censoring import Censoring
from monitor.assessment.history.declared_settings import DeclaredSettings
from monitor.assessment.history.feed_losses import find_losses
from monitor.assessment.history.feed_outages import ticks_hit_by_outage
from monitor.assessment.history.losses import Losses
from monitor.assessment.history.model import ModelHistory
from monitor.assessment.history.reference_files import ReferenceFile
from monitor.assessment.history.result_cache import StoredResults
from monitor.assessment.history.tick_cache import TickCache
from monitor.config import Settings
from monitor.features.filters import FeatureFilter, basis_of, filters_for
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import NO_TICKS, SamplePeriod, SettledTicks, Ticks, Version
from monitor.ledger.summarising import Columns
from monitor.ledger.summary_tables import PENDING_SCORES, SummaryTable
from monitor.periods import SECOND, YEAR, Calendar, is_among, sample_unit
from monitor.summaries.fates import ALL
from monitor.summaries.reservoir import Reservoir
from monitor.summaries.tally import Tally, TickTallies
from monitor.util.arrays import Ints

_BLOCK_TICKS = 128, 512  # the fewest and the most
_BLOCK_ROWS = 100_000
_RUN_ROWS = 250_000
_PERIODS_AT_ONCE = 12


class TickSpan(NamedTuple):
    """The ticks that start in [start, end), such as a stratum. Times are in microseconds."""

    start: int
    end: int
    closed: bool
    """Whether all of them have settled."""
    revision: int
    """Changes whenever one of their summaries does."""


class History:
    """A view that lasts for one assessment. It reads lazily, and gives no tally from before `developed`.

    `versions` gives the histories of all the model's versions, the earliest first.
    """

    def __init__(
        self,
        reader: SummaryReader,
        version: Version,
        settings: Settings,
        results: StoredResults,
        model: ModelHistory,
        reference_file: ReferenceFile | None = None,
        versions: Callable[[], list["History"]] = list,
    ) -> None:
        self._reader, self._global_settings, own = reader, settings, settings.of(version.model)
        self.version, self.versions, self.reference_file = version, versions, reference_file
        self.model, self.cache, self.archive = model, results.cache, results.archive
        self.detectors = reader.detectors
        self.wanted_stratum = own.stratum
        """The unit that the settings give. The one in use is never shorter than the version's ticks."""
        if Calendar(own.stratum).length < Calendar(version.tick).length:
            own = own.model_copy(update={"stratum": version.tick})
        self._model_settings = own
        self.settings = cast(Settings, DeclaredSettings(own, settings))
        """The model's settings and the global ones. An analysis may read only those that it declares."""
        self.tick_calendar = Calendar(version.tick, settings.timezone)
        self.developed = version.developed
        self.start = self.tick_calendar.span(self.developed)[0]
        """The start of the first tick that counts."""
        self._reservoirs: dict[int, Reservoir] = {}
        self._in_doubt: dict[str, Ints] = {}
        self._strata: dict[Calendar, list[TickSpan]] = {}

    @property
    def calendar(self) -> Calendar:
        """The calendar of the strata."""
        return Calendar(self.settings.stratum, self.tick_calendar.zone)

    def release(self) -> None:
        """Let go of what has been read."""
        self._reservoirs = {}
        for held in ("_tallies", "_fates", "stored_reference"):
            vars(self).pop(held, None)

    def at(self, version: Version) -> "History":
        """The same summaries under newer clocks."""
        later = copy.copy(self)
        later.version = version
        return later

    @functools.cached_property
    def ticks(self) -> Ticks:
        """The ticks that hold predictions, settled or not, from the one that holds `developed` on."""
        return self._reader.ticks(self.version, self.start)

    @property
    def strata(self) -> list[TickSpan]:
        """The strata that hold predictions, in order."""
        if (calendar := self.calendar) not in self._strata:
            starts, ends = calendar.spans(self.ticks.start)
            _, firsts = np.unique(starts, return_index=True)
            self._strata[calendar] = list(map(self.span, starts[firsts].tolist(), ends[firsts].tolist()))
        return self._strata[calendar]

    @property
    def closed_strata(self) -> list[TickSpan]:
        """The strata whose ticks have all settled."""
        return [span for span in self.strata if span.closed]

    @functools.cached_property
    def settled_span(self) -> TickSpan:
        """From the first tick that counts to the newest that has settled. It is empty until one has."""
        return self.span(self.start, self.settled_end or self.start)

    def span(self, start: int, end: int) -> TickSpan:
        """The ticks that start in [start, end), in a form that can key an analysis."""
        through = self.version.settled_through
        return TickSpan(start, end, through is not None and end <= through, self.revision(start, end))

    @functools.cached_property
    def settled_end(self) -> int | None:
        """The end of the newest settled tick that holds predictions."""
        ends = self.ticks.end[self.ticks.settled]
        return int(ends[-1]) if len(ends) else None

    @functools.cached_property
    def hit_by_outage(self) -> Ints:
        """The starts of the ticks that lost events to a silence of the outcome feed."""
        is_hit = ticks_hit_by_outage(self._reader, self.version, self._model_settings, self.ticks)
        return self.ticks.start[is_hit]

    @functools.cached_property
    def losses(self) -> Losses:
        """The drops in the model's events that are, or may be, its feed's."""
        return find_losses(self.model) if self.version in self.model.versions else Losses()

    def in_doubt(self, segment: str) -> Ints:
        """The starts of the ticks that such a loss has taken too many events from."""
        if not self.losses.losses:
            return self.ticks.start[:0]
        if segment not in self._in_doubt:
            self._in_doubt[segment] = self._doubted_by(self.losses, segment)
        return self._in_doubt[segment]

    def unusable(self, segment: str) -> Ints:
        """The same, less the ticks of the whole model that `blocks` gives without their silent segments."""
        return (
            self._doubted_by(self.losses.apart_from_silence()[1], ALL)
            if segment == ALL and self._silent
            else self.in_doubt(segment)
        )

    @functools.cached_property
    def _silent(self) -> dict[str, Ints]:
        """The ticks from which each silent segment is taken out. Censoring is not allowed for by parts."""
        silent = self.losses.apart_from_silence()[0]
        if not silent or self._censoring:
            return {}
        names = sorted({loss.segment for loss in silent})
        return {
            name: self._doubted_by(
                Losses(losses=tuple(each for each in silent if each.segment == name)), name
            )
            for name in names
        }

    def _doubted_by(self, losses: Losses, segment: str) -> Ints:
        starts = self.ticks.start
        return starts[losses.in_doubt(self.model.numbers(starts), self.model.ends, segment)]

    @functools.cached_property
    def _marks(self) -> list[tuple[str, Ints]]:
        segments = sorted({ALL, *(loss.segment for loss in self.losses.losses)})
        return [
            ("outage", self.hit_by_outage),
            ("unusable", self.unusable(ALL)),
            *((name, self.in_doubt(name)) for name in segments),
        ]

    def doubts(self, start: int, end: int) -> int:
        """A digest of which ticks in [start, end) have lost events. It is 0 if none has."""
        digest = 0
        for name, starts in self._marks:
            if len(starts) and len(inside := starts[slice(*starts.searchsorted([start, end]))]):
                digest = zlib.crc32(name.encode(errors="replace") + inside.tobytes(), digest)
        return digest

    def is_spoiled(self, span: TickSpan) -> bool:
        """Whether the feed lost events from over a quarter of its ticks, which would look like decay."""
        starts = self.ticks.start[slice(*self.ticks.start.searchsorted([span.start, span.end]))]
        lost = is_among(starts, self.hit_by_outage) | is_among(starts, self.in_doubt(ALL))
        return bool(4 * lost.sum() > len(starts))

    def revision(self, start: int, end: int) -> int:
        """A number that changes whenever a tick in [start, end) settles, is restated or loses events."""
        newest = self.ticks.revision[slice(*self.ticks.start.searchsorted([start, end]))].max(initial=0)
        return int(newest) + (self.doubts(start, end) << 64)

    def blocks(self, start: int, end: int, *, segments: bool = False) -> Iterator[dict[str, TickTallies]]:
        """The settled ticks that start in [start, end), a bounded number at a time, by segment.

        The key `ALL` holds every row. A tick with no labelled or censored row is left out, and so are the
        rows of a segment whose feed was silent.
        """
        for first, stop in self._block_edges(start, end):
            tallies = (
                self._without_silent(first, stop, segments)
                if self._silent
                else self._tallies.between(first, stop, segments)
            )
            if (
                tallies := self._censoring.by_tick(tallies, first, stop, segments)
                if self._censoring
                else tallies
            ):
                yield tallies

    def _without_silent(self, start: int, end: int, segments: bool) -> dict[str, TickTallies]:
        tallies = self._tallies.between(start, end, True)
        for name, starts in self._silent.items():
            if name in tallies:
                tallies[ALL] = tallies[ALL].less(tallies[name].take(is_among(tallies[name].start, starts)))
        if not tallies or not tallies[ALL].entries:
            return {}
        return tallies if segments else {ALL: tallies[ALL]}

    def _block_edges(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        inside = slice(*self.ticks.start.searchsorted([start, end]))
        starts, rows = (
            each[inside][self.ticks.settled[inside]] for each in (self.ticks.start, self.ticks.rows)
        )
        size = int(np.clip(_BLOCK_ROWS // rows.max(initial=1), *_BLOCK_TICKS))
        for first in range(0, len(starts), size):
            yield int(starts[first]), int(starts[first : first + size][-1]) + 1

    @functools.cached_property
    def _censoring(self) -> Censoring | None:
        is_needed = self._reader.has_censoring(self.version)
        return Censoring(self._reader, self.version, self._model_settings, self.ticks) if is_needed else None

    def totals(self, start: int, end: int, *, segments: bool = False) -> dict[str, Tally]:
        """One tally for each segment over [start, end), censored cases included. `ALL` is always there."""
        totals: dict[str, Tally] = {}
        for first, stop in self._block_edges(start, end):
            for segment, tallies in self._tallies.between(first, stop, segments).items():
                total = tallies.total()
                totals[segment] = totals[segment] + total if segment in totals else total
        if self._censoring:
            totals = self._censoring.in_total(totals, max(start, self.start), end, segments)
        return totals or {ALL: Tally.total([])}

    def scores(self, start: int, end: int) -> Tally:
        """The scores of the ticks in [start, end), settled or not. Only the sums without y have a meaning."""
        pending = self._reader.tallies(self.version, max(start, self.start), end, False, PENDING_SCORES)
        return Tally.total([self.totals(start, end)[ALL], *(each.total() for each in pending.values())])

    def fates(self, start: int, end: int, *, segments: bool = False) -> dict[str, SettledTicks]:
        """What became of the predictions of each settled tick in [start, end). `ALL` is always there."""
        return self._fates.between(start, end, segments) or {ALL: NO_TICKS}

    def summary(
        self, table: SummaryTable, start: int, end: int, *, segments: bool = False
    ) -> dict[str, Columns]:
        """Any summary table's ticks that start in [start, end), by segment. One with no row is left out."""
        return self._reader.summary(table, self.version, max(start, self.start), end, segments)

    @functools.cached_property
    def _tallies(self) -> TickCache[TickTallies]:
        return TickCache(functools.partial(self._reader.tallies, self.version), *self._runs())

    @functools.cached_property
    def _fates(self) -> TickCache[SettledTicks]:
        return TickCache(functools.partial(self._reader.fates, self.version), *self._runs())

    def _runs(self) -> tuple[list[int], int]:
        """The edges of the runs in which ticks are read, and a time before the latest stratum-length."""
        starts, end = self.ticks.start[self.ticks.settled], self.settled_end or self.start
        size = max(_RUN_ROWS // int(self.ticks.rows.max(initial=1)), _BLOCK_TICKS[0])
        return [*starts[::size].tolist(), end], end - Calendar(self._model_settings.stratum).length * 11 // 10

    def age(self, ticks: SettledTicks) -> float | None:
        """t: the mean time of the labelled predictions in these ticks, in years since `developed`."""
        labelled = ticks.fates.labelled
        if not labelled.any():
            return None
        elapsed = (ticks.start - self.developed).astype(np.float64) @ labelled + ticks.seconds.sum() * SECOND
        return float(elapsed / labelled.sum() / YEAR)

    @functools.cached_property
    def sample_periods(self) -> list[SamplePeriod]:
        """The periods that have a reservoir, in order. Those before `developed` count, and strays do not."""
        return self._reader.sample_periods(self.version)

    def reservoir(self, period: SamplePeriod) -> Reservoir:
        """A period's sampled rows: none once they have expired. The next few periods are read with it."""
        if period.start not in self._reservoirs:
            end = period.start + _PERIODS_AT_ONCE * self.sample_calendar.length
            self._reservoirs = self._reader.reservoirs(self.version, period.start, end)
        return self._reservoirs.get(period.start) or Reservoir.total([])

    @functools.cached_property
    def stored_reference(self) -> tuple[Reservoir, int]:
        """The version's own first sampled rows, and their end. They are the reference, if no file is."""
        return self._reader.reference(self.version)

    @property
    def sample_calendar(self) -> Calendar:
        """The calendar of the sample periods."""
        return Calendar(sample_unit(self.settings), self.tick_calendar.zone)

    @property
    def predicted_through(self) -> int:
        """The end of the newest prediction's tick."""
        return self.tick_calendar.span(self.version.last)[1]

    @property
    def sampled_through(self) -> int:
        """Every sample period that ends by this time is complete."""
        version = self.version
        now = max(version.prediction_clock, version.settled_through or version.last)
        return self.sample_calendar.span(min(now, version.last + YEAR))[0]

    @property
    def feature_filters(self) -> list[FeatureFilter]:
        """What each source of the model's predictions says of features."""
        return filters_for(self.version.model, self._global_settings)

    def reference_basis(self, reference: Reservoir, unsent: Sequence[str]) -> str:
        """The digest with which archived drift results tell their reference and its settings."""
        return basis_of(self.version.model, self._global_settings, reference.identity, unsent)
