"""Whether a tick's labels are complete enough to be evidence.

Labels seldom go missing at random, so a calibrated model with a leaky outcome feed would page. For each kind
of loss, the gate adds up the excess: the cases lost beyond the allowed share. Unlike a trailing average, that
sum reacts within a few cases, and the noise of a tiny tick does not move it far. See
docs/methods/alert-rules.md.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import numpy as np

from monitor.assessment.base import Note, Result
from monitor.assessment.history.view import History
from monitor.config import ModelSettings
from monitor.ledger.records import SettledTicks
from monitor.periods import from_micros, is_among
from monitor.stats.sequential.page_rule import Vector
from monitor.summaries.fates import ALL, Fates
from monitor.util.arrays import Bools, Floats, Ints

COVERAGE_SETTINGS = ("horizon", "recurrent", "min_coverage", "max_censored")
"""The settings that an analysis must declare in order to use a `CoverageGate`."""

_EXCLUDING_LOSS = 6  # too few lost rows to fake a page
_MAX_LOSS = 20  # too many for chance; and no more is held against a feed that has been mended
_LOSS_HALF_LIFE = 2000  # in the rows that count toward it, so that a `min_coverage` of 1 can recover
_RECENT_HALF_LIFE = 300
_LOSS_KINDS = ("reported_times", "low_coverage", "censored", "silent_feed", "lost_events")
_MOST_CENSORED_UNDATED = 0.1


class Coverage(Result):
    """How complete a version's labels are. A share is None until a prediction counts toward it."""

    recent: float | None
    """The share of recent settled predictions that have a label, leaving out repeats and censored ones."""
    censored_share: float | None
    """The share of recent settled predictions that are censored."""
    gives_evidence: bool
    """Whether the newest settled tick counted toward calibration alerts."""
    ticks_without_evidence: int
    blind_since: datetime | None
    """When a loss of labels that is beyond chance, and still lasts, was established."""
    in_doubt_until: datetime | None = None
    """The end of the newest settled tick from which the feed has lost events."""
    reason: str | None
    """Why ticks give no evidence now, and the setting that helps."""
    fates: dict[str, int]
    """What became of all settled predictions."""


