"""The rules by which outcomes label predictions, as sorted as-of searches.

docs/reference/joining.md states them.
"""

import functools
from typing import NamedTuple

import numpy as np

from monitor.config.joining import JoinSettings
from monitor.events import CENSORED, COMPETING, EVENT, EXCLUDED, NON_EVENT
from monitor.ledger.join.as_of_index import NEVER, AsOfIndex, latest
from monitor.ledger.join.labels import NO_LABEL, OutcomeRows, ownership
from monitor.ledger.join.repeats import pairs_of
from monitor.periods import DAY, to_micros
from monitor.summaries.fates import Fates
from monitor.util.arrays import Bools, Ints

FATE = {name: code for code, name in enumerate(Fates._fields)}

_UNBOUNDED = 2**60


class Joined(NamedTuple):
    """The distinct predictions of one version."""

    rows: Ints
    """Where each stands among the predictions that were given."""
    fate: Ints
    """Its code in `FATE`."""
    pairs: Ints
    """What each adds to a tally's `pairs`."""
    label_time: Ints
    """The time of the outcome that decided its fate, in microseconds. `NEVER` if it was no single one."""
    is_withdrawn: Bools
    """Whether an event was sent for its horizon or grace, and no longer counts."""


def join(times: Ints, in_rows: OutcomeRows, outcomes: OutcomeRows, settings: JoinSettings) -> Joined:
    """Give each prediction its fate.

    `times` and `in_rows` describe the predictions. Where two rows share an identity, the later wins,
    though a row without a label does not erase one.
    """
    index = AsOfIndex(np.concatenate([in_rows.id, outcomes.id]), np.concatenate([times, outcomes.until]))
    keys, outcome_keys = np.split(index.keys, [len(times)])
    ever_events = np.append(keys[in_rows.outcome == EVENT], outcome_keys[outcomes.outcome == EVENT])
    rows = labelling = latest(keys, in_rows.seq)
    if len(rows) < len(keys):
        labelling = latest(keys, in_rows.seq + NEVER * (in_rows.outcome != NO_LABEL))
    distinct = latest(outcome_keys, outcomes.seq)
    keys, outcome_keys, outcomes = keys[rows], outcome_keys[distinct], outcomes.take(distinct)

    own_times, after_own_event, is_shared = ownership(
        index, keys, in_rows.take(labelling), outcome_keys, outcomes, settings
    )
    pairs = pairs_of(index, keys, settings)
    counted = slice(None) if pairs.all() else pairs > 0
    scores = _Scores(index, keys[counted], outcome_keys[is_shared], outcomes.take(is_shared), settings)
    fate, label_time = np.full(len(rows), FATE["repeat"]), np.full(len(rows), NEVER)
    fate[counted], label_time[counted] = scores.fates(own_times[:, counted], after_own_event[counted])
    events = np.append(keys[own_times[EVENT] < NEVER], outcome_keys[outcomes.outcome == EVENT])
    is_withdrawn = fate == FATE["excluded"]
    if len(events) < len(ever_events) or is_withdrawn.any():
        reach = to_micros(settings.maturity) if settings.maturity else _UNBOUNDED
        is_withdrawn |= ~index.is_followed_by(keys, events, reach)
        is_withdrawn &= index.is_followed_by(keys, ever_events, reach)
    return Joined(rows, fate, pairs, label_time, is_withdrawn)


