"""NB deviances, adjusted to be most like χ² variates (Chen et al. 2025)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._design.layout import Layout

from .expressed import Curves

# The curves start at this mean, and have points this far apart in its logarithm.
_LEAST_MEAN, _STEP = 1e-6, 0.1
_CONTINUOUS_MEAN = 2000
# The steps between the counts that are summed over start at 1 + exp(-this).
_EVEN_START = 14
# A deviance with fewer degrees of freedom gives no quasi-dispersion.
_NO_DF = 1e-4


class Quasi(NamedTuple):
    """A model in which a count is `scale` times an NB variate with the dispersion `phi`."""

    phi: float
    scale: float
    adjustments: Curves | None


class Deviances(NamedTuple):
    """Of each feature. Without adjustments, only the plain deviance and the rates are known."""

    plain: np.ndarray
    quasi_dispersions: np.ndarray
    """The adjusted deviance over its degrees of freedom, or NaN where there are none."""
    df: np.ndarray
    rates: np.ndarray


def deviances(
    counts: Counts, layout: Layout, model: Quasi, work: Work, rates: np.ndarray | None = None
) -> Deviances:
    """The deviances at these `rates`, or at those that fit best."""
    found = _core.quasi_deviances(counts, layout, rates, model, work)
    plain, adjusted, df = found[:, :3].T
    return Deviances(plain, adjusted / np.where(df > _NO_DF, df, np.nan), df, found[:, 3:])


def adjustments(phi: float, largest_mean: float) -> Curves:
    """By the log mean: 2m / v and 2m² / v, where a unit deviance has the mean m and the variance v.

    The deviance times the first has the mean and variance of χ² with the second as its df.
    """
    from scipy.special import betaln, xlog1py

    r = 1 / phi
    # The curves are level once counts are nearly continuous, and a zero has a chance of exp(-12).
    level_from = max(_CONTINUOUS_MEAN, r * math.expm1(12 * phi))
    first, last = math.log(_LEAST_MEAN), math.log(min(largest_mean, level_from))
    mu = np.exp(np.linspace(first, last, math.ceil((last - first) / _STEP)))[:, None]
    y, widths = _counts(phi, math.exp(last))
    # The part of the log-probability that depends on the mean: at mu, and at y itself.
    at_mean = -y * np.log1p(r / mu) - r * np.log1p(mu / r)
    saturated = -xlog1py(y, r / np.where(y > 0, y, 1)) - r * np.log1p(y / r)
    chances = np.exp(np.maximum(at_mean - (betaln(y + 1, r) + np.log((y + r) / widths)), -300))
    deviances = 2 * (saturated - at_mean)
    total = chances.sum(axis=1)
    mean = np.einsum("my,my->m", chances, deviances) / total
    variance = np.einsum("my,my,my->m", chances, deviances, deviances) / total - mean**2
    df = 2 * mean**2 / variance
    df[0] = 0  # or thousands of means of 0 would add up to some
    return Curves(first, last, np.column_stack([2 * mean / variance, df]))


def _counts(phi: float, largest_mean: float) -> tuple[np.ndarray, np.ndarray]:
    """Counts to sum over, and how many each stands for: 0, 1, 2 and so on, then ever wider apart.

    The steps widen smoothly and stay within a standard deviation, so the sum is good to 1e-4.
    """
    growth = min(0.25, math.sqrt(phi + 1 / largest_mean))
    end = 30 + largest_mean * (1 + 10 * growth + 30 * phi)
    steps = np.arange(math.ceil((_EVEN_START + math.log(growth * end)) / growth) + 1)
    widening = np.exp(growth * steps - _EVEN_START)
    return steps + (widening - widening[0]) / growth, 1 + widening
