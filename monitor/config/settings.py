"""All settings together, and how they are loaded."""

import contextlib
import difflib
import functools
import os
import tomllib
import zoneinfo
from collections.abc import Mapping
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, SecretStr, ValidationError, field_validator

from monitor.config.alerts import AlertSettings
from monitor.config.analysis import AnalysisSettings
from monitor.config.base import Duration, Group
from monitor.config.drift import DriftSettings
from monitor.config.input import InputSettings
from monitor.config.joining import JoinSettings
from monitor.config.kafka import KafkaSettings
from monitor.config.spark import SparkSettings
from monitor.errors import UsageError

Stratum = Literal["hour", "day", "week", "month", "quarter", "year"]
GroupT = TypeVar("GroupT", bound=Group)


class VersionSettings(Group):
    developed: date | None = None
    """When this version was fitted."""
    reference: Path | None = None
    """A table of the features that this version was developed on."""


class ModelSettings(DriftSettings, AlertSettings, AnalysisSettings, JoinSettings):
    """What can be set for all models at the top of the file, or for one under `[models.NAME]`."""

    stratum: Stratum = "quarter"
    """The calendar period that gives one point of the decay curve."""
    developed: date | None = None
    """When the model was fitted: the zero of its decay clock. Its first prediction if not set."""
    pool_versions: bool = False
    """Assess all versions as one, for a model that is retrained often."""
    versions: dict[str, VersionSettings] = Field(default_factory=dict)
    """Settings of single versions, by name."""


class Limits(Group):
    models: int = Field(1000, ge=1)
    """Models. Events of further ones are rejected."""
    versions: int = Field(1000, ge=1)
    """Versions of one model. Predictions of further ones are rejected."""
    segments: int = Field(100, ge=1)
    """Segments of one model. Rows of further ones count in the totals only."""
    store_memory_mb: int = Field(384, ge=64)
    """Memory for the store's cache and joins. What does not fit goes to disk."""


class Settings(ModelSettings):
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
    """Statistics of a stratum, segment, bin or category with fewer rows are withheld."""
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
        """The HTTP token, from either setting."""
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
        """The settings that hold for one model."""
        return self._by_model.get(model) or self._by_model[None]

    @functools.cached_property
    def _by_model(self) -> dict[str | None, ModelSettings]:
        shared = ModelSettings.model_construct(
            **{key: getattr(self, key) for key in ModelSettings.model_fields}
        )
        return {None: shared} | {name: overlay(shared, own) for name, own in self.models.items()}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copy = super().model_copy(update=update, deep=deep)
        copy.__dict__.pop("_by_model", None)
        return copy


def overlay(base: GroupT, changes: GroupT) -> GroupT:
    """`base`, with whatever the user set in `changes`."""
    return base.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})


def load_settings(
    file: Path | None = None,
    flags: Mapping[str, Any] | None = None,
    environment: Mapping[str, str] = os.environ,
) -> Settings:
    """Merge the three sources. Keys of `flags` are dotted, such as `kafka.brokers`."""
    values = _read_toml(file) if file else {}
    places: dict[tuple[str, ...], str] = {(): str(file or "the settings")}
    given = [
        (tuple(name.removeprefix("CDI_").lower().split("__")), parse_value(value), f"the variable {name}")
        for name, value in environment.items()
        if _is_setting(name)
    ]
    given += [(tuple(key.split(".")), value, "the options") for key, value in (flags or {}).items()]
    for path, value, place in given:
        table = values
        for key in path[:-1]:
            table = table.setdefault(key, {})
            if not isinstance(table, dict):
                raise UsageError(f"{key} must be a table of settings, to take {path[-1]} from {place}")
        table[path[-1]] = _merged(table.get(path[-1]), value)
        places[path] = place
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise UsageError("\n".join(_describe(dict(fault), places) for fault in error.errors())) from None


def _merged(old: object, new: object) -> object:
    """Tables merge key by key, into a copy: the caller's own must not change."""
    if not isinstance(new, dict):
        return new
    old = old if isinstance(old, dict) else {}
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


def _is_setting(variable: str) -> bool:
    # Kubernetes sets CDI_MONITOR_PORT and the like for a service of that name.
    return (
        variable.startswith("CDI_") and variable != "CDI_CONFIG" and not variable.startswith("CDI_MONITOR_")
    )


def parse_value(text: str) -> object:
    """A value from a flag or a variable: a TOML list or table if it is one, and text otherwise."""
    with contextlib.suppress(tomllib.TOMLDecodeError):
        if text.startswith(("[", "{")):
            return tomllib.loads(f"value = {text}")["value"]
    return text


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"cannot read the settings in {file}: {error}") from None


def _describe(fault: dict[str, Any], places: Mapping[tuple[str, ...], str]) -> str:
    path = tuple(map(str, fault["loc"]))
    place = next(places[path[:depth]] for depth in range(len(path), -1, -1) if path[:depth] in places)
    problem = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        groups: list[type[Group]] = [Settings, *Group.__subclasses__()]
        known = {key for group in groups for key in group.model_fields}
        guesses = difflib.get_close_matches(path[-1], known - {path[-1]}, n=1, cutoff=0.75)
        problem = "unknown setting" + "".join(f"; did you mean {guess}?" for guess in guesses)
    return f"{'.'.join(path)} in {place}: {problem}"
