"""What a tally tells besides ECE: accuracy, ranking, event counts and decisions.

Bin b has the share s_b of the weight, the event rate ȳ_b and the mean prediction p̄_b. A function needs at
least one row unless it says otherwise.
"""

from typing import NamedTuple

import numpy as np

from monitor.stats.calibration.ece import Z, occupied, quantile_bin, shrunk_rate
from monitor.summaries.tally import Sums, Tally
from monitor.util.arrays import Bools, Floats


def brier(sums: Sums) -> float:
    """The Brier score: the mean of (y − p)². 0 if there are no rows.

    >>> brier(Tally.of([0.5, 1], [0, 1]).sums)
    0.125
    """
    return max(0, float((sums.wpp - 2 * sums.wpy + sums.wy).sum() / sums.w.sum()))


class Murphy(NamedTuple):
    """Brier = reliability − resolution + uncertainty + within_bins (Murphy, 1973)."""

    reliability: float
    resolution: float
    uncertainty: float
    within_bins: float
    """What the binning leaves over, because scores differ inside a bin."""


def murphy(bins: Sums) -> Murphy:
    """Split the Brier score into its parts, where ȳ is the overall event rate.

    reliability = Σ s_b(ȳ_b − p̄_b)²      resolution = Σ s_b(ȳ_b − ȳ)²      uncertainty = ȳ(1 − ȳ)
    """
    bins = occupied(bins)
    share, rate, prevalence = bins.w / bins.w.sum(), bins.wy / bins.w, bins.wy.sum() / bins.w.sum()
    reliability = float(share @ (rate - bins.wp / bins.w) ** 2)
    resolution = float(share @ (rate - prevalence) ** 2)
    uncertainty = float(prevalence * (1 - prevalence))
    return Murphy(reliability, resolution, uncertainty, brier(bins) - reliability + resolution - uncertainty)


def auc(tally: Tally) -> float | None:
    """The area under the ROC curve: the chance that an event outranks a non-event.

    Two rows of one cell count as half. None if there are no events or no non-events.

    >>> auc(Tally.of([0.1, 0.4, 0.35, 0.8], [0, 0, 1, 1]))
    0.75
    """
    if tally.events in (0, tally.rows):
        return None
    ones, zeros = tally.sums.wy, tally.sums.w - tally.sums.wy
    return float(ones @ (zeros.cumsum() - zeros / 2) / (ones.sum() * zeros.sum()))


class Ratio(NamedTuple):
    """A ratio with its 95% interval."""

    value: float
    interval: tuple[float, float]


def observed_over_expected(bins: Sums) -> Ratio | None:
    """O/E = Σy / Σp. None if the predictions are all 0.

    The 95% score interval holds each μ/E with (O − μ)² ≤ 1.96²·φμ, where φ is the count's variance over its
    mean. It stays valid with few events or none.
    """
    observed, expected = float(bins.wy.sum()), float(bins.wp.sum())
    if expected < 1e-12 * bins.w.sum():
        return None
    rate = shrunk_rate(bins)
    # The count's variance is this multiple of its mean: below 1 for high risks, above under weights.
    dispersion = float(bins.ww @ (rate * (1 - rate)) / (bins.w @ rate))
    shift = Z**2 * dispersion / 2
    reach = (shift * (2 * observed + shift)) ** 0.5
    low, high = max(0, observed + shift - reach), observed + shift + reach
    return Ratio(observed / expected, (low / expected, high / expected))


def rate_intervals(bins: Sums) -> tuple[Floats, Floats]:
    """The lower and upper ends of Wilson's 95% interval for each bin's event rate. NaN in an empty bin."""
    rate, shift = np.clip(bins.wy / bins.w, 0, 1), Z**2 * bins.ww / bins.w**2 / 2
    reach = np.sqrt(shift * (2 * rate * (1 - rate) + shift))
    low, high = ((rate + shift + side * reach) / (1 + 2 * shift) for side in (-1, 1))
    return np.clip(low, 0, rate), np.clip(high, rate, 1)


class Decisions(NamedTuple):
    """The result of acting on every score at or above a threshold."""

    is_flagged: Bools
    """Whether each cell of the tally is acted on."""
    flag_rate: float
    sensitivity: float | None
    """The share of events that are flagged. None if there are no events."""
    ppv: float | None
    """The share of flagged rows that have the event. None if no row is flagged."""
    net_benefit: float
    """(true positives − false positives · t/(1 − t)) / N, at the threshold t."""
    net_benefit_of_all: float
    """The same for acting on every row."""


def decisions(tally: Tally, threshold: float) -> Decisions:
    """What acting on every score at or above `threshold` would have achieved.

    It is exact for a threshold on the grid. Otherwise the cell that holds the threshold goes by its mean
    score.

    >>> decisions(Tally.of([0.1, 0.2, 0.6, 0.9], [0, 0, 1, 1]), 0.2).net_benefit
    0.4375
    """
    sums, odds = tally.sums, threshold / (1 - threshold)
    is_flagged = sums.wp >= threshold * sums.w * (1 - 1e-12)
    above = sums.take(is_flagged)
    total, events, flagged, hits = (float(column.sum()) for column in (sums.w, sums.wy, above.w, above.wy))
    return Decisions(
        is_flagged=is_flagged,
        flag_rate=flagged / total,
        sensitivity=hits / events if events else None,
        ppv=hits / flagged if flagged else None,
        net_benefit=(hits - (flagged - hits) * odds) / total,
        net_benefit_of_all=(events - (total - events) * odds) / total,
    )


class Deciles(NamedTuple):
    """The groups into which a baseline's scores fall, and the share of its weight in each."""

    cuts: tuple[int, ...]
    """The cell at which each group but the first starts. Ties can leave fewer than ten groups."""
    shares: tuple[float, ...]


def _shares(tally: Tally, cuts: tuple[int, ...]) -> Floats:
    weight = np.bincount(np.searchsorted(cuts, tally.cell, "right"), tally.sums.w, len(cuts) + 1)
    # Half a row in each group keeps the logarithm finite.
    padded = weight + tally.sums.w.sum() / tally.rows / 2
    shares: Floats = padded / padded.sum()
    return shares


def score_deciles(tally: Tally) -> Deciles:
    """Cut a baseline's scores into ten groups of nearly equal weight, for `score_psi`.

    If ties leave no cut, the groups are the scores below the baseline's, its own, and those above.
    """
    group = quantile_bin(tally, 10)
    cuts = tally.cell[1:][np.diff(group) > 0].tolist()
    if not cuts:  # the scores are one value, so any other is a change
        cuts = [int(tally.cell[0]), int(tally.cell[-1]) + 1]
    return Deciles(tuple(cuts), tuple(_shares(tally, tuple(cuts)).tolist()))


def score_psi(baseline: Deciles, tally: Tally) -> float:
    """How far the scores have moved from the baseline's, by the population stability index.

    PSI = Σ(a − b)·ln(a / b), where a and b are a group's shares now and in the baseline. NaN for an empty
    tally.
    """
    before, now = np.array(baseline.shares), _shares(tally, baseline.cuts)
    return float((now - before) @ np.log(now / before))
