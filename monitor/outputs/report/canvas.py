"""Figures in the report's style, as SVG images.

No name from an event is ever drawn: names stay in the HTML, where the browser knows every script.
"""

import base64
import io
import threading
from collections.abc import Callable
from typing import NamedTuple

from matplotlib import style, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's blue and vermilion, which all common kinds of colour blindness keep apart.
BLUE, VERMILION = "#0072b2", "#c44e00"
INK, GREY, PALE = "#1c2530", "#687380", "#e7eaee"
DASHES = (0, (4, 3))
PERCENT = ticker.FuncFormatter(lambda share, _: f"{100 * share:.3g}%")

NARROW, WIDE = 400, 900
"""In pixels. The narrow one keeps its text legible on a phone."""

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 20, 26, 44
_GAP = 40
_STYLE = {
    "font.size": 13,
    "font.sans-serif": ["Inter", "Segoe UI", "Roboto", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "text.color": INK,
    "axes.titlesize": 13,
    "axes.titlecolor": GREY,
    "axes.labelcolor": GREY,
    "axes.edgecolor": "#b8c0c9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": PALE,
    "xtick.color": "#b8c0c9",
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": GREY,
    "ytick.major.size": 0,
    "svg.fonttype": "none",
    "svg.hashsalt": "cdi-monitor",  # the same assessment gives the same bytes
}
# Matplotlib's style is global, and its fonts are not safe to share between threads.
_drawing = threading.Lock()


class Image(NamedTuple):
    """A drawn figure: a `data:` address for an `img` element, and its size in pixels."""

    source: str
    width: int
    height: int


def draw(paint: Callable[..., None], width: int, panels: dict[str, int]) -> Image:
    """Make a stack of axes that share their x axis, call `paint` with them, and return the figure.

    `panels` gives the title and the height of each, from the top. Margins are fixed, because fitting them
    would draw everything twice.
    """
    height = _TOP + sum(panels.values()) + _GAP * (len(panels) - 1) + _BOTTOM
    with _drawing, style.context(["default", _STYLE]):
        figure, top = Figure((width / 72, height / 72), dpi=72), height - _TOP
        stack: list[Axes] = []
        for title, tall in panels.items():
            box = _LEFT / width, (top - tall) / height, (width - _LEFT - _RIGHT) / width, tall / height
            stack.append(figure.add_axes(box, sharex=stack[0] if stack else None))
            figure.text(0, (top + 12) / height, title, color=GREY)
            top -= tall + _GAP
        paint(*stack)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    drawing = svg.getvalue()
    drawing = drawing[drawing.index(b"<svg") :]
    return Image(f"data:image/svg+xml;base64,{base64.b64encode(drawing).decode()}", width, height)
