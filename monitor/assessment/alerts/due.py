"""RecalibrationDue: decay is established, and the forecast lies within the lead time."""

import functools
import math
from datetime import timedelta

from monitor.assessment.alerts.calibration import PAGE
from monitor.assessment.alerts.checkpoints import CalibrationAlerts
from monitor.assessment.base import Alert, Result
from monitor.assessment.calibration.strata import StratumCalibration, closed_spans, fit_points, series_of
from monitor.assessment.decay.cdi import DecayFindings
from monitor.assessment.history.view import History
from monitor.assessment.labels.coverage import CoverageGate
from monitor.periods import DAY, YEAR, from_micros, to_micros
from monitor.stats.decay.forecast import forecast
from monitor.stats.decay.line import MIN_STRATA, StratumErrors
from monitor.summaries.fates import ALL


class _ForecastSnapshot(Result):
    """The forecast as it stood when a stratum closed. Times are in microseconds."""

    start: int
    end: int
    expected: int | None = None
    established: bool = False


class _ForecastSnapshots(Result):
    snapshots: list[_ForecastSnapshot]


def assess_due(history: History, decay: DecayFindings, pages: CalibrationAlerts) -> list[Alert]:
    """Every incident, resolved ones too. A page ends one, and only later strata can start another."""
    if decay.forecast is None or history.settled_end is None:
        return []
    settings, retired = history.settings, history.version.retired_at
    # Labels lag the model's clock by their maturity, and an incident is dated by its deciding tick.
    lead = to_micros(settings.lead_time + (settings.maturity or timedelta()))
    paged = [
        (to_micros(alert.fired_at), to_micros(alert.resolved_at) if alert.resolved_at else math.inf)
        for alert in pages.alerts
        if alert.name == PAGE
    ]
    stops = [fired for fired, _ in paged] + ([] if retired is None else [retired])
    snapshots = history.cached(
        "due", closed_spans(history), _ForecastSnapshots, lambda: _all_snapshots(history)
    ).snapshots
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
        if retired is not None and fired >= retired:
            break
        # It takes a clearly better forecast to resolve, so that one near the line does not flap.
        margin = 2 * lead + history.calendar.length
        ends = [later.end for later in snapshots[index + 1 :] if _recedes(later, margin)]
        free_from = min([*ends, *(stop for stop in stops if stop > fired), math.inf])
        alerts.append(_alert(history, snapshot.expected, fired, free_from))
    return alerts


def _recedes(snapshot: _ForecastSnapshot, margin: int) -> bool:
    return snapshot.expected is None or snapshot.expected > snapshot.end + margin


def _alert(history: History, expected: int, fired: int, resolved: float) -> Alert:
    tense = "is expected to pass" if expected > fired else "seems to have passed"
    return Alert.of(
        "RecalibrationDue",
        fired_at=from_micros(fired),
        resolved_at=None if resolved == math.inf else from_micros(resolved),
        summary=f"Calibration is decaying, and ECE {tense} {history.settings.tolerance:g} "
        f"around {from_micros(expected):%Y-%m-%d}.",
    )


def _all_snapshots(history: History) -> _ForecastSnapshots:
    """One for each stratum in the fit. Short strata are thinned to one a month, or for a tenth more data."""
    strata = fit_points(history)
    series, snapshots, last_count, last_end = series_of(strata), [], 0, 0
    for count in range(MIN_STRATA, len(strata) + 1):
        end = to_micros(strata[count - 1].calibration.end)
        if count >= 1.1 * last_count or end - last_end >= 27 * DAY:
            last_count, last_end = count, end
            compute = functools.partial(
                _snapshot, history, series.first(count), strata[count - 1].calibration
            )
            snapshots.append(
                history.cached(f"due/{end}", history.revision(history.start, end), _ForecastSnapshot, compute)
            )
    return _ForecastSnapshots(snapshots=snapshots)


def _snapshot(history: History, series: StratumErrors, newest: StratumCalibration) -> _ForecastSnapshot:
    nothing = _ForecastSnapshot(start=to_micros(newest.start), end=to_micros(newest.end))
    outlook = forecast(
        series.t, series.current_errors(), series.rows, series.variance, history.settings.tolerance
    )
    if outlook.expected is None:
        return nothing
    # Labels that go missing look like decay.
    admitted = CoverageGate(nothing.start).update(history.fates(nothing.start, nothing.end)[ALL], history)
    return _ForecastSnapshot(
        start=nothing.start,
        end=nothing.end,
        expected=history.developed + round(outlook.expected * YEAR),
        established=outlook.established and bool(admitted.mean() >= 0.75),
    )
