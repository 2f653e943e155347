"""The MMD trajectory, and the threshold that was in force at each time."""

from typing import NamedTuple

import numpy as np

from monitor.assessment.drift_result import Threshold, Trajectory
from monitor.assessment.history import History
from monitor.stats.decay import MIN_STRATA, fit_line


class Point(NamedTuple):
    """A complete stratum."""

    end: int
    t: float
    mmd2: float
    rows: int


class Thresholds:
    def __init__(self, history: History, features: int, points: list[Point], t_star: float | None) -> None:
        fixed = history.settings.mmd_threshold
        self.now = Threshold(mmd2=fixed or 0.05 / max(features, 10), source="setting" if fixed else "default")
        self.trajectory = _trajectory(points)

    def at(self, time: int) -> Threshold:
        return self.now


def _trajectory(points: list[Point]) -> Trajectory | None:
    if len(points) < MIN_STRATA:
        return None
    _, t, mmd2, rows = np.array(points).T
    line = fit_line(np.expm1(t), mmd2, rows)  # it fits on ln(t + 1)
    return Trajectory(slope=line.alpha, slope_interval=line.interval, intercept=line.beta, strata=len(points))
