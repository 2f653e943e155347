"""The drift results that are archived, since sampled rows are deleted in time.

Their JSON is stored data that later releases read, so no field may be renamed.
"""

import base64
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from monitor.assessment.base import Result
from monitor.assessment.drift.result import Drift, MissingFeature, Rolling
from monitor.ledger.records import SamplePeriod
from monitor.stats.drift.embedding import Embedding

ResultT = TypeVar("ResultT")

Periods = tuple[SamplePeriod, ...]
"""Consecutive sample periods, such as those of a stratum or of a rolling window."""


@dataclass(frozen=True, slots=True)
class WindowTest:
    """The rolling window as it stood at the end of a period. No threshold is part of it."""

    mmd2: float
    null_sd: float
    leading: list[str]
    """The leading drifted features, in words."""


class StoredEmbedding(Result):
    """An `Embedding`, in the form in which it is archived."""

    features: str
    """A digest of the features that it describes."""
    mean: str
    """Half-precision numbers, in base 64."""
    noise: float
    noise_sd: float


def unpack_embedding(stored: StoredEmbedding) -> Embedding:
    """The embedding that was archived, to half precision."""
    mean = np.frombuffer(base64.b64decode(stored.mean), "<f2").astype(float)
    return Embedding(mean, stored.noise, stored.noise_sd)


class WatchedFeatures(Result):
    """The folded names of the watched features. The ledger reads them, so that scrubbing spares them."""

    names: list[str]


class ArchivedResult(Result, Generic[ResultT]):
    """A result, with digests of what it was computed from, which tell whether it still holds."""

    basis: str
    """The digest of the reference and the settings."""
    stamp: str
    """The digest of the sampled rows' revisions, and of the features that were read from them."""
    result: ResultT | None
    """None for too few rows."""


ArchivedDrift = ArchivedResult[Drift]

ArchivedTest = ArchivedResult[WindowTest]

ArchivedRolling = ArchivedResult[Rolling]

ArchivedMissing = ArchivedResult[list[MissingFeature]]

ArchivedNames = ArchivedResult[list[str]]

ArchivedEmbedding = ArchivedResult[StoredEmbedding]
