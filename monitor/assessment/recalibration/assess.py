"""Recalibration as the assessment shows it: the map that stands, and the backtest of schedules."""

from monitor.assessment.alerts.checkpoints import assess_calibration_alerts
from monitor.assessment.base import Findings
from monitor.assessment.history.view import History
from monitor.assessment.recalibration.backtest import Schedules, assess_schedules, closed_through
from monitor.assessment.recalibration.recommend import Recalibration, recalibrate
from monitor.periods import to_micros


class RecalibrationFindings(Findings):
    """The map to apply, and how schedules of refitting would have done."""

    recalibration: Recalibration
    """As of the last closed stratum or the firing page, whichever is later."""
    schedules: Schedules


def assess_recalibration(history: History) -> RecalibrationFindings:
    """The map and the backtest. Both change only as strata close or are restated, or on a page."""
    alerts, end = assess_calibration_alerts(history), closed_through(history, history.calendar)
    if page := alerts.page:
        end = max(end, to_micros(page.fired_at))
    return RecalibrationFindings(
        recalibration=_current_recommendation(history, alerts.onset, end),
        schedules=assess_schedules(history),
    )


def _current_recommendation(history: History, onset: int | None, end: int) -> Recalibration:
    if end > history.start:
        return recalibrate(history, onset, end)
    reason = "no stratum has closed yet; `cdi-monitor recalibrate` uses whatever has settled"
    return Recalibration(model=history.version.model, version=history.version.version, reason=reason)
