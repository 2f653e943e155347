"""Running the early rules over a model's history, an epoch at a time, with one event curve for each epoch.

Days and ticks are numbered as `ModelHistory` numbers them.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from monitor.assessment.history.losses import Losses
from monitor.assessment.history.model import ModelHistory, pooled
from monitor.config import ModelSettings
from monitor.ledger.records import Version
from monitor.periods import DAY, YEAR, to_micros
from monitor.stats.follow_up.early_rule import EarlyRule, Strength, expected_so_far
from monitor.stats.follow_up.event_curve import EventCurve, Lessons
from monitor.stats.follow_up.triangle import Cohorts, days_of_cells
from monitor.stats.sequential.page_rule import Rule
from monitor.summaries.follow_up import NO_ENTRIES, FollowUp
from monitor.util.arrays import Ints

Finding = Literal["excess", "shortfall", "page"]
CurveSource = Literal["learned", "declared"]

_FADED = -5  # the strength below which a finding ends
_EVENTS_TO_LEARN, _EVENTS_TO_OVERRULE = 30, 500
_LONGEST_LINGER = 35 * DAY  # so that events which are dated by the month do not make a finding come and go
_LONGEST_SLACK = 7 * DAY


@dataclass
class Episode:
    """A stretch of days on which one rule held for one version."""

    finding: Finding
    series: int
    known: int
    """The day after the one that decided it."""
    onset: int
    end: int
    """The ticks that it rested on then. The next four describe them."""
    cases: float
    events: float
    expected: float
    is_timed: bool
    """Whether `expected` is for the ages reached, and not for the whole horizon."""
    latest_end: int
    last_held: int = 0
    has_matured: bool = False
    """Whether the ticks that it rests on were leaving the horizon when it last held."""
    over: int | None = None


class Answer(NamedTuple):
    """An alert that a version had from the day `known`, and until `over` if it has ended."""

    known: int
    over: int | None


@dataclass
class EarlyState:
    """All that the early rules remember."""

    lessons: Lessons = field(default_factory=Lessons)
    taught: int = 0
    """The ticks before this one are in the lessons."""
    first_lesson: int | None = None
    episodes: list[Episode] = field(default_factory=list)


class EarlyEvidence:
    """Advances an `EarlyState`.

    `answers` are the alerts that the model's versions had on settled labels, and `outages` the starts of the
    ticks that lost events to a silence of the feed.
    """

    def __init__(
        self,
        model: ModelHistory,
        settings: ModelSettings,
        losses: Losses,
        answers: Sequence[Answer] = (),
        outages: Sequence[int] = (),
    ) -> None:
        self._model, self._settings, self._losses = model, settings, losses
        self._answers, self._outages = answers, np.array(outages, np.int64)
        self._oldest = int(model.ends[-1])
        self._linger = min(self._oldest // 10, model.ticks_in(_LONGEST_LINGER))
        self._starts = {each.series: model.number(model.start_of(each)) for each in model.versions}
        self._stops = {
            each.series: model.number(each.stopped_at) for each in model.versions if each.stopped_at
        }

    def epoch_starts(self, end: int) -> Ints:
        """The days up to `end` on which the curve is learned anew. They grow rarer once it is well known."""
        model = self._model
        short = max(model.ticks_in(7 * DAY), 14, self._oldest // 12)
        known = short * (model.ticks_in(model.maturity) // short + 8)
        long = short * (6 if model.calendar.unit == "day" else 1)
        return np.append(np.arange(0, min(known, end + 1), short), np.arange(known, end + 1, long))

    def advance(self, state: EarlyState, start: int, end: int) -> None:
        """Move over the days in [start, end), of which the first begins an epoch."""
        model = self._model
        entries = model.by_version(min(state.taught, start - self._oldest), end)
        serving = [
            each
            for each in model.versions
            if self._starts[each.series] < end and not self._has_stopped(each, start)
        ]
        stops = set(self._stops.values())
        firsts = [day for day in self.epoch_starts(end - 1).tolist() if day >= start]
        for first, last in itertools.pairwise([*firsts, end]):
            self._learn(state, entries, min(first - model.ticks_in(model.maturity), model.settled))
            edges = [first, *sorted(day for day in stops if first < day < last), last]
            for (since, until), version in itertools.product(itertools.pairwise(edges), serving):
                if self._starts[version.series] < until and not self._has_stopped(version, since):
                    self._weigh(
                        state, version, entries, range(max(since, self._starts[version.series]), until)
                    )

    def curve(self, state: EarlyState) -> tuple[EventCurve, CurveSource | None]:
        """The curve that the lessons give, or else the declared one, or else the bound that always holds."""
        model, declared, lessons = self._model, self._settings.event_curve, state.lessons
        has_a_week = state.first_lesson is not None and state.taught - state.first_lesson >= model.ticks_in(
            7 * DAY
        )
        if has_a_week and lessons.events >= (_EVENTS_TO_OVERRULE if declared else _EVENTS_TO_LEARN):
            return lessons.curve(), "learned"
        if not declared or not (horizon := self._settings.horizon):
            return EventCurve.unknown(len(model.ends)), None
        points = [] if declared == "even" else sorted(each for each in declared.items() if each[0] < horizon)
        ages, shares = np.array(
            [(0, 0), *((to_micros(age), share) for age, share in points), (to_micros(horizon), 1)]
        ).T
        slack = 0.5 + min(to_micros(horizon) // 16, _LONGEST_SLACK) / model.calendar.length
        curve = EventCurve.declared(ages / model.calendar.length, shares, model.ends, slack)
        return curve.allowing_for(
            self._settings.min_coverage if self._settings.absent == "unknown" else 1
        ), "declared"

    def cohorts(self, entries: FollowUp, first: int, stop: int) -> Cohorts:
        """The ticks in [first, stop)."""
        model = self._model
        entries = model.within(entries, first, stop).scaled(1 / self._settings.max_weight)
        return Cohorts.of(
            entries, model.numbers(entries.tick) - first, model.spacing(first, stop), model.ends
        )

    def believed(self, cohorts: Cohorts, first: int) -> Cohorts:
        """Without the cells of the days on which the feed lost events."""
        days = days_of_cells(first + np.arange(len(cohorts.w)), self._model.ends)
        for loss in self._losses.losses:
            if loss.hides_shortfall and (is_lost := loss.covers(days)).any():
                cohorts = cohorts.only(~is_lost)
        return cohorts

    def _has_stopped(self, version: Version, day: int) -> bool:
        return self._stops.get(version.series, day + 1) <= day

    def _learn(self, state: EarlyState, entries: dict[int, FollowUp], stop: int) -> None:
        model, first = self._model, state.taught
        if stop <= first:
            return
        parts = [each.between(model.time(first), model.time(stop)) for each in entries.values()]
        whole = pooled([part for part in parts if len(part.tick)])
        whole = whole.take(~np.isin(whole.tick, self._outages))
        cohorts, ticks = self.cohorts(whole, first, stop), np.arange(first, stop)
        # Lost events would bend the curve, since they are not lost evenly from every age.
        is_whole = cohorts.unlabelled.sum(axis=1) <= (1 - self._settings.min_coverage) * cohorts.wp.sum(
            axis=1
        )
        is_whole &= cohorts.w.any(axis=1) & ~self._losses.in_doubt(ticks, model.ends)
        if is_whole.any():
            state.lessons.add(cohorts.take(is_whole))
            state.first_lesson = int(ticks[is_whole][0]) if state.first_lesson is None else state.first_lesson
        state.taught = stop

    def _inherited(
        self, state: EarlyState, version: Version, entries: dict[int, FollowUp], day: int
    ) -> FollowUp:
        """The ticks of the versions that it replaced, back to the last one deployed after an alert."""
        model, own = self._model, self._starts[version.series]
        earlier = [
            each for each in model.versions if each.series in entries and self._starts[each.series] < own
        ]
        if own <= day - self._oldest or not earlier:
            return NO_ENTRIES
        starts = np.array([*self._starts.values()])
        alerts = [*self._answers, *((each.known, each.over) for each in state.episodes)]
        cuts = [min(starts[starts >= known].min(), over or own) for known, over in alerts if known <= own]
        first = model.time(int(max([day - self._oldest, *cuts])))
        return pooled(
            [
                entries[each.series].between(first, model.time(own))
                for each in earlier
                if self._has_stopped(each, day) and each.retired_on_command is None
            ]
        )

    def _weigh(self, state: EarlyState, version: Version, entries: dict[int, FollowUp], days: range) -> None:
        model, (curve, source), first = self._model, self.curve(state), max(days.start - self._oldest, 0)

        def rule_on(cohorts: Cohorts) -> EarlyRule:
            return EarlyRule(
                Rule.of(self._settings), cohorts, model.ends, YEAR / model.calendar.length, len(days)
            )

        def record(finding: Finding, rule: EarlyRule, strength: Strength, days: range = days) -> None:
            same = (
                each for each in state.episodes if (each.finding, each.series) == (finding, version.series)
            )
            episode = next((each for each in same if each.over is None), None)
            if episode is None and strength.firing.max() < 0:
                return
            is_timed = source is not None and finding != "page"
            used = curve if is_timed else EventCurve.unknown(len(model.ends))
            for day, firing, lasting, *ticks in zip(days, *strength, strict=False):
                onset, end = (max(days.start + int(each), first) for each in ticks)
                if episode is None and firing >= 0:
                    figures = self._figures(
                        rule.cohorts, used, slice(onset - first, end - first), day + 1 - onset
                    )
                    episode = Episode(finding, version.series, day + 1, onset, end, *figures, is_timed, end)
                    state.episodes.append(episode)
                if episode and firing < 0 and lasting < _FADED:
                    if day - episode.last_held > self._linger:
                        episode.over, episode = day + 1, None
                elif episode:
                    episode.last_held = day
                    episode.latest_end, episode.has_matured = end, bool(day - onset >= 0.9 * self._oldest - 2)

        own, inherited = (
            entries.get(version.series, NO_ENTRIES),
            self._inherited(state, version, entries, days.start),
        )
        is_open = any(each.over is None and each.series == version.series for each in state.episodes)
        if not is_open and not len(own.between(model.time(first), model.time(days.stop)).tick):
            return
        rule = rule_on(self.cohorts(own, first, days.stop))
        record("page", rule, rule.page())
        if len(inherited.tick):
            rule = rule_on(self.cohorts(FollowUp.joined([inherited, own]), first, days.stop))
        record("excess", rule, rule.excess(curve))
        if source and model.reported > days.start:
            if (believed := self.believed(rule.cohorts, first)) is not rule.cohorts:
                rule = rule_on(believed)
            record("shortfall", rule, rule.shortfall(curve), days[: model.reported - days.start])

    def _figures(
        self, cohorts: Cohorts, curve: EventCurve, ticks: slice, oldest: int
    ) -> tuple[float, float, float]:
        """The cases of some ticks, with their events and those expected. The first has the age `oldest`."""
        cohorts = cohorts.take(ticks)
        tick = np.arange(len(cohorts.w))
        step = self._model.ends.searchsorted(oldest - tick, side="right") - 1
        events, expected = (
            float(each[tick, :, step].sum()) * self._settings.max_weight
            for each in (cohorts.events.cumsum(axis=2), expected_so_far(cohorts, curve.middle))
        )
        return float((cohorts.w.sum(axis=1) / cohorts.scores_per_case).sum()), events, expected
