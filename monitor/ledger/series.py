"""A series is one version of one model, under the number by which the store files it."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from monitor.config import Settings
from monitor.ledger.store.session import Session
from monitor.periods import Unit, midnight
from monitor.util.arrays import groups


class SeriesKey(NamedTuple):
    """A row of the table `series`: the number, and the version that it stands for."""

    series: int
    model: str
    version: str
    tick: Unit
    """Its rows and tallies are filed by it, so it can be shortened only while all its rows are there."""

    def declared_start(self, settings: Settings) -> int | None:
        """The `developed` date that the settings give it."""
        model_settings = settings.of(self.model)
        own = model_settings.versions.get(self.version)
        date = (own and own.developed) or model_settings.developed
        return midnight(date, settings.timezone) if date else None

    def reference_file(self, settings: Settings) -> Path | None:
        """The table of features that the settings give it."""
        model_settings = settings.of(self.model)
        own = model_settings.versions.get(self.version)
        return (own and own.reference) or model_settings.reference


def read_series(session: Session) -> list[SeriesKey]:
    """Every series in the store, in order of number."""
    rows = session.rows("SELECT series, model, version, tick FROM series ORDER BY series")
    return [SeriesKey(*row) for row in rows]


def by_series(table: pa.Table) -> dict[int, pa.Table]:
    """A table's rows, split by its column `series`."""
    parts = groups(table["series"].to_numpy())
    return {series: table if len(rows) == len(table) else table.take(rows) for series, rows in parts}
