"""RecalibrationDue: decay is established, and the forecast lies within the lead time."""

import math
from datetime import timedelta

import numpy as np

from monitor.assessment.alerts.calibration import PAGE, label_wait
from monitor.assessment.alerts.checkpoints import assess_calibration_alerts
from monitor.assessment.analysis import analysis
from monitor.assessment.base import Alert, Findings, Result
from monitor.assessment.calibration.strata import fit_points, fit_runs, stratum_errors
from monitor.assessment.decay.cdi import assess_decay
from monitor.assessment.history.view import History, TickSpan
from monitor.assessment.inputs import CLOSED_STRATA
from monitor.assessment.labels.coverage import COVERAGE_SETTINGS, CoverageGate
from monitor.periods import DAY, YEAR, from_micros, to_micros
from monitor.stats.decay.forecast import forecast
from monitor.stats.decay.line import MIN_STRATA
from monitor.summaries.fates import ALL


class _ForecastSnapshot(Result):
    """The forecast as it stood when a stratum closed. Times are in microseconds."""

    start: int
    end: int
    expected: int | None = None
    established: bool = False


class _ForecastSnapshots(Result):
    snapshots: list[_ForecastSnapshot]


def assess_due(history: History) -> Findings:
    """Every incident, resolved ones too. A page ends one, and only later strata can start another."""
    if assess_decay(history).forecast is None or history.settled_end is None:
        return Findings()
    settings, retired = history.settings, history.version.retired_at
    # Labels lag the model's clock by their maturity, and an incident is dated by its deciding tick.
    lead = to_micros(settings.lead_time + (settings.maturity or timedelta()))
    stopped, wait = history.version.stopped_at, to_micros(label_wait(history))
    paged = [
        (to_micros(alert.fired_at), to_micros(alert.resolved_at) if alert.resolved_at else math.inf)
        for alert in assess_calibration_alerts(history).alerts
        if alert.name == PAGE
    ]
    stops = [fired for fired, _ in paged] + ([] if retired is None else [retired])
    snapshots = _all_snapshots(history).snapshots
    alerts: list[Alert] = []
    free_from = 0.0
    for index, snapshot in enumerate(snapshots):
        if snapshot.expected is None or not snapshot.established:
            continue
        replaced = snapshots[index + 1].end if index + 1 < len(snapshots) else history.settled_end + 1
        fired = history.tick_calendar.span(max(snapshot.end, snapshot.expected - lead) - 1)[1]
        is_stale = any(begun <= fired and snapshot.start < ended for begun, ended in paged)
        if fired >= replaced or (alerts and fired < free_from) or is_stale:
            continue
        if stopped is not None and fired + wait >= stopped:
            break
        # It takes a clearly better forecast to resolve, so that one near the lead time does not flap.
        margin = 2 * lead + history.calendar.length
        ends = [later.end for later in snapshots[index + 1 :] if _recedes(later, margin)]
        free_from = min([*ends, *(stop for stop in stops if stop > fired), math.inf])
        alerts.append(_alert(history, snapshot.expected, fired, free_from))
    return Findings(alerts=tuple(alerts))


def _recedes(snapshot: _ForecastSnapshot, margin: int) -> bool:
    return snapshot.expected is None or snapshot.expected > snapshot.end + margin


def _alert(history: History, expected: int, fired: int, resolved: float) -> Alert:
    tense = "is expected to pass" if expected > fired else "seems to have passed"
    return Alert.of(
        "RecalibrationDue",
        fired_at=from_micros(fired),
        known_at=from_micros(fired) + label_wait(history),
        resolved_at=None if resolved == math.inf else from_micros(resolved),
        summary=f"Calibration is decaying, and ECE {tense} {history.settings.tolerance:g} "
        f"around {from_micros(expected):%Y-%m-%d}.",
    )


@analysis("due/{0.end}", inputs=[], settings=["tolerance", *COVERAGE_SETTINGS])
def _snapshot(history: History, newest: TickSpan, points: tuple[tuple[float, ...], ...]) -> _ForecastSnapshot:
    """`points` has the ages, errors, rows and variances of the strata up to `newest`."""
    t, errors, rows, variance = np.array(points)
    crossing = forecast(t, errors, rows, variance, history.settings.tolerance)
    if crossing.expected is None:
        return _ForecastSnapshot(start=newest.start, end=newest.end)
    # Labels that go missing look like decay.
    admitted = CoverageGate(newest.start).update(history.fates(newest.start, newest.end)[ALL], history)
    return _ForecastSnapshot(
        start=newest.start,
        end=newest.end,
        expected=history.developed + round(crossing.expected * YEAR),
        established=crossing.established and bool(admitted.mean() >= 0.75),
    )


@analysis("due", inputs=[CLOSED_STRATA], uses=[fit_runs, _snapshot])
def _all_snapshots(history: History) -> _ForecastSnapshots:
    """One for each stratum in the fit. Short strata are thinned to one a month, or for a tenth more data."""
    strata = fit_points(history)
    errors, snapshots, last_count, last_end = stratum_errors(strata), [], 0, 0
    for count in range(MIN_STRATA, len(strata) + 1):
        newest = strata[count - 1].calibration
        span = history.span(to_micros(newest.start), to_micros(newest.end))
        if count >= 1.1 * last_count or span.end - last_end >= 27 * DAY:
            last_count, last_end, so_far = count, span.end, errors.first(count)
            columns = so_far.t, so_far.current_errors(), so_far.rows, so_far.variance
            snapshots.append(_snapshot(history, span, tuple(tuple(column.tolist()) for column in columns)))
    return _ForecastSnapshots(snapshots=snapshots)
