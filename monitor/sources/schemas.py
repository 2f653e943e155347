"""The event format, for producers: `Prediction.model_json_schema()` gives its JSON Schema.

These describe the plain form of an event. The readers accept all of it, and further spellings too. What a
schema cannot check, since it depends on the settings or the clock, is said in the descriptions.
"""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema, JsonValue, StrictInt
from pydantic_core import core_schema

from monitor.config.input import InputSettings
from monitor.events import DEFAULT_MODEL
from monitor.sources.parsing.json_columns import MAX_DEPTH
from monitor.sources.parsing.segments import CONTROL, MAX_NAME, MAX_SEGMENTS
from monitor.sources.validation import MAX_ID, MAX_WEIGHT, MIN_WEIGHT, NOT_A_NAME, NOT_AN_ID


def _unless(pattern: str, advice: str) -> GetPydanticSchema:
    """Refuse what matches `pattern`, in the model and in its JSON Schema alike."""

    def check(value: Any) -> Any:
        if re.search(pattern, str(value)):
            raise ValueError(advice)
        return value

    return GetPydanticSchema(
        lambda source, inner: core_schema.no_info_after_validator_function(check, inner(source)),
        lambda schema, inner: inner(schema) | {"not": {"type": "string", "pattern": pattern}},
    )


# `re.escape` would escape more than JSON Schema's dialect allows.
_BLANK = r"^\s*(" + "|".join(InputSettings().missing).replace("\\", r"\\") + r")?\s*$"
_Short = Annotated[str, Field(max_length=MAX_NAME)]

Name = Annotated[_Short, _unless(NOT_A_NAME, "must be printable, and no JSON")]
Id = (
    Annotated[
        str,
        Field(max_length=MAX_ID),
        _unless(f"{NOT_AN_ID}|{_BLANK}", "must be printable, and no blank, JSON or rounded number"),
    ]
    | StrictInt
)
Label = Literal[0, 1, "censored", "competing", "excluded"]
Time = Annotated[datetime | date, _unless("^(0|1[0-8])", "must be from 1900 on")]
SegmentName = Annotated[_Short, _unless(f"{CONTROL}|=|^$", "must be printable, not empty and without =")]
SegmentValue = Annotated[_Short, _unless(CONTROL, "must be printable")] | float | bool | None


class _Event(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True, hide_input_in_errors=True)

    time: Time
    """When it happened: from 1900 on, and at most a day ahead."""


class Prediction(_Event):
    """A model's score for one case."""

    id: Id
    """What outcomes are keyed by."""
    probability: float = Field(ge=0, le=1)
    model: Name = DEFAULT_MODEL
    version: Name = ""
    weight: float = Field(1, ge=MIN_WEIGHT, le=MAX_WEIGHT)
    """How many predictions this one stands for: at most the model's `max_weight`, which is 1 unless set."""
    features: dict[str, JsonValue] = Field(
        default_factory=dict, description=f"The event, with these, may be nested {MAX_DEPTH} deep."
    )
    segments: dict[SegmentName, SegmentValue] = Field(default_factory=dict, max_length=MAX_SEGMENTS)
    outcome: Label | None = None
    """The prediction's own label."""
    outcome_time: Time | None = None


class Outcome(_Event):
    """What became of a case."""

    id: Id
    outcome: Label
    model: Name | None = None
    """Without it, the outcome applies to every model that has the id."""
    outcome_type: Name | None = None


class Heartbeat(_Event):
    """Says that a model's outcome feed has got as far as `time`."""

    model: Annotated[_Short, _unless(f"{NOT_A_NAME}|{_BLANK}", "must be printable, and no blank or JSON")]
    id: None = None
    outcome: None = None
