"""One sentence on each version, and what to do next."""

import shlex
from collections.abc import Sequence
from datetime import timedelta
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo

from monitor.alert_catalog import alert_catalog
from monitor.assessment.base import Alert, Interval, Result
from monitor.assessment.calibration.mismatch import Mismatch
from monitor.assessment.calibration.windows import CalibrationWindow
from monitor.assessment.decay.forecast import Forecast
from monitor.assessment.early.vintages import Early
from monitor.assessment.labels.coverage import Coverage
from monitor.config import ModelSettings, Settings
from monitor.ledger.records import Version
from monitor.periods import Calendar, from_micros

Standing = Literal["recalibrate", "blind", "due", "watch", "unknown", "healthy", "retired"]

_INVESTIGATE = "Look into it. The evidence does not yet call for recalibration."
_NO_MAP_YET = (
    "Tell the model's owner, and look for what changed at the onset. A map can be fitted once these "
    "predictions have settled."
)
_CHECK_THE_LINE = (
    "Check whether this version shares their fault. If it mends it, run `cdi-monitor retire` on the last one "
    "that had it."
)
_DISTANT = timedelta(days=120)


class Verdict(Result):
    """A version's state in a few words, with the evidence and what to do next."""

    standing: Standing
    urgency: int
    """From 6 (recalibrate now) down to 0 (retired)."""
    headline: str
    detail: str
    next_step: str | None = None


class VerdictBasis(NamedTuple):
    """The findings that a verdict rests on."""

    firing: Sequence[Alert]
    online: CalibrationWindow | None
    early: Early | None
    forecast: Forecast | None
    mismatch: Mismatch | None
    coverage: Coverage | None
    cases: int | None
    """The settled, labelled cases of all strata. None until the version has been assessed."""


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
    return _is_beyond(online.oe_interval, settings)


def _is_beyond(oe_interval: Interval | None, settings: ModelSettings) -> bool:
    low, high = oe_interval or (1, 1)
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


def _since_settled(basis: VerdictBasis, settings: ModelSettings) -> str:
    """What is known of the predictions that are newer than the settled ones."""
    early = basis.early
    shown = early and (early.newest or early)
    if shown and shown.projected_oe_interval:
        low, high = shown.projected_oe_interval
        return (
            f" The events so far of the predictions since {shown.start:%Y-%m-%d} point to an O/E of "
            f"{shown.projected_oe:.2f} ({low:.2f} to {high:.2f})."
        )
    if basis.online and _is_distant(settings):
        return f" Predictions since {basis.online.end:%Y-%m-%d} cannot be judged yet."
    return ""


def _is_distant(settings: ModelSettings) -> bool:
    return not settings.labels_final and (settings.maturity or timedelta()) > _DISTANT


def make_verdict(version: Version, global_settings: Settings, basis: VerdictBasis) -> Verdict:
    """The most urgent verdict that applies. docs/guide/report.md lists them."""
    firing, online, early, forecast, mismatch, coverage, cases = basis
    settings = global_settings.of(version.model)
    alerts = {alert.name: alert for alert in reversed(firing)}
    recalibrate = f"Run `{command('recalibrate', version.model, version.version)}`."
    level = _level(online, settings) if online and online.ece is not None else None
    is_out = online is not None and (
        _ratio_is_out(online, settings) or (online.ece_interval or (0,))[0] > settings.tolerance
    )
    lately = _since_settled(basis, settings)
    if version.retired_at is not None:
        return _verdict("retired", "Retired", f"It last scored on {from_micros(version.last):%Y-%m-%d}.")
    if version.stopped_at is not None and not firing:
        return _verdict(
            "retired", "No longer scoring", f"It last scored on {from_micros(version.last):%Y-%m-%d}."
        )
    if mismatch:
        return _verdict("blind", mismatch.headline, mismatch.detail, mismatch.advice)
    if page := alerts.get("RecalibrationNeeded"):
        if online is None or (online.end < page.fired_at and not is_out):
            return _verdict("recalibrate", "Recalibrate now", page.summary + lately, _NO_MAP_YET)
        # A page's summary can be years old, so today's figures come first wherever they show the fault.
        detail = level if level and is_out else f"{page.summary} {level or ''}".strip()
        if online and online.ece is not None and online.events in (0, online.n):
            recalibrate = f"Every recent outcome is the same, so check their feed first. {recalibrate}"
        elif "DiscriminationLost" in alerts:
            recalibrate = f"The scores have also stopped ranking, which no map can mend. {recalibrate}"
        return _verdict("recalibrate", "Recalibrate now", detail + lately, recalibrate)
    if page := alerts.get("EarlierVersionsMiscalibrated"):
        return _verdict(
            "recalibrate", "Earlier versions were miscalibrated", page.summary + lately, _CHECK_THE_LINE
        )
    kinds = [(kind, alerts[name]) for name, kind in alert_catalog().items() if name in alerts]
    kinds.sort(key=lambda each: each[0].severity != "critical")
    for kind, alert in kinds:
        if kind.blind_step:
            return _verdict("blind", "Cannot be judged", alert.summary, kind.blind_step)
    if cases is None:
        return _verdict("unknown", "Being assessed", "Its figures will appear when its turn comes.")
    # These need few labels or none, so they come before any complaint of too little data.
    warned = next(((kind.watch_headline, alert) for kind, alert in kinds if kind.watch_headline), None)
    if warned and (warned[1].name == "EarlyMiscalibration" or level is None or cases < settings.min_rows):
        return _verdict("watch", warned[0], warned[1].summary + lately, _INVESTIGATE)
    if early and any(
        each and _is_beyond(each.projected_oe_interval, settings) for each in (early, early.newest)
    ):
        detail = f"{lately.strip()} No alert has fired, since late reports or chance may yet explain that."
        return _verdict(
            "watch", "Events so far are off", detail, "Check the feed of outcomes, and the vintage curves."
        )
    waiting = f"Predictions still waiting for their outcomes: {version.pending:,}.{lately}"
    if cases < settings.min_rows:
        detail = f"A verdict needs {settings.min_rows:,} cases with known outcomes. {waiting}"
        headline = f"Too little data: {cases:,} of {settings.min_rows:,}"
        return _verdict("unknown", headline, detail, _to_settle(version, settings, global_settings.timezone))
    if online is None or level is None:
        detail = f"The latest {settings.stratum} has too few known outcomes to show. {waiting}"
        next_step = _to_settle(version, settings, global_settings.timezone)
        return _verdict("unknown", "Too little recent data", detail, next_step)

    if is_out and coverage and coverage.in_doubt_until and coverage.in_doubt_until > online.start:
        detail = (
            f"{level} But the feed lost events of the predictions before {coverage.in_doubt_until:%Y-%m-%d}."
        )
        return _verdict(
            "unknown", "Recent labels are incomplete", detail + lately, "Send the missing outcomes."
        )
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
    if warned:
        return _verdict("watch", warned[0], f"{warned[1].summary} {level}", _INVESTIGATE)
    sees_only_the_past = (
        _is_distant(settings) and version.pending and not (early and early.projected_oe_interval)
    )
    headline = f"Healthy until {online.end:%B %Y}" if sees_only_the_past else "Healthy"
    return _verdict("healthy", headline, level + " The error is growing." * bool(decay) + lately)
