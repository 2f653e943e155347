"""When a version will pass its tolerance, in dates, with the curves that say so."""

from datetime import datetime

import numpy as np

from monitor.assessment.base import Interval, Result
from monitor.periods import SECOND, YEAR, from_micros
from monitor.stats.decay.curves import DecayCurve, Form, supported
from monitor.stats.decay.forecast import CrossingForecast, ForecastStatus, forecast
from monitor.stats.decay.line import StratumErrors, explained
from monitor.util.arrays import Floats

PROJECTED_YEARS = (5, 10, 15)
_SAMPLES = 25


class SampledCurve(Result):
    """A form's ECE and its 80% band at ages `t`, in years."""

    t: tuple[float, ...]
    ece: tuple[float, ...]
    lower: tuple[float, ...]
    upper: tuple[float, ...]


class FormFit(Result):
    """ECE = beta + alpha · g(t), with g one of ln(t + 1), t, √t and t^exponent."""

    form: Form
    beta: float
    alpha: float | None = None
    exponent: float | None = None
    step: float | None = None
    """What `piecewise` adds to the logarithm from its changepoint on."""
    changepoint: datetime | None = None
    r2: float | None
    rmse: float
    bic: float
    """Above that of the best form."""
    supported: bool
    curve: SampledCurve | None
    """Given for a supported form."""


class Projection(Result):
    """The ECE that is expected at a fixed age."""

    years: int
    """Since the model was developed."""
    ece: float | None = None
    """By the best form. Withheld further from the fitted strata than they span."""
    range: Interval | None = None
    """The extremes of the supported forms' 80% bands."""


class Forecast(Result):
    """When ECE will pass the tolerance. A date is None for never, or for over a century away."""

    status: ForecastStatus
    established: bool
    """Whether the error has grown by more than chance explains."""
    tolerance: float
    form: Form
    """The one with the lowest BIC."""
    earliest: datetime | None
    expected: datetime | None
    latest: datetime | None
    as_of: datetime
    """The mean prediction time of the latest stratum in the fit."""
    ece_now: float
    """By the best form, at `as_of`."""
    trusted_until: datetime
    """As far past `as_of` as the strata span. A later date is a guess."""
    forms: tuple[FormFit, ...]
    """Best first."""
    projections: tuple[Projection, ...]


def date_at(developed: int, age: float) -> datetime:
    """The moment, to the second, that is `age` years after `developed`, which is in microseconds."""
    return from_micros(round((developed + age * YEAR) / SECOND) * SECOND)


def make_forecast(strata: StratumErrors, errors: Floats, tolerance: float, developed: int) -> Forecast:
    """Fit the rival curves to the strata's `errors`, and turn the ages at which they cross into dates."""
    crossing = forecast(strata.t, errors, strata.rows, strata.variance, tolerance)
    first, last = float(strata.t[0]), float(strata.t[-1])
    span = last - first
    # Far enough to show the crossing, unless that would shrink the data to a corner of the plot.
    drawn_until = float(np.clip(1.1 * (crossing.expected or 0), last + span / 2, last + 2 * span))
    earliest, expected, latest = (
        None if age is None else date_at(developed, age)
        for age in (crossing.earliest, crossing.expected, crossing.latest)
    )
    return Forecast(
        status=crossing.status,
        established=crossing.established,
        tolerance=tolerance,
        form=crossing.curves[0].form,
        earliest=earliest,
        expected=expected,
        latest=latest,
        as_of=date_at(developed, last),
        ece_now=float(crossing.range_at(strata.t[-1:])[1, 0]),
        trusted_until=date_at(developed, last + span),
        forms=_forms(crossing, np.linspace(first, drawn_until, _SAMPLES), developed),
        projections=tuple(
            _project(crossing, years) if first - span <= years <= last + span else Projection(years=years)
            for years in PROJECTED_YEARS
        ),
    )


def _project(crossing: CrossingForecast, years: int) -> Projection:
    low, middle, high = crossing.range_at(np.array([years], float))[:, 0].tolist()
    return Projection(years=years, ece=middle, range=(low, high))


def _forms(crossing: CrossingForecast, ages: Floats, developed: int) -> tuple[FormFit, ...]:
    total = next(curve.mean_square for curve in crossing.curves if curve.form == "none")
    rivals = {curve.form for curve in supported(crossing.curves)}

    def describe(curve: DecayCurve) -> FormFit:
        beta, alpha, step = [*curve.coefficients.tolist(), None, None][:3]
        change = curve.shape if curve.form == "piecewise" else None
        return FormFit(
            form=curve.form,
            beta=beta or 0,
            alpha=alpha,
            exponent=curve.shape if curve.form == "power" else None,
            step=None if change is None else step,
            changepoint=None if change is None else date_at(developed, change),
            r2=explained(curve.mean_square, total),
            rmse=curve.mean_square**0.5,
            bic=max(0, curve.bic - crossing.curves[0].bic),
            supported=curve.form in rivals,
            curve=_sample(curve, ages, change) if curve.form in rivals else None,
        )

    return tuple(map(describe, crossing.curves))


def _sample(curve: DecayCurve, ages: Floats, change: float | None) -> SampledCurve:
    if change is not None:  # so that the step is drawn upright
        ages = np.sort(np.append(ages, [np.nextafter(change, 0), change]))
    lower, middle, upper = np.clip(curve.band(ages), 0, 1).round(6).tolist()
    return SampledCurve(t=tuple(ages.round(6).tolist()), ece=middle, lower=lower, upper=upper)
