"""ECE and the page rule for river, which feeds them one row at a time."""

import bisect
from typing import Any

import numpy as np
from river import base
from river.metrics.base import BinaryMetric

from monitor.api.arrays import check_bins
from monitor.errors import UsageError
from monitor.periods import DAY
from monitor.stats.calibration.ece import equal_edges
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.stats.sequential.page_rule import Evidence, Firing, Rule
from monitor.summaries.tally import Sums, TickTallies, cell_of
from monitor.util.arrays import Floats


class ECE(BinaryMetric):
    """Expected calibration error on bins of equal width. It is 0 before the first row, as river expects.

    >>> metric = ECE()
    >>> metric.update(True, 0.96)
    >>> metric.update(False, {False: 0.0, True: 1.0})
    >>> metric
    ECE: 0.48
    """

    _fmt = ".4f"

    def __init__(self, bins: int = 15, pos_val: Any = True) -> None:
        super().__init__(pos_val=pos_val)
        check_bins(bins)
        self.bins = bins
        self._inner_edges: list[float] = equal_edges(bins)[1:-1].tolist()
        self._residuals = [0.0] * bins
        self._weight = 0.0

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Add a row. `y_pred` is the probability of `pos_val`, or a dict of probabilities by class."""
        p = y_pred.get(self.pos_val, 0.0) if isinstance(y_pred, dict) else y_pred
        if not 0 <= p <= 1:
            raise UsageError("a probability must lie in [0, 1]")
        self._residuals[bisect.bisect_right(self._inner_edges, p)] += w * (float(y_true == self.pos_val) - p)
        self._weight += w

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back a row that was added, as a rolling window does."""
        self.update(y_true, y_pred, -w)

    def get(self) -> float:
        """The sum over bins of |events − predictions|, over the total weight. 0 without rows."""
        return float(sum(map(abs, self._residuals)) / self._weight) if self._weight > 1e-9 else 0.0

    @property
    def bigger_is_better(self) -> bool:
        """False, since this is an error."""
        return False

    @property
    def requires_labels(self) -> bool:
        """False, which tells river to pass probabilities and not predicted classes."""
        return False


class PageRule(base.DriftDetector):
    """Detects that a model has left its tolerances. Give `update` each residual: outcome − probability.

    Evidence is weighed every `tick` labels. Within tolerance, the chance of a false detection is at most
    `budget` for each 365 ticks. After a detection it starts afresh, as river's detectors do.

    >>> detector = PageRule()
    >>> for label in range(1, 5000):
    ...     detector.update(label % 2 - 0.2)  # half have the event, and each is given 20%
    ...     if detector.drift_detected:
    ...         break
    >>> label <= 1200, detector.onset
    (True, 0)
    """

    def __init__(
        self, tolerance: float = 0.05, oe_tolerance: float = 1.5, budget: float = 0.05, tick: int = 200
    ) -> None:
        super().__init__()
        if not (0 < tolerance < 0.5 and oe_tolerance > 1 and 0 < budget <= 1 and tick >= 1):
            raise UsageError("give 0 < tolerance < 0.5, oe_tolerance > 1, 0 < budget <= 1 and tick >= 1")
        self.tolerance, self.oe_tolerance, self.budget, self.tick = tolerance, oe_tolerance, budget, tick
        self.onset: int | None = None
        """How many labels had come when the fault that was last detected seems to have begun."""
        self._evidence = Evidence()
        self._residuals: list[float] = []
        self._ticks = 0

    def update(self, x: float) -> None:
        """Add one residual. `drift_detected` can become true only on the one that completes a tick."""
        if not -1 <= x <= 1:
            raise UsageError("a residual, outcome − probability, must lie in [-1, 1]")
        self._drift_detected = False
        self._residuals.append(x)
        if len(self._residuals) == self.tick:
            self._end_tick(np.array(self._residuals, np.float64))
            self._residuals.clear()

    def _end_tick(self, residuals: Floats) -> None:
        """Give these residuals to the rule as one tick, which it takes for a day."""
        # A residual gives both the outcome and the probability, since only an event leaves it above 0.
        y = (residuals > 0).astype(np.float64)
        p, start = (y - residuals).round(12), np.array([self._ticks * DAY])
        sums = Sums.of_rows(p, y, np.ones_like(p))
        labels = BinnedTicks.of(TickTallies(start, start + DAY, np.zeros(len(p), np.int64), cell_of(p), sums))
        self._ticks += 1
        for change in Rule(self.tolerance, self.oe_tolerance, self.budget).update(self._evidence, labels):
            if isinstance(change, Firing):
                self._drift_detected, self.onset = True, change.onset // DAY * self.tick
                self._evidence = Evidence()
