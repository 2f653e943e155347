"""Where the fields of an event are found, and how they are written."""

import io
import re
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator

from monitor.config.base import Group, overlay
from monitor.config.time_units import parse_time_unit


def _valid_field_path(field_path: str) -> str:
    if not re.fullmatch(r"[^\x00-\x1f]{1,1000}", field_path):
        raise ValueError(
            "give a column or a path, such as outputs[0].data[1], in up to 1,000 printable characters"
        )
    if field_path.startswith("kafka:") and not re.fullmatch(r"kafka:(key|timestamp|header:.+)", field_path):
        raise ValueError("give kafka:key, kafka:timestamp or kafka:header:NAME")
    return field_path


def _valid_time_format(text: str) -> str:
    if not parse_time_unit(text) and not re.fullmatch(r"[^\x00%]*%[^\x00]+", text):
        raise ValueError(
            'give a pattern such as "%d/%m/%Y %H:%M", a unit and an origin such as "days since 1970-01-01" '
            'or "seconds since 1960-01-01", or one of epoch_s, epoch_ms, epoch_us, epoch_ns and excel'
        )
    return text


def _split_commas(value: object) -> object:
    """Split a list that a variable or a flag gave as text with commas. Other values pass unchanged."""
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _label_from_text(value: object) -> object:
    return int(value) if value in ("0", "1") else value


_Label = Annotated[Literal[0, 1, "censored", "competing", "excluded"], BeforeValidator(_label_from_text)]


FieldPath = Annotated[str, AfterValidator(_valid_field_path)]
FieldPaths = Annotated[tuple[FieldPath, ...], BeforeValidator(_split_commas)]
TimeFormat = Annotated[str, AfterValidator(_valid_time_format)]


class InputSettings(Group):
    """The table `[input]`: where each field of an event is found, and how its values are written.

    What the manual calls a field's place is a field path in the code: a column, a path such as
    `outputs[0].data[1]`, `fixed:VALUE`, `kafka:key`, `kafka:timestamp` or `kafka:header:NAME`.
    """

    id: FieldPath = "id"
    """The place of the id that outcomes are keyed by."""
    time: FieldPath = "time"
    """The place of the event's time."""
    probability: FieldPath = "probability"
    """The place of the score."""
    model: FieldPath = "model"
    """The place of the model's name. `fixed:NAME` gives every event the same one."""
    version: FieldPath = "version"
    """The place of the model's version."""
    weight: FieldPath = "weight"
    """The place of a prediction's sampling weight. `fixed:1` frees a column of that name to be a feature."""
    outcome: FieldPath = "outcome"
    """The place of the outcome. `fixed:1` suits a feed in which every record is an event."""
    outcome_id: FieldPath | None = None
    """The place of an outcome's id, if it is not where a prediction's is."""
    outcome_time: FieldPath = "outcome_time"
    """The place of an outcome's time. If not set, an outcome with no `outcome_time` is dated by `time`."""
    outcome_type: FieldPath = "outcome_type"
    """The place of an outcome's type."""
    segments: FieldPaths = ()
    """Columns or paths whose values are assessed apart."""
    features_in: FieldPath = "features"
    """The place of the object or list that holds the features. `.` takes an event's other fields."""
    features: FieldPaths | None = None
    """The only features to store and watch, even if they look like ids, times or text. All if not set."""
    ignore: FieldPaths = ()
    """Features that are neither stored nor watched. A topic's list, or that of `load`, adds to this one."""
    categorical: FieldPaths = ()
    """Features whose numbers are codes, not amounts. A topic's list, or that of `load`, adds to this one."""

    scale: Literal["probability", "percent", "logit"] = "probability"
    """How scores are written. It is never guessed."""
    unbatched: bool = False
    """Each event is one prediction, even if its score stands in a list that looks like a batch."""
    outcome_values: dict[str, _Label] = Field(default_factory=dict)
    """Further spellings of outcomes, such as `{ died = 1, alive = 0, lost = "censored" }`."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Whether `01-09-2018` has the day first (`dmy`) or the month (`mdy`)."""
    time_format: TimeFormat | None = None
    """How times are written: a `strptime` pattern; a unit and an origin, such as `days since 1960-01-01`;
    or `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns` or `excel`."""
    outcome_time_format: TimeFormat | None = None
    """How the times of outcomes are written, if not as `time_format` says."""
    missing: Annotated[tuple[str, ...], BeforeValidator(_split_commas)] = (
        *("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"),
    )
    """Text that means no value, as a blank does."""

    outcomes_through: date | None = Field(None, ge=date(1900, 1, 1), le=date(2200, 1, 1))
    """The last day up to which the files hold every outcome, so that predictions before it can settle."""
    encoding: str = "utf-8"
    """The encoding of text files, such as `cp1252` or `utf-16`."""
    delimiter: str | None = Field(None, pattern=r"^[\t !#-~]$")
    """The character between the cells of a text table. A comma, semicolon, tab or bar if not set."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark in a table. That of its scores if not set."""
    max_event_bytes: int = Field(262_144, ge=1, le=2**24)
    """The size of one JSON or Avro event. Larger ones are rejected."""

    schema_registry: str | None = Field(None, pattern=r"^https?://[^@\s]+$")
    """The URL of a schema registry, for Avro in Confluent's framing. Needs the `avro` extra."""
    schema_registry_auth: SecretStr | None = None
    """`USER:PASSWORD` for the registry. Give it in the variable `CDI_INPUT__SCHEMA_REGISTRY_AUTH`."""

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError("not a text encoding; give a name such as cp1252 or utf-16") from None
        return name

    def under(self, changes: Self) -> Self:
        """These settings, overridden by those that were given explicitly for one topic or one load.

        The lists `ignore` and `categorical` are extended instead, since an ignored feature may be private.
        """
        added = {key: getattr(self, key) + getattr(changes, key) for key in ("ignore", "categorical")}
        return overlay(self, changes).model_copy(update=added)

    def is_set(self, field: str) -> bool:
        """Whether the setting with this name differs from its default."""
        return bool(getattr(self, field) != InputSettings.model_fields[field].default)
