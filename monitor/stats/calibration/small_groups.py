"""Hiding small groups. Withholding one is not enough, since the total less the others would give it away."""

import numpy as np

from monitor.summaries.tally import Sums
from monitor.util.arrays import Ints


def hosts(groups: Sums, min_count: int) -> Ints:
    """For groups that lie in order and make up a whole, the index of the group in which each is shown.

    That is its own, unless the groups of under `min_count` cases have fewer than that even together. Then
    each of them joins the nearest group that is shown. If no group is large enough, each keeps its own index.

    >>> from monitor.summaries.tally import Tally
    >>> hosts(Tally.of([0.1] * 20 + [0.2] * 20 + [0.9], 0).sums, 11)
    array([0, 1, 1])
    """
    places, is_shown = np.arange(len(groups.rows)), groups.cases > min_count - 1
    if not is_shown.any() or groups.take(~is_shown).size.cases >= min_count:
        return places
    shown = places[is_shown]
    return np.asarray(shown[np.abs(places[:, None] - shown).argmin(axis=1)])
