"""Where only events are reported, an outage of their feed reads as non-events. This finds such ticks.

docs/methods/alert-rules.md gives the rule.
"""

import math
from datetime import timedelta

import numpy as np

from monitor.config import ModelSettings
from monitor.ledger.reader import SummaryReader
from monitor.ledger.records import Ticks, Version
from monitor.periods import WEEKLY_BATCH_ALLOWANCE, Calendar, to_micros
from monitor.util.arrays import Bools

_MIN_MISSED_EVENTS = 12


def ticks_hit_by_outage(
    reader: SummaryReader, version: Version, settings: ModelSettings, ticks: Ticks
) -> Bools:
    """The settled ticks whose horizon overlaps a long silence of the outcome feed that cost them events."""
    found = np.zeros(len(ticks.start), np.bool_)
    if settings.absent != "negative" or version.outcome_clock is None or not ticks.settled.any():
        return found
    horizon, maturity = (to_micros(each or timedelta()) for each in (settings.horizon, settings.maturity))
    reach = maturity if settings.outcome_times == "reported" else horizon
    length = Calendar(version.tick).length
    max_silence_us = max(min(WEEKLY_BATCH_ALLOWANCE, horizon * 8 // 7), 8 * length, maturity - horizon)
    # The clock moves between assessments, so it counts only as far as the settled ticks have waited.
    last = min(version.outcome_clock, int(ticks.end[ticks.settled][-1]) + maturity)
    active = reader.active_outcome_periods(version, int(ticks.start[0]), last)
    begins, ends = np.append(ticks.start[0], active + length), np.append(active, last)
    is_long = ends - begins > max_silence_us
    if not reach or not is_long.any():
        return found

    expected, observed = np.zeros((2, len(found)))
    tick, *events = reader.events(version, int(ticks.start[0]))
    known = np.isin(tick, ticks.start)
    for column, counts in zip((expected, observed), events, strict=True):
        column[ticks.start.searchsorted(tick[known])] = counts[known]
    for begin, end in zip(begins[is_long].tolist(), ends[is_long].tolist(), strict=True):
        hit = slice(ticks.end.searchsorted(begin - reach, side="right"), ticks.start.searchsorted(end))
        overlap = np.minimum(ticks.end[hit] + reach, end) - np.maximum(ticks.start[hit], begin)
        missed, total = expected[hit] @ overlap / (reach + length), expected[hit].sum()
        # A feed whose events all come late in the horizon starts with a silence that costs nothing.
        found[hit] |= missed >= _MIN_MISSED_EVENTS and total - observed[hit].sum() >= 3 * math.sqrt(total)
    return found & ticks.settled
