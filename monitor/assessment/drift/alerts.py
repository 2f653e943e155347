"""FeatureDrift incidents, from one check for each sample period. See docs/methods/drift.md."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.assessment.base import Alert
from monitor.assessment.drift.archived import WindowTest
from monitor.assessment.drift.result import MissingFeature
from monitor.periods import from_micros
from monitor.stats.drift.mmd import tail_probability
from monitor.util.text import first_few

_NAMED = 3
_QUIET_CHECKS = 3  # by then the window shares no row with the last one that showed drift


class Check(NamedTuple):
    """What was found in one sample period, and in the rolling window that ends with it.

    Times are in microseconds, and `threshold` is the MMD² that was in force at the period's end.
    """

    start: int
    end: int
    window_start: int
    missing: list[MissingFeature]
    test: WindowTest | None
    """None while the period is open, or with too few rows."""
    threshold: float


def incidents(checks: Iterable[Check], level: float, retired_at: int | None) -> list[Alert]:
    """Every incident, resolved or not, from the checks in order. `level` is the p-value that one must reach.

    An incident holds until MMD² is clearly, or for three checks, below half the threshold at which it fired,
    and no feature is missing. A feature that goes missing meanwhile is a new fault, and so its incident takes
    the place of the open one.
    """
    alerts: list[Alert] = []
    resolve_below: float | None = None  # set while an incident is open
    named: set[str] = set()
    quiet = 0

    def resolve(time: int) -> None:
        alerts[-1] = alerts[-1].model_copy(
            update={"resolved_at": max(from_micros(time), alerts[-1].fired_at)}
        )

    for check in checks:
        if news := [feature for feature in check.missing if feature.name not in named]:
            if resolve_below is not None:
                resolve(check.start)
                if alerts[-1].fired_at == alerts[-1].resolved_at:
                    alerts.pop()
            # Samples hold no times. The period's start is the one date that later rows do not move.
            alerts.append(_alert(check.start, check.start, describe_missing(news)))
            resolve_below, quiet = resolve_below or check.threshold / 2, 0
            named |= {feature.name for feature in news}
        if (test := check.test) is None:
            continue
        if resolve_below is None:
            if test.mmd2 > check.threshold and tail_probability(test.mmd2, test.null_sd) <= level:
                alerts.append(_alert(check.end, check.window_start, _describe_drift(test, check.threshold)))
                resolve_below, quiet = check.threshold / 2, 0
        elif check.missing or (test.mmd2 >= resolve_below and test.mmd2 > test.null_sd):
            quiet = 0
        elif (quiet := quiet + 1) == _QUIET_CHECKS or test.mmd2 + 3 * test.null_sd < resolve_below:
            resolve(check.end)
            resolve_below, named = None, set()
    if resolve_below is not None and retired_at is not None:
        resolve(retired_at)
    return alerts


def _alert(fired_at: int, since: int, summary: str) -> Alert:
    return Alert.of(
        "FeatureDrift",
        fired_at=from_micros(fired_at),
        since=from_micros(since),
        summary=summary,
    )


def _describe_drift(test: WindowTest, threshold: float) -> str:
    names = ", ".join(test.leading[:_NAMED])
    leading = f"led by {names}" if names else "with no single feature in the lead"
    return (
        f"Features have drifted from the reference, {leading}. "
        f"MMD² is {test.mmd2:.2g}, and the threshold {threshold:.2g}."
    )


def describe_missing(missing: Sequence[MissingFeature]) -> str:
    """A sentence for an alert or a note, which names the first few of these features."""
    names = first_few([feature.name for feature in missing], _NAMED)
    return f"Gone missing: {names} (blank, or no longer a number, far more often than in the reference)."
