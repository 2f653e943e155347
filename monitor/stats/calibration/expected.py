"""Performance without labels: a case whose risk is r counts as r of an event and 1 − r of a non-event."""

from collections.abc import Callable

from monitor.summaries.tally import Tally
from monitor.util.arrays import Floats


def with_expected_labels(scores: Tally, risk_of: Callable[[Floats], Floats] | None = None) -> Tally:
    """The tally that these scores would have on average, so that any measure of it is an expected one.

    `risk_of` gives the true risk of a score. By default the scores are taken as calibrated.

    >>> with_expected_labels(Tally.of([0.25, 0.25, 0.5], 0)).sums.wy
    array([0.5, 0.5])
    """
    sums = scores.sums
    score = sums.wp / sums.w
    risk = risk_of(score) if risk_of else score
    return Tally(scores.cell, sums._replace(events=sums.rows * risk, wy=sums.w * risk, wpy=sums.wp * risk))
