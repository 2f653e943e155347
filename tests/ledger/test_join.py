"""The vectorised join against the rules written out row by row."""

from collections import namedtuple
from datetime import timedelta

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.joining import JoinSettings
from monitor.events import CENSORED, EVENT, NON_EVENT
from monitor.ledger.join import NO_LABEL, Labels, join, last_counted
from monitor.periods import DAY
from monitor.summaries.fates import Fates

Label = namedtuple("Label", "seq id time until outcome")
Score = namedtuple("Score", "time own")
HALF = DAY // 2


def slow_join(scores, outcomes, rules):
    horizon = rules.horizon / timedelta(microseconds=1)
    reach = horizon
    if rules.outcome_times == "reported":
        reach = horizon * 1.25 if rules.absent == "negative" else 1e18
    labels = {(label.id, label.until): label for label in outcomes}
    own = {}
    for time, label in scores:
        if label.outcome != NO_LABEL or (label.id, time) not in own:
            own[label.id, time] = label

    fates, counted = {}, {}
    for key, time in sorted(own):
        earlier = counted.setdefault(key, [])
        if rules.repeats == "first" and earlier and time < earlier[-1] + horizon:
            fates[key, time] = "repeat"
        else:
            earlier.append(time)

    for key, times in counted.items():
        of_id = [label for label in labels.values() if label.id == key]
        for time in times:
            later = [label for label in of_id if label.until >= time]
            mine = [label for label in later if time == max(t for t in times if t <= label.until)]
            reaching = list(later if rules.absent == "negative" else mine)
            label, correction = own[key, time], labels.get((key, own[key, time].until))
            if label.outcome != NO_LABEL and not (correction and correction.seq > label.seq):
                mine, reaching = [*mine, label], [*reaching, label]

            def first(outcome, among):
                return min((each.time for each in among if each.outcome == outcome), default=np.inf)

            past = [each for each in of_id if each.outcome == EVENT and each.until < time]
            if rules.recurrent is None:
                past = [
                    each
                    for each in past
                    if each.until >= time - horizon
                    and not any(t <= each.until and each.time <= t + reach for t in times)
                ]
            event, censored = first(EVENT, reaching), first(CENSORED, reaching)
            if (past and not rules.recurrent) or any(e.outcome == EVENT and e.until < time for e in mine):
                fate = "after_event"
            elif censored <= min(time + reach, event):
                fate = "censored"
            elif event <= time + reach:
                fate = "event"
            elif first(EVENT, mine) <= time + reach + max(horizon, 2 * DAY):
                fate = "just_past_horizon"
            elif first(EVENT, mine) < np.inf:
                fate = "long_past_horizon"
            elif first(NON_EVENT, mine) < np.inf:
                fate = "non_event"
            elif rules.absent == "negative":
                fate = "assumed_non_event"
            else:
                fate = "censored" if censored < np.inf else "unlabelled"
            fates[key, time] = fate
    return fates


def as_columns(labels):
    columns = np.array(labels, np.int64).reshape(-1, 5).T
    return Labels(columns[0], columns[1].astype(np.uint64), *columns[2:])


@st.composite
def streams(draw):
    scores, outcomes = [], []
    for seq in range(draw(st.integers(1, 24))):
        key, when = draw(st.integers(0, 2)), draw(st.integers(0, 24)) * HALF
        is_bare_date = when % DAY == 0 and draw(st.booleans())
        label = Label(seq, key, when, when + (DAY - 1) * is_bare_date, draw(st.sampled_from([0, 1, 1, 2])))
        if scores and draw(st.booleans()):
            outcomes.append(label)
        else:
            own = label if draw(st.integers(0, 3)) == 0 else Label(seq, key, NO_LABEL, NO_LABEL, NO_LABEL)
            scores.append(Score(draw(st.integers(0, 20)) * HALF, own))
    return scores, outcomes


RULES = st.builds(
    JoinSettings,
    horizon=st.sampled_from(["1d", "2d", "4d"]),
    absent=st.sampled_from(["unknown", "negative"]),
    repeats=st.sampled_from(["first", "all"]),
    recurrent=st.sampled_from([None, None, True, False]),
    outcome_times=st.sampled_from(["happened", "happened", "reported"]),
)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(streams(), RULES)
def test_join_follows_the_rules(stream, rules):
    scores, outcomes = stream
    times, own = np.array([score.time for score in scores]), as_columns([score.own for score in scores])
    rows, fate = join(times, own, as_columns(outcomes), rules)
    found = {(own.id[row], times[row]): Fates._fields[code] for row, code in zip(rows, fate, strict=True)}
    assert found == slow_join(scores, outcomes, rules)
    latest = {(score.own.id, score.time): row for row, score in enumerate(scores)}
    assert sorted(rows) == sorted(latest.values())


def test_the_last_counted_score_is_the_last_of_the_chain():
    ids, days = np.array([1, 1, 1, 1, 2], np.uint64), np.array([0, 20, 35, 50, 7])
    assert list(days[last_counted(ids, days * DAY, JoinSettings(horizon="30d"))]) == [35, 7]
    assert list(days[last_counted(ids, days * DAY, JoinSettings(horizon="30d", repeats="all"))]) == [50, 7]
