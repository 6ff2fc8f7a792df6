"""How far the p-values of a table move together, because its features share one fitted model."""

from __future__ import annotations

import numpy as np

from countfit._calibration.correlation import INDEPENDENT, Inflation


def shared_noise(distances: np.ndarray) -> Inflation:
    """Each resample (a row) is a table for which the model holds, and has a Fisher's sum from its
    features' ranks among them all. This compares its variance with that of independent terms.
    """
    from scipy.special import digamma

    # Ties are broken at random: in order, they would all favour the same resample.
    order = np.lexsort((np.random.default_rng(0).random(distances.shape), -distances), axis=0)
    ranks = np.argsort(order, axis=0)
    # The mean of −log p at each rank, but for a constant.
    terms = -digamma(ranks + 1)
    independent = terms.var(axis=0).sum()
    if not independent > 0:
        return INDEPENDENT
    factor = max(float(terms.sum(axis=1).var() / independent), 1)
    return Inflation(factor, factor**2 / (len(distances) - 1))
