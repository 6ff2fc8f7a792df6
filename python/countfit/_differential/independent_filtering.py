"""DESeq2's independent filtering (Bourgon et al. 2010): the least mean that is worth a test."""

from __future__ import annotations

import numpy as np

from .lowess import lowess

# DESeq2 1.38 tries this many quantiles of the mean, from the share of zeros up to the highest.
_QUANTILES, _HIGHEST = 50, 0.95
_SPAN, _ROBUST_PASSES = 0.2, 3
# Where no threshold gives more hits than this, their curve is noise.
_FEW_HITS = 10


def mean_threshold(means: np.ndarray, pvalues: np.ndarray, n_empty: int, alpha: float) -> float:
    """The lowest quantile of the means that leaves nearly the most q-values below `alpha`.

    "Nearly" is within a residual standard deviation of the peak of a curve through their numbers.
    A p-value of NaN is no test. `n_empty` more features have no reads, and count in the quantiles.
    """
    every = np.append(means, np.zeros(n_empty))
    lowest = np.mean(every == 0)
    shares = np.linspace(lowest, _HIGHEST if lowest < _HIGHEST else 1, _QUANTILES)
    # Sorting once is faster than selecting so many times.
    thresholds = np.interp(shares * (len(every) - 1), np.arange(len(every)), np.sort(every))
    hits = _count_hits(means, pvalues, thresholds, alpha)
    if hits.max() <= _FEW_HITS:
        return float(thresholds[0])
    curve = lowess(shares, hits.astype(float), _SPAN, robust_passes=_ROBUST_PASSES)
    noise = np.sqrt(np.mean((hits - curve)[hits > 0] ** 2))
    return float(thresholds[np.argmax(hits > curve.max() - noise)])


def _count_hits(
    means: np.ndarray, pvalues: np.ndarray, thresholds: np.ndarray, alpha: float
) -> np.ndarray:
    """Benjamini and Hochberg's discoveries among the features at or above each threshold."""
    tested = np.sort(means[~np.isnan(pvalues)])
    n_tests = len(tested) - np.searchsorted(tested, thresholds)
    small = np.flatnonzero(pvalues < alpha)
    small = small[np.argsort(pvalues[small])]
    means, pvalues = means[small], pvalues[small]
    left = means >= thresholds[:, None]
    ranks = left.cumsum(axis=1, dtype=np.int32)
    return np.max(
        ranks, axis=1, where=left & (pvalues * n_tests[:, None] < alpha * ranks), initial=0
    )
