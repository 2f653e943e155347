"""One sentence on each version, and what to do next."""

import shlex
from collections.abc import Sequence
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from monitor.alert_catalog import alert_catalog
from monitor.assessment.base import Alert, Result
from monitor.assessment.calibration.mismatch import Mismatch
from monitor.assessment.calibration.windows import CalibrationWindow
from monitor.assessment.decay.forecast import Forecast
from monitor.config import ModelSettings, Settings
from monitor.ledger.records import Version
from monitor.periods import Calendar, from_micros

Standing = Literal["recalibrate", "blind", "due", "watch", "unknown", "healthy", "retired"]

_INVESTIGATE = "Look into it. The evidence does not yet call for recalibration."


class Verdict(Result):
    """A version's state in a few words, with the evidence and what to do next."""

    standing: Standing
    urgency: int
    """From 6 (recalibrate now) down to 0 (retired)."""
    headline: str
    detail: str
    next_step: str | None = None


def command(verb: str, model: str, version: str) -> str:
    """A command line about one version, safe to paste into a shell."""
    options = [f"--model={model}", f"--version={version}"] if version else [f"--model={model}"]
    return shlex.join(["cdi-monitor", verb, *options])


def _verdict(standing: Standing, headline: str, detail: str, next_step: str | None = None) -> Verdict:
    urgency = get_args(Standing)[::-1].index(standing)
    return Verdict(standing=standing, urgency=urgency, headline=headline, detail=detail, next_step=next_step)


def _level(online: CalibrationWindow, settings: ModelSettings) -> str:
    """How the version does now, by whichever measure is out of tolerance."""
    level = f"Recent ECE is {online.ece:.3f}, against a tolerance of {settings.tolerance:g}."
    if _ratio_is_out(online, settings):
        return f"The event rate is {online.observed:.1%}, but it predicts {online.predicted:.1%}. {level}"
    return level


def _ratio_is_out(online: CalibrationWindow, settings: ModelSettings) -> bool:
    low, high = online.oe_interval or (1, 1)
    return low > settings.oe_tolerance or high < 1 / settings.oe_tolerance


def _to_settle(version: Version, settings: ModelSettings, zone: str) -> str | None:
    """The step for predictions whose horizon is over, but which no later outcome has come to settle."""
    if not version.pending or settings.horizon is None or settings.maturity is None:
        return None
    if (from_micros(version.last) + settings.maturity).timestamp() > version.predictions_seen_s:
        return None  # they came live, or nearly so
    tick_end = Calendar(version.tick, zone).span(version.last)[1]
    # Outcomes that are dated by their reports can lie as late as the end of the grace.
    wait = settings.maturity if settings.outcome_times == "reported" else settings.horizon
    last_day = (from_micros(tick_end - 1) + wait).astimezone(ZoneInfo(zone))
    return (
        f"If your files hold every outcome through {last_day:%Y-%m-%d}, or through an earlier date, "
        f"say so with `--outcomes-through {last_day:%Y-%m-%d}`."
    )


def make_verdict(
    version: Version,
    global_settings: Settings,
    firing: Sequence[Alert],
    online: CalibrationWindow | None,
    forecast: Forecast | None,
    mismatch: Mismatch | None,
    cases: int | None,
) -> Verdict:
    """The most urgent verdict that applies. docs/guide/report.md lists them.

    `cases` counts the settled, labelled ones of all strata. It is None until the version has been assessed.
    """
    settings = global_settings.of(version.model)
    alerts = {alert.name: alert for alert in reversed(firing)}
    recalibrate = f"Run `{command('recalibrate', version.model, version.version)}`."
    level = _level(online, settings) if online and online.ece is not None else None
    is_out = online is not None and (
        _ratio_is_out(online, settings) or (online.ece_interval or (0,))[0] > settings.tolerance
    )
    if version.retired_at is not None:
        return _verdict("retired", "Retired", f"It last scored on {from_micros(version.last):%Y-%m-%d}.")
    if mismatch:
        return _verdict("blind", mismatch.headline, mismatch.detail, mismatch.advice)
    if page := alerts.get("RecalibrationNeeded"):
        # A page's summary can be years old, so today's figures come first wherever they show the fault.
        detail = level if level and is_out else f"{page.summary} {level or ''}".strip()
        if online and online.ece is not None and online.events in (0, online.n):
            recalibrate = f"Every recent outcome is the same, so check their feed first. {recalibrate}"
        return _verdict("recalibrate", "Recalibrate now", detail, recalibrate)
    kinds = [(kind, alerts[name]) for name, kind in alert_catalog().items() if name in alerts]
    kinds.sort(key=lambda each: each[0].severity != "critical")
    for kind, alert in kinds:
        if kind.blind_step:
            return _verdict("blind", "Cannot be judged", alert.summary, kind.blind_step)
    if cases is None:
        return _verdict("unknown", "Being assessed", "Its figures will appear when its turn comes.")
    waiting = f"Predictions still waiting for their outcomes: {version.pending:,}."
    if cases < settings.min_rows:
        detail = f"A verdict needs {settings.min_rows:,} cases with known outcomes. {waiting}"
        headline = f"Too little data: {cases:,} of {settings.min_rows:,}"
        return _verdict("unknown", headline, detail, _to_settle(version, settings, global_settings.timezone))
    if online is None or level is None:
        detail = f"The latest {settings.stratum} has too few known outcomes to show. {waiting}"
        next_step = _to_settle(version, settings, global_settings.timezone)
        return _verdict("unknown", "Too little recent data", detail, next_step)

    is_high = (online.ece or 0) > settings.tolerance
    low, high = online.oe_interval or (1, 1)
    if is_high and not is_out and online.noise_floor is not None:
        level += f" The excess could be chance, which alone gives about {online.noise_floor:.3f}."
    if low < 1 / settings.oe_tolerance and high > settings.oe_tolerance:
        level += f" Events are too few to judge O/E, which could be from {low:.1f} to {high:.1f}."
    decay = forecast if forecast and forecast.established else None
    if decay and decay.status == "already_passed":
        detail = f"The decay curve has passed the tolerance, though nothing has paged yet. {level}"
        return _verdict("due", "Due now", detail, recalibrate)
    if "RecalibrationDue" in alerts and forecast and forecast.expected:
        return _verdict("due", f"Due around {forecast.expected:%B %Y}", level, recalibrate)
    if is_out:
        detail = f"{level} A page needs the fault to last."
        return _verdict("watch", "Out of tolerance", detail, recalibrate)
    if is_high and forecast and forecast.status == "already_passed":
        detail = f"The curve through all its strata puts ECE at {forecast.ece_now:.3f}. {level}"
        return _verdict("watch", "Probably out of tolerance", detail, recalibrate)
    if decay and decay.expected and decay.expected <= decay.trusted_until:
        headline = f"Due around {decay.expected:%B %Y}"
        return _verdict("watch", headline, level, "Plan a recalibration before then.")
    for kind, alert in kinds:
        if kind.watch_headline:
            return _verdict("watch", kind.watch_headline, f"{alert.summary} {level}", _INVESTIGATE)
    return _verdict("healthy", "Healthy", f"{level} The error is growing." if decay else level)