class _Scores:
    """The scores that count, and the outcomes that they share, each in order of their keys."""

    def __init__(
        self,
        index: AsOfIndex,
        keys: Ints,
        outcome_keys: Ints,
        outcomes: OutcomeRows,
        settings: JoinSettings,
    ) -> None:
        self._index, self._keys, self._times, self._settings = index, keys, index.time_of(keys), settings
        self._outcome_keys, self._outcomes = outcome_keys, outcomes
        self._horizon = reach = to_micros(settings.horizon) if settings.horizon else _UNBOUNDED
        if settings.outcome_times == "reported":
            reach = (
                to_micros(settings.maturity)
                if settings.absent == "negative" and settings.maturity
                else _UNBOUNDED
            )
        self._deadline = self._times + reach
        self._id_end = index.id_end(keys)
        self._next_key = np.minimum(self._id_end, np.append(keys[1:], NEVER))
        self._next_time = np.where(self._next_key < self._id_end, np.roll(self._times, -1), NEVER)

    def fates(self, own_times: Ints, after_own_event: Bools) -> tuple[Ints, Ints]:
        """The code of each score's fate, and the time of the outcome that decided it."""
        bounds, deadline = [self._next_key, self._reach()], self._deadline
        # "Next" labels are a score's own, or come before the id's next score.
        next_event, event = self._earliest(EVENT, own_times, bounds)
        next_censored, censored = self._earliest(CENSORED, own_times, bounds)
        next_competing, competing = self._earliest(COMPETING, own_times, bounds)
        next_excluded, excluded = self._earliest(EXCLUDED, own_times, bounds)
        (next_zero,) = self._earliest(NON_EVENT, own_times, [self._next_key])
        # Only the last score before an event is said to have missed it, so that each event counts once.
        missed = np.where(next_event < self._next_time, next_event, NEVER)
        # Whatever comes after the horizon shows that the case got through it.
        no_event = functools.reduce(np.minimum, [next_zero, next_event, next_censored, next_competing])
        conditions: list[tuple[str, Bools, Ints | int]] = [
            ("after_event", after_own_event | self._follows_event(), NEVER),
            ("excluded", excluded <= deadline, excluded),
            ("censored", (censored < deadline) & (censored <= np.minimum(event, competing)), censored),
            ("event", event <= np.minimum(deadline, competing), event),
            ("competing", competing <= deadline, competing),
            ("just_past_horizon", missed <= deadline + max(self._horizon, 2 * DAY), missed),
            ("long_past_horizon", missed < NEVER, missed),
            ("non_event", no_event < NEVER, no_event),
            ("excluded", next_excluded < NEVER, next_excluded),
        ]
        if self._settings.absent == "unknown":
            conditions.append(("non_event", self._stay_has_outcome(), NEVER))
        without_outcome = FATE["unlabelled" if self._settings.absent == "unknown" else "assumed_non_event"]
        names, holds, times = zip(*conditions, strict=True)
        return np.select(holds, [FATE[name] for name in names], without_outcome), np.select(
            holds, times, NEVER
        )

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
        if self._settings.horizon is None and self._settings.absent == "unknown":
            return np.asarray(self._next_key)
        if self._settings.outcome_times != "reported":
            return self._id_end
        # A report does not say when its event came. It is placed at the id's last score before the report.
        beyond = self._keys.searchsorted(self._index.moved(self._keys, self._times + self._horizon))
        return np.asarray(np.minimum(self._id_end, np.append(self._keys, NEVER)[beyond]))

    def _stay_has_outcome(self) -> Bools:
        """Whether an outcome follows in each score's stay: scores that are at most a horizon apart."""
        last = np.flatnonzero(
            self._next_time - self._times > (self._horizon if self._settings.horizon else 0)
        )
        if len(last) == len(self._keys):
            return np.zeros(len(last), bool)
        stay_end = np.repeat(self._next_key[last], np.diff(last, prepend=-1))
        following = np.append(self._outcome_keys, NEVER)[self._outcome_keys.searchsorted(self._keys)]
        return np.asarray(following < stay_end)

    def _follows_event(self) -> Bools:
        """Whether each score was issued when its event had already happened."""
        index, keys, recurrent = self._index, self._keys, self._settings.recurrent
        events = self._outcomes.outcome == EVENT
        if recurrent or not len(keys) or not events.any():
            return np.zeros(len(keys), bool)
        event_keys = self._outcome_keys[events]
        if recurrent is None:
            # An event that an earlier score foresaw is that score's, and the id has started anew.
            before = keys.searchsorted(event_keys, side="right") - 1
            is_same_id = (before >= 0) & (keys[before] >= index.id_start(event_keys))
            event_keys = event_keys[~(is_same_id & (self._outcomes.time[events] <= self._deadline[before]))]
        last_event = np.append(-1, event_keys)[event_keys.searchsorted(keys)]
        follows: Bools = last_event >= index.id_start(keys)
        if recurrent is None:
            follows[follows] = self._times[follows] - index.time_of(last_event[follows]) <= self._horizon
        return follows
