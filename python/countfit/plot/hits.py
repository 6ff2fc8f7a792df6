"""The hits of a differential test."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import format_pvalue
from countfit._data.values import dense
from countfit._differential.outcome import HIT_Q
from countfit._differential.result import DifferentialTest
from countfit.io import TableLike, as_table

from . import canvas
from .canvas import BLACK, BLUE, COLOURS, GREY, RED, REFERENCE, ResultLike, jitter

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NEEDS = "the result of differential_test, or of a check with hits"
# More points than this are drawn as an image within the plot, which keeps a page small.
_MOST_POINTS = 500


def volcano(result: ResultLike, ax: Axes | None = None) -> Axes:
    """Each feature's p-value against its fold change.

    Parameters
    ----------
    result
        Of `countfit.differential_test` or `countfit.check`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> hits = cf.differential_test(cf.simulate(300, 12, rng=0), "~ condition")
    >>> cf.plot.volcano(hits).get_xlabel()
    'log₂ fold change, B over A'
    """
    test = canvas.part(result, DifferentialTest, "hits", needs=_NEEDS)
    ax = canvas.axes(ax, ylabel="−log₁₀ p")
    ax.set_xlabel(_change(test), **canvas.LITERAL)
    depth = -np.log10(test.features["pvalue"].clip(lower=1e-300))
    return _points(ax, test, test.features["log2_fold_change"], depth)


def ma(result: ResultLike, ax: Axes | None = None) -> Axes:
    """Each feature's fold change against its mean count.

    Parameters
    ----------
    result
        Of `countfit.differential_test` or `countfit.check`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> hits = cf.differential_test(cf.simulate(300, 12, rng=0), "~ condition")
    >>> cf.plot.ma(hits).get_xlabel()
    'Mean count'
    """
    test = canvas.part(result, DifferentialTest, "hits", needs=_NEEDS)
    ax = canvas.axes(ax, "Mean count")
    ax.set_ylabel(_change(test), **canvas.LITERAL)
    _points(ax, test, test.features["mean"], test.features["log2_fold_change"])
    if ax.has_data():
        ax.axhline(0, **REFERENCE)
        canvas.logarithmic(ax, "x")
    return ax


def counts(
    result: ResultLike,
    ax: Axes | None = None,
    *,
    feature: str | None = None,
    data: TableLike | None = None,
) -> Axes:
    """One feature's counts at the average depth, by group or against a numeric term.

    Parameters
    ----------
    result
        Of `countfit.differential_test` or `countfit.check`.
    ax
        The Axes to draw on. By default, those of a new figure.
    feature
        Its id. The default is the strongest.
    data
        The table, for a feature that is not among the strongest, whose counts the result keeps.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> hits = cf.differential_test(cf.simulate(300, 12, rng=0), "~ condition")
    >>> [label.get_text() for label in cf.plot.counts(hits).get_xticklabels()]
    ['A', 'B']
    """
    test = canvas.part(result, DifferentialTest, "hits", needs=_NEEDS)
    ax = canvas.axes(ax, ylabel="Count at the average depth")
    if feature is None and test.counts.empty:
        return canvas.nothing(ax, "No feature was tested")
    feature = test.counts.index[0] if feature is None else str(feature)
    values = (_counts_of(test, feature, data) / test.samples["size_factor"]).to_numpy()
    groups, row = test.samples["group"].array, test.features.loc[feature]
    style: dict[str, Any] = {"ms": 4, "alpha": 0.7, "rasterized": len(values) > _MOST_POINTS}
    if len(groups.categories):
        places = groups.codes + jitter(len(values))
        for code in np.unique(groups.codes):
            own = groups.codes == code
            ax.plot(places[own], values[own], "o", color=COLOURS[code % len(COLOURS)], **style)
            ax.hlines(np.median(values[own]), code - 0.35, code + 0.35, color=BLACK, linewidth=1.2)
        names = [canvas.label(name, 60 // len(groups.categories) + 2) for name in groups.categories]
        ax.set_xticks(range(len(names)), names, **canvas.LITERAL)
    else:
        places = test.samples["value"].to_numpy()
        ax.plot(places, values, "o", color=BLUE, **style)
    ax.set_xlabel(canvas.label(test.term), **canvas.LITERAL)
    if pd.notna(row["rests_on"]):
        at = test.samples.index.get_loc(row["rests_on"])
        (ring,) = ax.plot(places[at], values[at], "o", ms=10, fillstyle="none", color=RED)
        canvas.legend(ax, {f"rests on {row['rests_on']}": ring}, loc="best")
    if values.max() > 30 * max(values.min(), 1):
        ax.set_yscale("symlog", linthresh=1, linscale=0.4)
        ax.set_ylim(top=1.6 * values.max())
        ax.yaxis.set_major_formatter(lambda value, _: canvas.compact(value))
    ax.set_ylim(bottom=-0.2 if ax.get_yscale() == "symlog" else -0.03 * max(values.max(), 1))
    known = f", q = {format_pvalue(row['qvalue'])}".replace("= <", "<") * bool(
        pd.notna(row["qvalue"])
    )
    canvas.title(ax, canvas.label(feature) + known)
    return ax


def _counts_of(test: DifferentialTest, feature: str, data: TableLike | None) -> pd.Series:
    if feature not in test.features.index:
        raise InputError(
            f"There is no feature {feature!r}.{ids.suggestions([feature], test.features.index)}"
        )
    if feature in test.counts.index:
        return test.counts.loc[feature]
    if data is None:
        raise InputError(
            f"The result keeps only its strongest features' counts: for {feature!r}, give data=."
        )
    own = dense(as_table(data).select([feature], test.units.index).counts)[0]
    return pd.Series(own, test.units.index).groupby(test.units).sum()[test.samples.index]


def _change(test: DifferentialTest) -> str:
    if test.contrast is None:
        return f"log₂ fold change, {canvas.label(test.term, 24)}"
    return "log₂ fold change, {} over {}".format(
        *(canvas.label(level, 14) for level in test.contrast)
    )


def _points(ax: Axes, test: DifferentialTest, x: pd.Series, y: pd.Series) -> Axes:
    change, hit = test.features["log2_fold_change"], test.features["qvalue"] < HIT_Q
    if change.isna().all():
        return canvas.nothing(ax, "This test gives no fold change")
    marks = {}
    for name, chosen, colour in (
        ("no hit", ~hit & change.notna(), GREY),
        ("lower", hit & (change < 0), BLUE),
        ("higher", hit & (change > 0), RED),
    ):
        if count := chosen.sum():
            many = count > _MOST_POINTS
            (marks[f"{name} ({count:,})"],) = ax.plot(
                x[chosen],
                y[chosen],
                "o",
                color=colour,
                ms=2.5 if many else 4,
                mew=0,
                alpha=0.6,
                rasterized=many,
            )
    canvas.legend(ax, marks)
    for mark in ax.get_legend().legend_handles:  # type: ignore[union-attr]
        mark.set(markersize=6, alpha=1)  # type: ignore[union-attr]
    return ax
