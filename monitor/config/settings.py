"""The settings of a version, of a model and of the whole monitor."""

import functools
import zoneinfo
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, SecretStr, field_validator

from monitor.config.alerts import AlertSettings
from monitor.config.analysis import AnalysisSettings
from monitor.config.base import Duration, Group, overlay
from monitor.config.drift import DriftSettings
from monitor.config.input import InputSettings
from monitor.config.joining import JoinSettings
from monitor.config.kafka import KafkaSettings
from monitor.config.spark import SparkSettings
from monitor.errors import UsageError

StratumUnit = Literal["hour", "day", "week", "month", "quarter", "year"]


class VersionSettings(Group):
    """What can be set for one version, under `[models.NAME.versions.VERSION]`."""

    developed: date | None = None
    """When this version was fitted."""
    reference: Path | None = None
    """A table of the features that this version was developed on."""


class ModelSettings(DriftSettings, AlertSettings, AnalysisSettings, JoinSettings):
    """What can be set for all models at the top of the file, or for one under `[models.NAME]`."""

    stratum: StratumUnit = "quarter"
    """The calendar period that gives one point of the decay curve."""
    developed: date | None = None
    """When the model was fitted: the zero of its decay clock. Its first prediction if not set."""
    pool_versions: bool = False
    """Assess all versions as one, for a model that is retrained often."""
    versions: dict[str, VersionSettings] = Field(default_factory=dict)
    """Settings of single versions, by name."""


class Limits(Group):
    """The table `[limits]`: bounds on memory and on the number of series, whatever the events hold."""

    models: int = Field(1000, ge=1)
    """Models. Events of further ones are rejected."""
    versions: int = Field(1000, ge=1)
    """Versions of one model. Predictions of further ones are rejected."""
    segments: int = Field(100, ge=1)
    """Segments of one model that `min_count` ids share. Rows of further ones count in the totals only."""
    store_memory_mb: int = Field(384, ge=64)
    """Memory for the store's cache and joins. What does not fit goes to disk."""


class Settings(ModelSettings):
    """All of the monitor's settings. Those that it inherits are the defaults for every model."""

    models: dict[str, ModelSettings] = Field(default_factory=dict)
    """Settings of single models, by name. They override those for all models."""
    timezone: str = "UTC"
    """The zone of the calendar, and of times that have no offset."""
    state: Path = Path("cdi-state")
    """The folder that holds the daemon's store."""
    listen: str = Field("127.0.0.1:9464", pattern=r"^.+:\d{1,5}$")
    """`HOST:PORT` for HTTP. Any address but loopback needs a token."""
    token: SecretStr | None = Field(None, min_length=16)
    """The secret that HTTP requests must carry, of 16 characters or more."""
    token_file: Path | None = None
    """A file that holds the token."""
    public_url: str | None = Field(None, pattern=r"^https?://")
    """The address at which people reach the daemon, for links in notifications."""
    retention: Duration = timedelta(days=30)
    """How long rows are kept after they settle, so that late data can restate them."""
    settle_pause: Duration = timedelta(minutes=5)
    """How long a mature tick with labels missing waits for a backlog. Never longer than a tick."""
    assess_every: Duration = Field(timedelta(seconds=1), gt=timedelta(0))
    """The pause between two assessments."""
    sample: float = Field(1, gt=0, le=1)
    """The share of ids to keep, chosen by hash, on both streams alike."""
    min_count: int = Field(11, ge=1)
    """Statistics of fewer rows are withheld, and a segment or a category of fewer ids is not named."""
    limits: Limits = Limits()
    input: InputSettings = InputSettings()
    kafka: KafkaSettings = KafkaSettings()
    spark: SparkSettings = SparkSettings()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError("not a time zone; give a name such as Europe/Paris") from None
        return name

    def secret(self) -> str | None:
        """The HTTP token, from `token_file` or else from `token`. None if neither is set."""
        if self.token_file is None:
            return self.token.get_secret_value() if self.token else None
        try:
            token = self.token_file.read_text(encoding="utf-8-sig").strip()
        except (OSError, UnicodeDecodeError):
            raise UsageError(f"token_file: cannot read {self.token_file} as text") from None
        if len(token) < 16:
            raise UsageError(f"token_file: {self.token_file} must hold 16 characters or more")
        return token

    def of(self, model: str) -> ModelSettings:
        """The settings of one model: those under `[models.NAME]`, over those for all models."""
        return self._by_model.get(model) or self._by_model[None]

    @functools.cached_property
    def _by_model(self) -> dict[str | None, ModelSettings]:
        shared = ModelSettings.model_construct(
            **{key: getattr(self, key) for key in ModelSettings.model_fields}
        )
        return {None: shared} | {name: overlay(shared, own) for name, own in self.models.items()}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy as pydantic does, but without the cached settings of each model, which may be outdated."""
        copy = super().model_copy(update=update, deep=deep)
        copy.__dict__.pop("_by_model", None)
        return copy
