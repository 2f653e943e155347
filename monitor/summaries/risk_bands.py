"""The three bands of predicted risk that are measured and watched apart."""

from typing import NamedTuple


class RiskBand(NamedTuple):
    """The scores in [low, high)."""

    name: str
    """Its name in the assessment's `risk_bands`."""
    segment: str
    """Its name in an alert. A real segment's name always holds "=", so the two cannot clash."""
    low: float
    high: float


RISK_BANDS = (
    RiskBand("low", "risk below 0.1", 0.0, 0.1),
    RiskBand("intermediate", "risk 0.1 to 0.3", 0.1, 0.3),
    RiskBand("high", "risk above 0.3", 0.3, 1.0),
)
