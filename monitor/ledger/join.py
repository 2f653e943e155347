"""The rules by which outcomes label predictions, as sorted as-of searches.

docs/reference/joining.md states them.
"""

from typing import NamedTuple

import numpy as np

from monitor.arrays import Bools, Ints
from monitor.config.joining import JoinSettings
from monitor.events import CENSORED, EVENT, NON_EVENT
from monitor.ledger.labels import NO_LABEL, Labels, ownership
from monitor.ledger.repeats import pairs_of
from monitor.ledger.timeline import NEVER, Timeline, latest
from monitor.periods import DAY, micros
from monitor.summaries.fates import Fates

FATE = {name: code for code, name in enumerate(Fates._fields)}

_UNBOUNDED = 2**60


class Joined(NamedTuple):
    """The distinct predictions of one version."""

    rows: Ints
    fate: Ints
    pairs: Ints
    """What each adds to a tally's `pairs`."""


def join(times: Ints, in_rows: Labels, outcomes: Labels, rules: JoinSettings) -> Joined:
    """Give each prediction its fate.

    `times` and `in_rows` describe the predictions. Where two rows share an identity, the later wins,
    though a row without a label does not erase one.
    """
    line = Timeline(np.concatenate([in_rows.id, outcomes.id]), np.concatenate([times, outcomes.until]))
    keys, outcome_keys = np.split(line.keys, [len(times)])
    rows = labelling = latest(keys, in_rows.seq)
    if len(rows) < len(keys):
        labelling = latest(keys, in_rows.seq + NEVER * (in_rows.outcome != NO_LABEL))
    distinct = latest(outcome_keys, outcomes.seq)
    keys, outcome_keys, outcomes = keys[rows], outcome_keys[distinct], outcomes.take(distinct)

    own_times, after_own_event, is_shared = ownership(
        line, keys, in_rows.take(labelling), outcome_keys, outcomes, rules
    )
    pairs = pairs_of(line, keys, rules)
    counted = slice(None) if pairs.all() else pairs > 0
    scores = _Scores(line, keys[counted], outcome_keys[is_shared], outcomes.take(is_shared), rules)
    fate = np.full(len(rows), FATE["repeat"])
    fate[counted] = scores.fates(own_times[:, counted], after_own_event[counted])
    return Joined(rows, fate, pairs)


class _Scores:
    """The scores that count, and the outcomes that they share, each in order of their keys."""

    def __init__(
        self, line: Timeline, keys: Ints, outcome_keys: Ints, outcomes: Labels, rules: JoinSettings
    ) -> None:
        self._line, self._keys, self._times, self._rules = line, keys, line.time_of(keys), rules
        self._outcome_keys, self._outcomes = outcome_keys, outcomes
        self._horizon = reach = micros(rules.horizon) if rules.horizon else _UNBOUNDED
        if rules.outcome_times == "reported":
            reach = micros(rules.maturity) if rules.absent == "negative" and rules.maturity else _UNBOUNDED
        self._deadline = self._times + reach
        self._id_end = line.id_end(keys)
        self._next_key = np.minimum(self._id_end, np.append(keys[1:], NEVER))
        self._next_time = np.where(self._next_key < self._id_end, np.roll(self._times, -1), NEVER)

    def fates(self, own_times: Ints, after_own_event: Bools) -> Ints:
        """The code of each score's fate."""
        reach = self._reach()
        # "Next" labels are a score's own, or come before the id's next score.
        next_event, event = self._earliest(EVENT, own_times, [self._next_key, reach])
        next_censored, censored = self._earliest(CENSORED, own_times, [self._next_key, reach])
        (next_zero,) = self._earliest(NON_EVENT, own_times, [self._next_key])
        # Only the last score before an event is said to have missed it, so that each event counts once.
        missed = np.where(next_event < self._next_time, next_event, NEVER)
        verdicts = [
            ("after_event", after_own_event | self._follows_event()),
            ("censored", censored <= np.minimum(self._deadline, event)),
            ("event", event <= self._deadline),
            ("just_past_horizon", missed <= self._deadline + max(self._horizon, 2 * DAY)),
            ("long_past_horizon", missed < NEVER),
            ("non_event", np.minimum(next_zero, next_event) < NEVER),
        ]
        if self._rules.absent == "unknown":
            verdicts += [("censored", next_censored < NEVER), ("non_event", self._stay_has_outcome())]
        silent = FATE["unlabelled" if self._rules.absent == "unknown" else "assumed_non_event"]
        return np.select([holds for _, holds in verdicts], [FATE[name] for name, _ in verdicts], silent)

    def _earliest(self, outcome: int, own_times: Ints, bounds: list[Ints]) -> list[Ints]:
        """The time of each score's first such label: its own, or a shared one below each bound on keys."""
        found, outcomes = [own_times[outcome]] * len(bounds), self._outcomes
        # A bare date is keyed by the end of its day, so only among its own kind is the first the earliest.
        for kind in (outcomes.time == outcomes.until, outcomes.time != outcomes.until):
            if len(such := np.flatnonzero(kind & (outcomes.outcome == outcome))):
                keys, times = np.append(self._outcome_keys[such], NEVER), np.append(outcomes.time[such], 0)
                first = keys.searchsorted(self._keys)
                found = [
                    np.where(keys[first] < bound, np.minimum(time, times[first]), time)
                    for time, bound in zip(found, bounds, strict=True)
                ]
        return found

    def _reach(self) -> Ints:
        """The key below which a shared outcome can lie in each score's horizon."""
        if self._rules.horizon is None and self._rules.absent == "unknown":
            return np.asarray(self._next_key)
        if self._rules.outcome_times != "reported":
            return self._id_end
        # A report does not say when its event came. It is placed at the id's last score before the report.
        beyond = self._keys.searchsorted(self._line.moved(self._keys, self._times + self._horizon))
        return np.asarray(np.minimum(self._id_end, np.append(self._keys, NEVER)[beyond]))

    def _stay_has_outcome(self) -> Bools:
        """Whether an outcome follows in each score's stay: scores that are at most a horizon apart."""
        last = np.flatnonzero(self._next_time - self._times > (self._horizon if self._rules.horizon else 0))
        if len(last) == len(self._keys):
            return np.zeros(len(last), bool)
        stay_end = np.repeat(self._next_key[last], np.diff(last, prepend=-1))
        following = np.append(self._outcome_keys, NEVER)[self._outcome_keys.searchsorted(self._keys)]
        return np.asarray(following < stay_end)

    def _follows_event(self) -> Bools:
        """Whether each score was issued when its event had already happened."""
        line, keys, recurrent = self._line, self._keys, self._rules.recurrent
        events = self._outcomes.outcome == EVENT
        if recurrent or not len(keys) or not events.any():
            return np.zeros(len(keys), bool)
        event_keys = self._outcome_keys[events]
        if recurrent is None:
            # An event that an earlier score foresaw is that score's, and the id has started anew.
            before = keys.searchsorted(event_keys, side="right") - 1
            is_same_id = (before >= 0) & (keys[before] >= line.id_start(event_keys))
            event_keys = event_keys[~(is_same_id & (self._outcomes.time[events] <= self._deadline[before]))]
        last_event = np.append(-1, event_keys)[event_keys.searchsorted(keys)]
        follows: Bools = last_event >= line.id_start(keys)
        if recurrent is None:
            follows[follows] = self._times[follows] - line.time_of(last_event[follows]) <= self._horizon
        return follows
