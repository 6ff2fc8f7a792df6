"""The fit of one feature, or of one regression."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import Result, format_pvalue
from countfit._check.findings import WorstFeatures
from countfit._data.values import dense
from countfit._fit_tests.dispersion.results import DispersionTest
from countfit._fit_tests.envelope import Envelope
from countfit._fit_tests.regression.analysis import RegressionTest
from countfit._model.fitting import Fit
from countfit.io import TableLike, as_table

from . import canvas, shapes
from .canvas import BLUE, COLOURS, MARKERS, PALE, RED, REFERENCE

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def probability(
    result: Result,
    ax: Axes | None = None,
    *,
    feature: str | None = None,
    data: TableLike | None = None,
) -> Axes:
    """The empirical probability plot: ordered Pearson residuals against their simulated medians.

    Where the model fits, about 95% of the points lie in the band.

    Parameters
    ----------
    result
        Of `countfit.regression_test` or `countfit.dispersion_test`, for which the plot shows both
        p-values; or of `countfit.check` or `countfit.fit`.
    ax
        The Axes to draw on. By default, those of a new figure.
    feature
        The id of a feature. By default, the one that fits worst. A check keeps only its worst.
    data
        For a fit, the table that was fitted.

    Returns
    -------
    matplotlib.axes.Axes

    References
    ----------
    Mi G, Di Y, Schafer DW (2015). Goodness-of-fit tests and model diagnostics for negative binomial
    regression of RNA sequencing data. PLoS ONE 10(3): e0119254.

    Examples
    --------
    >>> y = [12, 7, 15, 9, 11, 14, 8, 10, 13, 9, 12, 6, 11, 10, 95]
    >>> ax = cf.plot.probability(cf.regression_test(y, rng=0))
    """
    if isinstance(result, DispersionTest):
        envelope = result.envelope(feature)
        feature = envelope.settings["feature"]
    elif isinstance(result, RegressionTest):
        envelope = result.envelope
    elif isinstance(result, Envelope):
        envelope = result
    else:
        feature, y, mu, phi, groups = _fitted(result, feature, data)
        envelope = shapes.simulated_envelope(y, mu, float(np.mean(phi)), groups)
    ax = canvas.axes(ax, "Median of the simulated residuals", "Ordered Pearson residual")
    points, marks = envelope.points, {}
    # Where residuals are ordered within groups, each has an envelope of its own.
    separate = not points["median"].is_monotonic_increasing
    for _, part in points.groupby("group") if separate else [(None, points)]:
        ax.fill_between(part["median"], part["lower"], part["upper"], color=PALE, linewidth=0)
    ax.plot(*[[points["median"].min(), points["median"].max()]] * 2, **REFERENCE)
    for i, (group, part) in enumerate(points.groupby("group", sort=True)):
        marker, colour = MARKERS[i % len(MARKERS)], COLOURS[i % len(COLOURS)]
        (marks[group],) = ax.plot(part["median"], part["residual"], marker, color=colour, ms=4)
    if 1 < len(marks) <= len(COLOURS):
        canvas.legend(ax, marks, loc="upper left")
    lines = [] if feature is None else [canvas.label(feature)]
    if not math.isnan(envelope.pvalue):
        vertical, pearson = map(format_pvalue, (envelope.pvalue, envelope.pvalue_pearson))
        lines.append(f"p-values: vertical distance {vertical}, Pearson {pearson}")
    canvas.title(ax, "\n".join(lines))
    return ax


def rootogram(
    result: Result,
    ax: Axes | None = None,
    *,
    feature: str | None = None,
    data: TableLike | None = None,
) -> Axes:
    """The hanging rootogram. A bar that passes the axis has more samples than the NB expects.

    Parameters
    ----------
    result
        Of `countfit.check`, `countfit.fit` or `countfit.regression_test`.
    ax
        The Axes to draw on. By default, those of a new figure.
    feature
        The id of a feature. By default, the one that fits worst. A check keeps only its worst.
    data
        For a fit, the table that was fitted.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(50, 200, mean=40, dispersion=0.1, departure="zeros", rng=0)
    >>> ax = cf.plot.rootogram(cf.fit(data, "~ condition"), feature="feature7", data=data)
    """
    feature, y, mu, phi, _ = _fitted(result, feature, data)
    roots = np.sqrt(shapes.frequencies(y, mu, phi))
    ax = canvas.axes(ax, "Count (start of bin)", "√ samples")
    ax.use_sticky_edges = False
    ax.margins(y=0.13)
    places, bottom = np.arange(len(roots)), roots["expected"] - roots["observed"]
    bars = ax.bar(places, roots["observed"], bottom=bottom, color=BLUE)
    empty = (roots["observed"] == 0).to_numpy()
    ax.hlines(
        roots["expected"][empty], places[empty] - 0.4, places[empty] + 0.4, color=BLUE, linewidth=2
    )
    (curve,) = ax.plot(places, roots["expected"], "o-", color=RED, markersize=4)
    ax.axhline(0, **REFERENCE)
    ax.set_xticks(places[::2], roots.index[::2])
    canvas.legend(
        ax, {"observed": bars, "expected": curve}, loc="upper right", ncols=2, borderpad=0
    )
    canvas.title(ax, "" if feature is None else canvas.label(feature))
    return ax


def _fitted(
    result: Result, feature: str | None, data: TableLike | None
) -> tuple[str | None, np.ndarray, np.ndarray, np.ndarray, list[str] | str]:
    """A feature's id, counts, means, dispersion and groups."""
    if isinstance(result, RegressionTest):
        y, mu, phi = result.observations[["count", "mu", "phi"]].to_numpy().T
        return None, y, mu, phi, ""
    if isinstance(result, Fit):
        if data is None or feature is None:
            raise InputError("A fit does not hold the counts: give both data= and feature=.")
        table = as_table(data).select([str(feature)], result.samples.index)
        _position(result.features.index[result.features["status"] == "ok"], feature, "")
        row = result.features.index.get_loc(str(feature))
        mu, phi = result.layout.take(row).means(result.rates[row]), result.phi[row]
        return feature, dense(table.counts)[0], mu, phi, ""
    needs = "the result of check, fit or regression_test"
    worst = canvas.part(result, WorstFeatures, "worst", needs=needs)
    way_out = " A check keeps its worst features; for any other, plot cf.fit's result with data=."
    row = _position(worst.counts.index, feature, way_out)
    y, mu = worst.counts.iloc[row].to_numpy(), worst.mu.iloc[row].to_numpy()
    return worst.counts.index[row], y, mu, worst.phi.iloc[row], worst.groups or ""


def _position(features: pd.Index, feature: str | None, way_out: str) -> int:
    if feature is None and len(features):
        return 0
    if str(feature) not in features:
        known = ids.listing(features, 4) or "none"
        raise InputError(f"There is no fit of {feature!r} here; it has {known}.{way_out}")
    return int(features.get_loc(str(feature)))
