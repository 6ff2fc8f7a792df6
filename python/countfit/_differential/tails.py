"""The tail of a moderated t or F statistic whose numerator is not quite normal."""

from __future__ import annotations

import numpy as np

# The kurtosis term is the first of a series: it may move the statistic only this far, and it is
# taken no further out than this.
_LEAST_FACTOR, _LARGEST_FACTOR, _FURTHEST = 0.85, 1.1, 4
SMALLEST_PVALUE = 1e-300
# Student's quantiles are interpolated between this many, to about 1e-5.
_QUANTILES = 100


def shape_corrected(
    root: np.ndarray, n_tested: int, df: np.ndarray, skewness: np.ndarray, kurtosis: np.ndarray
) -> np.ndarray:
    """The p-value of F = `root`² / `n_tested`.

    A mean over a small group keeps the `skewness` of its counts. Each tail is therefore that of a
    Poisson sum with this skewness. `kurtosis` is the excess over such a sum's, and enters by
    Cornish and Fisher's expansion. With both at 0 this is the F distribution.
    """
    from scipy.special import fdtrc, xlog1py

    bend = kurtosis * (np.square(np.minimum(root, _FURTHEST)) - 3) / 24
    root = root * np.clip(1 - bend, _LEAST_FACTOR, _LARGEST_FACTOR)
    pvalues = np.zeros(len(root))
    for side in (1, -1):
        # The Poisson deviance of a count that is `excess` times its mean above that mean.
        excess = side * np.maximum(root * np.abs(skewness), 1e-5)
        within = np.maximum(excess, -1)
        deviance = 2 * np.square(root / within) * (xlog1py(1 + within, within) - within)
        pvalues += np.where(excess > -1, fdtrc(n_tested, df, deviance / n_tested), 0) / 2
    return np.clip(pvalues, SMALLEST_PVALUE, 1)


def critical_t(df: np.ndarray) -> np.ndarray:
    """Student's 97.5% point. Quantiles are slow, so a few are interpolated."""
    from scipy.special import stdtrit

    nodes = np.unique(np.geomspace(df.min(), df.max(), _QUANTILES))[::-1]
    return np.exp(np.interp(1 / df, 1 / nodes, np.log(stdtrit(nodes, 0.975))))
