"""The join, written row by row from docs/reference/joining.md. It shares no code with it."""

import math
from collections import namedtuple
from datetime import timedelta

DAY, MINUTE = 86_400_000_000, 60_000_000
ZERO, EVENT, CENSORED, COMPETING, EXCLUDED = range(5)

Label = namedtuple("Label", "arrival id first last outcome")
"""It may mean any moment from `first` to `last`. Both are None if it has no time."""
Score = namedtuple("Score", "arrival id time label")


def first(outcome, labels):
    return min((label.first for label in labels if label.outcome == outcome), default=math.inf)


def fates(scores, outcomes, rules):
    """For each distinct (id, time): its fate, the time of the outcome that decided it, and how many scores
    of its id lie in the horizon before it.
    """
    found = {}
    for key in {score.id for score in scores}:
        own = [each for each in scores if each.id == key], [each for each in outcomes if each.id == key]
        found |= {(key, time): fate for time, fate in _Case(*own, rules).fates().items()}
    return found


class _Case:
    """All that was sent about one id."""

    def __init__(self, scores, outcomes, rules):
        self.rules = rules
        self.horizon = rules.horizon // timedelta(microseconds=1) if rules.horizon else math.inf
        self.times = sorted({score.time for score in scores})
        # Of two outcomes with one id and time, the newer stands.
        outcomes = list({(each.first, each.last): each for each in sorted(outcomes)}.values())
        in_row = {score.time: score.label for score in sorted(scores) if score.label}
        marked = {*in_row, *(each.first for each in outcomes)}
        self.own, self.shared = {time: [] for time in self.times}, []
        for time, label in in_row.items():
            later = [each for each in outcomes if each.arrival > label.arrival]
            if not any(each.last == label.last or each.first == label.first == time for each in later):
                self.own[time].append(label)
        for each in outcomes:
            if each.first is None:
                for time in self.times:
                    self.own[time].append(each._replace(first=time, last=time))
            elif each.first in self.times and not self.may_be_chance(each.first, marked):
                self.own[each.first].append(each)
            else:
                self.shared.append(each)
        self.counted = []
        for time in self.times:
            is_repeat = rules.horizon and self.counted and time - self.counted[-1] < self.horizon
            if rules.repeats == "all" or not is_repeat:
                self.counted.append(time)

    def may_be_chance(self, time, marked):
        if self.rules.outcome_times == "status":
            return True
        before, after = [t for t in self.times if t < time][-1:], [t for t in self.times if t > time][:1]
        on_schedule = all(t % MINUTE == 0 for t in [*before, time])
        return self.rules.outcome_times != "scored" and on_schedule and not marked & {*before, *after}

    def fates(self):
        return {
            time: (*self.fate(time), sum(0 < time - t < self.horizon for t in self.counted))
            if time in self.counted
            else ("repeat", None, None)
            for time in self.times
        }

    def deadline(self, time):
        if self.rules.outcome_times != "reported":
            return time + self.horizon
        return time + self.horizon * 1.25 if self.rules.absent == "negative" else math.inf

    def score_before(self, label):
        return max((time for time in self.counted if time <= label.last), default=None)

    def reaches(self, label, time):
        if self.rules.horizon is None and self.rules.absent == "unknown":
            return self.score_before(label) == time
        return self.rules.outcome_times != "reported" or self.score_before(label) - time < self.horizon

    def follows_event(self, time):
        if any(label.outcome == EVENT and label.last < time for label in self.own[time]):
            return True
        past = [label for label in self.shared if label.outcome == EVENT and label.last < time]
        if self.rules.recurrent is None:
            past = [label for label in past if time - label.last <= self.horizon]
            past = [
                label
                for label in past
                if not any(t <= label.last and label.first <= self.deadline(t) for t in self.counted)
            ]
        return bool(past) and not self.rules.recurrent

    def stay(self, time):
        """This score and the later ones that follow it with no gap of over a horizon."""
        stay = [time]
        for later in self.counted:
            if self.rules.horizon and 0 < later - stay[-1] <= self.horizon:
                stay.append(later)
        return stay

    def fate(self, time):
        later = [label for label in self.shared if label.last >= time]
        direct = self.own[time] + [label for label in later if self.score_before(label) == time]
        reaching = self.own[time] + [label for label in later if self.reaches(label, time)]
        event, censored, competing, excluded = (first(each, reaching) for each in range(EVENT, EXCLUDED + 1))
        missed, deadline = first(EVENT, direct), min(self.deadline(time), 2**61)
        if self.follows_event(time):
            return "after_event", None
        if excluded <= deadline:
            return "excluded", excluded
        if censored < deadline and censored <= event and censored <= competing:
            return "censored", censored
        if event <= deadline and event <= competing:
            return "event", event
        if competing <= deadline:
            return "competing", competing
        if missed < math.inf and not any(time < t <= missed for t in self.counted):
            is_near = missed <= deadline + max(self.horizon, 2 * DAY)
            return "just_past_horizon" if is_near else "long_past_horizon", missed
        if others := [label.first for label in direct if label.outcome != EXCLUDED]:
            return "non_event", min(others)
        if direct:
            return "excluded", first(EXCLUDED, direct)
        if self.rules.absent == "negative":
            return "assumed_non_event", None
        has_outcome = any(self.score_before(each) in self.stay(time) for each in later)
        return "non_event" if has_outcome else "unlabelled", None
