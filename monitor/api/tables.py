"""The assessment of a table, in one call."""

import html
import os
import time
import warnings
from pathlib import Path
from typing import Any

import pyarrow as pa

from monitor.assessment import result
from monitor.config import load_settings
from monitor.events import merge_rejections
from monitor.replay import replay
from monitor.sources.tables.read import Table, read_tables

_TIME = pa.timestamp("us", "UTC")
_STRATA = pa.schema(
    {"model": pa.string(), "version": pa.string(), "start": _TIME, "end": _TIME}
    | {"closed": pa.bool_(), "in_fit": pa.bool_(), "t": pa.float64(), "n": pa.int64(), "events": pa.int64()}
    | dict.fromkeys(
        ("ece", "ece_lower", "ece_upper", "noise_floor", "brier", "auc", "oe_ratio"), pa.float64()
    )
    | dict.fromkeys(("citl", "slope", "slope_intercept", "mmd2", "mmd_p_value"), pa.float64())
)


class Assessment(result.Assessment):
    """What `replay --json` prints and `/v1/assessment` serves. A notebook shows it as the report."""

    def strata_table(self) -> pa.Table:
        """A row for each stratum of each version. `to_pandas()` and `polars.from_arrow` convert it."""
        rows = [
            dict(stratum)
            | {"model": model.model, "version": model.version}
            | dict(zip(("ece_lower", "ece_upper"), stratum.ece_interval or (), strict=False))
            | ({"mmd2": stratum.drift.mmd2, "mmd_p_value": stratum.drift.p_value} if stratum.drift else {})
            for model in self.models
            for stratum in model.strata
        ]
        return pa.Table.from_pylist(rows, _STRATA)

    def to_html(self) -> str:
        """The report, as one page that opens offline."""
        from monitor.outputs.report import whole_report

        return whole_report(self)

    def _repr_html_(self) -> str:
        # In a frame of its own, the report's styles stay out of the notebook.
        frame = 'title="Calibration report" sandbox style="width:100%;height:45rem;border:0"'
        # A bare anchor would be taken as one of the notebook's own page.
        report = self.to_html().replace('<a href="#', '<a href="about:srcdoc#')
        return f'<iframe {frame} srcdoc="{html.escape(report)}"></iframe>'

    def __repr__(self) -> str:
        verdicts = (
            f"{f'{each.model} {each.version}'.strip()!r}: {each.verdict.headline}" for each in self.models
        )
        return f"<Assessment of {self.events.accepted:,} events. {'; '.join(verdicts)}>"

    __str__ = __repr__


def assess(
    predictions: Table,
    outcomes: Table | None = None,
    *,
    segments: str | list[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Assessment:
    """Assess a pandas, Polars or Arrow table, or a file, as `cdi-monitor replay` does.

    Keywords are settings, such as `horizon="30d"`, and override the TOML file `config`. Rejected rows
    give a warning, and unusable input a UsageError.
    """
    flags = settings | ({"input.segments": segments} if segments else {})
    loaded = load_settings(Path(config) if config else None, flags, environment={})
    with replay(read_tables(predictions, outcomes, loaded, time.time()), loaded) as done:
        for rejection in merge_rejections(done.rejections):
            warnings.warn(f"rejected {rejection.kind}: {rejection}", stacklevel=2)
        return Assessment.model_construct(**dict(done.assessment))
