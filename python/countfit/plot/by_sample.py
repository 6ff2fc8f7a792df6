"""The samples of a table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from . import canvas
from .canvas import BLACK, BLUE, COLOURS, GREY, MARKERS, RED, ResultLike, jitter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED_SAMPLES = 6
# Among up to this many samples, all are named.
_FEW_SAMPLES = 16
_NEEDS = "the result of sample_fit"


def samples(result: ResultLike, ax: Axes | None = None) -> Axes:
    """Each sample's share of extreme counts against its library size. Flagged ones are named.

    Parameters
    ----------
    result
        Of `countfit.check` or `countfit.sample_fit`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, departure="outliers", fraction=0.3, rng=0)
    >>> ax = cf.plot.samples(cf.sample_fit(data, "~ condition", rng=0))
    """
    found = canvas.frame(result, "samples", "extreme_share", needs="the result of sample_fit")
    found = found.dropna(subset="extreme_share")
    ax = canvas.axes(ax, "Library size", "Features with an extreme count")
    if found.empty:
        return canvas.nothing(ax, "No feature was fitted")
    flagged, marks = found[found["flagged"]], {}
    for name, part, column, marker, colour in (
        ("if the NB fits", found, "expected_share", "_", GREY),
        ("sample", found[~found["flagged"]], "extreme_share", "o", BLUE),
        ("flagged", flagged, "extreme_share", "^", RED),
    ):
        if len(part):
            points, many = (part["library_size"], part[column]), len(part) > 1000
            (marks[name],) = ax.plot(
                *points, marker, color=colour, ms=5, alpha=0.8, rasterized=many
            )
    canvas.logarithmic(ax, "x")
    top = 1.1 * max(found[["extreme_share", "expected_share"]].max(axis=None), 0.01)
    ax.set_ylim(0, top)
    worst = flagged.nlargest(_NAMED_SAMPLES, "extreme_share")
    canvas.name_points(ax, worst.index, worst[["library_size", "extreme_share"]].to_numpy())
    canvas.percent(ax.yaxis)
    canvas.legend(ax, marks)
    return ax


def pca(result: ResultLike, ax: Axes | None = None) -> Axes:
    """The first two principal components, by group. Few samples, or flagged ones, are named.

    Parameters
    ----------
    result
        Of `countfit.check` or `countfit.sample_fit`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> samples = cf.sample_fit(cf.simulate(200, 12, rng=0), "~ condition", rng=0)
    >>> ax = cf.plot.pca(samples)
    """
    found = canvas.frame(result, "samples", "PC1", needs=_NEEDS).dropna(subset="PC1")
    ax, marks = (
        canvas.axes(ax, *(f"PC{i} ({x:.0%})" for i, x in enumerate(found.attrs["explained"], 1))),
        {},
    )
    many = len(found) > 1000
    for i, (group, part) in enumerate(found.groupby(_groups(found), sort=False)):
        style: dict[str, Any] = {
            "marker": MARKERS[i % len(MARKERS)],
            "color": COLOURS[i % len(COLOURS)],
        }
        (marks[group],) = ax.plot(
            part["PC1"],
            part["PC2"],
            ls="",
            ms=2 if many else 5,
            alpha=0.8,
            rasterized=many,
            **style,
        )
    marks = marks if 1 < len(marks) <= 9 else {}
    if len(flagged := found[found["flagged"]]):
        (marks["flagged"],) = ax.plot(
            flagged["PC1"], flagged["PC2"], "o", ms=11, fillstyle="none", color=RED
        )
    ax.margins(0.1)
    named = (
        found.sort_values("flagged", ascending=False)
        if len(found) <= _FEW_SAMPLES
        else flagged[:_FEW_SAMPLES]
    )
    canvas.name_points(ax, named.index, named[["PC1", "PC2"]].to_numpy())
    if marks:
        canvas.legend(ax, marks)
    return ax


def depth(result: ResultLike, ax: Axes | None = None) -> Axes:
    """Each sample's library size, by group.

    Parameters
    ----------
    result
        Of `countfit.check` or `countfit.sample_fit`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> samples = cf.sample_fit(cf.simulate(200, 12, rng=0), "~ condition", rng=0)
    >>> ax = cf.plot.depth(samples)
    """
    found = canvas.frame(result, "samples", "group", needs=_NEEDS).query("library_size > 0")
    ax = canvas.axes(ax, "Library size")
    sizes = found["library_size"].groupby(_groups(found), sort=False)
    for i, (_, own) in enumerate(sizes):
        ax.plot(
            own,
            i + jitter(len(own)),
            "o",
            ms=4,
            alpha=0.7,
            color=COLOURS[i % len(COLOURS)],
            rasterized=len(found) > 1000,
        )
        ax.vlines(np.median(own), i - 0.35, i + 0.35, color=BLACK, linewidth=1.2)
    # At least a factor of four, so that even depths look even.
    middle, reach = np.sqrt(found["library_size"].agg(["min", "max"]).astype(float).prod()), 2
    ax.set_xlim(
        min(middle / reach, found["library_size"].min() / 1.2),
        max(middle * reach, found["library_size"].max() * 1.2),
    )
    canvas.logarithmic(ax, "x")
    canvas.rows(ax, (canvas.label(name, 22) for name, _ in sizes))
    return ax


def _groups(samples: pd.DataFrame) -> pd.Series:
    return samples["group"].fillna("all samples")
