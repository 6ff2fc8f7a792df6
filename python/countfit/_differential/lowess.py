"""Cleveland's (1979) locally weighted regression."""

from __future__ import annotations

import numpy as np

from countfit import _core


def lowess(
    x: np.ndarray,
    y: np.ndarray,
    span: float,
    *,
    weights: np.ndarray | None = None,
    robust_passes: int = 0,
) -> np.ndarray:
    """The smooth of `y` at each `x`, from windows that hold the share `span` of the weights."""
    return _core.lowess(x, y, np.ones(len(x)) if weights is None else weights, span, robust_passes)


def share_of(n: float, *, all_up_to: int, least: float) -> float:
    """A share of `n` points that falls from 1 towards `least`: limma's ``chooseLowessSpan``."""
    return least + (1 - least) * (all_up_to / max(n, all_up_to)) ** (1 / 3)
