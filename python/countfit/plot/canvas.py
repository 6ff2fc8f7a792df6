"""What all plots share: axes, colours, literal text, and finding the part of a result to draw."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import Result
from countfit._fit_tests.dispersion.results import ComparisonFrame

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

T = TypeVar("T")
ResultLike: TypeAlias = Result | pd.DataFrame
"""What an analysis returns."""

# Okabe and Ito's colours, which stay apart under every common colour blindness.
BLUE, RED, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY, PINK, BLACK, GREY, PALE = "#56B4E9", "#CC79A7", "#222222", "#8A8F98", "#DDE3EA"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK, GREY)
MARKERS = "os^Dv<>P"
REFERENCE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
# Keeps matplotlib from reading an id such as "$a_$" as mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
SIZE = (5.2, 3.7)


def axes(ax: Axes | None, xlabel: str = "", ylabel: str = "") -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=SIZE, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def label(value: object, most: int = 40) -> str:
    """A user's text on one short line."""
    return "".join(c if c.isprintable() else " " for c in ids.shorten(str(value), most))


def title(ax: Axes, text: str) -> None:
    ax.set_title(text, fontsize="medium", **LITERAL)


def legend(ax: Axes, entries: Mapping[Any, Any], **place: Any) -> None:
    """A legend of `entries` (label: artist), by default in a row above the plot."""
    place = place or {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": 3, "borderpad": 0}
    # The labels are set afterwards, because matplotlib drops those that start with "_".
    box = ax.legend(
        entries.values(),
        ["."] * len(entries),
        frameon=False,
        fontsize="small",
        handlelength=1.4,
        columnspacing=1.2,
        **place,
    )
    for text, name in zip(box.get_texts(), entries, strict=True):
        text.set(text=label(name), **LITERAL)


def rows(ax: Axes, names: Iterable[str]) -> None:
    """Names the positions 0, 1, … of the y axis, from the top."""
    names = list(names)
    ax.set_yticks(range(len(names)), names, **LITERAL)
    ax.set_ylim(max(len(names), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def percent(axis: Axis) -> None:
    axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")


def logarithmic(ax: Axes, which: str) -> None:
    """A log scale with plain numbers. Call it after drawing."""
    from matplotlib.ticker import LogLocator, NullLocator

    ax.set(**{f"{which}scale": "log"})
    axis = getattr(ax, f"{which}axis")
    low, high = sorted(axis.get_view_interval())
    axis.set_major_locator(LogLocator(subs=(1,) if high > 60 * low else (1, 2, 5), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(lambda value, _: compact(value))


def compact(value: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if 0.9995 * size <= abs(value) < 1e12:
            return f"{value / size:.3g}{unit}"
    return f"{value:.3g}"


def nothing(ax: Axes, why: str) -> Axes:
    ax.text(0.5, 0.5, why, ha="center", color=GREY, transform=ax.transAxes)
    return ax


def jitter(count: int) -> np.ndarray:
    """Offsets within a quarter of a unit, spread evenly whatever the order."""
    return ((np.arange(count) * 0.618034) % 1 - 0.5) / 2


def name_points(ax: Axes, names: Iterable[str], points: np.ndarray) -> None:
    """Writes each name beside its point, towards the middle. One that would overlap is left out."""
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    places = ax.transAxes.inverted().transform(ax.transData.transform(points))
    taken: list[tuple[float, float, float]] = []
    for name, point, (x, y) in zip(names, points, places, strict=True):
        text = label(name, 24)
        width = 0.02 + 0.017 * len(text)
        for side in (-1, 1) if x > 0.5 else (1, -1):
            left, right = sorted([x, x + side * width])
            free = all(abs(y - row) > 0.055 or right < a or b < left for a, b, row in taken)
            if free and left > -0.02 and right < 1.02:
                taken.append((left, right, y))
                align = "left" if side > 0 else "right"
                place: dict[str, Any] = {"textcoords": "offset points", "ha": align, "va": "center"}
                ax.annotate(text, tuple(point), (7 * side, 0), size="small", **place, **LITERAL)
                break


def thinned(count: int, most: int) -> np.ndarray:
    """About `most` of the positions in an ordered sequence, with all of those near its ends."""
    if count <= most:
        return np.arange(count)
    end = np.geomspace(1, count, most // 3).astype(int) - 1
    return np.unique([*end, *(count - 1 - end), *np.linspace(0, count - 1, most // 3).astype(int)])


def part(result: object, kind: type[T], *path: str, needs: str) -> T:
    """`result` if it is of this kind, or else what its attributes `path` lead to."""
    found = result.result if isinstance(result, ComparisonFrame) else result
    for name in path:
        if not isinstance(found, kind) and hasattr(found, name):
            found = getattr(found, name)
    if not isinstance(found, kind):
        lacks = "lacks that part" if found is None and result is not None else "is not that"
        raise InputError(f"This plot needs {needs}, and this {type(result).__name__} {lacks}.")
    return found


def frame(result: object, name: str, column: str, *, needs: str) -> pd.DataFrame:
    """The frame with `column` that `result` is, or has as its attribute `name`."""
    found = part(result, pd.DataFrame, name, needs=needs)
    if column not in found:
        raise InputError(f"This plot needs {needs}, which has a column {column!r}.")
    return found