@dataclass
class CoverageGate:
    """Follows the fates of one version or segment, and excludes the ticks that lack too many labels.

    It has seen the ticks from `first` to `through`, in microseconds. `excess_losses` and `excluded_ticks`
    have an item for each kind of loss. `totals` counts each fate, and `recent` does so with old ticks fading.
    """

    first: int
    segment: str = ALL
    through: int = 0
    ticks: int = 0
    excess_losses: list[float] = field(default_factory=lambda: [0.0] * len(_LOSS_KINDS))
    excluded_ticks: list[int] = field(default_factory=lambda: [0] * len(_LOSS_KINDS))
    ticks_without_evidence: int = 0
    blind_since: int | None = None
    in_doubt_until: int | None = None
    has_ages: bool = True
    recent: Vector = field(default_factory=lambda: np.zeros(len(Fates._fields)))
    totals: Vector = field(default_factory=lambda: np.zeros(len(Fates._fields)))

    @property
    def is_open(self) -> bool:
        """Whether the latest tick gave evidence."""
        return max(self.excess_losses) < _EXCLUDING_LOSS

    def update(self, ticks: SettledTicks, history: History) -> Bools:
        """Move over the next ticks, and say which of them give evidence."""
        counts = np.array(ticks.fates, np.float64)
        excess_losses = np.empty((len(_LOSS_KINDS), len(ticks.start)))
        # A tick without events goes by the last one that had some.
        latest = np.maximum.accumulate(np.arange(1, len(ticks.start) + 1) * (ticks.fates.event > 0))
        have_ages = np.append(self.has_ages, 2 * ticks.dated >= ticks.fates.event)[latest]
        for kind, (lost, among, allowed) in enumerate(_losses(ticks, have_ages, history.settings)):
            excess_losses[kind] = _excess_loss(self.excess_losses[kind], lost - allowed * among, among)
        excess_losses[-2] = _MAX_LOSS * (
            is_among(ticks.start, history.hit_by_outage) & (ticks.fates.assumed_non_event > 0)
        )
        # A loss of events has an alert of its own, so it only closes the gate.
        in_doubt = is_among(ticks.start, history.in_doubt(self.segment))
        excess_losses[-1] = _EXCLUDING_LOSS * is_among(ticks.start, history.unusable(self.segment))
        self.in_doubt_until = int(ticks.end[in_doubt][-1]) if in_doubt.any() else self.in_doubt_until
        self.has_ages = bool(have_ages[-1])
        worst, is_excluded = excess_losses.max(axis=0), excess_losses >= _EXCLUDING_LOSS
        for end, excess_loss in zip(ticks.end.tolist(), worst.tolist(), strict=True):
            if excess_loss < 1:
                self.blind_since = None
            elif excess_loss >= _MAX_LOSS and self.blind_since is None:
                self.blind_since = end

        rows = (counts.sum(axis=0) - ticks.fates.repeat) / ticks.scores_per_case
        fading = 0.5 ** ((rows.sum() - np.append(0, rows).cumsum()) / _RECENT_HALF_LIFE)
        self.recent = self.recent * fading[0] + counts @ fading[1:]
        self.totals = self.totals + counts.sum(axis=1)
        self.excess_losses, self.through = excess_losses[:, -1].tolist(), int(ticks.end[-1])
        self.excluded_ticks = (is_excluded.sum(axis=1) + self.excluded_ticks).tolist()
        self.ticks += len(worst)
        self.ticks_without_evidence += int(is_excluded.any(axis=0).sum())
        return np.asarray(worst < _EXCLUDING_LOSS)

    def coverage(self, settings: ModelSettings) -> Coverage:
        """The gate's state, as the assessment shows it."""
        covered, censored = _shares(self.recent, settings)
        is_blind = not self.is_open or self.blind_since is not None
        return Coverage(
            recent=covered,
            censored_share=censored,
            gives_evidence=self.is_open,
            ticks_without_evidence=self.ticks_without_evidence,
            blind_since=None if self.blind_since is None else from_micros(self.blind_since),
            in_doubt_until=None if self.in_doubt_until is None else from_micros(self.in_doubt_until),
            reason=_cause(self.excess_losses, self.recent, settings).text if is_blind else None,
            fates=dict(zip(Fates._fields, map(int, self.totals), strict=True)),
        )

    def notes(self, settings: ModelSettings) -> list[Note]:
        """A note if calibration alerts are paused, or if over a tenth of the ticks gave no evidence."""
        if not self.is_open:
            cause, lead = _cause(self.excess_losses, self.recent, settings), "Calibration alerts are paused."
        elif self.ticks_without_evidence > self.ticks / 10:
            cause = _cause(self.excluded_ticks, self.totals, settings)
            share = f"{self.ticks_without_evidence:,} of {self.ticks:,}"
            lead = f"{share} ticks gave no evidence for calibration alerts."
        else:
            return []
        return [Note(code=cause.code, text=f"{lead} {cause.text}")]


def _missing(fates: Fates, settings: ModelSettings) -> Ints:
    """Where an event cannot recur, leaving out the scores that follow it loses nothing."""
    return fates.unlabelled if settings.recurrent is False else fates.unlabelled + fates.after_event


