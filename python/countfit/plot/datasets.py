"""Several tables side by side, as in Figs. 1, 3 and 4 of Hawinkel et al. (2020)."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from countfit._base.result import Result
from countfit._base.types import FilePath
from countfit._calibration.table_test import TableTest
from countfit._check.findings import CheckReport
from countfit._output.saving import load

from . import canvas
from .canvas import BLACK, BLUE, GREY, ORANGE, SKY, ResultLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_One: TypeAlias = ResultLike | FilePath
Several: TypeAlias = _One | Iterable[_One] | Mapping[str, _One]

_FLOOR = 1e-4


def dispersions(results: Several, ax: Axes | None = None) -> Axes:
    """A box plot of each table's estimated dispersions. Those below 0.0001 are drawn there.

    Parameters
    ----------
    results
        A list of results or of the folders that hold them, or a dict of those by name.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> tables = {"cell lines": (0.01, 0.1), "patients": (0.1, 1)}
    >>> fits = {name: cf.fit(cf.simulate(dispersion=phi, rng=0)) for name, phi in tables.items()}
    >>> ax = cf.plot.dispersions(fits)
    """
    named = _named(results)
    values = []
    for _, result in named:
        features = canvas.frame(result, "features", "dispersion", needs="fitted dispersions")
        values.append(features["dispersion"].dropna().clip(lower=_FLOOR).to_numpy())
    ax = canvas.axes(ax, "Dispersion (box: quartiles; line: 2.5% to 97.5%)")
    for place, own in enumerate(values):
        if len(own):
            least, low, median, high, most = np.quantile(own, [0.025, 0.25, 0.5, 0.75, 0.975])
            ax.plot([least, most], [place, place], color=GREY, zorder=0)
            ax.barh(place, high - low, 0.6, low, color=SKY)
            ax.plot([median, median], [place - 0.3, place + 0.3], color=BLACK)
    ax.use_sticky_edges = False
    canvas.logarithmic(ax, "x")
    canvas.rows(ax, (name for name, _ in named))
    return ax


def fractions(results: Several, ax: Axes | None = None) -> Axes:
    """Bars of each table's poorly fit and zero-inflated fractions, with their 95% intervals.

    Parameters
    ----------
    results
        A list of results or of the folders that hold them, or a dict of those by name.
        A check gives both bars, and a single test its own.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, departure="outliers", fraction=0.3, rng=0)
    >>> result = cf.smooth_test(data, "~ condition", n_resamples=99, rng=0)
    >>> zeros = cf.zero_inflation_test(data, "~ condition", n_resamples=99, rng=0)
    >>> ax = cf.plot.fractions({"any misfit": result, "extra zeros": zeros})
    """
    named, found = _named(results), []
    for row, (_, result) in enumerate(named):
        tests = [canvas.part(result, TableTest, "smooth", needs="tests of tables, or checks")]
        if isinstance(result, CheckReport) and result.zero_inflation is not None:
            tests.append(result.zero_inflation)
        height = 0.7 / len(tests)
        found += [(row - 0.35 + (i + 0.5) * height, height, t) for i, t in enumerate(tests)]
    ax = canvas.axes(ax, "Share of the tested features")
    bars = {}
    for place, height, test in found:
        zeros = test.test == "zero_inflation"
        name, colour = ("zero-inflated", ORANGE) if zeros else ("poorly fit", BLUE)
        # Features without zeros count as not inflated, so that both bars are shares of the table.
        scale = 1 - (test.features["status"] == "no_zeros").sum() / _n_judged(test)
        share = scale * test.fraction_misfit if scale else 0
        bars[name] = ax.barh(place, share, 0.92 * height, color=colour)
        reach = scale * np.array(test.fraction_misfit_interval)
        ax.plot(reach, [place, place], color=BLACK, linewidth=1)
    ax.set_xlim(0, 1)
    canvas.percent(ax.xaxis)
    canvas.rows(ax, (name for name, _ in named))
    canvas.legend(ax, bars)
    return ax


def _n_judged(test: TableTest) -> int:
    return max(test.features["status"].isin(["ok", "no_zeros"]).sum(), 1)


def _named(results: Several) -> list[tuple[str, ResultLike]]:
    """Results by name: the key, the folder's name, or else a number."""
    if isinstance(results, Result | str | os.PathLike):
        results = [results]
    keyed = isinstance(results, Mapping)
    named = []
    for name, result in results.items() if isinstance(results, Mapping) else enumerate(results, 1):
        if isinstance(result, str | os.PathLike):
            name, result = name if keyed else Path(result).resolve().name, load(result)
        named.append((canvas.label(name), result))
    return named
