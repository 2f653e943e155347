"""Drift beside calibration: each stratum with both, and the drift at which calibration runs out."""

from monitor.assessment.base import Findings
from monitor.assessment.calibration.strata import StratumCalibration, calibration_by_stratum
from monitor.assessment.decay.cdi import assess_decay
from monitor.assessment.drift.assess import assess_drift
from monitor.assessment.drift.result import Drift, DriftSummary
from monitor.assessment.history.view import History


class Stratum(StratumCalibration):
    """One calendar period of a version's predictions."""

    drift: Drift | None
    """None for a stratum that is part of the feature reference."""


class StrataFindings(Findings):
    """The strata and the drift as the assessment shows them."""

    strata: tuple[Stratum, ...]
    drift: DriftSummary


def assess_strata_with_drift(history: History) -> StrataFindings:
    """Attach each stratum's drift, and give τ: the trajectory of MMD² at the age t* of the decay fit."""
    drift, t_star = assess_drift(history), assess_decay(history).t_star
    trajectory = drift.summary.trajectory
    return StrataFindings(
        strata=tuple(
            Stratum(**vars(stratum), drift=drift.by_stratum.get(span.start))
            for span, stratum in zip(history.strata, calibration_by_stratum(history), strict=True)
        ),
        drift=drift.summary.model_copy(
            update={"tau": trajectory.at(t_star) if trajectory and t_star is not None else None}
        ),
    )
