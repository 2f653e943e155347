"""The rules by which outcomes label predictions, as sorted as-of searches."""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Bools, Hashes, Ints
from monitor.config.joining import JoinSettings
from monitor.events import CENSORED, EVENT, NON_EVENT
from monitor.periods import DAY, micros
from monitor.summaries.fates import Fates

FATE = {name: code for code, name in enumerate(Fates._fields)}
NO_LABEL = -1

_UNBOUNDED = 2**60
_NEVER = 2**62


class Labels(NamedTuple):
    """Outcomes, or the labels that stand in predictions' own rows."""

    seq: Ints
    id: Hashes
    time: Ints
    until: Ints
    outcome: Ints

    def take(self, rows: Ints | Bools) -> "Labels":
        return Labels._make(column[rows] for column in self)


class _Timeline:
    """Gives each pair of an id and a time one integer, so that an as-of join is one search."""

    def __init__(self, ids: Hashes, times: Ints) -> None:
        self.times, time_rank = np.unique(times, return_inverse=True)
        self.stride = 1 << len(self.times).bit_length()
        self.keys: Ints = np.unique(ids, return_inverse=True)[1] * self.stride + time_rank

    def id_start(self, keys: Ints) -> Ints:
        return keys & -self.stride

    def time_of(self, keys: Ints) -> Ints:
        return self.times.take(keys & (self.stride - 1))

    def moved(self, keys: Ints, times: Ints) -> Ints:
        """The lowest possible key of the same ids at or after other times."""
        return self.id_start(keys) + self.times.searchsorted(times)

    def first_of_episodes(self, keys: Ints, times: Ints, horizon: int) -> Bools:
        """A score counts unless one of its id that counts is less than a horizon older."""
        counted = np.append(np.diff(self.id_start(keys), prepend=-1) > 0, True)
        if not counted.all():
            following = keys.searchsorted(self.moved(keys, times + horizon))
            reached = np.flatnonzero(counted[:-1])
            while len(reached := following[reached][~counted[following[reached]]]):
                counted[reached] = True
        return counted[:-1]


def _latest(keys: Ints, priority: Ints) -> Ints:
    """For each distinct key, in rising order, its row with the highest priority. No two may tie."""
    order = keys.argsort()
    is_first = np.diff(keys[order], prepend=-1) != 0
    if is_first.all():
        return order
    ranked = priority[order]
    highest = np.maximum.reduceat(ranked, np.flatnonzero(is_first))
    return order.compress(ranked == highest[is_first.cumsum() - 1])


def _counted(line: _Timeline, keys: Ints, times: Ints, rules: JoinSettings) -> Bools:
    if rules.repeats == "all" or rules.horizon is None:
        return np.ones(len(keys), bool)
    return line.first_of_episodes(keys, times, micros(rules.horizon))


def last_counted(ids: Hashes, times: Ints, rules: JoinSettings) -> Ints:
    """Each id's latest prediction that counts: all that its later ones need to know of these."""
    line = _Timeline(ids, times)
    rows = _latest(line.keys, np.arange(len(ids)))
    rows = rows[_counted(line, line.keys[rows], times[rows], rules)]
    return rows.compress(np.diff(line.id_start(line.keys[rows]), append=-1) != 0)


def join(times: Ints, own: Labels, outcomes: Labels, rules: JoinSettings) -> tuple[Ints, Ints]:
    """The rows of the distinct predictions of one version, and the fate of each.

    `times` and `own` describe the predictions. Where two rows share an identity, the later wins,
    though a row without a label does not erase one.
    """
    line = _Timeline(np.concatenate([own.id, outcomes.id]), np.concatenate([times, outcomes.until]))
    keys, outcome_keys = np.split(line.keys, [len(times)])
    rows = labelling = _latest(keys, own.seq)
    if len(rows) < len(keys):
        labelling = _latest(keys, own.seq + _NEVER * (own.outcome != NO_LABEL))
    distinct = _latest(outcome_keys, outcomes.seq)

    keys, times = keys[rows], times[rows]
    counted = _counted(line, keys, times, rules)
    fate = np.full(len(rows), FATE["repeat"])
    fate[counted] = _fates(
        line,
        keys[counted],
        times[counted],
        own.take(labelling[counted]),
        outcome_keys[distinct],
        outcomes.take(distinct),
        rules,
    )
    return rows, fate


