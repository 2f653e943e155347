"""One sentence on each version, and what to do next."""

import shlex
from collections.abc import Sequence
from typing import Literal, get_args

from monitor.assessment.base import Alert, Result
from monitor.assessment.calibration import Window
from monitor.assessment.forecast import Forecast
from monitor.config import ModelSettings
from monitor.ledger.versions import Version
from monitor.periods import moment

Standing = Literal["recalibrate", "blind", "due", "watch", "unknown", "healthy", "retired"]

_BLINDING = {
    "AssessmentFailing": "Read the daemon's log, and report the fault.",
    "OutcomesStalled": "Check the feed of outcomes.",
    "OutcomesMissing": "Check that every outcome is reported, and the settings `absent` and `horizon`.",
    "PredictionsStopped": "Check the feed of predictions, or retire the version.",
}
_WATCHED = {
    "CalibrationSlipping": "Slipping",
    "SegmentMiscalibrated": "Off in a segment",
    "FeatureDrift": "Features have drifted",
}


class Verdict(Result):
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


def judge(
    version: Version,
    settings: ModelSettings,
    firing: Sequence[Alert],
    online: Window | None,
    forecast: Forecast | None,
    labelled: int,
) -> Verdict:
    """`labelled` is the number of settled, labelled predictions in all strata."""
    alerts = {alert.name: alert for alert in reversed(firing)}
    recalibrate = f"Run `{command('recalibrate', version.model, version.version)}`."
    if version.retired_at is not None:
        return _verdict("retired", "Retired", f"It last scored on {moment(version.last):%Y-%m-%d}.")
    if page := alerts.get("RecalibrationNeeded"):
        return _verdict("recalibrate", "Recalibrate now", page.summary, recalibrate)
    for name, step in _BLINDING.items():
        if name in alerts:
            return _verdict("blind", "Cannot be judged", alerts[name].summary, step)
    if labelled < settings.min_rows or online is None or online.ece is None:
        have, needed = (labelled, settings.min_rows) if labelled < settings.min_rows else (0, 0)
        headline = f"Too little data: {have:,} of {needed:,}" if needed else "Too little recent data"
        return _verdict("unknown", headline, f"{version.pending:,} predictions await their outcomes.")

    level = f"Recent ECE is {online.ece:.3f}, against a tolerance of {settings.tolerance:g}."
    if online.ece > settings.tolerance and online.noise_floor is not None:
        level += f" Noise alone would give about {online.noise_floor:.3f}."
    if forecast and forecast.established and forecast.status == "already_passed":
        detail = f"The decay curve has passed the tolerance, though nothing has paged yet. {level}"
        return _verdict("due", "Due now", detail, recalibrate)
    if "RecalibrationDue" in alerts and forecast and forecast.expected:
        return _verdict("due", f"Due around {forecast.expected:%B %Y}", level, recalibrate)
    if (
        forecast
        and forecast.established
        and forecast.expected
        and forecast.expected <= forecast.trusted_until
    ):
        return _verdict(
            "watch", f"Due around {forecast.expected:%B %Y}", level, "Plan a recalibration before then."
        )
    for name, headline in _WATCHED.items():
        if name in alerts:
            return _verdict(
                "watch", headline, f"{alerts[name].summary} {level}", "Look into it; no page is firing."
            )
    if online.ece_interval and online.ece_interval[0] > settings.tolerance:
        return _verdict(
            "watch", "Above tolerance", f"{level} Evidence for a page builds day by day.", recalibrate
        )
    return _verdict("healthy", "Healthy", level)
