"""The MMD trajectory, and the threshold that was in force at each time.

The model's own threshold τ = f(t*) moves whenever a stratum closes. Today's τ would rewrite past incidents,
and a τ noted at each check would depend on when the daemon ran. So each check is held to the τ of the strata
that had matured by its time, which rests on the events alone.
"""

import bisect
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Result
from monitor.assessment.calibration.strata import fit_points, fit_runs, stratum_errors
from monitor.assessment.drift.result import Threshold, Trajectory
from monitor.assessment.history.view import History
from monitor.assessment.inputs import CLOSED_STRATA
from monitor.periods import to_micros
from monitor.stats.decay.line import MIN_STRATA, StratumErrors, fit_line, t_star

_DEFAULT = 0.05  # over the number of features, this is about one of them moving by 0.4 sd
_FLOOR = 0.2  # of the default: a model that starts past its tolerance has a τ near 0
_REACH = 3  # how many times the observed age the trajectory is trusted for


class StratumMmd(NamedTuple):
    """The drift of a complete stratum, with its end in microseconds and its mean age `t` in years."""

    end: int
    t: float
    mmd2: float
    rows: int


class RefittedTaus(Result):
    """The model's own threshold over time. A τ is None where drift and decay did not both clearly grow."""

    taus: list[tuple[int, float | None]]
    """Each τ, from the time at which it could first be known."""


class Thresholds:
    """The threshold on MMD² over time: the setting, or else the model's own τ, or else the default."""

    def __init__(self, history: History, features: int, points: list[StratumMmd]) -> None:
        fixed = history.settings.mmd_threshold
        self._base = Threshold(
            mmd2=fixed or _DEFAULT / max(features, 10), source="setting" if fixed else "default"
        )
        self._taus: list[tuple[int, float | None]] = []
        if not fixed and len(points) >= MIN_STRATA:
            self._taus = refit_taus(history, points).taus

    def at(self, time: int) -> Threshold:
        """The threshold that was in force at an event time, in microseconds."""
        known = bisect.bisect_right(self._taus, time, key=lambda refit: refit[0])
        tau = self._taus[known - 1][1] if known else None
        return (
            self._base if tau is None else Threshold(mmd2=max(tau, _FLOOR * self._base.mmd2), source="model")
        )


def trajectory(points: list[StratumMmd]) -> Trajectory | None:
    """The straight line of MMD² on age, weighted by rows. None with too few strata."""
    if len(points) < MIN_STRATA:
        return None
    _, t, mmd2, rows = np.array(points).T
    fit = fit_line(np.expm1(t.clip(max=700)), mmd2, rows)  # it fits on ln(t + 1), and this line is in t
    return Trajectory(slope=fit.alpha, slope_interval=fit.interval, intercept=fit.beta, strata=len(points))


@analysis("drift/taus", inputs=[CLOSED_STRATA], settings=["tolerance", "maturity"], uses=[fit_runs])
def refit_taus(history: History, points: list[StratumMmd]) -> RefittedTaus:
    """The model's own threshold as it stood when each stratum had matured."""
    return RefittedTaus(taus=list(_refits(history, points)))


def _refits(history: History, points: list[StratumMmd]) -> Iterator[tuple[int, float | None]]:
    strata = fit_points(history)
    if len(strata) < MIN_STRATA:
        return
    errors = stratum_errors(strata)
    maturity = to_micros(history.settings.maturity or timedelta(0))
    for count in range(MIN_STRATA, len(strata) + 1):
        if count % (1 << max(count.bit_length() - 6, 0)):
            continue  # past 64 strata, refit only as the history grows by a few per cent
        end = to_micros(strata[count - 1].calibration.end)
        mmd_fit = trajectory([point for point in points if point.end <= end])
        # A stratum closes after the check at its own end, even when labels come at once.
        yield end + maturity + 1, _tau(errors.first(count), mmd_fit, history.settings.tolerance)


def _tau(errors: StratumErrors, mmd_fit: Trajectory | None, tolerance: float) -> float | None:
    """MMD² stands in for calibration error only where both clearly grow."""
    if mmd_fit is None or mmd_fit.slope_interval[0] <= 0:
        return None
    decay = fit_line(errors.t, errors.signed_errors(), errors.rows)
    if decay.interval[0] <= 0 or errors.changed_direction():
        return None
    crossing = t_star(decay.alpha, decay.beta, tolerance)
    return None if crossing is None or crossing > _REACH * errors.t[-1] else mmd_fit.at(crossing)
