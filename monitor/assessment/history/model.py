"""The follow-up of all a model's versions together, on one calendar of numbered ticks."""

import functools
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

import numpy as np

from monitor.assessment.history.result_cache import Cache
from monitor.config import Settings
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import OutcomeDays, Ticks, Version
from monitor.periods import Calendar, to_micros
from monitor.summaries.follow_up import NO_ENTRIES, Entry, FollowUp, step_ends
from monitor.util.arrays import Floats, Ints

_MOST_UNDATED = 0.5
_MOST_WITHDRAWN = 0.02
_FEWEST_OPEN = 0.01
_LONGEST_SPACING = 31


class ModelHistory:
    """A view that lasts for one assessment. Times are in microseconds, and a tick's number counts from 0.

    `versions` are in the order of their first predictions, and `cache` is that of the first.
    `alone_until` is the first prediction of any other model.
    """

    def __init__(
        self,
        reader: SummaryReader,
        versions: Sequence[Version],
        settings: Settings,
        cache: Cache,
        confirmed: Sequence[int] = (),
        alone_until: int | None = None,
    ) -> None:
        newest = versions[-1]
        self._reader, self.cache, self.settings = reader, cache, settings.of(newest.model)
        self._alone_until = alone_until
        self.confirmed = tuple(confirmed)
        """The times at which an operator has said that the outcomes are complete."""
        self.calendar = Calendar(newest.tick, settings.timezone)
        self.versions = [each for each in versions if each.tick == newest.tick]
        """Those that are filed by the same ticks as the newest."""
        self._starts = {
            each.series: self.calendar.span(max(each.developed, each.first))[0] for each in self.versions
        }
        self._origin = min(self._starts.values())
        self.ends = step_ends(self.settings, self.calendar.length)
        self.maturity = to_micros(self.settings.maturity or timedelta())
        self._followed = self._clock([each.followed_through for each in self.versions])
        self._reported = self._clock([each.reported_through for each in self.versions])

    @property
    def followed(self) -> int:
        """How many ticks of outcome time are over. Where rows are missing until they resolve, none that
        could be are counted.
        """
        return self._followed - int(self.ends[-1]) * self.has_only_resolved

    @property
    def reported(self) -> int:
        """How many of those are nearly all reported."""
        return min(self._reported, self.followed)

    def _clock(self, times: list[int | None]) -> int:
        return max((self.number(time) for time in times if time is not None), default=0)

    @functools.cached_property
    def key(self) -> object:
        """Changes whenever the follow-up that can be read does, or what it is read with."""
        versions = [
            (
                each.series,
                each.developed,
                each.first,
                each.stopped_at,
                each.retired_at,
                each.retired_on_command,
                each.tally_revision,
                each.follow_up_revision,
            )
            for each in self.versions
        ]
        return versions, self._followed, self._reported, self.confirmed, self.basis

    @property
    def basis(self) -> object:
        """The part of the key that no new tick changes."""
        times = self.settings.horizon, self.settings.outcome_times, self.settings.labels_final
        return self._origin, self.calendar, self.maturity, times, self._alone_until

    def numbers(self, starts: Ints) -> Ints:
        """The numbers of the ticks that start at these times."""
        return (starts - self._origin + self.calendar.length // 2) // self.calendar.length

    def number(self, time: int) -> int:
        """The number of the tick that holds this time."""
        return int(self.numbers(np.array(self.calendar.span(time)[:1]))[0])

    def time(self, number: int) -> int:
        """The start of the tick with this number."""
        return self.calendar.span(self._origin + number * self.calendar.length + self.calendar.length // 2)[0]

    def within(self, entries: FollowUp, first: int, stop: int) -> FollowUp:
        """Only those of the ticks in [first, stop). Where clocks move by half a tick, two share a number."""
        half = self.calendar.length // 2
        return entries.between(
            *(self._origin + number * self.calendar.length - half for number in (first, stop))
        )

    def ticks_in(self, length: int) -> int:
        """The number of ticks that it takes to cover this length of time."""
        return -(-length // self.calendar.length)

    def start_of(self, version: Version) -> int:
        """The start of the version's first tick that counts."""
        return self._starts[version.series]

    @functools.cached_property
    def _ticks(self) -> Ticks:
        """Those of all versions, in order of time."""
        parts = [self._reader.ticks(each, self.start_of(each)) for each in self.versions]
        whole = Ticks._make(map(np.concatenate, zip(*parts, strict=True)))
        order = whole.start.argsort(kind="stable")
        return Ticks._make(column[order] for column in whole)

    @functools.cached_property
    def filled(self) -> Ints:
        """The numbers of the ticks in which any version has predictions."""
        return np.unique(self.numbers(self._ticks.start))

    def spacing(self, first: int, stop: int) -> Floats:
        """For each tick, the ticks since the last one with predictions. The first takes the next one's."""
        gaps = np.diff(self.filled)
        gaps = np.append(gaps[:1] if len(gaps) else _LONGEST_SPACING, gaps).clip(max=_LONGEST_SPACING)
        inside, spacing = slice(*self.filled.searchsorted([first, stop])), np.ones(stop - first)
        spacing[self.filled[inside] - first] = gaps[inside]
        return spacing

    @functools.cached_property
    def settled(self) -> int:
        """The number of the first tick that some version has yet to settle, or that is not mature."""
        pending = self.numbers(self._ticks.start[~self._ticks.settled][:1]).tolist()
        # A retired version settles early, when its zeros may be provisional.
        mature = [] if self.settings.labels_final else [self._followed - self.ticks_in(self.maturity)]
        return max(min([*pending, *mature, self.spent]), 0)

    @property
    def spent(self) -> int:
        """A day by which every tick has left the horizon, so that nothing more can be learned."""
        return int(self.filled.max(initial=0) + self.ends[-1]) + 2

    @property
    def settled_ends(self) -> Ints:
        """The end of each tick before `settled` that has predictions."""
        return np.unique(self._ticks.end[: self._ticks.start.searchsorted(self.time(self.settled))])

    def revision(self, stop: int, *more: object) -> int:
        """A number that changes when a settled tick before this one does, or anything in `more`."""
        time = self.time(stop)
        newest = self._ticks.revision[: self._ticks.start.searchsorted(time)].max(initial=0)
        lives = [
            (each.series, self.start_of(each), min(each.stopped_at or time, time))
            for each in self.versions
            if self.start_of(each) < time
        ]
        return int(newest) + (zlib.crc32(repr((lives, more)).encode()) << 64)

    def by_version(self, first: int, stop: int, only: Sequence[Version] = ()) -> dict[int, FollowUp]:
        """The entries of these ticks by series, without segments."""
        found = self._read(only or self.versions, first, stop, False)
        return {series: entries for (series, _), entries in found.items()}

    def by_segment(self, first: int, stop: int) -> dict[str, FollowUp]:
        """The entries of these ticks for each segment, with all versions pooled."""
        parts = defaultdict(list)
        for (_, segment), entries in self._read(self.versions, first, stop, True).items():
            parts[segment].append(entries)
        return {segment: pooled(own) for segment, own in parts.items()}

    def _read(
        self, versions: Sequence[Version], first: int, stop: int, segments: bool
    ) -> dict[tuple[int, str], FollowUp]:
        start, end = self.time(max(first, 0)), self.time(max(stop, 0))
        versions = [each for each in versions if self.start_of(each) < end and each.last >= start]
        found = self._reader.follow_up(versions, start, end, segments) if versions else {}
        return {key: entries.between(self._starts[key[0]], end) for key, entries in found.items()}

    def outcome_days(self, time: int) -> OutcomeDays:
        """The outcomes that name the model, by day, and those that name none if it was alone then."""
        is_alone = self._alone_until is None or time < self._alone_until
        return self._reader.outcome_days(self.versions[0].model, unnamed=is_alone)

    @functools.cached_property
    def _totals(self) -> Mapping[Entry, float]:
        return self._reader.follow_up_totals(self.versions, self._origin)

    @functools.cached_property
    def has_ages(self) -> bool:
        """Whether the events have times of their own, so that the follow-up table can be believed."""
        if self.settings.horizon is None or self.settings.outcome_times == "scored":
            return False
        return self._totals[Entry.UNDATED] <= _MOST_UNDATED * self._totals[Entry.EVENT]

    @functools.cached_property
    def has_only_resolved(self) -> bool:
        """Whether the young ticks lack their open cases, as when a row is written once its case resolves."""
        span = max(int(self.ends[-1]) - 3, 1)
        young, both = (
            self._reader.follow_up_totals(self.versions, self.time(self._followed - each))
            for each in (span, 2 * span)
        )
        rows, events = young[Entry.ENTERED], young[Entry.EVENT]
        earlier_rows, earlier_events = both[Entry.ENTERED] - rows, both[Entry.EVENT] - events
        # Where only some rows wait, rows are fewer than before, and already as often events as mature ones.
        if rows < 0.75 * earlier_rows and earlier_events * rows / earlier_rows < events <= earlier_events:
            return True
        not_ended = rows - events - young[Entry.CENSORED] - young[Entry.COMPETING]
        are_open = young[Entry.UNLABELLED] + young[Entry.ASSUMED] >= _FEWEST_OPEN * rows
        return not are_open and young[Entry.PROVISIONAL] <= not_ended / 2

    @property
    def are_events_withdrawn(self) -> bool:
        """Whether so many events are taken back that the pending ones cannot be relied on."""
        return self._totals[Entry.WITHDRAWN] > _MOST_WITHDRAWN * self._totals[Entry.EVENT]


def pooled(parts: Sequence[FollowUp]) -> FollowUp:
    """Several versions' entries as one. Those that score side by side may share their cases, so each tick
    counts for no more cases than its largest version has.
    """
    if len(parts) < 2:
        return parts[0] if parts else NO_ENTRIES
    whole, entered = FollowUp.joined(parts), [part.of(Entry.ENTERED) for part in parts]
    ticks, number = np.unique(whole.tick, return_inverse=True)
    rows = np.array([np.bincount(ticks.searchsorted(each.tick), each.rows, len(ticks)) for each in entered])
    overlap = np.maximum(rows.sum(axis=0), 1) / rows.max(axis=0, initial=1)
    return whole._replace(pairs=whole.pairs * overlap[number])
