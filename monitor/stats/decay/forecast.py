"""When fitted curves pass the tolerance. Ages are in years since the model was developed."""

from typing import Literal, NamedTuple

import numpy as np

from monitor.stats.decay.curves import DecayCurve, fit_forms, supported
from monitor.stats.decay.line import NEVER_YEARS, fit_line
from monitor.util.arrays import Floats

ForecastStatus = Literal["already_passed", "expected", "uncertain", "not_in_sight", "no_decay_seen"]

_LOWER, _MIDDLE, _UPPER = range(3)
_AHEAD = np.append(0, np.geomspace(1e-4, NEVER_YEARS, 255))


class CrossingForecast(NamedTuple):
    """When calibration error passes the tolerance, by the best curve and by all that are supported."""

    curves: list[DecayCurve]
    """Best first."""
    established: bool
    """Whether the error has grown by more than chance explains."""
    status: ForecastStatus
    expected: float | None
    """The age at which the best curve passes the tolerance. None for never."""
    tolerance: float
    fitted: tuple[float, float]
    """The ages of the first stratum and of the last."""

    @property
    def earliest(self) -> float | None:
        """The first age at which a supported band's upper edge passes the tolerance. None if none does."""
        return min((age for age in self._crossings(_UPPER) if age is not None), default=None)

    @property
    def latest(self) -> float | None:
        """The age by which every supported band's lower edge has passed it. None if one never does."""
        ages = self._crossings(_LOWER)
        return None if None in ages else max(age for age in ages if age is not None)

    def _crossings(self, edge: int) -> list[float | None]:
        return [_crossing(curve, edge, self.tolerance, *self.fitted) for curve in supported(self.curves)]

    def range_at(self, t: Floats) -> Floats:
        """Three rows: the lowest edge of the supported bands, the best curve, and the highest edge."""
        bands = np.array([curve.band(t) for curve in supported(self.curves)])
        edges = bands[:, _LOWER].min(axis=0), bands[0, _MIDDLE], bands[:, _UPPER].max(axis=0)
        return np.array(edges).clip(0, 1)


def _crossing(curve: DecayCurve, edge: int, tolerance: float, first: float, last: float) -> float | None:
    """The age at which an edge of the band passes the tolerance, for a curve fitted on `first` to `last`.

    If it is above at `last`, this is when it last rose above, and no earlier than `first`. None if it stays
    below for `NEVER_YEARS` more.
    """
    passed = curve.band(np.array([last]))[edge, 0] >= tolerance
    ages = np.linspace(last, first, 256) if passed else last + _AHEAD
    for _ in range(3):  # each round searches the step that the last one found, more finely
        beyond = (curve.band(ages)[edge] >= tolerance) != passed
        if not beyond.any():
            return first if passed else None
        index = max(1, int(beyond.argmax()))
        ages = np.linspace(ages[index - 1], ages[index], 64)
    return float(ages.mean())


def forecast(t: Floats, error: Floats, rows: Floats, variance: Floats, tolerance: float) -> CrossingForecast:
    """Fit the forms to the errors of three or more strata, and find when they pass the tolerance.

    The arguments are those of `fit_forms`. Decay is established when the best form rises, and either the
    CDI's interval lies above 0 or the form with no decay is unsupported.
    """
    curves = fit_forms(t, error, rows, variance)
    best, rivals, first, last = curves[0], supported(curves), float(t[0]), float(t[-1])
    start, now = best.band(np.array([first, last]))[_MIDDLE]
    flat_is_out = all(curve.form != "none" for curve in rivals)
    # After a step down, such as a repair, the error can be below its start and still be climbing.
    rises = now > start or (
        best.form == "piecewise" and best.coefficients[1] > 2 * np.linalg.norm(best.band_factor[1])
    )
    established = bool(rises and (flat_is_out or fit_line(t, error, rows).interval[0] > 0))
    expected = _crossing(best, _MIDDLE, tolerance, first, last)
    status: ForecastStatus
    if now >= tolerance:
        status = "already_passed"
    elif expected is not None:
        status = "expected" if established else "uncertain"
    else:
        status = "not_in_sight" if established else "no_decay_seen"
    return CrossingForecast(curves, established, status, expected, tolerance, (first, last))
