"""What the models show together: which form their decay takes, and whether it follows feature drift."""

from collections.abc import Iterable

import numpy as np

from monitor.assessment.base import Interval, Result
from monitor.assessment.decay.cdi import Cdi
from monitor.assessment.decay.forecast import Forecast
from monitor.stats.decay.correlation import pearson
from monitor.stats.decay.curves import FORMS, Form
from monitor.stats.decay.line import explained

MIN_MODELS = 3


class PooledForm(Result):
    """How well one form of the decay curve fits, over all the models."""

    form: Form
    models: int
    """How many models have enough strata to fit it."""
    best_for: int
    """For how many models it has the lowest BIC."""
    r2: float | None
    """The share of the variation within models that it explains, each weighted by its strata."""


class Correlation(Result):
    """Pearson's r over models."""

    models: int
    r: float
    interval: Interval | None
    """Fisher's, at 95%. It needs four models."""
    p_value: float


class FleetFindings(Result):
    """What the models show together. See docs/methods/decay.md."""

    models: int
    """How many models have a CDI."""
    forms: tuple[PooledForm, ...]
    cdi_and_mmd_slope: Correlation | None
    """None unless three models have both and they vary. One whose error changed direction is left out."""


def assess_fleet(models: Iterable[tuple[Cdi | None, Forecast | None, float | None]]) -> FleetFindings | None:
    """Pool each model's CDI, forecast and MMD slope. None unless three have a CDI."""
    fitted = [(cdi, forecast, slope) for cdi, forecast, slope in models if cdi and forecast]
    if len(fitted) < MIN_MODELS:
        return None
    squares = [
        {fit.form: len(cdi.points) * fit.rmse**2 for fit in forecast.forms} for cdi, forecast, _ in fitted
    ]
    forms = []
    for form in FORMS:
        if having := [model for model in squares if form in model]:
            r2 = explained(sum(model[form] for model in having), sum(model["none"] for model in having))
            best_for = sum(forecast.form == form for _, forecast, _ in fitted)
            forms.append(PooledForm(form=form, models=len(having), best_for=best_for, r2=r2))
    pairs = [
        (cdi.alpha, slope) for cdi, _, slope in fitted if slope is not None and not cdi.changed_direction
    ]
    found = pearson(*np.array(pairs).reshape(-1, 2).T)
    correlation = Correlation(models=len(pairs), **found._asdict()) if found else None
    return FleetFindings(models=len(fitted), forms=tuple(forms), cdi_and_mmd_slope=correlation)
