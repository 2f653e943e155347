"""Telling a wrong set-up from a model that needs a map. A map fitted to the wrong labels would do harm."""

import numpy as np

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Findings, Result
from monitor.assessment.calibration.windows import CalibrationWindow, online_window
from monitor.assessment.history.view import History
from monitor.assessment.inputs import SETTLED_TICKS
from monitor.config.base import format_duration
from monitor.summaries.fates import ALL

_GROSS_FACTOR = 3
_FIRST_EVENTS = 30
_FIRST_FACTOR = 2  # below the gross one, since so few events are a rough guide
_REVERSED_AUC = 0.45


class Mismatch(Result):
    """A sign that scores and labels are not about the same thing."""

    headline: str
    detail: str
    advice: str


class _FirstLabels(Result):
    oe_ratio: float


class MismatchFindings(Findings):
    """The sign of a wrong set-up, if there is one."""

    mismatch: Mismatch | None


def assess_mismatch(history: History) -> MismatchFindings:
    """Check whether the latest labels belong to the scores at all."""
    return MismatchFindings(mismatch=find_mismatch(history))


def find_mismatch(history: History) -> Mismatch | None:
    """What recent labels suggest, or None if they could well belong to the scores."""
    online = online_window(history)
    return (_reversed(online) or _off_from_the_start(history, online)) if online else None


def _reversed(online: CalibrationWindow) -> Mismatch | None:
    if online.auc is None or online.auc > _REVERSED_AUC:
        return None
    # With scores that separate the outcomes, or are all 0 or 1, there is no slope.
    low, high = online.slope_interval or (-1, -1 if _fewer_of_either(online) >= _FIRST_EVENTS else 1)
    if high + (high - low) / 4 >= 0:  # three standard errors, since this is tested at every tick
        return None
    return Mismatch(
        headline="The class looks reversed",
        detail=f"Risk falls as the score rises (AUC {online.auc:.2f}), which no map can mend.",
        advice="Check that `input.probability` is the score of the event, not of the other class, and that "
        "the outcome 1 means the event.",
    )


def _fewer_of_either(online: CalibrationWindow) -> float:
    events = (online.events or 0) / online.n
    return online.cases * min(events, 1 - events)


def _off_from_the_start(history: History, online: CalibrationWindow) -> Mismatch | None:
    horizon, (low, high) = history.settings.horizon, online.oe_interval or (1, 1)
    if horizon is None or history.settings.labels_checked:
        return None
    if not (low > _GROSS_FACTOR or high < 1 / _GROSS_FACTOR):
        return None
    first = _first_labels(history).oe_ratio
    if not (first > _FIRST_FACTOR if low > 1 else first < 1 / _FIRST_FACTOR):
        return None
    return Mismatch(
        headline="Check its horizon, ids and class",
        detail=f"It predicts {100 * (online.predicted or 0):.3g}% where {100 * (online.observed or 0):.3g}% "
        "happens, and was far off from its first labels.",
        advice=f"Check that it predicts the {format_duration(horizon)} that `horizon` says, that its "
        "outcomes carry the ids of its predictions, and that it scores the right class. If all that "
        "holds, set `labels_checked = true` for it to get a map.",
    )


@analysis("first_labels", inputs=[SETTLED_TICKS])
def _first_labels(history: History) -> _FirstLabels:
    """O/E over the first ticks that hold or expect enough events."""
    events = np.zeros(2)
    for block in history.blocks(history.start, history.settled_end or history.start):
        ticks = block[ALL].sums.grouped(block[ALL].tick, len(block[ALL].start))
        so_far = events[:, None] + (np.array([ticks.wy, ticks.wp]) * ticks.cases / ticks.w).cumsum(axis=1)
        enough = so_far.max(axis=0) >= _FIRST_EVENTS
        events = so_far[:, enough.argmax() if enough.any() else -1]
        if enough.any():
            break
    return _FirstLabels(oe_ratio=events[0] / max(events[1], 1e-9))
