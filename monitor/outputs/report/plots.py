"""The plots of one version. Their keys and captions are in the templates."""

import functools
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from matplotlib import dates, ticker
from matplotlib.axes import Axes

from monitor.assessment.base import Interval
from monitor.assessment.calibration.windows import CalibrationWindow
from monitor.assessment.decay.forecast import Forecast
from monitor.assessment.drift.strata import Stratum
from monitor.assessment.early.vintages import Vintage
from monitor.assessment.result import ModelAssessment
from monitor.outputs.report.canvas import (
    BLUE,
    DASHES,
    GREY,
    INK,
    NARROW,
    PALE,
    PERCENT,
    VERMILION,
    WIDE,
    Image,
    draw,
)
from monitor.outputs.report.vintage_plot import paint_vintages
from monitor.periods import DAY, YEAR
from monitor.stats.recalibration.map import RecalibrationMap
from monitor.util.arrays import Floats

_MOST_DOTS = 120
_RARE_RISK = 0.05
_DATES = ["%Y", "%b\n%Y", "%d %b\n%Y", "%H:%M", "%H:%M", "%H:%M:%S"]  # for ticks of years, months and so on
_PLAIN = ticker.FuncFormatter(lambda value, _: f"{value:zg}".replace("-", "−"))


def _day(moment: datetime) -> float:
    """A time as Matplotlib's number of days, in which every date axis is drawn."""
    return float(dates.date2num(moment))  # type: ignore[no-untyped-call]


