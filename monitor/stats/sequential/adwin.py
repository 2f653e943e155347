"""The stretch of recent ticks since the residuals last changed, by ADWIN (Bifet and Gavaldà, 2007)."""

import numpy as np

# The compiled core of river.drift.ADWIN. The public class imports scipy.stats, and it forgets
# its window after a detection, which is the very thing wanted here. pyproject.toml pins river for this.
from river._river_rust.drift import AdaptiveWindowing

from monitor.summaries.tally import Sums
from monitor.util.arrays import Floats

_MOST_CHUNKS = 512
_EVENTS_IN_CHUNK = 5
"""Ticks are joined until they hold about this many, since ADWIN's bound fails on single rare events."""
_ROWS_KEPT, _EVENTS_KEPT = 1000, 100
"""A change never shortens a window below this: noise in a fit would then outweigh what staleness costs."""


def last_change(ticks: Sums) -> int:
    """The number of the first tick after the last change in y − p, or 0 if there is none.

    `ticks` has an entry for each tick, in order, with both outcomes among them. The answer is moved earlier
    where it would leave too few rows or events to fit a map on.
    """
    scores_per_case = ticks.pairs.sum() / ticks.rows.sum()
    ticks = ticks._replace(rows=ticks.rows / scores_per_case, events=ticks.events / scores_per_case)
    starts = _chunk_starts(ticks)
    residuals = np.add.reduceat(ticks.wy - ticks.wp, starts) / np.add.reduceat(ticks.w, starts)
    stable = stable_length(residuals)
    if stable == len(starts):
        return 0
    rows, events = (column[::-1].cumsum()[::-1] for column in (ticks.rows, ticks.events))
    enough = (rows >= _ROWS_KEPT) & (np.minimum(events, rows - events) >= _EVENTS_KEPT)
    return min(starts[-_since_step(residuals, stable)], int(np.flatnonzero(enough).max(initial=0)))


def stable_length(values: Floats) -> int:
    """How many of the last values ADWIN keeps in its window: all, if they are equal. It needs one."""
    if not np.ptp(values) > 1e-12:
        return len(values)
    # ADWIN misses any change in small numbers, so they are given in units of their own noise.
    noise = np.sqrt(np.mean(np.diff(values) ** 2) / 2)
    window = AdaptiveWindowing(delta=0.002, clock=1, max_buckets=32)
    for value in (values / noise).tolist():
        window.update(value)
    return int(window.get_width())


def _since_step(values: Floats, stable: int) -> int:
    """How many values follow the step that fits best, by least squares, within the last `stable`.

    ADWIN drops old values only until the change no longer shows, so its window starts too early.
    With as many values again from before the window, a steady trend leaves that start where it is.
    """
    newest_first = values[::-1][: 2 * stable]
    after = np.arange(1, stable + 1)
    excess = (newest_first - newest_first.mean()).cumsum()[:stable]
    return int(after[np.argmax(excess**2 / (after * (len(newest_first) - after)))])


def _chunk_starts(ticks: Sums) -> list[int]:
    """Cut the ticks into runs of about equal rows, from the newest back. The oldest takes what is left."""
    rows, events = ticks.rows.sum(), ticks.events.sum()
    size = rows * max(1 / _MOST_CHUNKS, _EVENTS_IN_CHUNK / min(events, rows - events))
    before = np.append(0, ticks.rows.cumsum())
    starts = [len(ticks.rows)]
    while before[starts[-1]] >= 2 * size:
        starts.append(int(before.searchsorted(before[starts[-1]] - size, side="right")) - 1)
    return sorted({0, *starts[1:]})
