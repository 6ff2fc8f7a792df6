"""The evidence behind a verdict."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._check.findings import MockComparison
from countfit._check.trials import BAR
from countfit._differential.outcome import HIT_Q

from . import canvas
from .canvas import (
    BLACK,
    BLUE,
    COLOURS,
    GREY,
    MARKERS,
    ORANGE,
    PINK,
    RED,
    REFERENCE,
    SKY,
    ResultLike,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GROUPS = {
    "all": ("all features", BLUE),
    "well_fit": ("well fit", SKY),
    "poorly_fit": ("poorly fit", ORANGE),
    "set_aside": ("set aside", PINK),
    "control": ("simulated NB", GREY),
}
_AGAINST = {"abundance": "Mean count", "zeros": "Share of zeros"}
_FEWEST_IN_BIN = 10


def mock(result: ResultLike, ax: Axes | None = None, *, level: float = 0.01) -> Axes:
    """Each test's share of false positives, with two standard errors.

    Parameters
    ----------
    result
        Of `countfit.check` or `countfit.mock_comparison`.
    ax
        The Axes to draw on. By default, those of a new figure.
    level
        The p-value below which a feature counts as a positive: 0.01 or 0.1.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, departure="outliers", fraction=0.3, rng=0)
    >>> ax = cf.plot.mock(cf.mock_comparison(data, "~ condition", n_shuffles=5, rng=0))
    """
    rates = canvas.part(result, MockComparison, "mock", needs="mock comparisons").rates
    if (column := f"below_{level}") not in rates:
        raise InputError(f"level must be 0.01 or 0.1, not {level!r}.")
    ax = canvas.axes(ax, ylabel=f"False positives at p < {level}")
    tests = pd.Index(rates["test"].unique())
    groups = [group for group in _GROUPS if group in set(rates["group"])]
    if len(groups) == 3 and "well_fit" in groups:  # it would repeat "all"
        groups.remove("well_fit")
    width, entries = 0.8 / len(groups), dict[str, Any]()
    for i, group in enumerate(groups):
        own, (name, colour) = rates[rates["group"] == group], _GROUPS[group]
        places = tests.get_indexer(own["test"]) - 0.4 + (i + 0.5) * width
        share, reach = own[column], 2 * own[f"{column}_se"]
        entries[name] = ax.bar(places, share, 0.9 * width, color=colour)
        ax.vlines(places, (share - reach).clip(lower=0), share + reach, color=BLACK, linewidth=0.8)
    entries["as it should be"] = ax.axhline(level, **{**REFERENCE, "color": BLACK})
    names = [textwrap.fill(canvas.label(test), 10) for test in tests]
    ax.set_xticks(range(len(tests)), names, **canvas.LITERAL)
    canvas.percent(ax.yaxis)
    canvas.legend(ax, entries)
    return ax


def profile(result: ResultLike, ax: Axes | None = None, *, against: str = "abundance") -> Axes:
    """Where the misfit lies: the share of features with p < 0.05, in bins.

    Parameters
    ----------
    result
        Of `countfit.check`.
    ax
        The Axes to draw on. By default, those of a new figure.
    against
        Bin the features by ``abundance``, or by their share of ``zeros``.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, departure="outliers", fraction=0.3, rng=0)
    >>> report = cf.check(data, "~ condition", n_shuffles=3, dispersion_models=False, rng=0)
    >>> ax = cf.plot.profile(report)
    """
    bins = profile_bins(result, against)
    ax = canvas.axes(ax, _AGAINST[against], "Features with p < 0.05")
    if bins.empty:
        return canvas.nothing(ax, "Too few features were tested")
    # Wilson's 95% interval, near enough.
    share, n = bins["share_rejected"], bins["n_features"]
    centre = (n * share + 2) / (n + 4)
    reach = 2 * np.sqrt(centre * (1 - centre) / (n + 4))
    ax.vlines(bins["middle"], (centre - reach).clip(0), (centre + reach).clip(0, 1), color=SKY)
    ax.plot(bins["middle"], share, "o-", color=BLUE, markersize=5)
    canvas.legend(ax, {"if the NB fits": ax.axhline(0.05, **REFERENCE)})
    ax.set_ylim(0, max(ax.get_ylim()[1], 0.2))
    canvas.percent(ax.yaxis)
    if against == "abundance":
        canvas.logarithmic(ax, "x")
    else:
        ax.set_xlim(-0.03, 1.03)
        canvas.percent(ax.xaxis)
    return ax


def profile_bins(result: ResultLike, against: str) -> pd.DataFrame:
    """The bins that have enough features to mean something."""
    if against not in _AGAINST:
        raise InputError(f"against must be 'abundance' or 'zeros', not {against!r}.")
    bins = canvas.frame(result, "profile", "share_rejected", needs="the result of check")
    return bins[(bins["against"] == against) & (bins["n_features"] >= _FEWEST_IN_BIN)]


def directions(result: ResultLike, ax: Axes | None = None) -> Axes:
    """The ways in which the poorly fit features (q < 0.1) miss.

    Parameters
    ----------
    result
        Of `countfit.check`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, departure="outliers", fraction=0.3, rng=0)
    >>> report = cf.check(data, "~ condition", n_shuffles=3, dispersion_models=False, rng=0)
    >>> ax = cf.plot.directions(report)
    """
    found = canvas.frame(result, "directions", "n_features", needs="the result of check")
    ax = canvas.axes(ax, "Poorly fit features")
    bars = ax.barh(range(len(found)), found["n_features"], 0.65, color=ORANGE)
    ax.bar_label(bars, fmt="{:,.0f}", padding=3)
    ax.set_xlim(0, max(1.15 * found["n_features"].max(), 5))
    canvas.rows(ax, (textwrap.fill(text.partition(",")[0], 21) for text in found["description"]))
    return ax


def power(result: ResultLike, ax: Axes | None = None) -> Axes:
    """How often the smooth test would catch each departure, in one feature and in the table.

    Parameters
    ----------
    result
        Of `countfit.check` or `countfit.power_analysis`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, rng=0)
    >>> ax = cf.plot.power(cf.power_analysis(data, "~ condition", n_resamples=99, rng=0))
    """
    found = canvas.frame(result, "power", "table_power", needs="the result of power_analysis")
    ax = canvas.axes(ax, "Chance of being caught")
    places = np.arange(len(found))
    bars = {
        "one feature": ax.barh(places - 0.19, found["power"], 0.36, color=BLUE),
        "the table": ax.barh(places + 0.19, found["table_power"], 0.36, color=SKY),
    }
    for group in bars.values():
        ax.bar_label(group, fmt="{:.0%}", padding=3)
    ax.set(xlim=(0, 1.18), xticks=[0, 0.5, 1])
    canvas.percent(ax.xaxis)
    canvas.rows(ax, (textwrap.fill(text, 21) for text in found["description"]))
    canvas.legend(ax, bars)
    return ax


def tools(result: ResultLike, ax: Axes | None = None) -> Axes:
    """Each test's false share of hits against the planted effects that it found, with intervals.

    Parameters
    ----------
    result
        Of `countfit.check`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(60, 12, rng=0)
    >>> quick = {"n_shuffles": 3, "n_resamples": 9, "dispersion_models": False}
    >>> ax = cf.plot.tools(cf.check(data, "~ condition", **quick))
    """
    found = canvas.frame(
        result, "tools", "false_discovery_rate", needs="a check's trial of the tools"
    )
    found = found.dropna(subset="power")
    ax = canvas.axes(ax, "Planted effects found", "False share of the hits")
    top = max(1.08 * found["false_discovery_rate_high"].max(), 2 * BAR)
    ax.axhspan(BAR, top, color=RED, alpha=0.07, linewidth=0)
    marks: dict[str, Any] = {}
    for i, (name, row) in enumerate(found.iterrows()):
        x, y, colour = row["power"], row["false_discovery_rate"], COLOURS[i % len(COLOURS)]
        ax.hlines(y, row["power_low"], row["power_high"], color=colour, linewidth=1)
        ax.vlines(
            x,
            row["false_discovery_rate_low"],
            row["false_discovery_rate_high"],
            color=colour,
            linewidth=1,
        )
        (marks[name],) = ax.plot(x, y, MARKERS[i % len(MARKERS)], color=colour, ms=7, clip_on=False)
    marks["as promised"] = ax.axhline(HIT_Q, **REFERENCE)
    ax.text(
        0.01, 0.98, "too many false hits", color=RED, size="small", va="top", transform=ax.transAxes
    )
    ax.set(xlim=(0, min(max(1.15 * found["power_high"].max(), 0.1), 1)), ylim=(0, top))
    canvas.percent(ax.xaxis)
    canvas.percent(ax.yaxis)
    canvas.legend(ax, marks)
    return ax
