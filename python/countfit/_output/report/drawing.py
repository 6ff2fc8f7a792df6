"""Turns a plot into an image within the page."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_STYLE = {
    "svg.fonttype": "none",  # text stays text, in the reader's own fonts
    "svg.hashsalt": "countfit",  # else the ids are random
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.edgecolor": "#8A8F98",
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_ONE_AT_A_TIME = threading.Lock()


@contextmanager
def plain_style() -> Iterator[None]:
    """For a moment, replaces the user's matplotlib style: a page looks the same everywhere."""
    import matplotlib

    defaults = matplotlib.rcParamsDefault
    style: Any = {name: defaults[name] for name in defaults if not name.startswith("backend")}
    with _ONE_AT_A_TIME, matplotlib.rc_context(style | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser will have it
        yield


def image(plot: Callable[..., Any], result: Any, **options: Any) -> str:
    """`plot(result, ax, **options)` as the address of an SVG image."""
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import TightLayoutEngine

    figure, svg = Figure((5.0, 3.3), dpi=144), io.BytesIO()
    canvas = FigureCanvasSVG(figure)
    plot(result, figure.add_subplot(), **options)
    # One pass of layout and one of drawing: savefig with a layout engine takes twice as long.
    TightLayoutEngine(pad=0.5).execute(figure)
    canvas.print_svg(svg, metadata=_NO_METADATA)
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
