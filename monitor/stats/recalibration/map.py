"""The recalibration map that is handed over. It needs only numpy and pydantic, to run beside a model."""

import json
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from monitor.errors import UsageError
from monitor.util.arrays import Floats

Method = Literal["intercept", "temperature", "platt", "smooth", "isotonic", "venn_abers"]
"""From the simplest to the most flexible."""

Probability = Annotated[float, Field(ge=0, le=1)]

FORMAT = 1
_CLIP = 1e-6  # part of the format: saved maps depend on it


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class LogisticCurve(_Stored):
    """logit risk = intercept + slope · logit score, with the score kept within 1e-6 of 0 and 1."""

    kind: Literal["logistic"] = "logistic"
    intercept: float
    slope: float = Field(ge=0)

    def __call__(self, score: Floats) -> Floats:
        """The risk for each score, which is not checked."""
        score = np.clip(score, _CLIP, 1 - _CLIP)
        logit = self.intercept + self.slope * np.log(score / (1 - score))
        risk: Floats = np.exp(-np.logaddexp(0, -logit))
        return risk


class PointsCurve(_Stored):
    """Straight lines between points, and level beyond the first and the last."""

    kind: Literal["points"] = "points"
    scores: tuple[Probability, ...] = Field(min_length=1)
    risks: tuple[Probability, ...]

    @model_validator(mode="after")
    def _never_falls(self) -> Self:
        if len(self.scores) != len(self.risks):
            raise ValueError("there must be one risk for each score")
        if (np.diff(self.scores) < 1e-300).any() or (np.diff(self.risks) < 0).any():
            raise ValueError("scores must rise, and risks never fall")
        return self

    def __call__(self, score: Floats) -> Floats:
        """The risk for each score, which is not checked."""
        risk: Floats = np.clip(np.interp(score, self.scores, self.risks), 0, 1)
        return risk


MapCurve = LogisticCurve | PointsCurve


class FitWindow(_Stored):
    """The labelled predictions made in [start, end)."""

    start: datetime
    end: datetime
    n: int
    events: int


class RecalibrationMap(_Stored):
    """A non-decreasing function from one version's scores to calibrated risks.

    Its JSON is stored data: every later release must read it and give the same risks.
    """

    format: Literal[1] = 1
    model: str
    version: str
    method: Method
    window: FitWindow
    """The data that it was fitted on."""
    ece_before: float
    """ECE of the scores on the last part of the window."""
    ece_after: float
    """ECE on that part after this method was fitted on the rest of the window alone."""
    curve: MapCurve = Field(discriminator="kind")

    def apply(self, scores: ArrayLike) -> Floats:
        """The calibrated risks, in the shape of `scores`. A score outside [0, 1] raises a UsageError."""
        values = np.asarray(scores, np.float64)
        if not ((values >= 0) & (values <= 1)).all():
            raise UsageError("scores must be probabilities, from 0 to 1")
        return self.curve(values)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the map as JSON, replacing any file of that name."""
        Path(path).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a saved map. A file that is unreadable, invalid or of a newer format raises a UsageError."""
        try:
            document = json.loads(Path(path).read_bytes())
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read the map in {path}: {error}") from None
        found = document.get("format") if isinstance(document, dict) else None
        if not isinstance(found, int):
            raise UsageError(f"{path} is not a recalibration map: it has no format number")
        if found > FORMAT:
            raise UsageError(
                f"{path} has format {found}, and this release reads {FORMAT}; upgrade cdi-monitor"
            )
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            problems = "; ".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()
            )
            raise UsageError(f"{path} is not a valid recalibration map: {problems}") from None
