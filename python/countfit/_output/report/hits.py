"""The report's table of hits, and the coordinates of each one's counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from countfit._differential.result import DifferentialTest
from countfit.plot import canvas
from countfit.plot.canvas import jitter

from .worst import MOST_ROWS, known_names

_WIDTH, _LINE, _MARGIN = 200, 12, 4
_MOST_MEANS = 4
# More dots than this in a row are thinned evenly, and keep the extremes.
_MOST_DOTS = 120


def table(test: DifferentialTest) -> dict[str, Any]:
    hits, groups = test.hits, test.samples["group"].array
    shown, levels = hits[:MOST_ROWS], list(groups.categories)
    if 0 < len(levels) <= len(canvas.COLOURS):
        codes, heights = groups.codes, groups.codes + 0.5 + jitter(len(groups))
    else:
        levels, codes = [], np.zeros(len(groups), dtype=int)
        heights = 2.8 - 2.6 * test.samples["value"].rank(pct=True).to_numpy()
    y = np.rint(heights * _LINE).astype(int)
    means = {f"Mean, {canvas.label(g, 14)}": f"mean_{g}" for g in levels[:_MOST_MEANS]} or {
        "Mean": "mean"
    }
    logs = np.log1p(test.counts / test.samples["size_factor"])
    dots = {
        name: _dots(row, y, codes)
        for name, row in zip(logs.index[: len(shown)], logs.to_numpy(), strict=False)
    }
    rows = shown[["lower", "upper", "qvalue"]].assign(
        id=shown.index,
        name=known_names(shown),
        change=shown["log2_fold_change"],
        rests_on=shown["rests_on"].fillna(""),
        means=shown[list(means.values())].to_numpy().tolist(),
        dots=[dots.get(name) for name in shown.index],
    )
    return {
        "rows": rows.to_dict("records"),
        "count": len(hits),
        "has_change": shown["log2_fold_change"].notna().any(),
        "means": list(means),
        "groups": levels,
        "width": _WIDTH,
        "height": _LINE * (len(levels) or 3),
    }


def _dots(values: np.ndarray, y: np.ndarray, codes: np.ndarray) -> list[str]:
    """An SVG path of dots for each group."""
    ends = [values.min(), values.max() + 1e-9]
    x = np.rint(np.interp(values, ends, [_MARGIN, _WIDTH - _MARGIN])).astype(int)
    paths = []
    for code in range(codes.max() + 1):
        own = np.flatnonzero(codes == code)
        own = own[np.argsort(x[own])][canvas.thinned(len(own), _MOST_DOTS // (codes.max() + 1))]
        paths.append(
            "".join(f"M{a} {b}h0" for a, b in zip(x[own].tolist(), y[own].tolist(), strict=True))
        )
    return paths
