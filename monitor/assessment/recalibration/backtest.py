"""Recalibration schedules, replayed on a version's own history."""

import itertools
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

import numpy as np

from monitor.assessment.alerts.calibration import RULE_SETTINGS
from monitor.assessment.analysis import analysis
from monitor.assessment.base import Interval, Result
from monitor.assessment.drift.assess import assess_drift
from monitor.assessment.drift.result import DriftFindings
from monitor.assessment.history.view import History, TickSpan
from monitor.assessment.labels.coverage import COVERAGE_SETTINGS
from monitor.assessment.labels.covered_ticks import CoveredTicks
from monitor.periods import DAY, YEAR, Calendar, from_micros, to_micros
from monitor.stats.recalibration import backtest
from monitor.stats.sequential.page_rule import Rule

ScheduleName = Literal["never", "every_5_years", "every_3_years", "every_year", "on_mmd", "on_page"]

_YEARS: dict[ScheduleName, int] = {"every_5_years": 5, "every_3_years": 3, "every_year": 1}
_FEWEST_PERIODS = 3
_SIGNIFICANT = 0.05


class Schedule(Result):
    """How one rule for refitting would have done."""

    name: ScheduleName
    ece: float
    """The mean over the periods."""
    refits: int
    refitted_at: list[datetime]


class ScheduleGain(Result):
    """How much lower the time-averaged ECE is under `schedule` than under `baseline`."""

    schedule: ScheduleName
    baseline: ScheduleName
    reduction: float
    interval: Interval


class Schedules(Result):
    """Each schedule refits Platt's map on the two years whose labels were known at the time."""

    reason: str | None = None
    """Why there are none."""
    end: datetime | None = None
    periods: int = 0
    """Strata, or months where those are shorter, joined until each has `min_rows`."""
    schedules: tuple[Schedule, ...] = ()
    """`on_mmd` is left out where feature drift is not measured."""
    differences: tuple[ScheduleGain, ...] = ()


def assess_schedules(history: History) -> Schedules:
    """Backtest the schedules on the periods that have closed."""
    periods = history.span(history.start, closed_through(history, _calendar(history)))
    return _backtest(history, periods, mmd_dates(history, assess_drift(history)))


@analysis(
    "schedules",
    inputs=[],
    settings=[*RULE_SETTINGS, *COVERAGE_SETTINGS, "stratum", "maturity", "min_rows", "min_count"],
)
def _backtest(history: History, closed_periods: TickSpan, drift_dates: list[int] | None) -> Schedules:
    """`closed_periods` are all the ticks that `simulate_schedules` reads, and so serve as its key."""
    return simulate_schedules(history, drift_dates)


def mmd_dates(history: History, drift: DriftFindings) -> list[int] | None:
    """The ends of the strata at which drift since the last refit passed the threshold. None if unmeasured."""
    if not drift.by_stratum or drift.summary.threshold is None:
        return None
    end = closed_through(history, _calendar(history))
    measured = {s.end: drift.by_stratum[s.start] for s in history.strata if s.start in drift.by_stratum}
    mmd2 = [stratum.mmd2 if stratum.p_value <= _SIGNIFICANT else 0 for stratum in measured.values()]
    return [date for date in backtest.drift_dates(measured, mmd2, drift.summary.threshold.mmd2) if date < end]


def simulate_schedules(history: History, drift_dates: Sequence[int] | None) -> Schedules:
    """Replay the closed periods under each schedule. `drift_dates` are the refits of `on_mmd`, if known."""
    calendar, settings = _calendar(history), history.settings
    end = closed_through(history, calendar)
    dates: dict[ScheduleName, Sequence[int]] = {"never": []}
    dates |= {name: range(history.developed + n * YEAR, end, n * YEAR) for name, n in _YEARS.items()}
    if drift_dates is not None:
        dates["on_mmd"] = [date for date in drift_dates if date < end]

    ticks = history.ticks.start[history.ticks.start < end]
    months = Calendar("month", calendar.zone).spans(ticks)[1]
    replayed = backtest.Backtest(
        np.unique(months).tolist(),
        itertools.chain(*dates.values()),
        to_micros(settings.maturity or timedelta(0)),
    )
    covered = CoveredTicks(history, history.start, end)
    paged = replayed.read(covered, Rule.of(settings))
    rows = max(settings.min_rows, history.settings.min_count)
    periods = replayed.periods(np.unique(calendar.spans(ticks)[1]).tolist(), rows)
    if len(periods) < _FEWEST_PERIODS:
        shortage = f"it takes {_FEWEST_PERIODS} closed {calendar.unit}s of {rows:,} labelled rows"
        return Schedules(reason=covered.explain(shortage))

    refits = {name: replayed.refits(due) for name, due in dates.items()}
    refits["on_page"] = [refit for refit in paged if refit.at < end]
    ece = {name: replayed.ece(made, periods) for name, made in refits.items()}
    return Schedules(
        end=from_micros(end),
        periods=len(periods),
        schedules=[
            Schedule(
                name=name,
                ece=ece[name].mean(),
                refits=len(made),
                refitted_at=[from_micros(r.at) for r in made],
            )
            for name, made in refits.items()
        ],
        differences=[
            ScheduleGain(schedule=name, baseline=baseline, reduction=reduction, interval=interval)
            for baseline, name in itertools.combinations(ece, 2)
            for reduction, interval in [backtest.mean_difference(ece[baseline], ece[name])]
        ],
    )


def _calendar(history: History) -> Calendar:
    """Schedules play out over years, so they are not replayed for every hour or day that closes."""
    return history.calendar if history.calendar.length > 7 * DAY else Calendar("month", history.calendar.zone)


def closed_through(history: History, calendar: Calendar) -> int:
    """The end of the last closed period that holds predictions, or the start of the history."""
    through = history.version.settled_through
    if through is None:
        return history.start
    closed = history.ticks.start[history.ticks.start < calendar.span(through)[0]]
    return calendar.span(int(closed[-1]))[1] if len(closed) else history.start
