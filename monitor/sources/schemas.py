"""The event format, for producers: `Prediction.model_json_schema()` gives its JSON Schema.

These describe the plain form of an event. The readers accept all of it, and further spellings too.
"""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, StrictInt

from monitor.events import DEFAULT_MODEL
from monitor.sources.segments import MAX_NAME, MAX_SEGMENTS
from monitor.sources.validate import MAX_ID

_PRINTABLE = r"^[^\x00-\x1f\x7f]*$"
Name = Annotated[str, Field(max_length=MAX_NAME, pattern=_PRINTABLE)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=_PRINTABLE)] | StrictInt
Label = Literal[0, 1, "censored"]


class _Event(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True, hide_input_in_errors=True)

    time: datetime | date
    """When it happened: from 1900 on, and at most a day ahead."""


class Prediction(_Event):
    id: Id
    """What outcomes are keyed by."""
    probability: float = Field(ge=0, le=1)
    model: Name = DEFAULT_MODEL
    version: Name = ""
    weight: float = Field(1, gt=0)
    """How many predictions this one stands for."""
    features: dict[str, JsonValue] = Field(default_factory=dict)
    segments: dict[Name, Name | float | bool | None] = Field(default_factory=dict, max_length=MAX_SEGMENTS)
    outcome: Label | None = None
    """The prediction's own label."""
    outcome_time: datetime | date | None = None


class Outcome(_Event):
    id: Id
    outcome: Label
    model: Name | None = None
    """Without it, the outcome applies to every model that has the id."""
    outcome_type: Name | None = None


class Heartbeat(_Event):
    """Says that a model's outcome feed has got as far as `time`."""

    model: Name = Field(min_length=1)
    id: None = None
    outcome: None = None
