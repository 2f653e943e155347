"""Alerts that say the monitor cannot see one version, so that its silence would mislead.

docs/methods/alert-rules.md gives the rules.
"""

from datetime import timedelta

import numpy as np

from monitor.assessment.alerts.status import PipelineStatus
from monitor.assessment.analysis import analysis
from monitor.assessment.base import Alert, Result
from monitor.assessment.history.view import History
from monitor.assessment.inputs import SETTLED_TICKS
from monitor.assessment.labels.coverage import Coverage
from monitor.periods import DAY, HOUR, SECOND, WEEKLY_BATCH_ALLOWANCE, from_micros, to_micros
from monitor.summaries.fates import ALL

_MIN_MISSED_OUTCOMES = 12  # chance leaves so many out about once in 160,000 times


class _PauseHistory(Result):
    """How a feed pauses, by the wall clock in microseconds.

    It is archived, so its fields keep their names.
    """

    watched_from: int
    usual: int = 0
    """The longest pause that came to an end. It fades while none comes near it."""
    usual_at: int = 0
    pause_from: int | None = None
    pause: int = 0
    """The start and the length of a pause that is longer than usual, as last seen."""
    is_firing: bool = False


class _OutcomeRate(Result):
    outcomes_per_row: float


class _FeedSilence:
    """How long one of a model's two feeds has been silent, and how long it usually may be."""

    def __init__(
        self, history: History, name: str, seen_s: float | None, now_s: float, started_s: float
    ) -> None:
        self._history, self._name, self._now_us = history, f"rhythm/{name}", round(now_s * SECOND)
        self._pauses = history.archive.get(self._name, _PauseHistory) or history.archive.put(
            self._name, _PauseHistory(watched_from=self._now_us)
        )
        self.seen_us = self._pauses.watched_from if seen_s is None else round(seen_s * SECOND)
        self.silence_us = self._now_us - self.seen_us
        self._uptime_us = self._now_us - round(started_s * SECOND)
        self._learn()

    @property
    def max_silence_us(self) -> int:
        """Twice the usual pause. Until a whole week has been seen, the feed may be a weekly batch."""
        pauses = self._pauses
        if self.seen_us - pauses.watched_from < WEEKLY_BATCH_ALLOWANCE:
            return WEEKLY_BATCH_ALLOWANCE
        return max(2 * pauses.usual, HOUR)

    @property
    def is_firing(self) -> bool:
        return self._pauses.is_firing

    def confirm(self, status: PipelineStatus, max_silence_us: int) -> bool:
        """Whether an overdue feed's alert fires.

        After a restart, or behind a backlog, what is missing may only be unread, so a new alert waits.
        """
        read_through = (status.feed.read_through or 0) * SECOND if status.feed else self._now_us
        is_read = read_through > self.seen_us + min(max_silence_us, self.silence_us / 2)
        is_warm = self._uptime_us >= min(to_micros(self._history.settings.settle_pause), max_silence_us)
        if is_read and is_warm and not self.is_firing:
            self._update_pauses(is_firing=True, pause_from=self.seen_us, pause=self.silence_us)
        return self.is_firing

    def _learn(self) -> None:
        pauses = self._pauses
        if pauses.pause_from not in (None, self.seen_us):
            if pauses.pause > WEEKLY_BATCH_ALLOWANCE:  # an outage, so its pauses are learned anew
                self._update_pauses(watched_from=self._now_us)
            else:
                self._update_pauses(usual=max(pauses.usual, pauses.pause), usual_at=self._now_us)
            self._update_pauses(is_firing=False, pause_from=None, pause=0)
        # Only a growth by a tenth is written down, so that a steady feed writes nothing.
        elif min(self.silence_us, self._uptime_us) > max(0.8 * pauses.usual, 1.1 * pauses.pause, HOUR / 4):
            self._update_pauses(pause_from=self.seen_us, pause=self.silence_us)
        elif pauses.usual and not pauses.pause and self._now_us - pauses.usual_at > WEEKLY_BATCH_ALLOWANCE:
            self._update_pauses(usual=pauses.usual * 3 // 4, usual_at=self._now_us)

    def _update_pauses(self, **fields: int | None) -> None:
        self._pauses = self._history.archive.put(self._name, self._pauses.model_copy(update=fields))


def assess_feeds(history: History, status: PipelineStatus, coverage: Coverage) -> list[Alert]:
    """The alerts about a version's predictions and outcomes that fire now. A retired version has none."""
    if history.version.retired_at is not None:
        return []
    found = (
        _outcomes_stalled(history, status),
        _outcomes_missing(coverage),
        _predictions_stopped(history, status),
    )
    return [alert for alert in found if alert]


def _outcomes_missing(coverage: Coverage) -> Alert | None:
    if coverage.blind_since is None:
        return None
    summary = f"Too few labels can be used, so calibration alerts are paused. {coverage.reason}"
    return Alert.of("OutcomesMissing", fired_at=coverage.blind_since, summary=summary)


def _predictions_stopped(history: History, status: PipelineStatus) -> Alert | None:
    if status.now is None:
        return None
    version, chosen = history.version, history.settings.prediction_silence
    feed = _FeedSilence(history, "predictions", version.predictions_seen_s, status.now, status.started_s or 0)
    max_silence_us = to_micros(chosen) if chosen else feed.max_silence_us
    is_overdue = feed.silence_us > max_silence_us and (chosen or feed.silence_us > 2 * _longest_gap(history))
    if not is_overdue or not feed.confirm(status, max_silence_us):
        return None
    return Alert.of(
        "PredictionsStopped",
        fired_at=from_micros(status.now * SECOND),
        since=from_micros(feed.seen_us),
        summary=f"No prediction has arrived since {from_micros(feed.seen_us):%F %R} UTC. Check the feed; "
        "retire the version if it is out of use, or set `prediction_silence` if such pauses are normal.",
    )


def _outcomes_stalled(history: History, status: PipelineStatus) -> Alert | None:
    version, settings = history.version, history.settings
    if settings.horizon is None or settings.maturity is None:
        return None if status.now is None or settings.labels_final else _no_horizon(status.now)
    maturity, chosen = to_micros(settings.maturity), settings.outcome_silence
    grace = maturity - to_micros(settings.horizon)
    # No outcome is due before the first predictions mature, unless the feed ran for an earlier version.
    clock = version.outcome_clock or version.first
    due_from = clock if clock < version.first else max(clock, version.first + maturity)
    lag = version.prediction_clock - due_from

    def is_overdue(wait: int, max_silence_us: int) -> bool:
        if wait <= max_silence_us:
            return False
        if chosen:
            return True
        return wait > 2 * _longest_gap(history) and _missed_outcomes(history, grace) >= _MIN_MISSED_OUTCOMES

    # The outcome clock may trail by the maturity when all is well: some feeds date a label at its prediction.
    trailing = min(lag, version.prediction_clock - clock - maturity)
    if status.now is None:
        if not is_overdue(trailing, to_micros(chosen) if chosen else WEEKLY_BATCH_ALLOWANCE):
            return None
        return _stalled(history, version.prediction_clock)

    feed = _FeedSilence(history, "outcomes", version.outcomes_seen_s, status.now, status.started_s or 0)
    max_silence_us = to_micros(chosen) if chosen else max(feed.max_silence_us, grace)
    # Event time can outrun the wall clock. That is a stall only once a backfill has had time to end.
    rest = min(feed.silence_us, (status.now - version.predictions_seen_s) * SECOND)
    has_rested = feed.is_firing or rest > to_micros(history.settings.settle_pause)
    max_trailing_us = max_silence_us if chosen else max(max_silence_us, WEEKLY_BATCH_ALLOWANCE)
    is_silent = is_overdue(min(feed.silence_us, lag), max_silence_us)
    is_stalled = is_silent or (has_rested and is_overdue(trailing, max_trailing_us))
    if not is_stalled or not feed.confirm(status, max_silence_us):
        return None
    return _stalled(history, round(status.now * SECOND))


def _stalled(history: History, now: int) -> Alert:
    clock = history.version.outcome_clock
    news = (
        "No outcome has joined a prediction"
        if clock is None
        else f"Outcomes end at {from_micros(clock):%F %R} UTC"
    )
    return Alert.of(
        "OutcomesStalled",
        fired_at=from_micros(now),
        since=None if clock is None else from_micros(clock),
        summary=f"{news}, while predictions went on, so calibration is not being measured. Check the feed "
        "and its ids. A sparse feed can send heartbeats, or set `outcome_silence`.",
    )


def _no_horizon(now: float) -> Alert:
    summary = "This model has no `horizon`, so its outcomes never count. Set one for it, or for all models."
    return Alert.of("OutcomesStalled", fired_at=from_micros(now * SECOND), summary=summary)


def _longest_gap(history: History) -> int:
    """The longest recent stretch of event time with no predictions, such as a weekend."""
    start, end = history.ticks.start, history.ticks.end
    if len(start) < 2:
        return 16 * DAY  # one batch, and the next may be a month away
    window = max(8 * WEEKLY_BATCH_ALLOWANCE, 2 * to_micros(history.settings.maturity or timedelta()))
    first = max(0, min(int(start.searchsorted(start[-1] - window)) - 1, len(start) - 9))
    return int((start[first + 1 :] - end[first:-1]).max())


def _missed_outcomes(history: History, grace: int) -> float:
    """How many outcomes a live feed would have sent by now, at the rate of the latest settled ticks."""
    version, ticks = history.version, history.ticks

    first = ticks.end.searchsorted(version.outcome_clock or history.start, side="right")
    rows = int(ticks.rows[first : ticks.start.searchsorted(version.prediction_clock - grace)].sum())
    return rows * _outcome_rate(history).outcomes_per_row


@analysis("outcome_rate", inputs=[SETTLED_TICKS], settings=["absent"])
def _outcome_rate(history: History) -> _OutcomeRate:
    ticks = history.ticks
    start = min(ticks.start[ticks.settled][-1000:], default=history.start)
    settled = history.fates(int(start), history.settled_span.end)[ALL]
    fates = settled.fates
    sent = ((fates.event + fates.non_event + fates.censored) / settled.scores_per_case).sum()
    prior_rows = 100 if history.settings.absent == "negative" else 1
    return _OutcomeRate(outcomes_per_row=(sent + 1) / (np.sum(fates) + prior_rows))
