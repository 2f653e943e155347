"""DiscriminationLost: the AUC rule on a version's settled ticks, turned into incidents."""

from dataclasses import dataclass, field
from datetime import timedelta

from monitor.assessment.base import Alert
from monitor.periods import from_micros
from monitor.stats.sequential.auc_rule import AucRule, Loss
from monitor.summaries.tally import TickTallies

DISCRIMINATION = "DiscriminationLost"


@dataclass
class DiscriminationState:
    """The rule and its incidents. It is part of the calibration alerts' state, to share their checkpoints."""

    rule: AucRule = field(default_factory=AucRule)
    alerts: list[Alert] = field(default_factory=list)

    def advance(self, ticks: TickTallies, min_count: int, label_wait: timedelta) -> None:
        """Move over the next ticks that the coverage gate admits."""
        for change in self.rule.update(ticks, min_count):
            if isinstance(change, Loss):
                self.alerts.append(_alert(change, label_wait))
            else:
                self.alerts[-1] = self.alerts[-1].model_copy(update={"resolved_at": from_micros(change.at)})


def _alert(loss: Loss, label_wait: timedelta) -> Alert:
    fired_at = from_micros(loss.at)
    if loss.first_auc is None:
        summary = f"The scores rank no better than chance: AUC is {loss.auc:.2f}."
    else:
        summary = (
            f"The scores rank far worse than at first: AUC is {loss.auc:.2f}, and was {loss.first_auc:.2f}."
        )
    return Alert.of(
        DISCRIMINATION,
        fired_at=fired_at,
        known_at=fired_at + label_wait,
        since=from_micros(loss.onset),
        summary=summary,
    )
