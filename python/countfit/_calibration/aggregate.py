"""From the p-values of many features to a statement about the table."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from countfit._base.errors import InputError

# Among fewer null p-values, an estimated π₀ falls below a half so often that more than 5% of such
# sets get a q-value below 0.05.
FEWEST_FOR_PI0 = 50


@dataclass(frozen=True)
class FisherTest:
    """Fisher's combined test that every p-value is uniform."""

    statistic: float
    """X² = −2 Σ log p."""
    df: int
    """Twice the number of p-values."""
    z: float
    """X² less its null mean, in null standard deviations."""
    pvalue: float


@dataclass(frozen=True, eq=False)
class NullFraction:
    """The share of p-values that come from the null hypothesis (Strimmer 2008)."""

    pi0: float
    standard_error: float
    """Binomial, with the cut-off taken as fixed."""
    cutoff: float
    """The p-values from this one up were taken to be null."""
    qvalues: np.ndarray
    """In input order, with NaN where the p-value was NaN."""


def fisher_combine(pvalues: ArrayLike, *, n_control: float | None = None) -> FisherTest:
    """Combines independent p-values by Fisher's method.

    Parameters
    ----------
    pvalues
        Numbers from 0 to 1. NaN is left out.
    n_control
        The number of control values against which the p-values were calibrated. They share the
        control's noise, which makes the variance of X² grow by the factor 1 + m / `n_control`.

    Returns
    -------
    FisherTest

    Examples
    --------
    >>> round(cf.fisher_combine([0.01, 0.2, 0.3]).pvalue, 4)
    0.0216
    """
    from scipy.special import chdtrc

    if n_control is not None and not n_control > 0:
        raise InputError(f"n_control must be positive, not {n_control!r}")
    values = _validated(pvalues)
    values = values[~np.isnan(values)]
    if not len(values):
        return FisherTest(0.0, 0, math.nan, math.nan)
    with np.errstate(divide="ignore"):
        statistic = abs(2 * float(np.log(values).sum()))
    df = 2 * len(values)
    inflation = 1 if n_control is None else 1 + len(values) / n_control
    z = (statistic - df) / math.sqrt(2 * df * inflation)
    # The scaled χ² with the right mean and variance, which is exact without a control.
    return FisherTest(statistic, df, z, float(chdtrc(df / inflation, statistic / inflation)))


def null_fraction(pvalues: ArrayLike) -> NullFraction:
    """Estimates the share of true null hypotheses, π₀, and the q-values, as R's fdrtool does.

    Fewer than 50 p-values say too little about π₀. It is then 1, and the q-values are Benjamini
    and Hochberg's.

    Parameters
    ----------
    pvalues
        Numbers from 0 to 1. NaN is left out.

    Returns
    -------
    NullFraction

    References
    ----------
    Strimmer K (2008). A unified approach to false discovery rate estimation. BMC Bioinformatics
    9: 303.

    Examples
    --------
    >>> few = cf.null_fraction([0.01, 0.3])
    >>> few.pi0, few.qvalues
    (1.0, array([0.02, 0.3 ]))
    """
    values = _validated(pvalues)
    known = ~np.isnan(values)
    qvalues = np.full(values.shape, np.nan)
    if not known.any():
        return NullFraction(math.nan, math.nan, math.nan, qvalues)
    if known.sum() < FEWEST_FOR_PI0:
        qvalues[known] = benjamini_hochberg(values[known])
        return NullFraction(1.0, 0.0, 0.0, qvalues)
    distinct, position, ties = np.unique(values[known], return_inverse=True, return_counts=True)
    ordered = np.repeat(distinct, ties)
    cutoff = _cutoff(ordered)
    above, width = float(_share_from(ordered, cutoff)), 1 - cutoff
    if width > 0:
        pi0 = min(1.0, above / width)
        error = math.sqrt(above * (1 - above) / len(ordered)) / width
    else:
        pi0, error = 1.0, 0.0
    qvalues[known] = _qvalues(distinct, np.cumsum(ties) / len(ordered), pi0)[position]
    return NullFraction(pi0, error, cutoff, qvalues)


def benjamini_hochberg(pvalues: np.ndarray) -> np.ndarray:
    """Adjusted p-values in input order. NaN stays NaN and does not count as a test."""
    order = np.argsort(pvalues)[: np.count_nonzero(~np.isnan(pvalues))]
    scaled = pvalues[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def _validated(pvalues: ArrayLike) -> np.ndarray:
    try:
        values = np.asarray(pvalues, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"p-values must be numbers: {error}") from None
    outside = values[(values < 0) | (values > 1)]
    if len(outside):
        raise InputError(f"p-values must lie between 0 and 1, but one is {outside[0]:g}")
    return values


def _share_from(ordered: np.ndarray, least: np.ndarray | float) -> np.ndarray:
    """The share of the sorted p-values that are at least `least`."""
    return np.asarray(len(ordered) - np.searchsorted(ordered, least)) / len(ordered)


def _cutoff(ordered: np.ndarray) -> float:
    """The p-value above which the false non-discovery rate stops falling."""
    grid = np.arange(19) * 0.05
    guess = float(np.quantile(np.minimum(_share_from(ordered, grid) / (1 - grid), 1), 0.1))
    scores = 1 - ordered[::-1]

    def rate(z: float) -> float:
        below = np.searchsorted(scores, z) / len(scores)
        return max(0.0, 1 - guess * z / below) if below else 0.0

    z = float(np.quantile(scores, min(0.99, guess)))
    while rate(0.9 * z) < rate(z) - 1e-12:  # not by rounding alone
        z *= 0.9
    # Rounding must not lift the cut-off past the largest p-value, which would make π₀ zero.
    return min(1 - z, float(ordered[-1]))


def _qvalues(distinct: np.ndarray, cumulative: np.ndarray, pi0: float) -> np.ndarray:
    """π₀ p / G(p), with G the least concave majorant of the distribution that π₀ allows."""
    inner = (distinct > 0) & (distinct < 1)
    held = np.clip(cumulative, pi0 * distinct, 1 - pi0 * (1 - distinct))
    x = np.concatenate([[0.0], distinct[inner], [1.0]])
    y = np.concatenate([held[:1] * (distinct[0] == 0), held[inner], [1.0]])
    corners = _upper_hull(x.tolist(), y.tolist())
    segment = np.searchsorted(x[corners[:-1]], distinct, side="right") - 1
    left, right = corners[segment], corners[segment + 1]
    majorant = y[left] + (y[right] - y[left]) * ((distinct - x[left]) / (x[right] - x[left]))
    null = pi0 * distinct
    return np.minimum(np.divide(null, majorant, out=np.zeros_like(null), where=null > 0), 1)


def _upper_hull(x: list[float], y: list[float]) -> np.ndarray:
    """The positions of its corners. Importing SciPy's isotonic regression would take longer."""
    hull: list[int] = []
    for c in range(len(x)):
        while len(hull) > 1:
            a, b = hull[-2:]
            if (y[b] - y[a]) * (x[c] - x[a]) > (y[c] - y[a]) * (x[b] - x[a]):
                break
            hull.pop()
        hull.append(c)
    return np.array(hull)
