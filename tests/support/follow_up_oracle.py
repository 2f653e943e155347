"""The follow-up table, written row by row from docs/methods/censoring.md and the join's oracle."""

import bisect
import collections
import itertools

from monitor.summaries.follow_up import RISK_EDGES, Entry, step_ends
from tests.support import join_oracle
from tests.support.join_oracle import DAY


def entries(scores, outcomes, rules, describe, tick_length):
    """Rows, Σw, Σwp and pairs, by segment, tick, kind, bin and age. It leaves out withdrawn events.

    `describe` gives the probability, weight and segment of the score with some id and time.
    """
    table, ends = collections.defaultdict(lambda: [0] * 4), step_ends(rules, tick_length).tolist()
    for (key, time), (fate, decided, earlier) in join_oracle.fates(scores, outcomes, rules).items():
        (p, w, site), tick = describe(key, time), time - time % tick_length
        for kind, age in _kinds(fate, time, decided, tick, tick_length, ends, rules):
            is_by_risk = kind <= Entry.UNLABELLED
            risk_bin = bisect.bisect_right(RISK_EDGES, p) - 1 if is_by_risk else 0
            for segment in ("", site) if is_by_risk else ("",):
                sums = table[segment, tick, kind, risk_bin, age]
                sums[:] = [a + b for a, b in zip(sums, (1, w, w * p, 1 + 2 * earlier), strict=True)]
    return dict(table)


def _kinds(fate, time, decided, tick, tick_length, ends, rules):
    at_once = rules.horizon.total_seconds() * 1e6 / 32
    if fate in ("repeat", "after_event", "excluded"):
        return
    if fate == "censored":
        if decided - time <= min(at_once, DAY) or rules.outcome_times in ("reported", "scored"):
            return
        yield Entry.CENSORED, min([0, *ends], key=lambda end: abs(tick + end * tick_length - decided))
    yield Entry.ENTERED, 0
    if fate in ("event", "competing"):
        later = itertools.dropwhile(lambda end: tick + end * tick_length <= decided, ends)
        yield Entry[fate.upper()], next(later, ends[-1])
    flags = {
        Entry.UNLABELLED: fate == "unlabelled",
        Entry.ASSUMED: fate == "assumed_non_event",
        Entry.PROVISIONAL: fate == "non_event" and decided is not None and decided - time <= at_once,
        Entry.UNDATED: fate == "event" and decided == time,
    }
    yield from ((kind, 0) for kind, holds in flags.items() if holds)
