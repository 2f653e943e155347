"""Recalibration as the assessment shows it: the map that stands, and the backtest of schedules."""

from monitor.assessment.alerts.calibration import PAGE
from monitor.assessment.alerts.checkpoints import assess_calibration_alerts
from monitor.assessment.base import Findings
from monitor.assessment.early.incidents import EARLY, assess_incidents
from monitor.assessment.history.view import History
from monitor.assessment.labels.losses import unclear_cause
from monitor.assessment.recalibration.backtest import Schedules, assess_schedules, closed_through
from monitor.assessment.recalibration.recommend import Recalibration, recalibrate
from monitor.periods import to_micros

_TOO_EARLY = (
    "The events so far show a fault in predictions that have not settled, so this result does not yet allow "
    "for it."
)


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
        recalibration=_current_recommendation(history, end),
        schedules=assess_schedules(history),
    )


def recommend(history: History, end: int | None = None) -> Recalibration:
    """The map from the ticks that end by `end`, or from all that have settled, with what it cannot know."""
    settled = assess_calibration_alerts(history)
    result = recalibrate(history, settled.onset, end)
    firing = {alert.name for alert in assess_incidents(history).alerts if not alert.resolved_at}
    cautions = (
        _TOO_EARLY if firing & {PAGE, EARLY} and not settled.page else None,
        unclear_cause(history, to_micros(result.window.start)) if result.window else None,
        result.caution,
    )
    caution = " ".join(filter(None, cautions)) or None
    return result if caution == result.caution else result.model_copy(update={"caution": caution})


def _current_recommendation(history: History, end: int) -> Recalibration:
    if end > history.start:
        return recommend(history, end)
    reason = "no stratum has closed yet; `cdi-monitor recalibrate` uses whatever has settled"
    return Recalibration(model=history.version.model, version=history.version.version, reason=reason)
