"""Calibration by segment and by risk band, shown so that no small group can be had by subtraction."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from monitor.assessment.calibration.measures import BasicMeasures, basic_measures
from monitor.stats.calibration.small_groups import hosts
from monitor.summaries.fates import ALL, kind_of
from monitor.summaries.tally import Sums
from monitor.util.arrays import ratio

_HOSTING = "it includes under {} cases of other groups, which could otherwise be had by subtraction"


def measure_segments(bins: Mapping[str, Sums], min_count: int) -> dict[str, BasicMeasures]:
    """The measures of each segment, from the bins of each segment and of `ALL`.

    Of each kind of segment, such as `site`, the rows outside all that are shown must be none, or enough to
    hide among. If they are too few, the largest segment takes them in. See docs/methods/calibration.md.
    """
    measures = {name: basic_measures(own, min_count) for name, own in bins.items() if name != ALL}
    kinds = defaultdict(list)
    for name in sorted(measures, key=lambda name: (-measures[name].n, name)):
        if measures[name].cases >= min_count:
            kinds[kind_of(name)].append(name)
    for shown in kinds.values():
        rest = _rest(bins[ALL], [bins[name] for name in shown])
        if 0 < rest.size.cases < min_count:
            measures[shown[0]] = _hosting([bins[shown[0]], rest], min_count)
    return measures


def _rest(whole: Sums, parts: list[Sums]) -> Sums:
    """Each group has its own allowance for censoring, so a difference is held to what rows could give."""
    difference = np.array(whole) - np.sum(parts, axis=0)
    rest = Sums(*(difference * (Sums(*difference).rows > 0)))
    return rest._replace(
        wy=rest.wy.clip(0, rest.w),
        ww=np.maximum(rest.ww, ratio(rest.w**2, rest.rows)),
        pairs=np.maximum(rest.pairs, rest.rows),
    )


def measure_risk_bands(bins: Mapping[str, Sums], min_count: int) -> dict[str, BasicMeasures]:
    """Each risk band's measures, from its bins. Small bands that cannot hide each other join a neighbour."""
    measures = {name: basic_measures(own, min_count) for name, own in bins.items()}
    if bins:
        parts = np.array(list(bins.values()))
        totals = Sums(*parts.sum(axis=2).T)
        host = hosts(totals, min_count)
        for place, name in enumerate(bins):
            if len(guests := parts[(host == place) & (totals.rows > 0)]) > 1:
                measures[name] = _hosting([Sums(*each) for each in guests], min_count)
    return measures


def _hosting(parts: list[Sums], min_count: int) -> BasicMeasures:
    together = basic_measures(Sums(*np.sum(parts, axis=0)), min_count)
    return together.model_copy(update={"reason": together.reason or _HOSTING.format(min_count)})