def _losses(
    ticks: SettledTicks, have_ages: Bools, settings: ModelSettings
) -> list[tuple[Floats, Floats, float]]:
    """For the first three of `_LOSS_KINDS`: the cases lost, among how many, and the share allowed."""
    fates = Fates(*np.array(ticks.fates) / ticks.scores_per_case)
    missing = _missing(fates, settings).astype(np.float64)
    uncensored = fates.labelled + missing
    # At a steady hazard, events just past the horizon outnumber the others as the two windows' lengths do.
    odds = 9 * max(1, timedelta(days=2) / (settings.horizon or timedelta.max))
    late = ticks.fates.just_past_horizon.astype(np.float64)  # one for each event, however often it was scored
    censored, allowed = fates.censored.astype(np.float64), settings.max_censored
    if allowed is None:  # censoring biases the figures only where its age is unknown
        censored, allowed = (
            (censored - ticks.followed / ticks.scores_per_case) * ~have_ages,
            _MOST_CENSORED_UNDATED,
        )
    return [
        (late - odds * fates.event, late, 0),
        (missing, uncensored, 1 - settings.min_coverage),
        (censored, uncensored + fates.censored, allowed),
    ]


def _excess_loss(excess_loss: float, excess: Floats, rows: Floats) -> Floats | list[float]:
    """The running excess after each tick. It fades with `rows`, and stays between 0 and `_MAX_LOSS`."""
    if excess_loss == 0 and (excess <= 0).all():
        return np.zeros(len(excess))
    excess_losses = []
    for more, fading in zip(excess.tolist(), (0.5 ** (rows / _LOSS_HALF_LIFE)).tolist(), strict=True):
        excess_loss = min(max(excess_loss * fading + more, 0), _MAX_LOSS)
        excess_losses.append(excess_loss)
    return excess_losses


def _shares(counts: Floats, settings: ModelSettings) -> tuple[float | None, float | None]:
    """The label coverage and the censored share, rounded so that batching leaves no trace."""
    fates = Fates(*counts)
    uncensored = fates.labelled + _missing(fates, settings)
    cases = uncensored + fates.censored
    return (
        round(float(fates.labelled / uncensored), 6) if uncensored else None,
        round(float(fates.censored / cases), 6) if cases else None,
    )


def _cause(weights: list[float] | list[int], counts: Floats, settings: ModelSettings) -> Note:
    code, fates = _LOSS_KINDS[int(np.argmax(weights))], Fates(*counts)
    covered, censored = _shares(counts, settings)
    if code == "low_coverage" and 4 * weights[-1] >= max(weights):
        code = "lost_events"  # the labels are missing for a known reason
    if code == "reported_times":
        text = (
            "Nearly all events are dated just past the horizon, so they do not count as events. If the feed "
            'stamps outcomes when it reports them, set `outcome_times = "reported"`.'
        )
    elif code == "silent_feed":
        text = (
            "For a long stretch of their horizon no outcome joined a prediction, so lost events read as "
            "non-events. Check the feed and its ids, and send its backlog. If nothing was lost, send "
            "heartbeats dated in that stretch, or raise `grace`."
        )
    elif code == "lost_events":
        text = (
            "The feed lost some of their events. Send those, or if the drop is real, say so with "
            "`cdi-monitor note --outcomes-complete`."
        )
    elif code == "censored" and settings.max_censored is None:
        text = (
            f"{censored or 0:.0%} of predictions are censored at an unknown age, which biases the figures. "
            "Date each outcome by when it happened, or send `excluded` for a case that can have none."
        )
    elif code == "censored":
        text = (
            f"{censored or 0:.0%} of predictions are censored, and `max_censored` is "
            f"{settings.max_censored:g}. Raise it only if censoring does not depend on the outcome."
        )
    else:
        advice = (
            "Most of the rest were scored after their event. If it can recur, set `recurrent = true`."
            if _missing(fates, settings) > 2 * fates.unlabelled
            else 'If only events are reported, set `absent = "negative"`.'
        )
        text = (
            f"Label coverage is {covered or 0:.1%}, and `min_coverage` is {settings.min_coverage:g}. "
            f"{advice} Lower `min_coverage` only if labels go missing at random."
        )
    return Note(code=code, text=text)
