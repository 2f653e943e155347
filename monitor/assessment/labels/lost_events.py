"""Telling an overprediction from a feed that has lost the events of a rare outcome.

Such a loss barely moves the coverage, so the `CoverageGate` excludes no tick. It shows as more unlabelled
rows than usual. See docs/methods/alert-rules.md.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.assessment.history.view import History
from monitor.assessment.labels.coverage import CoverageGate
from monitor.assessment.labels.covered_ticks import CoveredTicks
from monitor.config import ModelSettings
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.stats.sequential.page_rule import Firing, Rule
from monitor.summaries.fates import Fates

REASON = (
    "Events are too few, and about as many predictions have no label. Either the feed is losing events, or "
    "the model overpredicts. Check the feed. If labels go missing at random, set `min_coverage` below its "
    "default."
)
_DEFAULT_COVERAGE = ModelSettings.model_fields["min_coverage"].default
_ENOUGH_EVENTS = 20


class _Totals(NamedTuple):
    """The rows of `Firing.sums`, each added up over its cells."""

    cases: float
    w: float
    observed: float
    expected: float


@dataclass
class LostEventsSuspicion:
    """A run of refused firings. They are weighed together, so that chance gets no new try with each."""

    usual: float
    """Unlabelled rows for each labelled one, before the first of them."""
    shortfall: float = 0
    """The events that it would take to be within tolerance."""
    excess: float = 0
    """The unlabelled rows beyond the usual."""
    lapses: int = 0
    """The event time after which a further firing starts a new run."""
    recurs_since: int | None = None
    """The event time of the run's second firing."""


def check_lost_events(
    suspicion: LostEventsSuspicion | None, firing: Firing, rule: Rule, history: History, segment: str
) -> LostEventsSuspicion | None:
    """The suspicion that stands after this firing, or None if lost events cannot explain it."""
    settings, own = history.settings, _Totals(*firing.sums.sum(axis=1))
    # A few lost events can be all those of a high risk band, so a part is also judged by the whole.
    views = own, _Totals(*firing.whole_sums.sum(axis=1))
    is_suspect = _shortfall(own, rule) > 0 and any(
        _shortfall(sums, rule) > 0 and sums.expected - sums.observed <= settings.tolerance * sums.w
        for sums in views
    )
    if settings.min_coverage < _DEFAULT_COVERAGE or not is_suspect:
        return None
    unlabelled, labelled = _counts(history, segment, firing.onset, firing.at)
    if suspicion and firing.at <= suspicion.lapses:
        suspicion.recurs_since = suspicion.recurs_since or firing.at
    elif unlabelled:
        suspicion = LostEventsSuspicion(_usual(history, segment, firing.onset))
    else:
        return None
    suspicion.shortfall += _shortfall(own, rule)
    suspicion.excess += unlabelled - suspicion.usual * labelled
    lifetime = 4 * (firing.at - firing.onset) + 8 * history.tick_calendar.length
    suspicion.lapses = max(suspicion.lapses, firing.at + lifetime)
    # By chance, fewer events may have happened than a calibrated model expects.
    most_lost = suspicion.excess + 2 * math.sqrt(max(suspicion.excess, 0))
    return suspicion if most_lost >= suspicion.shortfall else None


def _shortfall(sums: _Totals, rule: Rule) -> float:
    """How many more events, in cases, would bring O/E within tolerance."""
    return float((sums.expected / rule.oe_tolerance - sums.observed) * sums.cases / sums.w) if sums.w else 0


def _counts(history: History, segment: str, start: int, end: int) -> tuple[float, float]:
    """The unlabelled and the labelled cases of the ticks that give evidence."""
    ticks = history.fates(start, end, segments=bool(segment)).get(segment)
    if ticks is None or not len(ticks.start):
        return 0, 0
    admitted = CoverageGate(start, segment).update(ticks, history)
    cases = Fates(*(np.array(ticks.fates) / ticks.scores_per_case)[:, admitted].sum(axis=1))
    return float(cases.unlabelled), float(cases.labelled)


def _usual(history: History, segment: str, onset: int) -> float:
    """Labels are known to go missing at random only if events were not short while they did."""
    observed = expected = 0.0
    for ticks in CoveredTicks(history, history.start, onset):
        binned = BinnedTicks.of(ticks)
        observed += (binned.wy.sum(axis=1) / binned.scores_per_case).sum()
        expected += (binned.wp.sum(axis=1) / binned.scores_per_case).sum()
    if observed < max(_ENOUGH_EVENTS, expected / history.settings.oe_tolerance + math.sqrt(observed)):
        return 0
    unlabelled, labelled = _counts(history, segment, history.start, onset)
    return (unlabelled + math.sqrt(unlabelled)) / max(labelled, 1)
