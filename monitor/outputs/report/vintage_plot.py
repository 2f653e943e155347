"""The vintage curves. They stand side by side, since each has an expected curve of its own."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from monitor.assessment.early.vintages import Vintage
from monitor.outputs.report.canvas import BLUE, DASHES, INK, PERCENT, VERMILION
from monitor.periods import Unit

_NARROWEST = 62  # pixels for a vintage, so that its date fits below it
_FILLED = 0.88  # of a vintage's place; the rest is the gap to the next


def paint_vintages(vintages: Sequence[Vintage], tick: Unit, zone: ZoneInfo, axes: Axes) -> None:
    """Draw as many of the latest vintages as fit. Each must have points, and all share one scale of age."""
    shown = vintages[-int(axes.bbox.width // _NARROWEST) :]
    oldest = max(each.points[-1].age_days for each in vintages)
    for place, vintage in enumerate(shown):
        rows = [(0, 0, 0), *((each.age_days, each.observed, each.expected) for each in vintage.points)]
        ages, observed, expected = np.array(rows, float).T
        x = place + _FILLED * ages / oldest
        axes.axvspan(place, place + _FILLED, color=INK, alpha=0.035, linewidth=0)
        if vintage.points[-1].expected is None:
            ceiling = np.full(2, vintage.predicted)
            axes.plot([place, place + _FILLED], ceiling, color=VERMILION, linestyle=DASHES, linewidth=1.5)
        else:
            axes.fill_between(x, observed, expected, color=BLUE, alpha=0.15, linewidth=0)
            axes.plot(x, expected, color=INK, linestyle=DASHES, linewidth=1, zorder=3)
        axes.plot(x, observed, "-o", color=BLUE, linewidth=2, markersize=5, markevery=[-1], clip_on=False)
    starts = (each.start.astimezone(zone) for each in shown)
    names = [f"{at.day} {at:%b}\n{at:%Y}" if tick == "day" else f"{at:%R}\n{at.day} {at:%b}" for at in starts]
    axes.set_xticks(range(len(shown)), names, horizontalalignment="left")
    axes.set(xlim=(0, len(shown) - 1 + _FILLED), ylim=(0, None))
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PERCENT)
