"""The assessment: the one document behind the JSON, the metrics and the report."""

from datetime import datetime
from typing import Any

from pydantic import ConfigDict

from monitor.assessment.alerts.checkpoints import RuleEvidence
from monitor.assessment.base import Alert, Note, Result
from monitor.assessment.calibration.mismatch import Mismatch
from monitor.assessment.calibration.windows import CalibrationWindow, GroupCalibration
from monitor.assessment.decay.cdi import Cdi
from monitor.assessment.decay.forecast import Forecast
from monitor.assessment.drift.result import DriftSummary
from monitor.assessment.drift.strata import Stratum
from monitor.assessment.early.vintages import Early
from monitor.assessment.expected import ExpectedPerformance
from monitor.assessment.fleet import FleetFindings
from monitor.assessment.input_changes.result import InputChanges
from monitor.assessment.labels.coverage import Coverage
from monitor.assessment.operator_notes import ShownNote
from monitor.assessment.recalibration.backtest import Schedules
from monitor.assessment.recalibration.recommend import Recalibration
from monitor.assessment.verdict import Verdict
from monitor.periods import Unit


class EventClocks(Result):
    """How far a version's predictions, outcomes and settling have got, in event time."""

    first_prediction: datetime
    last_prediction: datetime
    outcome: datetime | None
    """The newest outcome that names the model or joins one of its predictions."""
    settled_through: datetime | None


class ReportingDelay(Result):
    """How long after their own time the model's events arrive, as measured on the live feed."""

    median_seconds: float
    nearly_all_seconds: float
    """The delay within which 97% of them arrive."""


class _Standing(Result):
    model: str
    version: str
    verdict: Verdict
    developed: datetime
    retired_at: datetime | None
    stopped_at: datetime | None = None
    """When it was plainly out of use: retired, or silent while other versions scored."""
    stratum: Unit
    tick: Unit
    tolerance: float
    clocks: EventClocks
    reporting_delay: ReportingDelay | None = None
    pending: int
    """Predictions in ticks that have not settled."""
    strays: int
    """Predictions left out because they precede a gap of over a year."""
    failure: str | None = None
    """The kind of error that stopped its latest assessment. The findings below are then older."""


class VersionFindings(Result):
    """What the analyses find. A field that is not declared here still reaches the JSON."""

    model_config = ConfigDict(extra="allow")

    before_developed: int = 0
    """Settled predictions that are older than `developed`, strays among them, and so in no stratum."""
    strata: tuple[Stratum, ...] = ()
    online: CalibrationWindow | None = None
    """The latest stratum-length of settled ticks."""
    baseline: CalibrationWindow | None = None
    segments: tuple[GroupCalibration, ...] = ()
    risk_bands: tuple[GroupCalibration, ...] = ()
    early: Early | None = None
    """What the events so far say of the pending predictions."""
    mismatch: Mismatch | None = None
    """Set while the labels seem not to belong to the scores. No map is given then."""
    expected: ExpectedPerformance | None = None
    cdi: Cdi | None = None
    forecast: Forecast | None = None
    drift: DriftSummary | None = None
    input_changes: InputChanges | None = None
    recalibration: Recalibration | None = None
    schedules: Schedules | None = None
    coverage: Coverage | None = None
    evidence: tuple[RuleEvidence, ...] = ()
    alerts: tuple[Alert, ...] = ()
    """Every incident that follows from the events, resolved or not, and the feed's that fire now."""
    notes: tuple[Note, ...] = ()
    operator_notes: tuple[ShownNote, ...] = ()
    """What operators have noted about this version or its whole model, in order of time."""


class ModelAssessment(VersionFindings, _Standing):
    """One version of one model: its state, its verdict, and all that was found."""

    model_config = ConfigDict(extra="allow")

    @property
    def firing(self) -> list[Alert]:
        """The alerts that have not resolved."""
        return [alert for alert in self.alerts if alert.resolved_at is None]


class EventCount(Result):
    """How many arrivals of a kind had one fate. Only a rejection has a `reason`."""

    kind: str
    fate: str
    reason: str
    total: int


class Events(Result):
    """Arrivals since the store was made. An event that is sent twice arrives twice."""

    accepted: int
    rejected: int
    counts: tuple[EventCount, ...]
    unjoined: int = 0
    """Distinct outcomes that have joined no prediction so far."""
    recent_unjoined_share: float | None = None
    """Their share of the outcomes that are dated in the newest seven days."""


class PartitionLag(Result):
    """How many records of a Kafka partition have yet to be read."""

    topic: str
    partition: int
    records: int


class Kafka(Result):
    """How far the topics have been read. `waiting_for` names what holds the reading up, if anything."""

    waiting_for: str | None
    lag: tuple[PartitionLag, ...]
    read_through: datetime | None
    """All that the broker held at this wall time is stored."""


class LoggedAlert(Alert):
    """An incident from the alert log, with the version that it was about."""

    model: str | None
    """None, like `version`, for an alert about the whole pipeline."""
    version: str | None


class Assessment(Result):
    """All that the monitor has found, at one moment. docs/reference/assessment.md describes its JSON."""

    program: str
    """The release of cdi-monitor that made it."""
    assessed_at: datetime | None
    """None in a replay, whose result depends on its input alone."""
    simulated: bool
    events: Events
    models: tuple[ModelAssessment, ...]
    fleet: FleetFindings | None
    kafka: Kafka | None
    alerts: tuple[Alert, ...]
    """What fires now about the whole pipeline."""
    past_alerts: tuple[LoggedAlert, ...]
    """The latest incidents that only the log still holds: those of feeds, and any that late data withdrew."""
    settings: dict[str, Any]
    """The settings that bear on the findings."""

    def by_urgency(self) -> list[ModelAssessment]:
        """The most urgent first, and among equals the furthest past its tolerance."""

        def rank(model: ModelAssessment) -> tuple[int, float]:
            return -model.verdict.urgency, -((model.online and model.online.ece) or 0) / model.tolerance

        return sorted(self.models, key=rank)
