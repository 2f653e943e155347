"""How fast a version's calibration decays, from the strata in the fit. See docs/methods/decay.md."""

from collections import defaultdict
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Findings, Internal, Interval, Note, Result
from monitor.assessment.calibration.measures import Binning
from monitor.assessment.calibration.strata import (
    MeasuredStratum,
    fit_points,
    fit_runs,
    stratum_errors,
    unpack,
    unpack_bins,
)
from monitor.assessment.decay.forecast import Forecast, make_forecast
from monitor.assessment.history.view import History
from monitor.assessment.inputs import CLOSED_STRATA
from monitor.stats.calibration.ece import Z
from monitor.stats.decay.line import MIN_STRATA, StratumErrors, fit_line, t_star
from monitor.summaries.fates import ALL
from monitor.summaries.risk_bands import RISK_BANDS
from monitor.summaries.tally import Sums

_FORM_NAMES = {
    "linear": "A straight line",
    "square_root": "A square root",
    "power": "A power law",
    "piecewise": "A step",
}


class PaperLine(Result):
    """Least squares of a plain statistic on ln(t + 1), weighted by rows."""

    alpha: float
    beta: float
    r2: float | None


class PaperCdi(PaperLine):
    """The CDI as the paper defines it. It rises when strata merely shrink."""

    bootstrap_se: float
    """The standard error of alpha, when every stratum is resampled by outcome."""
    t_star: float | None


class FitPoint(Result):
    """One point of the decay curve: a stratum, or a run of small ones, at the age `t` in years."""

    start: datetime
    t: float
    error: float
    """The stratum's ECE with signs fixed across strata. Noise can take it below 0."""
    interval: Interval


class Sensitivity(Result):
    """The CDI under another binning."""

    binning: Binning
    bins: int
    alpha: float
    alpha_interval: Interval
    paper: PaperLine


class GroupCdi(Result):
    """The corrected CDI of a segment or a risk band."""

    name: str
    strata: int
    alpha: float | None = None
    beta: float | None = None
    alpha_interval: Interval | None = None
    changed_direction: bool = False
    reason: str | None = None
    """Why there is no alpha."""


class Cdi(Result):
    """The corrected Calibration Decay Index: ECE = alpha · ln(t + 1) + beta."""

    alpha: float
    beta: float
    alpha_se: float
    alpha_interval: Interval
    r2: float | None
    changed_direction: bool
    """The model has erred both ways, so alpha is not the growth of its ECE."""
    paper: PaperCdi
    points: tuple[FitPoint, ...]
    """What the forms were fitted to. After a clear turn, these are signed as the model errs now."""
    by_risk_band: tuple[GroupCdi, ...]
    by_segment: tuple[GroupCdi, ...]
    by_binning: tuple[Sensitivity, ...]
    hosmer_lemeshow: PaperLine
    """With Ĉ in place of ECE. Ĉ grows with the rows as well as with the error."""


class DecayFindings(Findings):
    """The CDI and the forecast."""

    cdi: Cdi | None = None
    """None, like the forecast, below three strata in the fit."""
    forecast: Forecast | None = None
    t_star: Internal[float | None] = None
    """The age in years at which the corrected CDI's line meets the tolerance: 0 if it starts there."""


@analysis("decay", inputs=[CLOSED_STRATA], settings=["tolerance"], uses=[fit_runs])
def assess_decay(history: History) -> DecayFindings:
    """Fit the CDI and the rival curves to the closed strata. With too few of them, a note says so."""
    strata, settings = fit_points(history), history.settings
    size = f"{settings.min_rows} labelled cases and {settings.min_events} events"
    if len(strata) < MIN_STRATA:
        text = (
            f"The CDI and the forecast need {MIN_STRATA} closed strata, or runs of them, with {size} each. "
            f"There are {len(strata)}."
        )
        return DecayFindings(notes=(Note(code="too_few_strata", text=text),))
    errors, tolerance = stratum_errors(strata), history.settings.tolerance
    ages = errors.t.tolist()
    current = errors.current_errors()
    fit = fit_line(errors.t, errors.signed_errors(), errors.rows)
    statistics = [test.c for stratum in strata if (test := stratum.calibration.hosmer_lemeshow)]
    reaches = Z * np.sqrt(errors.variance)
    cdi = Cdi(
        alpha=fit.alpha,
        beta=fit.beta,
        alpha_se=fit.se,
        alpha_interval=fit.interval,
        r2=fit.r2,
        changed_direction=errors.changed_direction(),
        paper=_paper_cdi(errors, strata, tolerance),
        points=tuple(
            FitPoint(
                start=stratum.calibration.start, t=t, error=error, interval=(error - reach, error + reach)
            )
            for stratum, t, error, reach in zip(strata, ages, current.tolist(), reaches.tolist(), strict=True)
        ),
        by_risk_band=_by_group(
            history, ages, [stratum.risk_bands for stratum in strata], [band.name for band in RISK_BANDS]
        ),
        by_segment=_by_group(history, ages, [stratum.segments for stratum in strata]),
        by_binning=_by_binning(errors, strata),
        hosmer_lemeshow=_paper_line(errors, statistics),
    )
    forecast = make_forecast(errors, current, tolerance, history.developed)
    crossing = None if cdi.changed_direction else t_star(fit.alpha, fit.beta, tolerance)
    notes = _notes(cdi, forecast)
    if (joined := sum(map(len, fit_runs(history).runs))) > len(strata):
        text = f"For the CDI, {joined} strata are joined into {len(strata)} points of {size} or more."
        notes += (Note(code="joined_strata", text=text),)
    return DecayFindings(cdi=cdi, forecast=forecast, t_star=crossing, notes=notes)


