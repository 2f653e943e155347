"""The page rule on a model, its early warning, its segments and its risk bands, turned into incidents.

A part is a segment or a risk band. See docs/methods/page-rule.md and docs/methods/alert-rules.md.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial

import numpy as np

from monitor.assessment.alerts.discrimination import DiscriminationState
from monitor.assessment.base import Alert
from monitor.assessment.history.view import History
from monitor.assessment.labels.coverage import CoverageGate
from monitor.assessment.labels.lost_events import LostEventsSuspicion, check_lost_events
from monitor.periods import from_micros, is_among
from monitor.stats.follow_up.early_rule import PAGE_SHARE
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.stats.sequential.diagnosis import describe, stands_out
from monitor.stats.sequential.page_rule import Evidence, Firing, Resolution, Rule
from monitor.summaries.fates import ALL
from monitor.summaries.risk_bands import RISK_BANDS
from monitor.summaries.tally import TickTallies
from monitor.util.arrays import Ints

PAGE, WARNING, SEGMENT = "RecalibrationNeeded", "CalibrationSlipping", "SegmentMiscalibrated"

RULE_SETTINGS = ("tolerance", "oe_tolerance", "false_pages_per_year", "max_weight", "horizon")
"""The settings that an analysis must declare in order to run the page rule."""


@dataclass
class CalibrationAlertState:
    """Everything that the rules of one version remember, after some run of its ticks."""

    page: Evidence = field(default_factory=Evidence)
    warning: Evidence = field(default_factory=Evidence)
    parts: dict[str, Evidence] = field(default_factory=dict)
    gates: dict[str, CoverageGate] = field(default_factory=dict)
    suspicions: dict[str, LostEventsSuspicion] = field(default_factory=dict)
    alerts: list[Alert] = field(default_factory=list)
    discrimination: DiscriminationState = field(default_factory=DiscriminationState)

    def advance(self, history: History, start: int, end: int) -> None:
        """Move over the settled ticks that start in [start, end)."""
        admitted = {}
        for name, ticks in history.fates(start, end, segments=True).items():
            if len(ticks.start):
                gate = self.gates.setdefault(name, CoverageGate(int(ticks.start[0]), name))
                admitted[name] = ticks.start[gate.update(ticks, history)]
        rule = Rule.of(history.settings)
        for block in history.blocks(start, end, segments=True):
            covered = block[ALL].take(is_among(block[ALL].start, admitted[ALL]))
            self.discrimination.advance(covered, history.settings.min_count, label_wait(history))
            whole = BinnedTicks.of(covered)
            self._update_whole(rule, whole, history)
            for band in RISK_BANDS:
                self._update_part(rule, band.segment, whole.within(band.low, band.high), whole, history)
            for name in sorted(block.keys() - {ALL}):
                usable = admitted[name][is_among(admitted[name], whole.start)]
                self._update_part(rule, name, _binned(block[name], usable), whole, history)

    def _update_whole(self, rule: Rule, ticks: BinnedTicks, history: History) -> None:
        """The warning runs only between pages, and starts afresh after each."""
        first = None if self.page.firing else 0
        accept = partial(self._accepts_firing, PAGE, rule, history)
        for change in rule.update(self.page, ticks, share=1 - PAGE_SHARE, accept=accept):
            tick = int(ticks.end.searchsorted(change.at))
            if isinstance(change, Firing):
                self._update_warning(rule, ticks.take(slice(first, tick)), history)
                self._record(WARNING, None, [Resolution(change.at)], history)
                self.warning = Evidence()
            self._record(PAGE, None, [change], history)
            first = tick + 1
        if not self.page.firing:
            self._update_warning(rule, ticks.take(slice(first, None)), history)

    def _update_warning(self, rule: Rule, ticks: BinnedTicks, history: History) -> None:
        early = rule.early()
        accept = partial(self._accepts_firing, WARNING, early, history)
        changes = early.update(self.warning, ticks, accept=accept)
        self._record(WARNING, None, changes, history)

    def _accepts_firing(self, name: str, rule: Rule, history: History, firing: Firing) -> bool:
        """Whether a firing becomes an alert. It does not if lost events could explain it."""
        segment = name if name in self.gates else ALL
        if found := check_lost_events(self.suspicions.pop(name, None), firing, rule, history, segment):
            self.suspicions[name] = found
        return found is None

    def _update_part(
        self, rule: Rule, name: str, ticks: BinnedTicks, whole: BinnedTicks, history: History
    ) -> None:
        def is_accepted(firing: Firing) -> bool:
            """A fault of the whole model shows in every part, and is reported once."""
            is_own = not self._whole_is_firing(firing.at) or stands_out(firing.sums, firing.whole_sums)
            return is_own and self._accepts_firing(name, rule, history, firing)

        # The parts known at a tick share its budget, so the shares never sum to over 1 as segments appear.
        firsts = np.sort([gate.first for segment, gate in self.gates.items() if segment != ALL])
        share = 1 / (len(RISK_BANDS) + firsts.searchsorted(ticks.start, side="right"))
        evidence = self.parts.setdefault(name, Evidence())
        changes = rule.update(evidence, ticks, share=share, whole=whole, accept=is_accepted)
        self._record(SEGMENT, name, changes, history)

    def _whole_is_firing(self, time: int) -> bool:
        now = from_micros(time)
        return any(
            alert.name != SEGMENT
            and alert.fired_at <= now
            and (not alert.resolved_at or now < alert.resolved_at)
            for alert in self.alerts
        )

    def _record(
        self, name: str, segment: str | None, changes: Iterable[Firing | Resolution], history: History
    ) -> None:
        for change in changes:
            if isinstance(change, Firing):
                self.alerts.append(_alert(name, segment, change, history))
                continue
            for index, alert in enumerate(self.alerts):
                if (alert.name, alert.segment, alert.resolved_at) == (name, segment, None):
                    self.alerts[index] = alert.model_copy(update={"resolved_at": from_micros(change.at)})


def label_wait(history: History) -> timedelta:
    """How long after a tick's end its labels are complete."""
    return timedelta() if history.settings.labels_final else history.settings.maturity or timedelta()


def _binned(ticks: TickTallies, usable: Ints) -> BinnedTicks:
    return BinnedTicks.of(ticks.take(is_among(ticks.start, usable)))


def _alert(name: str, segment: str | None, firing: Firing, history: History) -> Alert:
    subject = f"For {segment}, the model" if segment else "The model"
    return Alert.of(
        name,
        segment=segment,
        fired_at=from_micros(firing.at),
        known_at=from_micros(firing.at) + label_wait(history),
        since=from_micros(firing.onset),
        summary=f"{subject} {describe(firing.sums, history.settings.min_count)}.",
    )
