"""Are the p-values uniform, as they are where the model holds?"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from countfit._base.errors import InputError
from countfit._base.result import format_pvalue
from countfit._calibration.table_test import TableTest

from . import canvas
from .canvas import BLUE, COLOURS, PALE, REFERENCE, ResultLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

_NEEDS = "the result of a test of every feature"
_BINS = 20


def qq(
    result: ResultLike | ArrayLike,
    ax: Axes | None = None,
    *,
    column: str = "pvalue",
    log: bool = False,
) -> Axes:
    """The uniform QQ plot of the p-values, with a pointwise 95% band.

    Parameters
    ----------
    result
        Of any test of every feature, or of `countfit.check`; or the p-values themselves.
    ax
        The Axes to draw on. By default, those of a new figure.
    column
        The column of the features to draw, such as ``pvalue_raw``.
    log
        Make the axes −log10 p, which spreads out the small p-values.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, departure="outliers", fraction=0.3, rng=0)
    >>> result = cf.smooth_test(data, "~ condition", n_resamples=99, rng=0)
    >>> ax = cf.plot.qq(result)
    """
    from scipy.special import betaincinv

    pvalues = _pvalues(result, column)
    unit = "−log10 p" if log else "p-value"
    ax = canvas.axes(ax, f"Expected {unit}", f"Observed {unit}")
    if not (m := len(pvalues)):
        return canvas.nothing(ax, "No feature was tested")

    def scaled(values: np.ndarray) -> np.ndarray:
        return -np.log10(np.maximum(values, 1e-300)) if log else values

    ranks = canvas.thinned(m, 150) + 1
    grid, band = scaled(ranks / (m + 1)), betaincinv(ranks, m + 1 - ranks, [[0.025], [0.975]])
    ax.fill_between(grid, *scaled(band), color=PALE, linewidth=0)
    ax.plot(grid, grid, **REFERENCE)
    ax.plot(*map(scaled, _quantiles(pvalues, 1000)), ".", color=BLUE, markersize=3)
    return ax


def histogram(
    result: ResultLike | ArrayLike, ax: Axes | None = None, *, column: str = "pvalue"
) -> Axes:
    """The histogram of the p-values, and the height that chance alone would give it.

    Parameters
    ----------
    result
        Of any test of every feature, or of `countfit.check`; or the p-values themselves.
    ax
        The Axes to draw on. By default, those of a new figure.
    column
        The column of the features to draw, such as ``pvalue_raw``.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(200, 20, departure="outliers", fraction=0.3, rng=0)
    >>> result = cf.smooth_test(data, "~ condition", n_resamples=99, rng=0)
    >>> ax = cf.plot.histogram(result)
    """
    pvalues = _pvalues(result, column)
    ax = canvas.axes(ax, "p-value", "Features")
    if not len(pvalues):
        return canvas.nothing(ax, "No feature was tested")
    heights, edges = np.histogram(pvalues, _BINS, (0, 1))
    ax.bar(edges[:-1], heights, 0.94 / _BINS, align="edge", color=BLUE)
    canvas.legend(ax, {"by chance alone": ax.axhline(len(pvalues) / _BINS, **REFERENCE)})
    return ax


def qq_models(
    result: ResultLike | Sequence[TableTest] | Mapping[str, TableTest],
    ax: Axes | np.ndarray | None = None,
) -> Axes | np.ndarray:
    """Uniform QQ plots of several dispersion models, side by side.

    Parameters
    ----------
    result
        Of `countfit.compare_dispersions` or `countfit.check`, or a list or dict of dispersion
        tests.
    ax
        An Axes for each model, or a single one on which to overlay them. By default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes or numpy.ndarray
        `ax`, or an array with the Axes of each model.

    Examples
    --------
    >>> data = cf.simulate(200, 12, dispersion=lambda mean: 0.05 + 2 / mean, rng=1)
    >>> models = ["common", "nbq"]
    >>> found = cf.compare_dispersions(data, "~ condition", models=models, n_resamples=39, rng=0)
    >>> axes = cf.plot.qq_models(found)
    """
    if isinstance(result, list | tuple):
        result = {test.settings.get("dispersion", test.test): test for test in result}
    needs = "the result of compare_dispersions"
    tests = canvas.part(result, Mapping, "dispersion", "tests", needs=needs)  # type: ignore[type-abstract]
    if ax is not None and not isinstance(ax, Iterable):
        return _overlay(tests, ax)
    if ax is None:
        from matplotlib import pyplot

        columns = min(len(tests), 4)
        lines = -(-len(tests) // columns)
        figure = pyplot.figure(figsize=(2.6 * columns, 2.7 * lines), layout="constrained")
        ax = np.array([figure.add_subplot(lines, columns, i + 1) for i in range(len(tests))])
    if np.size(ax) < len(tests):
        raise InputError(f"There are {len(tests)} models, but {np.size(ax)} Axes.")
    for panel, (model, test) in zip(np.ravel(ax), tests.items(), strict=False):
        canvas.title(
            qq(test, panel), f"{canvas.label(model)}\np-value {format_pvalue(test.pvalue)}"
        )
    return ax


def _overlay(tests: Mapping[str, TableTest], ax: Axes) -> Axes:
    canvas.axes(ax, "Expected p-value", "Observed p-value").plot([0, 1], [0, 1], **REFERENCE)
    lines = {}
    for i, (model, test) in enumerate(tests.items()):
        points = _quantiles(_pvalues(test, "pvalue"), 300)
        style = "-" if i % 8 < 4 else (0, (3, 1))
        (lines[model],) = ax.plot(*points, color=COLOURS[i % len(COLOURS)], linestyle=style)
    canvas.legend(ax, lines, loc="upper left")
    return ax


def _pvalues(result: ResultLike | ArrayLike, column: str) -> np.ndarray:
    if isinstance(result, np.ndarray | list) or getattr(result, "ndim", None) == 1:
        pvalues = np.asarray(result, dtype=float)
    else:
        pvalues = canvas.frame(result, "features", column, needs=_NEEDS)[column].to_numpy(float)
    return np.sort(pvalues[~np.isnan(pvalues)])


def _quantiles(ordered: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    shown = canvas.thinned(len(ordered), most)
    return (shown + 1) / (len(ordered) + 1), ordered[shown]