class Plots:
    """Draws one version's figures. The templates call the public methods, for the figures that have data."""

    def __init__(self, model: ModelAssessment, zone: ZoneInfo) -> None:
        self._model, self._zone = model, zone

    def error(self) -> tuple[Image, Image]:
        """ECE by stratum, with the noise floor and the forecast: a wide image, and one for a phone."""
        title = "Calibration error (ECE)"
        return draw(self._error, WIDE, {title: 270}), draw(self._error, NARROW, {title: 230})

    def vintages(self, vintages: Sequence[Vintage]) -> tuple[Image, Image]:
        """The curves of the latest vintages, side by side: a wide image, and one with fewer for a phone."""
        panels = {"Share that has had the event, by vintage": 220}
        paint = functools.partial(paint_vintages, vintages, self._model.tick, self._zone)
        return draw(paint, WIDE, panels), draw(paint, NARROW, panels)

    def ratio(self, factor: float) -> Image:
        """O/E by stratum on a logarithmic axis, between the lines of the tolerated `factor`."""
        return draw(functools.partial(self._ratio, factor), NARROW, {"Observed ÷ expected events (O/E)": 150})

    def slope(self) -> Image:
        """The calibration slope by stratum, against the ideal of 1."""
        return draw(self._slope, NARROW, {"Calibration slope": 150})

    def drift(self) -> Image:
        """MMD² by stratum and for the rolling window, against the threshold."""
        return draw(self._drift, NARROW, {"Distance from the reference (MMD²)": 190})

    def is_rare(self, window: CalibrationWindow) -> bool:
        """Whether the risks are so low that bins of equal width would leave a curve of a few points."""
        return (window.predicted or 0) < _RARE_RISK

    def reliability(self, latest: CalibrationWindow, first: CalibrationWindow | None) -> Image:
        """Observed against predicted risk, now and at `first`, above a histogram of the scores."""
        paint = functools.partial(_reliability, latest, first, self.is_rare(latest))
        return draw(paint, NARROW, {"Observed rate": 270, "Share of predictions": 60})

    def map(self, chosen: RecalibrationMap) -> Image:
        """The recalibrated risk against the score."""
        return draw(functools.partial(_map, chosen), NARROW, {"Recalibrated risk": 230})

    def _day_at_age(self, age: Floats | float) -> Any:
        """The day of an age in years."""
        return _day(self._model.developed) + age * (YEAR / DAY)

    def _day_of_stratum(self, stratum: Stratum) -> float:
        """The day of the stratum's mean prediction, or its middle if that is unknown."""
        if stratum.t is None:
            return (_day(stratum.start) + _day(stratum.end)) / 2
        return float(self._day_at_age(stratum.t))

    def _date_axis(self, axes: Axes, until: float = -np.inf) -> None:
        """Make the x axis cover the strata and the day `until`, and set the ticks of both axes."""
        strata = self._model.strata
        start, end = _day(strata[0].start), max(_day(strata[-1].end), until)
        most = 10 if axes.bbox.width > NARROW else 6
        locator = dates.AutoDateLocator(self._zone, minticks=2, maxticks=most)  # type: ignore[no-untyped-call]
        locator.intervald[dates.YEARLY] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]
        locator.intervald[dates.MONTHLY] = [1, 2, 3, 6, 12]
        axes.set_xlim(start - (end - start) / 100, end + (end - start) / 100)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(
            dates.ConciseDateFormatter(  # type: ignore[no-untyped-call]
                locator, self._zone, _DATES, zero_formats=[*_DATES[:3], *_DATES[2:5]], show_offset=False
            )
        )
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(_PLAIN)

    def _by_stratum(self, axes: Axes, field: str, interval: str, limits: Interval = (0, 1)) -> Floats:
        """Draw a statistic by stratum, and return the values that the axis should cover.

        Those leave out the intervals of small strata, which would flatten everything else.
        A value beyond `limits`, such as an O/E of 0 on a logarithmic axis, is drawn at the limit.
        """
        strata = [each for each in self._model.strata if getattr(each, field) is not None]
        rows = [
            (self._day_of_stratum(each), getattr(each, field), *getattr(each, interval)) for each in strata
        ]
        x, y, low, high = np.array(rows).T
        y, low, high = np.clip([y, low, high], *limits)
        solid = np.array([each.in_fit for each in strata])
        if len(strata) > _MOST_DOTS:
            axes.fill_between(x, low, high, color=BLUE, alpha=0.15, linewidth=0)
            axes.plot(x, y, color=BLUE, linewidth=1)
            return np.asarray(np.quantile(y, [0.005, 0.995]))
        size = float(np.clip(axes.bbox.width / len(x) / 2, 3, 7))
        _whiskers(axes, x, low, high, BLUE)
        axes.plot(x[solid], y[solid], "o", color=BLUE, markersize=size, zorder=4)
        axes.plot(x[~solid], y[~solid], "o", color=BLUE, markerfacecolor="white", markersize=size, zorder=4)
        sure = solid if solid.any() else ~solid
        return np.concatenate([y, *np.quantile([low[sure], high[sure]], [0.1, 0.9], axis=1)])

    def _error(self, axes: Axes) -> None:
        model = self._model
        known = [each for each in model.strata if each.noise_floor is not None]
        edges = [_day(edge) for each in known for edge in (each.start, each.end)]
        floors = np.repeat(np.array([each.noise_floor for each in known], float), 2)
        axes.fill_between(edges, floors, color="#d5dae0", linewidth=0, zorder=0.4)
        top = max(self._by_stratum(axes, "ece", "ece_interval").max(), 1.15 * model.tolerance)
        until, highest = self._forecast(axes, model.forecast) if model.forecast else (-np.inf, 0)
        axes.axhline(model.tolerance, color=VERMILION, linestyle=DASHES, linewidth=1.5)
        axes.set_ylim(0, 1.12 * max(top, highest))
        self._date_axis(axes, until)

    def _forecast(self, axes: Axes, forecast: Forecast) -> tuple[float, float]:
        """Draw the supported curves, and return how far and how high the best one goes."""
        best, *rivals = (fit.curve for fit in forecast.forms if fit.curve)
        for curve in rivals:
            axes.plot(self._day_at_age(np.array(curve.t)), curve.ece, color=GREY, linewidth=0.8, alpha=0.5)
        x, now = self._day_at_age(np.array(best.t)), _day(forecast.as_of)
        axes.fill_between(x, best.lower, best.upper, color=INK, alpha=0.08, linewidth=0)
        for days, line in ((np.minimum(x, now), "-"), (np.maximum(x, now), (0, (1, 1.6)))):
            axes.plot(days, np.interp(days, x, best.ece), color=INK, linewidth=2, linestyle=line)
        if forecast.status == "expected" and forecast.expected:
            axes.plot(
                _day(forecast.expected), forecast.tolerance, "D", color=VERMILION, markersize=8, zorder=5
            )
        return x[-1], max(best.ece)

    def _ratio(self, factor: float, axes: Axes) -> None:
        reach = np.abs(np.log(self._by_stratum(axes, "oe_ratio", "oe_interval", (0.01, 100)))).max()
        widest = float(np.exp(1.15 * max(reach, np.log(factor))))
        axes.set_ylim(1 / widest, widest)
        axes.set_yscale("log")
        self._date_axis(axes)
        step = next(step for step in (100, 10, 5, 2, 1.5, 1.2, 1.01, 1) if step <= widest)
        axes.set_yticks([1 / step, 1, step], [f"{1 / step:.2g}", "1", f"{step:g}"])
        axes.minorticks_off()
        axes.axhline(1, color=GREY, linewidth=1)
        for limit in (1 / factor, factor):
            axes.axhline(limit, color=VERMILION, linestyle=DASHES, linewidth=1.5)

    def _slope(self, axes: Axes) -> None:
        covered = self._by_stratum(axes, "slope", "slope_interval", (-2, 4))
        axes.axhline(1, color=GREY, linewidth=1)
        axes.set_ylim(min(covered.min(), 0.8) - 0.1, max(covered.max(), 1.2) + 0.1)
        self._date_axis(axes)

    def _drift(self, axes: Axes) -> None:
        drift, until = self._model.drift, -np.inf
        # The rolling window stands for the stratum under way, whose first few rows would be mostly noise.
        over = [each for each in self._model.strata if each.end <= self._model.clocks.last_prediction]
        strata = over if drift and drift.rolling else self._model.strata
        if points := [(self._day_of_stratum(each), each.drift.mmd2) for each in strata if each.drift]:
            marker = "o" if len(points) <= _MOST_DOTS / 2 else ""
            axes.plot(*np.array(points).T, marker=marker, color=BLUE, markersize=5, linewidth=1)
        if drift and drift.rolling:
            until = _day(drift.rolling.end)
            middle = (_day(drift.rolling.start) + until) / 2
            axes.plot(middle, drift.rolling.mmd2, "s", color=INK, markersize=7, zorder=4)
        if drift and drift.threshold:
            axes.axhline(drift.threshold.mmd2, color=VERMILION, linestyle=DASHES, linewidth=1.5)
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, 0), 1.08 * high)
        self._date_axis(axes, until)


