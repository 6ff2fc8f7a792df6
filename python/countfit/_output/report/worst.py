"""The report's table of the worst features, and the coordinates of their small plots.

The template draws those as SVG: matplotlib would need ten seconds for all eighty.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from countfit._calibration.table_test import POORLY_FIT_Q
from countfit._check.findings import CheckReport
from countfit.plot import canvas, shapes

MOST_ROWS = 1000
_MOST_POINTS = 150
# The height, in pixels, of the bar of a bin without samples.
_EMPTY_BAR = 3
# The plotting area, within an image of 320 by 210.
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 312, 8, 170


def table(report: CheckReport) -> dict[str, Any]:
    """The features that have plots, then the other poorly fit ones."""
    features, worst = report.features, report.worst
    poorly_fit = features[features["qvalue"] < POORLY_FIT_Q]
    plotted = features.loc[worst.counts.index, "pvalue"].argsort(kind="stable").to_numpy()
    rest = poorly_fit.drop(worst.counts.index, errors="ignore").sort_values("pvalue", kind="stable")
    shown = features.loc[[*worst.counts.index[plotted], *rest.index][:MOST_ROWS]]
    groups = sorted(set(worst.groups or ()))
    groups = groups if len(groups) <= len(canvas.COLOURS) else []
    codes = pd.Index(groups).get_indexer(worst.groups) if groups else 0
    plots = [
        {"probability": _probability(y, mu, phi, codes), "rootogram": _rootogram(y, mu, phi)}
        for y, mu, phi in zip(worst.counts.to_numpy(), worst.mu.to_numpy(), worst.phi, strict=True)
    ]
    rows = shown[["mean", "dispersion", "zero_share", "pvalue", "qvalue"]].assign(
        id=shown.index, fault=shown["direction"], name=known_names(shown)
    )
    return {
        "rows": rows.to_dict("records"),
        "plots": [plots[i] for i in plotted],
        "groups": groups,
        "n_poorly_fit": len(poorly_fit),
    }


def known_names(features: pd.DataFrame) -> Any:
    """The annotation that a reader knows a feature by, if there is one."""
    columns = {str(name).lower().replace(" ", "_").replace(".", "_"): name for name in features}
    for known in ("gene_name", "gene_symbol", "gene_symbols", "symbol", "description", "taxonomy"):
        if known in columns:
            names = features[columns[known]]
            return [canvas.label(name, 200) if pd.notna(name) is True else "" for name in names]
    return ""


def _probability(y: np.ndarray, mu: np.ndarray, phi: float, codes: Any) -> dict[str, Any]:
    points = shapes.simulated_envelope(y, mu, phi, codes).points
    points = points.iloc[canvas.thinned(len(points), _MOST_POINTS)]
    median, residual, lower, upper = points[["median", "residual", "lower", "upper"]].to_numpy().T
    across, x_ticks = _scale(median, _LEFT, _RIGHT)
    up, y_ticks = _scale(np.array([residual, lower, upper]), _BOTTOM, _TOP)
    x = across(median)
    return {
        "x_ticks": x_ticks,
        "y_ticks": y_ticks,
        "band": _path(x + x[::-1], up(lower) + up(upper)[::-1]),
        "line": _path([x[0], x[-1]], up(median[[0, -1]])),
        "dots": list(zip(x, up(residual), points["group"], strict=True)),
    }


def _rootogram(y: np.ndarray, mu: np.ndarray, phi: float) -> dict[str, Any]:
    bins = shapes.frequencies(y, mu, phi)
    observed, top = np.sqrt(bins[["observed", "expected"]].to_numpy().T)
    up, y_ticks = _scale(np.array([top, top - observed, 0 * top]), _BOTTOM, _TOP)
    step = (_RIGHT - _LEFT) / len(bins)
    x = (_LEFT + step * (np.arange(len(bins)) + 0.5)).round(1).tolist()
    return {
        "x_ticks": list(zip(x, bins.index, strict=True))[::2],
        "y_ticks": y_ticks,
        "bars": [
            (a, b, max(c, b + _EMPTY_BAR))
            for a, b, c in zip(x, up(top), up(top - observed), strict=True)
        ],
        "width": round(0.8 * step, 1),
        "line": _path([_LEFT, _RIGHT], up(np.zeros(2))),
        "curve": _path(x, up(top)),
    }


def _scale(
    values: np.ndarray, start: float, end: float
) -> tuple[Callable[[np.ndarray], list[float]], list[tuple[float, str]]]:
    """A map from values to pixels, and the ticks."""
    from matplotlib.ticker import MaxNLocator

    margin = 0.05 * max(np.ptp(values), 0.1)
    low, high = values.min() - margin, values.max() + margin

    def pixels(found: np.ndarray) -> list[float]:
        return np.interp(found, [low, high], [start, end]).round(1).tolist()

    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(low, high)
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    return pixels, list(zip(pixels(ticks), map(canvas.compact, ticks.round(9) + 0), strict=True))


def _path(x: list[float], y: list[float]) -> str:
    return " ".join(f"{a},{b}" for a, b in zip(x, y, strict=True))
