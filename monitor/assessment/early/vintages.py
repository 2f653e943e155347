"""The events so far against those expected: for all pending predictions, the newest, and each vintage."""

import math
from datetime import datetime
from typing import get_args

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Findings, Interval, Note, Result
from monitor.assessment.early.episodes import early_episodes, find_episodes
from monitor.assessment.early.evidence import CurveSource, EarlyEvidence
from monitor.assessment.history.view import History
from monitor.assessment.inputs import FOLLOW_UP, REPORTING_DELAY
from monitor.config.settings import StratumUnit
from monitor.periods import DAY, Calendar, from_micros
from monitor.stats.calibration.ece import Z
from monitor.stats.follow_up.early_rule import expected_so_far
from monitor.stats.follow_up.event_curve import EventCurve
from monitor.summaries.follow_up import NO_ENTRIES, Entry
from monitor.util.arrays import Floats, groups, ratio

_MOST_VINTAGES = _MOST_POINTS = 12
_EVENTS_OF_THE_NEWEST = 100
_LONGEST_UNMEASURED_WAIT = 31 * DAY
_NO_AGES = (
    "There is no early evidence, since the outcomes have no time of their own to show how soon they came."
)
_ONLY_RESOLVED = (
    "There is no early evidence, since every recent prediction already has its outcome. If rows are written "
    "when a case resolves, send each prediction when it is made."
)
_NO_CURVE = (
    "Nothing shows yet how soon this model's events come, so until its first labels settle only an excess "
    "can be seen. Set `event_curve` to see a shortfall too."
)


class Projection(Result):
    """The predictions of [start, end), as far as they have been followed. Counts of events are weighted."""

    start: datetime
    end: datetime
    n: int
    events: float | None = None
    """None, like the rest, for fewer than `min_count` cases."""
    expected: float | None = None
    """The events that a calibrated model would have had by now. It and the next two need an event curve."""
    projected_oe: float | None = None
    projected_oe_interval: Interval | None = None
    expected_in_horizon: float | None = None


class VintagePoint(Result):
    """The share of a vintage that has had the event by an age, and the share that was expected to."""

    age_days: float
    observed: float
    expected: float | None


class Vintage(Projection):
    """The predictions of one calendar period."""

    predicted: float | None
    """Their mean prediction, which their share of events should reach at the horizon."""
    points: tuple[VintagePoint, ...]


class Early(Projection):
    """The pending predictions together. See docs/methods/early-evidence.md."""

    through: datetime
    """Events are counted up to this time, which leaves room for late reports."""
    event_curve: CurveSource | None
    newest: Projection | None
    """The newest predictions that expect 100 events by now. They show whether a fix has worked."""
    vintages: tuple[Vintage, ...]


class EarlyFindings(Findings):
    """`early` is None until a pending prediction has been followed up. A note says if none can be."""

    early: Early | None = None


@analysis("early", inputs=[FOLLOW_UP, REPORTING_DELAY], settings=["grace"], uses=[find_episodes])
def assess_early(history: History) -> EarlyFindings:
    """What the events so far say of the version's pending predictions."""
    model, version, found = history.model, history.version, early_episodes(history)
    if not version.pending or version not in model.versions or history.settings.horizon is None:
        return EarlyFindings()
    if not model.has_ages or model.has_only_resolved:
        reason = _ONLY_RESOLVED if model.has_ages else _NO_AGES
        return EarlyFindings(notes=(Note(code="no_early_evidence", text=reason),))
    through = model.reported
    if history.settings.grace is None and version.reporting_delay is None:
        through = max(through, model.followed - model.ticks_in(_LONGEST_UNMEASURED_WAIT))
    own = model.numbers(history.ticks.start)
    pending = own[~history.ticks.settled & (own >= 0) & (own < through)]
    if not len(pending):
        return EarlyFindings()
    first, stop = int(max(own[0], 0, pending[0] - model.ends[-1])), min(int(own[-1]) + 1, through)
    follow_up = _FollowUp(history, found.curve(), first, stop, through)
    early = Early(
        **dict(follow_up.projection(slice(pending[0] - first, stop - first))),
        through=from_micros(model.time(through)),
        event_curve=found.source,
        newest=follow_up.newest(),
        vintages=follow_up.vintages(),
    )
    return EarlyFindings(
        early=early, notes=() if found.source else (Note(code="no_event_curve", text=_NO_CURVE),)
    )


