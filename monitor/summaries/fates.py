"""What became of the predictions in settled ticks: each has a label, or a reason why it has none."""

from typing import NamedTuple

import numpy as np

from monitor.util.arrays import Ints


class Fates(NamedTuple):
    """Counts, with one entry for each tick. Every prediction has exactly one fate."""

    # These six have a label and are in the tally; all but the first are non-events.
    event: Ints
    non_event: Ints
    assumed_non_event: Ints  # no outcome, with `absent = negative`
    just_past_horizon: Ints  # an event that missed the horizon by under a horizon, or two days
    long_past_horizon: Ints
    competing: Ints  # another event ruled this one out
    # These have none.
    unlabelled: Ints
    censored: Ints
    excluded: Ints  # it could have no outcome
    after_event: Ints  # the score was issued after its event
    repeat: Ints  # a further score of an id, with `repeats = "first"`

    @property
    def labelled(self) -> Ints:
        """For each tick, the number of predictions that have a label."""
        labelled: Ints = np.sum(self[:LABELLED_FATES], axis=0)
        return labelled


LABELLED_FATES = 6
"""A fate whose place among the fields is below this has a label."""

ALL = ""
"""The name of the segment that holds every row. Others are named `name=value`."""


def kind_of(segment: str) -> str:
    """The part of a segment's name before its value, such as `site`. For `ALL` it is empty."""
    return segment.partition("=")[0]
