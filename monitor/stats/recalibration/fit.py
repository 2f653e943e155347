"""Fitting recalibration maps to a tally. Each is non-decreasing and stays in [0, 1].

intercept     logit risk = a + logit score
temperature   logit risk = b · logit score
platt         logit risk = a + b · logit score (Platt, 1999)
smooth        a monotone spline from logit to logit
isotonic      the non-decreasing fit of least squares (Zadrozny and Elkan, 2002)
venn_abers    two isotonic fits, merged (Vovk and Petej, 2014)
"""

import numpy as np
from scipy.special import expit

from monitor.stats.calibration.logistic import SEPARATED, Free, clipped_logit, fit_logistic, why_unfittable
from monitor.stats.recalibration.map import LogisticCurve, MapCurve, Method, PointsCurve
from monitor.summaries.tally import Size, Sums, Tally, cell_of
from monitor.util.arrays import Floats

REVERSED = "risk does not rise with the score"
FEWEST_CASES, FEWEST_EVENTS = 200, 20

_FREE: dict[Method, Free] = {"intercept": "intercept", "temperature": "slope", "platt": "both"}
_GROUPS = 256
_KNOTS = 10
_PENALTIES = (1e4, 1e3, 1e2, 10, 1)
_SAMPLED_LOGITS = np.linspace(-13.8, 13.8, 139)
"""The logits at which a smooth map is written down. Lines between them are off by about 0.5% of the risk."""


def enough_to_fit(size: Size) -> bool:
    """Whether a map on these counts is worth putting to use."""
    return size.cases >= FEWEST_CASES and min(size.events, size.cases - size.events) >= FEWEST_EVENTS


def fit_map(method: Method, tally: Tally) -> MapCurve | str:
    """The fitted map, or in words the reason why there is none, such as no rows or only one outcome.

    >>> fit_map("isotonic", Tally.of([0.1, 0.2, 0.3, 0.4], [0, 1, 0, 1])).risks
    (0.0, 0.5, 0.5, 1.0)
    >>> fit_map("platt", Tally.of([0.3, 0.3], [0, 1]))
    'every score is the same'
    """
    free = _FREE.get(method, "both")
    stepwise = method in ("isotonic", "venn_abers")
    if (reason := why_unfittable(tally, free)) and not (stepwise and reason == SEPARATED):
        return reason
    if stepwise:
        groups = _pooled(tally.sums)
        risks = _isotonic(groups) if method == "isotonic" else _venn_abers(groups)
        return _curve_through(groups.wp / groups.w, risks)
    fit = fit_logistic(tally, free)
    if fit is None:
        return "the fit does not converge"
    if fit.slope <= 0:
        return REVERSED
    line = LogisticCurve(intercept=fit.intercept, slope=fit.slope)
    return _smooth(_pooled(tally.sums), line) if method == "smooth" else line


def mapped(tally: Tally, curve: MapCurve) -> Tally:
    """The tally that the recalibrated scores would have given. A cell moves as its mean score does."""
    risk = curve(tally.sums.wp / tally.sums.w)
    return Tally.gather(cell_of(risk), rescored(tally.sums, risk))


def rescored(sums: Sums, risk: Floats) -> Sums:
    """The sums of entries whose scores become `risk`."""
    return sums._replace(wp=sums.w * risk, wpp=sums.w * risk**2, wpy=sums.wy * risk)


def _pooled(sums: Sums) -> Sums:
    """Join neighbouring cells into at most `_GROUPS` groups, which keeps a map small and its fit quick."""
    if len(sums.w) <= _GROUPS:
        return sums
    # Counting each class apart keeps the detail where a rare outcome happens.
    share = (sums.wy / sums.wy.sum() + (sums.w - sums.wy) / (sums.w - sums.wy).sum()) / 2
    numbers, group = np.unique((_GROUPS * (share.cumsum() - share / 2)).astype(np.int64), return_inverse=True)
    return sums.grouped(group, len(numbers))


def _curve_through(scores: Floats, risks: Floats) -> PointsCurve:
    """The curve through these points, rounded and without those that lie inside a level stretch."""
    scores, first = np.unique(scores.round(9), return_index=True)
    risks = np.maximum.accumulate(risks[first].round(9))
    rises = np.diff(risks, prepend=-1, append=2) > 0
    corner = rises[:-1] | rises[1:]
    return PointsCurve(scores=tuple(scores[corner].tolist()), risks=tuple(risks[corner].tolist()))