def _fates(
    line: _Timeline,
    keys: Ints,
    times: Ints,
    own: Labels,
    outcome_keys: Ints,
    outcomes: Labels,
    rules: JoinSettings,
) -> Ints:
    negative = rules.absent == "negative"
    horizon = micros(rules.horizon) if rules.horizon else _UNBOUNDED
    deadline = times + horizon
    if rules.outcome_times == "reported":
        deadline = times + (micros(rules.maturity) if negative and rules.maturity else _UNBOUNDED)
    id_end = line.id_start(keys) + line.stride
    next_score = np.minimum(id_end, np.append(keys[1:], _NEVER))
    own_label = np.where(_is_corrected(line, keys, own, outcome_keys, outcomes), NO_LABEL, own.outcome)

    def first(outcome: int, before: Ints) -> Ints:
        """The time of the first such label, from each prediction on and below a key."""
        time = np.where(own_label == outcome, own.time, _NEVER)
        if len(such := np.flatnonzero(outcomes.outcome == outcome)):
            found = outcome_keys[such].searchsorted(keys)
            inside = np.flatnonzero(np.append(outcome_keys[such], _NEVER)[found] < before)
            time[inside] = np.minimum(time[inside], outcomes.time[such[found[inside]]])
        return time

    # With `negative`, a label reaches past later scores to every one in the horizon before it.
    own_event = first(EVENT, next_score)
    event = first(EVENT, id_end) if negative else own_event
    censored = first(CENSORED, id_end if negative else next_score)
    events = np.flatnonzero(outcomes.outcome == EVENT)
    after_event = _follows_event(
        line, keys, deadline, horizon, outcome_keys[events], outcomes.time[events], rules
    )
    verdicts = {
        "after_event": after_event | ((own_label == EVENT) & (own.until < times)),
        "censored": (censored <= np.minimum(deadline, event)),
        "event": event <= deadline,
        "just_past_horizon": own_event <= deadline + max(horizon, 2 * DAY),
        "long_past_horizon": own_event < _NEVER,
        "non_event": first(NON_EVENT, next_score) < _NEVER,
    }
    silent = (
        FATE["assumed_non_event"]
        if negative
        else np.where(censored < _NEVER, FATE["censored"], FATE["unlabelled"])
    )
    return np.select(list(verdicts.values()), [FATE[name] for name in verdicts], silent)


def _is_corrected(line: _Timeline, keys: Ints, own: Labels, outcome_keys: Ints, outcomes: Labels) -> Bools:
    """Whether an outcome of the same id and time arrived after the label in the prediction's row."""
    if not len(outcome_keys) or (own.outcome == NO_LABEL).all():
        return np.zeros(len(keys), bool)
    found = outcome_keys.searchsorted(line.moved(keys, own.until)).clip(max=len(outcome_keys) - 1)
    other = outcomes.take(found)
    corrected: Bools = (other.id == own.id) & (other.until == own.until) & (other.seq > own.seq)
    return corrected


def _follows_event(
    line: _Timeline,
    keys: Ints,
    deadline: Ints,
    horizon: int,
    event_keys: Ints,
    event_times: Ints,
    rules: JoinSettings,
) -> Bools:
    """Whether a score was issued when its event had already happened."""
    if rules.recurrent or not len(keys) or not len(event_keys):
        return np.zeros(len(keys), bool)
    if rules.recurrent is None:
        # An event that an earlier score foresaw is that score's, and the id has started anew.
        before = keys.searchsorted(event_keys, side="right") - 1
        foreseen = (
            (before >= 0) & (keys[before] >= line.id_start(event_keys)) & (event_times <= deadline[before])
        )
        event_keys = event_keys[~foreseen]
    last_event = np.append(-1, event_keys)[event_keys.searchsorted(keys)]
    follows: Bools = last_event >= line.id_start(keys)
    if rules.recurrent is None:
        follows[follows] = line.time_of(keys[follows]) - line.time_of(last_event[follows]) <= horizon
    return follows
