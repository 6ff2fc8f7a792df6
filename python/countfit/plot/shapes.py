"""The numbers behind the plots of one feature, which the report draws too."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from countfit._fit_tests.envelope import Envelope
from countfit._model.residuals import pearson, position
from countfit._model.simulation import draw_at
from countfit.limits import MAX_COUNT

from .canvas import compact

_BARS = 14
_COUNTS_TO_DRAW = 200_000


def simulated_envelope(
    y: np.ndarray, mu: np.ndarray, phi: float, groups: list[str] | str
) -> Envelope:
    """The ordered Pearson residuals against those of draws from the fitted NB.

    The draws are not fitted again, so the envelope is a little wide and has no p-value.
    """
    draws = 199 if 199 * len(y) <= _COUNTS_TO_DRAW else 39
    # Far below the largest count, a mean no longer changes the distribution of the residuals.
    drawn_mu = np.minimum(mu, MAX_COUNT / 1e3 / (1 + phi))
    drawn = draw_at(np.tile(drawn_mu, (draws, 1)), np.full(draws, phi), np.random.default_rng(0))
    ordered = np.sort(pearson(drawn, drawn_mu, phi))
    tail = (draws + 1) // 40
    lower, median, upper = np.sort(ordered, axis=0)[[tail - 1, draws // 2, draws - tail]]
    points = pd.DataFrame({"residual": pearson(y, mu, phi), "group": groups})
    points = points.sort_values("residual", kind="stable", ignore_index=True)
    return Envelope(
        settings={},
        points=points.assign(median=median, lower=lower, upper=upper),
        level=0.95,
        pvalue=math.nan,
        pvalue_pearson=math.nan,
    )


def frequencies(y: np.ndarray, mu: np.ndarray, phi: np.ndarray | float) -> pd.DataFrame:
    """The ``observed`` and ``expected`` number of samples by count, indexed by each bin's start.

    Large counts are binned on the log scale. Zero has a bin of its own, and the last has no end.
    """
    top = max(y.max(), 1)
    if top < _BARS:
        starts = np.arange(top + 2.0)
    else:
        steps = np.geomspace(max(y.min() / 1.2, 1), top * 1.1, _BARS - 1)
        starts = np.unique([0, *np.round(steps)])
    observed = np.bincount(np.searchsorted(starts, y, side="right") - 1, minlength=len(starts))
    ends, means = np.broadcast_arrays(starts[1:, None], np.maximum(mu, 1e-300))
    expected = np.maximum(np.diff([0, *position(ends, means, phi).below.sum(axis=1), len(y)]), 0)
    names = ["0" if starts[1] == 1 else f"<{compact(starts[1])}", *map(compact, starts[1:])]
    return pd.DataFrame({"observed": observed, "expected": expected}, names)