def _isotonic(groups: Sums, weight: float = 0, outcome: int = 0) -> Floats:
    """Each group's isotonic fit, were one more row with this weight and outcome added to that group.

    The fit of group i is the largest, over a ≤ i, of the smallest, over b ≥ i, of the event rate of a to b.
    """
    w, wy = (np.append(0, column.cumsum()) for column in (groups.w, groups.wy))
    run = np.triu(np.ones((len(groups.w),) * 2, np.bool_))
    events, total = wy[1:] - wy[:-1, None] + weight * outcome, w[1:] - w[:-1, None] + weight
    rate = np.divide(events, total, out=np.ones_like(total), where=run & (total > 0))
    smallest = np.minimum.accumulate(rate[:, ::-1], axis=1)[:, ::-1]
    fit: Floats = smallest.max(axis=0, where=run, initial=0).clip(0, 1)
    return fit


def _venn_abers(groups: Sums) -> Floats:
    """p₁ / (1 − p₀ + p₁), where p_y is the isotonic fit with one more case of outcome y and mean weight."""
    low, high = (_isotonic(groups, groups.w.sum() / groups.size.cases, outcome) for outcome in (0, 1))
    return high / (1 - low + high)


def _smooth(groups: Sums, line: LogisticCurve) -> PointsCurve:
    """A quadratic spline from logit to logit whose slope is never negative.

    Changes of slope are penalised, which pulls it towards Platt's `line`. AIC chooses the penalty.
    """
    x = clipped_logit(groups.wp / groups.w)
    knots = np.linspace(x[0], x[-1], _KNOTS, dtype=np.float64)
    design = _ramps(x, knots)
    change = np.diff(np.eye(_KNOTS + 1)[1:], axis=0)
    scale = groups.w.sum() / groups.ww.sum()  # makes the weights add up to the effective number of rows
    theta = np.array([line.intercept + line.slope * x[0], *[line.slope] * _KNOTS])
    fits = []
    for penalty in _PENALTIES:
        theta, aic = _penalised(
            design, scale * groups.w, scale * groups.wy, penalty * change.T @ change, theta
        )
        fits.append((aic, theta))
    _, theta = min(fits, key=lambda fit: fit[0])
    return _curve_through(expit(_SAMPLED_LOGITS), expit(_ramps(_SAMPLED_LOGITS, knots) @ theta))


def _ramps(x: Floats, knots: Floats) -> Floats:
    """A basis whose coefficients are the value at the first knot, then the slope at each knot."""
    step = knots[1] - knots[0]
    past = (x[:, None] - knots[:-1]) / step
    # The integral of a slope that goes from 0 to 1 between two knots, and stays there.
    rises = step * (past.clip(0, 1) ** 2 / 2 + np.maximum(past - 1, 0))
    return np.column_stack([np.ones_like(x), -np.diff(np.column_stack([x - knots[0], rises]), append=0)])


def _penalised(design: Floats, w: Floats, wy: Floats, penalty: Floats, theta: Floats) -> tuple[Floats, float]:
    """Logistic regression by projected Newton steps, all but the first coefficient kept ≥ 0, and its AIC."""
    floor = np.append(-np.inf, np.zeros(len(theta) - 1))

    def loss(theta: Floats) -> float:
        z = design @ theta
        return float(w @ np.logaddexp(0, z) - wy @ z + theta @ penalty @ theta / 2)

    for _ in range(50):
        risk = expit(design @ theta)
        gradient = design.T @ (w * risk - wy) + penalty @ theta
        free = (theta > floor + 1e-9) | (gradient < 0)
        information = (design.T * (w * risk * (1 - risk)) @ design)[np.ix_(free, free)]
        inverse = np.linalg.pinv(information + penalty[np.ix_(free, free)], hermitian=True)
        step = np.zeros_like(theta)
        step[free] = inverse @ gradient[free]
        before = loss(theta)
        trials = (np.maximum(theta - step / 2**halvings, floor) for halvings in range(20))
        theta = next((trial for trial in trials if loss(trial) <= before), theta)
        if before - loss(theta) < 1e-6:
            break
    return theta, float(2 * loss(theta) - theta @ penalty @ theta + 2 * np.trace(inverse @ information))
