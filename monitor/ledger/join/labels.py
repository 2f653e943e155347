"""Which labels are one score's own, and which are shared by the scores of an id."""

from typing import NamedTuple

import numpy as np

from monitor.config.joining import JoinSettings
from monitor.events import EVENT, OUTCOME_CODES, UNDATED
from monitor.ledger.join.as_of_index import NEVER, AsOfIndex
from monitor.periods import SECOND
from monitor.util.arrays import Bools, Hashes, Ints

NO_LABEL = -1


class OutcomeRows(NamedTuple):
    """Outcomes, or the labels that stand in predictions' own rows.

    `seq` is the order of arrival. `time` and `until` are in microseconds, and differ only for a bare date,
    which lasts until the end of its day. `outcome` is the outcome's code, or `NO_LABEL`.
    """

    seq: Ints
    id: Hashes
    time: Ints
    until: Ints
    outcome: Ints

    def take(self, rows: Ints | Bools) -> "OutcomeRows":
        """Only the rows that an index or a mask selects."""
        return OutcomeRows._make(column[rows] for column in self)


class Ownership(NamedTuple):
    """The labels that belong to one score alone, and the outcomes that an id's scores share."""

    own_times: Ints
    """By outcome code and score: the time of its own such label, or `NEVER`."""
    after_own_event: Bools
    """For each score, whether the label in its row is of an earlier event."""
    is_shared: Bools
    """For each outcome, whether it is no score's own."""


def ownership(
    index: AsOfIndex,
    keys: Ints,
    rows: OutcomeRows,
    outcome_keys: Ints,
    outcomes: OutcomeRows,
    settings: JoinSettings,
) -> Ownership:
    """Tell each score's own labels from the shared ones, by the rules of docs/reference/joining.md.

    It takes distinct scores, the labels in their `rows`, and distinct outcomes, all in order of their keys.
    """
    times = index.time_of(keys)
    place = keys.searchsorted(index.moved(outcome_keys, outcomes.time))
    is_same_id = np.append(keys, NEVER)[place] <= outcome_keys
    at_score = np.flatnonzero(is_same_id & (np.append(times, NEVER)[place] == outcomes.time))
    scores = place[at_score]

    in_row = rows.outcome != NO_LABEL
    if len(at_score) and settings.outcome_times in ("happened", "reported"):
        is_meant = _is_meant(index, keys, in_row | (np.bincount(scores, minlength=len(keys)) > 0))[scores]
    else:
        is_meant = np.full(len(at_score), settings.outcome_times == "scored")
    if in_row.any() and len(outcome_keys):
        # An outcome of the same id and time that arrives later corrects the label in a row.
        place = outcome_keys.searchsorted(index.moved(keys, rows.until)).clip(max=len(outcome_keys) - 1)
        other = outcomes.take(place)
        in_row &= ~((other.id == rows.id) & (other.until == rows.until) & (other.seq > rows.seq))
        # A label with no time of its own is dated as its score is, which may be by a bare date.
        in_row[scores[(rows.time[scores] == times[scores]) & (outcomes.seq[at_score] > rows.seq[scores])]] = 0

    own_times = np.full((len(OUTCOME_CODES), len(keys)), NEVER)
    own_times[rows.outcome[in_row], np.flatnonzero(in_row)] = rows.time[in_row]
    owned, scores = at_score[is_meant], scores[is_meant]
    np.minimum.at(own_times, (outcomes.outcome[owned], scores), times[scores])
    is_shared = outcomes.time != UNDATED[0]
    for outcome in np.unique(outcomes.outcome[~is_shared]):
        has_it = np.isin(rows.id, outcomes.id[~is_shared & (outcomes.outcome == outcome)])
        np.minimum(own_times[outcome], times, out=own_times[outcome], where=has_it)
    is_shared[owned] = False
    return Ownership(own_times, in_row & (rows.outcome == EVENT) & (rows.until < times), is_shared)


def _is_meant(index: AsOfIndex, keys: Ints, has_own: Bools) -> Bools:
    """Whether an outcome that has a score's time was dated so on purpose.

    Scores that run on a schedule share their times with events by chance, and with bare dates as a rule.
    """
    is_off_minute = index.time_of(keys) % (60 * SECOND) != 0
    same_id = np.diff(index.id_start(keys)) == 0
    by_previous = np.append(False, same_id & (is_off_minute | has_own)[:-1])
    return np.asarray(is_off_minute | by_previous | np.append(same_id & has_own[1:], False))
