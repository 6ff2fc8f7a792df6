"""Samples as points, for asking which are alike."""

from __future__ import annotations

import numpy as np

from countfit._data.values import dense

from .columns import independent
from .study import Study


def commonest(study: Study, most: int) -> np.ndarray:
    """The positions of the `most` features with the most reads."""
    return np.argsort(-study.totals, kind="stable")[: min(most, np.count_nonzero(study.totals))]


def counts_of(study: Study, samples: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Samples × features."""
    return dense(study.table.counts[features][:, samples]).T


def log_profiles(study: Study, samples: np.ndarray, most: int) -> np.ndarray:
    """Those of the `most` commonest features as centred logarithms, at a common depth."""
    features = commonest(study, most)
    sizes = np.atleast_2d(study.layout.take(features).count_sizes)
    rates = counts_of(study, samples, features) / sizes[:, samples].T
    # Half the feature's mean keeps zeros finite, and wild counts from deciding.
    logs = np.log(rates + rates.mean(axis=0) / 2 + 1e-300)
    return logs - logs.mean(axis=0)


def basis_of(matrix: np.ndarray) -> np.ndarray:
    """An orthonormal basis of a design's columns and a constant."""
    matrix = np.column_stack([np.ones(len(matrix)), matrix])
    return np.linalg.qr(matrix[:, independent(matrix)])[0]


def less(values: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What an orthonormal basis leaves of each column."""
    return values - basis @ (basis.T @ values)


def evened(residuals: np.ndarray) -> np.ndarray:
    """With every feature, and then every sample, at length 1: none can speak for all."""
    for axis in (0, 1):
        length = np.linalg.norm(residuals, axis=axis, keepdims=True)
        residuals = residuals / np.where(length > 1e-8, length, np.inf)
    return residuals
