"""A feature's distribution before and now, in bins that give no single row away."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.features.stand_ins import code_of, is_hidden
from monitor.features.values import Value, category_of
from monitor.util.arrays import Floats

_BINS = 12
_LONGEST_LABEL = 60
_BLANK = -1  # no value has this code


class Counts(NamedTuple):
    """One bin, with its number of rows in the reference and in the sample."""

    label: str
    before: int
    now: int


def number_bins(before: Floats, now: Floats, min_count: int) -> list[Counts]:
    """Bins with round edges, joined until each holds `min_count` rows on one side, then the blanks.

    With too few rows to cut, there is one bin of "any number". One side at least must hold a number.
    """
    sides = [np.sort(side[~np.isnan(side)]) for side in (before, now)]
    pooled = np.sort(np.concatenate(sides)).clip(-1e300, 1e300)
    tail = min(max(min_count, len(pooled) // 50), (len(pooled) - 1) // 2)
    edges = _round_edges(float(pooled[tail]), float(pooled[-1 - tail]))
    below = np.array([side.searchsorted(edges) for side in sides]).T
    total = np.array([len(side) for side in sides])
    bins, low, passed = [], None, np.zeros(2, int)
    for edge, counts in zip(edges, below, strict=True):
        if min((counts - passed).max(), (total - counts).max()) >= min_count:
            label = f"under {edge:.10g}" if low is None else f"{low:.10g} to {edge:.10g}"
            bins.append(Counts(label, *(counts - passed).tolist()))
            low, passed = edge, counts
    bins.append(Counts("any number" if low is None else f"{low:.10g} or more", *(total - passed).tolist()))
    blank = Counts("(blank)", len(before) - len(sides[0]), len(now) - len(sides[1]))
    return [*bins, blank] if blank.before or blank.now else bins


def _round_edges(low: float, high: float) -> list[float]:
    """The multiples of a round step, such as 0.2 or 50, that cover [low, high] in about `_BINS` bins."""
    span = max(high - low, abs(high) * 1e-6) or 1.0
    power = 10.0 ** max(math.floor(math.log10(span) - math.log10(_BINS)), -300)
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if span <= _BINS * power * factor)
    return [float(f"{step * i:.10g}") for i in range(math.floor(low / step), math.floor(high / step) + 2)]


def category_bins(
    before: Sequence[tuple[int, Value]],
    now: Sequence[tuple[int, Value]],
    min_count: int,
    labels: Mapping[int, str],
) -> list[Counts]:
    """The common categories whose shares moved most, from the largest down, then all others together.

    Each row is an id and a value. A category is common if `min_count` ids share it on one side. `labels`
    gives the names of hidden values, by code. Without rows there are no bins.
    """
    values = {value: category_of(value) for _, value in [*before, *now]}
    codes = {value: _BLANK if same is None else code_of(same) for value, same in values.items()}
    known = dict(labels) | {
        codes[value]: label_of(same) for value, same in values.items() if not is_hidden(str(same))
    }
    sides = [[(case, codes[value]) for case, value in side] for side in (before, now)]
    x, y = (Counter(code for _, code in side) for side in sides)
    cases = Counter(code for _, code in set(sides[0])) | Counter(code for _, code in set(sides[1]))
    common = [code for code in x + y if cases[code] >= min_count and code in known]
    common.sort(key=lambda code: -abs(x[code] / len(before) - y[code] / len(now)))
    shown = sorted(common[:_BINS], key=lambda code: (-x[code], -y[code]))
    bins = [Counts(known[code], x.pop(code, 0), y.pop(code, 0)) for code in shown]
    return [*bins, Counts("(other)", x.total(), y.total())] if x or y else bins


def label_of(value: Value) -> str:
    """How a category is shown."""
    if isinstance(value, float):
        return f"{value:.10g}"
    return "(blank)" if value is None else value if len(value) <= _LONGEST_LABEL else "(long text)"
