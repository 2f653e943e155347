"""DiscriminationLost: the AUC rule on a version's settled ticks, turned into incidents."""

from dataclasses import dataclass, field

from monitor.assessment.base import Alert
from monitor.config import Settings
from monitor.periods import from_micros
from monitor.stats.sequential.auc_rule import AucRule, Loss
from monitor.summaries.tally import TickTallies

DISCRIMINATION = "DiscriminationLost"


@dataclass
class DiscriminationState:
    """The rule and its incidents. It is part of the calibration alerts' state, to share their checkpoints."""

    rule: AucRule = field(default_factory=AucRule)
    alerts: list[Alert] = field(default_factory=list)

    def advance(self, ticks: TickTallies, settings: Settings) -> None:
        """Move over the next ticks that the coverage gate admits."""
        for change in self.rule.update(ticks, settings.min_count):
            if isinstance(change, Loss):
                self.alerts.append(_alert(change, settings))
            else:
                self.alerts[-1] = self.alerts[-1].model_copy(update={"resolved_at": from_micros(change.at)})


def _alert(loss: Loss, settings: Settings) -> Alert:
    fired_at, wait = from_micros(loss.at), None if settings.labels_final else settings.maturity
    if loss.first_auc is None:
        summary = f"The scores rank no better than chance: AUC is {loss.auc:.2f}."
    else:
        summary = (
            f"The scores rank far worse than at first: AUC is {loss.auc:.2f}, and was {loss.first_auc:.2f}."
        )
    return Alert.of(
        DISCRIMINATION,
        fired_at=fired_at,
        known_at=fired_at + wait if wait else fired_at,
        since=from_micros(loss.onset),
        summary=summary,
    )
