"""The tables of features that the settings give as references."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from monitor.config import ModelSettings, Settings
from monitor.sources.tables.read import read_reference
from monitor.summaries.reservoir import Reservoir


class ReferenceFile(NamedTuple):
    """A sample of a table's rows, and a digest that tells it from any other."""

    rows: Reservoir
    digest: str


def read_reference_files(settings: Settings) -> dict[Path | None, ReferenceFile]:
    """Every reference file, by its path. They are read at the start, so that a wrong path is told at once."""
    groups: list[ModelSettings] = [settings, *settings.models.values()]
    paths = {group.reference for group in groups}
    paths |= {own.reference for group in groups for own in group.versions.values()}
    samples = {path: read_reference(path, settings) for path in paths if path}
    return {
        path: ReferenceFile(rows, hashlib.sha256(rows.identity.encode(errors="replace")).hexdigest())
        for path, rows in samples.items()
    }