def _paper_line(errors: StratumErrors, values: ArrayLike) -> PaperLine:
    fit = fit_line(errors.t, np.asarray(values, float), errors.rows)
    return PaperLine(alpha=fit.alpha, beta=fit.beta, r2=fit.r2)


def _paper_cdi(errors: StratumErrors, strata: list[MeasuredStratum], tolerance: float) -> PaperCdi:
    fit = fit_line(errors.t, errors.plain_errors(), errors.rows)
    spreads = [paper.bootstrap_se for stratum in strata if (paper := stratum.calibration.paper)]
    return PaperCdi(
        alpha=fit.alpha,
        beta=fit.beta,
        r2=fit.r2,
        # alpha is linear in the errors, and strata are resampled apart, so their variances add.
        bootstrap_se=float(np.linalg.norm(fit.influence * np.array(spreads, float))),
        t_star=t_star(fit.alpha, fit.beta, tolerance),
    )


def _by_binning(errors: StratumErrors, strata: list[MeasuredStratum]) -> tuple[Sensitivity, ...]:
    found = []
    for index, way in enumerate(strata[0].calibration.ece_by_binning):
        rebinned = errors._replace(
            residuals=np.array([unpack(stratum.residuals[index]) for stratum in strata])
        )
        fit = fit_line(errors.t, rebinned.signed_errors(), errors.rows)
        paper = _paper_line(errors, rebinned.plain_errors())
        found.append(
            Sensitivity(
                binning=way.binning,
                bins=way.bins,
                alpha=fit.alpha,
                alpha_interval=fit.interval,
                paper=paper,
            )
        )
    return tuple(found)


def _by_group(
    history: History, ages: list[float], strata: list[dict[str, bytes]], order: list[str] | None = None
) -> tuple[GroupCdi, ...]:
    groups: dict[str, dict[float, Sums]] = defaultdict(dict)
    for t, stratum in zip(ages, strata, strict=True):
        for name, packed in stratum.items():
            groups[name][t] = unpack_bins(packed)
    return tuple(_group_cdi(history, name, groups[name]) for name in order or sorted(groups) if name != ALL)


def _group_cdi(history: History, name: str, by_age: dict[float, Sums]) -> GroupCdi:
    """Signed errors have no bias in small strata, so a group has to be large only in total."""
    settings = history.settings
    fewest = max(settings.min_rows // 10, history.settings.min_count)
    usable = {t: bins for t, bins in by_age.items() if bins.size.cases >= fewest}
    if len(usable) < MIN_STRATA:
        return GroupCdi(
            name=name, strata=len(usable), reason=f"it has {fewest} rows in fewer than {MIN_STRATA} strata"
        )
    total = Sums(*np.sum(list(usable.values()), axis=0))
    if total.size.cases < settings.min_rows or total.size.events < settings.min_events:
        reason = f"it has fewer than {settings.min_rows} rows or {settings.min_events} events in all"
        return GroupCdi(name=name, strata=len(usable), reason=reason)
    errors = StratumErrors.of(list(usable), list(usable.values()))
    fit = fit_line(errors.t, errors.signed_errors(), errors.rows)
    return GroupCdi(
        name=name,
        strata=len(usable),
        alpha=fit.alpha,
        beta=fit.beta,
        alpha_interval=fit.interval,
        changed_direction=errors.changed_direction(),
    )


def _notes(cdi: Cdi, forecast: Forecast) -> tuple[Note, ...]:
    best = forecast.forms[0]
    logarithm = next(fit for fit in forecast.forms if fit.form == "logarithmic")
    notes = {}
    if cdi.changed_direction:
        notes["changed_direction"] = (
            "The model has erred in opposite directions at different times, so the CDI is not the growth "
            "of its ECE. Read O/E and the slope by stratum."
        )
    if best.changepoint and not logarithm.supported:
        notes["abrupt_shift"] = (
            f"The error stepped by {best.step:+.3f} around {best.changepoint:%Y-%m-%d}. "
            "The CDI's logarithm does not describe this, and the forecast follows the step."
        )
    elif forecast.established and best is not logarithm:
        caveat = (
            "though the data do not rule the logarithm out"
            if logarithm.supported
            else "and the data rule the logarithm out"
        )
        notes["not_logarithmic"] = (
            f"{_FORM_NAMES[best.form]} fits the decay better than the CDI's logarithm "
            f"(by {logarithm.bic:.1f} in BIC), {caveat}. The expected date follows the better fit."
        )
    if forecast.status == "expected" and forecast.expected and forecast.expected > forecast.trusted_until:
        notes["distant_forecast"] = (
            "The expected date is further ahead than the fitted strata span, so take it as a rough guide."
        )
    return tuple(Note(code=code, text=text) for code, text in notes.items())
