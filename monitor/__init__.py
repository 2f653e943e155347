"""Watch deployed risk models for calibration decay. docs/reference/api.md describes these names."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.api.arrays import DecayFit, calibration, ece, fit_decay
    from monitor.api.online import ECE, PageRule
    from monitor.api.tables import Assessment, assess
    from monitor.errors import UsageError
    from monitor.stats.drift.mmd import mmd_test
    from monitor.stats.recalibration.map import RecalibrationMap

__all__ = [
    "ECE",
    "Assessment",
    "DecayFit",
    "PageRule",
    "RecalibrationMap",
    "UsageError",
    "assess",
    "calibration",
    "ece",
    "fit_decay",
    "mmd_test",
]

# A name is imported on first use, so that applying a map loads neither DuckDB nor river.
_HOMES = {
    "api.arrays": ("DecayFit", "calibration", "ece", "fit_decay"),
    "api.online": ("ECE", "PageRule"),
    "api.tables": ("Assessment", "assess"),
    "errors": ("UsageError",),
    "stats.drift.mmd": ("mmd_test",),
    "stats.recalibration.map": ("RecalibrationMap",),
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"monitor.{home}"), name)
        raise AttributeError(f"module 'monitor' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
