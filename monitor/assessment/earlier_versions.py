"""EarlierVersionsMiscalibrated: the page rule on all of a model's versions as one stream.

A model that is released more often than its labels mature never gives any one version time to page.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from monitor.assessment.alerts.calibration import PAGE, label_wait
from monitor.assessment.analysis import analysis
from monitor.assessment.base import Alert, Findings
from monitor.assessment.early.episodes import find_episodes
from monitor.assessment.early.incidents import EARLY, assess_incidents
from monitor.assessment.history.checkpoints import Checkpoints
from monitor.assessment.history.view import History
from monitor.assessment.inputs import FOLLOW_UP
from monitor.assessment.labels.coverage import CoverageGate
from monitor.periods import from_micros, is_among, to_micros
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.stats.sequential.diagnosis import describe
from monitor.stats.sequential.page_rule import Evidence, Firing, Rule
from monitor.summaries.fates import ALL
from monitor.util.text import first_few

NAME = "EarlierVersionsMiscalibrated"


class _Answered(NamedTuple):
    """Ticks that had not settled when their fault was dealt with, and that must not raise it again."""

    start: int
    end: int
    only_if_firing: bool


@dataclass
class _State:
    evidence: Evidence = field(default_factory=Evidence)
    gates: dict[int, CoverageGate] = field(default_factory=dict)
    free_from: int | None = None
    alerts: list[Alert] = field(default_factory=list)


def assess_earlier_versions(history: History) -> Findings:
    """Every such incident of the model. It has none until some version has stopped scoring."""
    has_successor = len(history.model.versions) > 1 and any(
        each.stopped_at for each in history.model.versions
    )
    return _find_incidents(history.versions()[0]) if has_successor else Findings()


@analysis("earlier_versions", inputs=[FOLLOW_UP], uses=[find_episodes])
def _find_incidents(history: History) -> Findings:
    model, wait = history.model, to_micros(label_wait(history))
    versions = [each for each in history.versions() if each.version in model.versions]
    answered = sorted(span for each in versions for span in _answered(each, wait))

    def revision(time: int) -> int:
        spans = [
            (each.start, min(each.end, time), each.only_if_firing) for each in answered if each.start < time
        ]
        stops = [
            min(each.stopped_at or time + wait, time + wait) for each in model.versions if each.first < time
        ]
        doubts = [each.doubts(each.start, time) for each in versions if each.start < time]
        return model.revision(model.number(time), spans, stops, doubts)

    key = _find_incidents.settings_key(history), model.basis
    checkpoints = Checkpoints(history.cache, "pooled_rule", key, _State, revision)
    state = checkpoints.catch_up(model.time(0), model.settled_ends, partial(_advance, versions, answered))
    for span in answered:  # the rule has yet to reach the latest
        _resolve(state, span.start)
    return Findings(alerts=tuple(each for each in state.alerts if each.resolved_at != each.fired_at))


def _answered(history: History, wait: int) -> list[_Answered]:
    """A version's own page answers for its ticks. So does `retire`, once there is an alert to answer."""
    version, retired_at = history.version, history.version.retired_on_command
    spans = [] if retired_at is None else [_Answered(retired_at - wait, retired_at, only_if_firing=True)]
    for alert in assess_incidents(history).alerts:
        ended = to_micros(alert.resolved_at) if alert.resolved_at else version.last + 1
        if alert.name == PAGE or (alert.name == EARLY and retired_at and ended > version.last):
            spans.append(
                _Answered(to_micros(alert.known) - wait, min(ended, version.last + 1), only_if_firing=False)
            )
    return spans


def _advance(versions: list[History], answered: list[_Answered], state: _State, start: int, end: int) -> None:
    rule, ticks = Rule.of(versions[0].settings), _pooled_ticks(versions, state, start, end)
    first = start
    for span in (*(each for each in answered if start <= each.start < end), None):
        stop = span.start if span else end
        since = max(first, state.free_from or first)
        some = ticks.take((ticks.start >= since) & (ticks.start < stop)) if ticks else None
        for change in (
            rule.update(state.evidence, some, accept=partial(_is_about_earlier, versions)) if some else ()
        ):
            if isinstance(change, Firing):
                state.alerts.append(_alert(versions, change))
            else:
                _resolve(state, change.at)
        if span and (state.evidence.firing or not span.only_if_firing):
            _resolve(state, span.start)
            state.evidence, state.free_from = Evidence(), max(span.end, state.free_from or span.end)
        first = stop


def _pooled_ticks(versions: list[History], state: _State, start: int, end: int) -> BinnedTicks | None:
    parts = []
    for history in versions:
        if (
            history.start < end
            and history.version.last >= start
            and len((fates := history.fates(start, end)[ALL]).start)
        ):
            gate = state.gates.setdefault(history.version.series, CoverageGate(int(fates.start[0])))
            admitted = fates.start[gate.update(fates, history)]
            parts += [
                BinnedTicks.of(block[ALL].take(is_among(block[ALL].start, admitted)))
                for block in history.blocks(start, end)
            ]
            history.release()
    return BinnedTicks.pooled(parts) if parts else None


def _stopped_rows(versions: list[History], firing: Firing) -> dict[History, int]:
    """The versions that had stopped when the firing was known, with their rows among its ticks."""
    known = firing.at + to_micros(label_wait(versions[0]))
    return {each: _rows(each, firing) for each in versions if (each.version.stopped_at or known + 1) <= known}


def _rows(history: History, firing: Firing) -> int:
    return int(history.ticks.rows[slice(*history.ticks.start.searchsorted([firing.onset, firing.at]))].sum())


def _is_about_earlier(versions: list[History], firing: Firing) -> bool:
    """A version that still scores speaks for itself, if it has most of the rows or all of the time."""
    stopped = _stopped_rows(versions, firing)
    scoring = [each for each in versions if each not in stopped]
    is_spoken_for = any(each.start <= firing.onset for each in scoring)
    return (
        bool(scoring)
        and not is_spoken_for
        and sum(stopped.values()) > sum(_rows(each, firing) for each in scoring)
    )


def _alert(versions: list[History], firing: Firing) -> Alert:
    names = [
        each.version.version or "(unnamed)" for each, rows in _stopped_rows(versions, firing).items() if rows
    ]
    fault = describe(firing.sums, versions[0].settings.min_count)
    return Alert.of(
        NAME,
        fired_at=from_micros(firing.at),
        known_at=from_micros(firing.at) + label_wait(versions[0]),
        since=from_micros(firing.onset),
        summary=f"In version{'s' * (len(names) > 1)} {first_few(names, 5)}, the model {fault}. "
        "The version that scores now has too few labels of its own to show whether it does too.",
    )


def _resolve(state: _State, time: int) -> None:
    if state.alerts and (last := state.alerts[-1]).resolved_at is None and from_micros(time) >= last.fired_at:
        state.alerts[-1] = last.model_copy(update={"resolved_at": from_micros(time)})
