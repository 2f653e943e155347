"""Telling an overprediction from a feed that has lost the events of a rare outcome.

Such a loss barely moves the coverage, so the gate stays open. It shows as more unlabelled rows than usual.
"""

import math
from dataclasses import dataclass

import numpy as np

from monitor.assessment.history.view import History
from monitor.assessment.labels.coverage import CoverageGate
from monitor.assessment.labels.covered_ticks import CoveredTicks
from monitor.config import ModelSettings
from monitor.stats.sequential.page_rule import BinnedTicks, Firing, Rule
from monitor.summaries.fates import Fates
from monitor.util.arrays import Floats

REASON = (
    "Events are too few, and about as many predictions have no label. Either the feed is losing events, or "
    "the model overpredicts. Check the feed. If labels go missing at random, set `min_coverage` below its "
    "default."
)
_DEFAULT_COVERAGE = ModelSettings.model_fields["min_coverage"].default
_ENOUGH_EVENTS = 20


@dataclass
class LostEventsSuspicion:
    """A run of refused pages. They are weighed together, so that chance gets no new try with each."""

    usual: float
    """Unlabelled rows for each labelled one, before the first of them."""
    shortfall: float = 0
    """The events that it would take to be within tolerance."""
    excess: float = 0
    """The unlabelled rows beyond the usual."""
    lapses: int = 0
    recurs_since: int | None = None


def check_lost_events(
    known: LostEventsSuspicion | None, page: Firing, rule: Rule, history: History, segment: str
) -> LostEventsSuspicion | None:
    """The doubt that stands after this page, or None if lost events cannot explain it."""
    settings, own = history.settings, page.sums.sum(axis=1)
    # A few lost events can be all those of a high risk band, so a part is also judged by the whole.
    views = own, page.whole_sums.sum(axis=1)
    is_suspect = _shortfall(own, rule) > 0 and any(
        _shortfall(sums, rule) > 0 and sums[3] - sums[2] <= settings.tolerance * sums[1] for sums in views
    )
    if settings.min_coverage < _DEFAULT_COVERAGE or not is_suspect:
        return None
    unlabelled, labelled = _counts(history, segment, page.onset, page.at)
    if known and page.at <= known.lapses:
        known.recurs_since = known.recurs_since or page.at
    elif unlabelled:
        known = LostEventsSuspicion(_usual(history, segment, page.onset))
    else:
        return None
    known.shortfall += _shortfall(own, rule)
    known.excess += unlabelled - known.usual * labelled
    known.lapses = max(known.lapses, page.at + 4 * (page.at - page.onset) + 8 * history.tick_calendar.length)
    # By chance, fewer events may have happened than a calibrated model expects.
    return known if known.excess + 2 * math.sqrt(max(known.excess, 0)) >= known.shortfall else None


def _shortfall(sums: Floats, rule: Rule) -> float:
    cases, w, observed, expected = sums
    return float((expected / rule.oe_tolerance - observed) * cases / w) if w else 0


def _counts(history: History, segment: str, start: int, end: int) -> tuple[float, float]:
    """The unlabelled and the labelled cases of the ticks that give evidence."""
    ticks = history.fates(start, end, segments=bool(segment)).get(segment)
    if ticks is None or not len(ticks.start):
        return 0, 0
    counts = (np.array(ticks.fates) / ticks.scores_per_case)[
        :, CoverageGate(start).update(ticks, history)
    ].sum(axis=1)
    return float(Fates(*counts).unlabelled), float(Fates(*counts).labelled)


def _usual(history: History, segment: str, onset: int) -> float:
    """Labels are known to go missing at random only if events were not short while they did."""
    observed = expected = 0.0
    for ticks in CoveredTicks(history, history.start, onset):
        labels = BinnedTicks.of(ticks)
        observed += (labels.wy.sum(axis=1) / labels.scores_per_case).sum()
        expected += (labels.wp.sum(axis=1) / labels.scores_per_case).sum()
    if observed < max(_ENOUGH_EVENTS, expected / history.settings.oe_tolerance + math.sqrt(observed)):
        return 0
    unlabelled, labelled = _counts(history, segment, history.start, onset)
    return (unlabelled + math.sqrt(unlabelled)) / max(labelled, 1)
