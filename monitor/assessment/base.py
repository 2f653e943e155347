"""What every part of the assessment shares."""

from datetime import datetime
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict

from monitor.alert_catalog import Severity, alert_catalog

Interval = tuple[float, float]

_T = TypeVar("_T")
_INTERNAL = "internal"
Internal = Annotated[_T, _INTERNAL]
"""Marks a field of `Findings` that serves other analyses, and is not shown."""


class Result(BaseModel):
    """Immutable and ready for JSON. What is unknown is None, never NaN or a stand-in number."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Note(Result):
    """Something that the user should know, with the setting that helps."""

    code: str
    text: str


class Alert(Result):
    """One incident."""

    name: str
    severity: Severity
    segment: str | None = None
    fired_at: datetime
    known_at: datetime | None = None
    """When its evidence was complete. It is later than `fired_at` where that is a time of predictions.

    It is None only in what a release before 0.4 logged.
    """
    resolved_at: datetime | None = None
    since: datetime | None = None
    """When the fault seems to have begun."""
    summary: str
    """What is wrong, in words, as it stood when the alert fired."""

    @property
    def known(self) -> datetime:
        """`known_at`, or `fired_at` where there is none."""
        return self.known_at or self.fired_at

    @classmethod
    def of(cls, name: str, **fields: Any) -> "Alert":
        """An incident of a kind in the catalogue, which gives its severity."""
        defaults = {"severity": alert_catalog()[name].severity, "known_at": fields["fired_at"]}
        return cls(name=name, **defaults | fields)


class Findings(Result):
    """What an analysis adds to a version's assessment: alerts, notes, and each field of its subclass."""

    alerts: Internal[tuple[Alert, ...]] = ()
    """Every incident that follows from the events, resolved or not."""
    notes: Internal[tuple[Note, ...]] = ()

    def published(self) -> dict[str, Any]:
        """The fields that the assessment shows under their own names."""
        fields = type(self).model_fields.items()
        return {name: getattr(self, name) for name, field in fields if _INTERNAL not in field.metadata}