def _whiskers(axes: Axes, x: Floats, low: Floats, high: Floats, colour: str) -> None:
    """Draw vertical intervals as one broken line, which is far smaller in SVG than a line for each."""
    heights = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    axes.plot(np.repeat(x, 3), heights, color=colour, linewidth=1.2, alpha=0.55, zorder=3)


def _reliability(
    latest: CalibrationWindow, first: CalibrationWindow | None, rare: bool, curves: Axes, scores: Axes
) -> None:
    top, edges = 0.0, np.linspace(0, 1, len(latest.histogram) + 1)
    for window, colour, marker in ((first, GREY, "s"), (latest, BLUE, "o")):
        if window is None:
            continue
        points = window.curve_by_decile if rare else window.curve
        rows = [(each.predicted, each.observed, *each.interval) for each in points]
        x, y, low, high = np.array(rows).reshape(-1, 4).T
        curves.plot(x, y, marker=marker, color=colour, markersize=5, linewidth=1.2, zorder=4, clip_on=False)
        shares = np.array([count or 0 for count in window.histogram]) / window.n
        if window is latest:
            _whiskers(curves, x, low, high, colour)
            scores.stairs(shares, edges, fill=True, color=colour, alpha=0.45, linewidth=0)
        else:
            scores.stairs(shares, edges, color=colour, linewidth=1.2, zorder=3)
        top = max(top, *x, *y, *edges[1:][shares > 0], edges[1])
    top = min(1, 1.08 * top)
    withheld = [place for place, count in enumerate(latest.histogram) if count is None]
    middles = edges[withheld] + edges[1] / 2
    scores.plot(middles, np.full(len(middles), 0.1), "x", color=INK, transform=scores.get_xaxis_transform())
    curves.plot([0, 1], [0, 1], color=INK, linestyle=DASHES, linewidth=1)
    _risk_axes(curves, top, rare)
    curves.tick_params(labelbottom=False)
    scores.yaxis.set_major_locator(ticker.MaxNLocator(2, steps=[1, 2, 5, 10]))
    scores.yaxis.set_major_formatter(PERCENT)
    scores.set_xlabel("Predicted risk")


def _risk_axes(axes: Axes, top: float, stretched: bool = False) -> None:
    """The same scale both ways. A square root spreads out the low risks of a rare outcome."""
    ticks: Sequence[float] = ticker.MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(0, top)
    if stretched:
        root = (lambda risk: np.sqrt(np.maximum(risk, 0)), np.square)
        axes.set_xscale("function", functions=root)
        axes.set_yscale("function", functions=root)
        ticks = [float(f"{top * share**2:.1g}") for share in (0, 0.2, 0.42, 0.65, 0.88)]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([tick for tick in ticks if tick <= top])
        axis.set_major_formatter(PERCENT)
    axes.set(xlim=(0, top), ylim=(0, top))
    axes.grid(axis="x", color=PALE)


def _map(chosen: RecalibrationMap, axes: Axes) -> None:
    scores = np.linspace(0, 1, 201)
    axes.plot([0, 1], [0, 1], color=INK, linestyle=DASHES, linewidth=1)
    axes.plot(scores, chosen.apply(scores), color=BLUE, linewidth=2)
    _risk_axes(axes, 1)
    axes.set_xlabel("The model's score")
