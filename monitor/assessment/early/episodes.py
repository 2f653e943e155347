"""The early rules' findings on a whole model, resumed from a checkpoint."""

import bisect
from collections.abc import Iterator

import numpy as np

from monitor.assessment.alerts.calibration import PAGE, RULE_SETTINGS, WARNING
from monitor.assessment.alerts.checkpoints import assess_calibration_alerts
from monitor.assessment.analysis import analysis
from monitor.assessment.base import Result
from monitor.assessment.early.evidence import Answer, CurveSource, EarlyEvidence, EarlyState, Episode
from monitor.assessment.history.checkpoints import Checkpoints
from monitor.assessment.history.feed_losses import find_losses
from monitor.assessment.history.view import History
from monitor.assessment.inputs import FOLLOW_UP
from monitor.periods import to_micros
from monitor.stats.follow_up.event_curve import GROUPS, EventCurve
from monitor.stats.sequential.page_rule import Vector

_EPOCHS_AT_ONCE = 16


class ModelEpisodes(Result):
    """The episodes of all versions, and the event curve that is now in use."""

    episodes: tuple[Episode, ...] = ()
    may_page: bool = True
    source: CurveSource | None = None
    shares: Vector | None = None

    def curve(self) -> EventCurve | None:
        """The event curve, if one is known."""
        return (
            EventCurve(*self.shares.reshape(3, GROUPS, -1))
            if self.source and self.shares is not None
            else None
        )


def early_episodes(history: History) -> ModelEpisodes:
    """Those of the history's model. They are cached once, with its first version."""
    return find_episodes(history.versions()[0])


@analysis(
    "early_episodes",
    inputs=[FOLLOW_UP],
    settings=[*RULE_SETTINGS, "event_curve", "absent", "min_coverage"],
    uses=[assess_calibration_alerts],
)
def find_episodes(history: History) -> ModelEpisodes:
    """Run the rules on the model of this history."""
    model, losses = history.model, find_losses(history.model)
    if not model.has_ages:
        return ModelEpisodes()
    answers = list(_answers(history))
    outages = sorted({start for each in history.versions() for start in each.hit_by_outage.tolist()})
    evidence = EarlyEvidence(model, history.settings, losses, answers, outages)

    def revision(day: int) -> int:
        known = [(each.known, min(each.over or day, day)) for each in answers if each.known <= day]
        spoiled = outages[: bisect.bisect_left(outages, model.time(day) - model.maturity)]
        return model.revision(day, losses.before(day), known, spoiled, model.spacing(0, 1).tolist())

    key = find_episodes.settings_key(history), model.basis
    checkpoints = Checkpoints(history.cache, "early_rules", key, EarlyState, revision, strides=(4,))
    ends = evidence.epoch_starts(min(model.settled, model.reported))[1:]
    state = checkpoints.catch_up(0, ends, evidence.advance, _EPOCHS_AT_ONCE)
    evidence.advance(state, int(ends.max(initial=0)), min(model.followed, model.spent))
    curve, source = evidence.curve(state)
    return ModelEpisodes(
        episodes=tuple(state.episodes),
        may_page=not model.are_events_withdrawn,
        source=source,
        shares=np.ravel(curve),
    )


def _answers(history: History) -> Iterator[Answer]:
    """The alerts on settled labels of every version that has a successor."""
    number = history.model.number
    for each in history.versions()[:-1]:
        for alert in assess_calibration_alerts(each).alerts:
            if alert.name in (PAGE, WARNING):
                over = number(to_micros(alert.resolved_at)) if alert.resolved_at else None
                yield Answer(number(to_micros(alert.known)), over)
        each.release()
