"""The analyses that make up an assessment, and running them. To add one, add it to a list here."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from monitor.assessment.alerts.due import assess_due
from monitor.assessment.base import Findings
from monitor.assessment.calibration.mismatch import assess_mismatch
from monitor.assessment.calibration.windows import assess_calibration
from monitor.assessment.decay.cdi import assess_decay
from monitor.assessment.drift.assess import assess_drift
from monitor.assessment.drift.strata import assess_strata_with_drift
from monitor.assessment.earlier_versions import assess_earlier_versions
from monitor.assessment.early.incidents import assess_incidents
from monitor.assessment.early.vintages import assess_early
from monitor.assessment.expected import assess_expected
from monitor.assessment.history.view import History
from monitor.assessment.input_changes.assess import assess_input_changes
from monitor.assessment.labels.losses import assess_losses
from monitor.assessment.recalibration.assess import assess_recalibration
from monitor.assessment.result import VersionFindings
from monitor.assessment.set_up import assess_set_up

Assess = Callable[[History], Findings]

VERSION_ANALYSES: list[Assess] = [
    assess_set_up,
    assess_calibration,
    assess_mismatch,
    assess_incidents,
    assess_losses,
    assess_early,
    assess_decay,
    assess_due,
    assess_drift,
    assess_strata_with_drift,
    assess_input_changes,
    assess_recalibration,
    assess_expected,
]
"""Each runs on every version. Notes are shown in this order."""

MODEL_ANALYSES: list[Assess] = [assess_earlier_versions]
"""Each runs on a model's current version alone, and again whenever any of its versions has new labels."""


def assess_version(history: History, analyses: Sequence[Assess]) -> VersionFindings:
    """Run the analyses, and gather their fields, alerts and notes."""
    # Drift is mostly matrix products, which leave the interpreter free, so it gets a head start on a thread.
    with ThreadPoolExecutor(1) as beside:
        head_start = beside.submit(assess_drift, history)
        parts = [assess(history) for assess in analyses]
        head_start.result()
    fields: dict[str, Any] = {name: value for part in parts for name, value in part.published().items()}
    alerts = [alert for part in parts for alert in part.alerts]
    alerts.sort(key=lambda alert: (alert.fired_at, alert.name, alert.segment or ""))
    notes = tuple(note for part in parts for note in part.notes)
    return VersionFindings(**fields, alerts=tuple(alerts), notes=notes)
