"""SuddenInputChange incidents, from the changes of single inputs. See docs/methods/drift.md."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from monitor.assessment.base import Alert
from monitor.assessment.input_changes.result import ChangedInput
from monitor.periods import DAY, from_micros
from monitor.stats.input_changes.rule import Change
from monitor.util.text import first_few

_NAMED = 3


class InputChange(NamedTuple):
    """A change of a feature, or of the score if that is None."""

    feature: str | None
    change: Change

    def shown(self) -> ChangedInput:
        """As the assessment gives it."""
        return ChangedInput(feature=self.feature, kind=self.change.kind, since=from_micros(self.change.since))


def incidents(changes: Iterable[InputChange], now: int, retired_at: int | None) -> list[Alert]:
    """Every incident by the event time `now`, resolved or not.

    One fault often shows in several inputs, and not in all at once. So a change that begins within a day of
    an open incident joins it. A later one is a new fault, and its incident takes the place of the open one.
    """
    firsts: list[list[InputChange]] = []
    ends: list[int] = []
    for each in sorted(changes, key=lambda each: (each.change.found, each.feature or "")):
        change = each.change
        is_open = bool(ends) and change.found < ends[-1]
        if is_open and change.since <= firsts[-1][0].change.found + DAY:
            ends[-1] = max(ends[-1], change.end)
            if change.found == firsts[-1][0].change.found:
                firsts[-1].append(each)
        else:
            firsts.append([each])
            ends.append(max([change.end, *ends[-1:]]))
            if is_open:
                ends[-2] = change.found
    if retired_at is not None:
        ends, now = [min(end, retired_at) for end in ends], max(now, retired_at)
    return [_alert(first, end if end <= now else None) for first, end in zip(firsts, ends, strict=True)]


def _alert(first: Sequence[InputChange], end: int | None) -> Alert:
    found = first[0].change.found
    return Alert.of(
        "SuddenInputChange",
        fired_at=from_micros(found),
        since=from_micros(min(each.change.since for each in first)),
        resolved_at=None if end is None else from_micros(max(end, found)),
        summary=f"A sudden change of input: {first_few([each.shown().words for each in first], _NAMED)}.",
    )