class _FollowUp:
    """A version's ticks in [first, stop), with the steps that each has got through by the day `through`."""

    def __init__(
        self, history: History, curve: EventCurve | None, first: int, stop: int, through: int
    ) -> None:
        self._model = model = history.model
        self._first, self._has_curve, self._settings = first, curve is not None, history.settings
        evidence = EarlyEvidence(model, history.settings, history.losses)
        entries = model.by_version(first, stop, [history.version]).get(history.version.series, NO_ENTRIES)
        entered = model.within(entries, first, stop).of(Entry.ENTERED)
        self._rows = np.bincount(model.numbers(entered.tick) - first, entered.rows, stop - first)
        self._is_reached = np.arange(first, stop)[:, None] + model.ends <= through
        self._cohorts = cohorts = evidence.believed(evidence.cohorts(entries, first, stop), first).only(
            self._is_reached
        )
        self._events = cohorts.events.sum(axis=1).cumsum(axis=1)
        self._expected = [
            expected_so_far(cohorts, each).sum(axis=1)
            for each in curve or EventCurve.unknown(len(model.ends))
        ]

    def projection(self, ticks: slice) -> Projection:
        rows, cohorts, unit = self._rows[ticks], self._cohorts, self._settings.max_weight
        start, end = (
            from_micros(self._model.time(self._first + int(each))) for each in (ticks.start, ticks.stop)
        )
        bare = Projection(start=start, end=end, n=int(rows.sum()))
        cases = float((rows / cohorts.scores_per_case[ticks]).sum())
        if cases < self._settings.min_count:
            return bare
        events, low, expected, high = (
            float(each[ticks, -1].sum()) for each in (self._events, *self._expected)
        )
        fields: dict[str, object] = {
            "events": events * unit,
            "expected_in_horizon": float(cohorts.wp[ticks].sum()) * unit,
        }
        if self._has_curve and expected > 0:
            # The interval of a Poisson count of cases, widened by what is unknown about the curve.
            shift = Z**2 * rows.sum() / cases / 2
            reach = math.sqrt(shift * (2 * events + shift))
            interval = (
                max(events - math.hypot(reach - shift, events * (1 - expected / high)), 0) / expected,
                (events + math.hypot(reach + shift, events * (expected / low - 1))) / expected
                if low > 0
                else 0,
            )
            fields |= {"expected": expected * unit, "projected_oe": events / expected}
            fields |= {"projected_oe_interval": interval} if low > 0 else {}
        return bare.model_copy(update=fields)

    def newest(self) -> Projection | None:
        expected = (self._expected[1][:, -1] / self._cohorts.scores_per_case)[::-1].cumsum()
        count = int(expected.searchsorted(_EVENTS_OF_THE_NEWEST)) + 1
        is_known = self._has_curve and count <= len(expected)
        return self.projection(slice(len(expected) - count, len(expected))) if is_known else None

    def vintages(self) -> tuple[Vintage, ...]:
        model, ticks = self._model, len(self._rows)
        calendars = [Calendar(unit, model.calendar.zone) for unit in get_args(StratumUnit)]
        shortest = max(ticks / _MOST_VINTAGES, 1) * model.calendar.length
        calendar = next((each for each in calendars if each.length >= shortest), calendars[-1])
        middles = model.time(self._first) + (2 * np.arange(ticks) + 1) * model.calendar.length // 2
        periods = (slice(int(own[0]), int(own[-1]) + 1) for _, own in groups(calendar.spans(middles)[0]))
        return tuple(self._vintage(period) for period in periods if self._rows[period].any())

    def _vintage(self, ticks: slice) -> Vintage:
        projection, w = self.projection(ticks), self._cohorts.w[ticks].sum(axis=1)
        if projection.events is None:
            return Vintage(**dict(projection), predicted=None, points=())
        is_reached = self._is_reached[ticks]

        def shares(so_far: Floats) -> Floats:
            """Each step's rate is taken among the ticks that have got through it."""
            return ratio(np.diff(so_far[ticks], prepend=0).sum(axis=0), w @ is_reached).cumsum()

        cases = self._rows[ticks] / self._cohorts.scores_per_case[ticks]
        steps = int((cases @ is_reached >= max(self._settings.min_count, cases.sum() / 4)).sum())
        observed, expected, days = (
            shares(self._events),
            shares(self._expected[1]),
            self._model.calendar.length / DAY,
        )
        points = (
            VintagePoint(
                age_days=round(float(self._model.ends[step] - 0.5) * days, 4),
                observed=observed[step],
                expected=expected[step] if self._has_curve else None,
            )
            for step in np.unique(np.linspace(0, steps - 1, min(steps, _MOST_POINTS)).round().astype(int))
        )
        return Vintage(
            **dict(projection), predicted=self._cohorts.wp[ticks].sum() / w.sum(), points=tuple(points)
        )
