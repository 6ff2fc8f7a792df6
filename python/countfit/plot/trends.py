"""Dispersion against mean."""

from __future__ import annotations

from typing import TYPE_CHECKING

from countfit._fit_tests.dispersion.results import MeanDispersion

from . import canvas
from .canvas import COLOURS, GREY, ResultLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLES = ("-", "--", "-.", ":")
# Estimates at or near the Poisson limit are drawn here, at the foot of the log scale.
_FLOOR = 1e-4


def mean_dispersion(result: ResultLike, ax: Axes | None = None) -> Axes:
    """Each feature's own dispersion against its mean, the fitted trends, and what they explain.

    Parameters
    ----------
    result
        Of `countfit.mean_dispersion`, `countfit.compare_dispersions` or `countfit.check`.
    ax
        The Axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> data = cf.simulate(500, 12, dispersion=lambda mean: 0.05 + 2 / mean, rng=0)
    >>> ax = cf.plot.mean_dispersion(cf.mean_dispersion(data, "~ condition"))
    """
    needs = "the result of mean_dispersion or compare_dispersions"
    found = canvas.part(result, MeanDispersion, "dispersion", "mean_dispersion", needs=needs)
    ax = canvas.axes(ax, "Mean count", "Dispersion")
    points = found.points[["mean", "dispersion"]].dropna()
    if points.empty:
        return canvas.nothing(ax, "No feature was fitted")
    own = points["dispersion"].clip(lower=_FLOOR)
    alpha = min(max(1000 / len(points), 0.1), 0.7)
    ax.plot(points["mean"], own, ".", color=GREY, alpha=alpha, ms=4, mew=0, rasterized=True)
    curves = {}
    for i, (model, curve) in enumerate(found.curves.items()):
        colour, style = COLOURS[i % len(COLOURS)], _STYLES[i % len(_STYLES)]
        (curves[model],) = ax.plot(curve.clip(_FLOOR, 10 * own.max()), style, color=colour)
    canvas.logarithmic(ax, "x")
    canvas.logarithmic(ax, "y")
    canvas.legend(ax, curves, loc="upper left", bbox_to_anchor=(1, 1), borderpad=0)
    shares = ", ".join(f"{name} {share:.0%}" for name, share in found.explained.items())
    canvas.title(ax, f"Variation explained by a trend:\n{shares.replace('nan%', 'unknown')}")
    return ax
