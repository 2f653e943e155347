"""Putting the parts of one version's assessment together."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from monitor.assessment.alerts.checkpoints import assess_calibration_alerts
from monitor.assessment.alerts.due import assess_due
from monitor.assessment.base import Note
from monitor.assessment.calibration.mismatch import find_mismatch
from monitor.assessment.calibration.windows import assess_calibration
from monitor.assessment.decay.cdi import DecayFindings, assess_decay
from monitor.assessment.drift.assess import assess_drift
from monitor.assessment.history.view import History
from monitor.assessment.recalibration.backtest import assess_recalibration
from monitor.assessment.result import Stratum
from monitor.summaries.reservoir import Reservoir


class Findings(NamedTuple):
    fields: dict[str, Any]
    """Those of a ModelAssessment that rest on tallies and samples."""
    decay: DecayFindings = DecayFindings()


def find(history: History, reference: Reservoir | None) -> Findings:
    # Drift is mostly matrix products, which leave the interpreter free for the rest.
    with ThreadPoolExecutor(1) as beside:
        coming = beside.submit(assess_drift, history, reference)
        calibration = assess_calibration(history)
        decay = assess_decay(history)
        pages = assess_calibration_alerts(history)
        due = assess_due(history, decay, pages)
        drift = coming.result()
    line = drift.summary.trajectory
    tau = line.at(decay.t_star) if line and decay.t_star is not None else None
    firing = (
        alert for alert in pages.alerts if alert.name == "RecalibrationNeeded" and not alert.resolved_at
    )
    recalibration = assess_recalibration(history, next(firing, None), drift)
    alerts = [*pages.alerts, *drift.alerts, *due]
    fields = {
        "strata": tuple(
            Stratum(**vars(stratum), drift=drift.by_stratum.get(span.start))
            for span, stratum in zip(history.strata, calibration.strata, strict=True)
        ),
        "before_developed": history.version.settled - int(history.ticks.rows[history.ticks.settled].sum()),
        "online": calibration.online,
        "baseline": calibration.baseline,
        "segments": calibration.segments,
        "risk_bands": calibration.risk_bands,
        "mismatch": find_mismatch(history),
        "cdi": decay.cdi,
        "forecast": decay.forecast,
        "drift": drift.summary.model_copy(update={"tau": tau}),
        "recalibration": recalibration.recalibration,
        "schedules": recalibration.schedules,
        "coverage": pages.coverage,
        "evidence": tuple(pages.evidence),
        "alerts": tuple(sorted(alerts, key=lambda alert: (alert.fired_at, alert.name, alert.segment or ""))),
        "notes": (*_notes(history), *pages.notes, *decay.notes, *drift.notes),
    }
    return Findings(fields, decay)


def _notes(history: History) -> list[Note]:
    notes = {}
    if history.settings.horizon is None and not history.settings.labels_final:
        notes["no_horizon"] = "This model has no `horizon`, so none of its predictions can settle."
    if history.settings.stratum != (wanted := history.shared.of(history.version.model).stratum):
        notes["long_ticks"] = (
            f"Its history is filed by the {history.version.tick}, so it is assessed by that and not by the "
            f"{wanted}. To get shorter strata, send its predictions under a new `version`."
        )
    if history.version.strays:
        notes["strays"] = (
            f"{history.version.strays} early predictions precede a gap of over a year, and are left out. "
            "Set `developed` to count them."
        )
    if history.version.last < history.developed:
        notes["before_developed"] = (
            "Every prediction is older than `developed`, so there is nothing to assess yet."
        )
    return [Note(code=code, text=text) for code, text in notes.items()]
