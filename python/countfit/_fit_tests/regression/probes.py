"""What is measured on a response, and alike on each of its resamples.

The paper's two statistics look at the residuals without their order in the data, so they are nearly
blind to a wrong mean, and a dispersion that has grown to cover extra zeros hides those. The probes
here look for each directly.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from countfit._design.columns import independent, indicators
from countfit._model.residuals import chance_of_zero, position

from .model import Fits

FITTED = "fitted mean"
HIGHEST_POWER = 4
# A direction is new if this share of its length is left beside the design.
NEW_DIRECTION = 1e-6
# The score test of a share π of extra zeros weighs a zero by 1 / (P(0) + odds of π). This is for
# one in five. At π = 0 a single unlikely zero would decide.
ODDS_OF_EXTRA_ZERO = 0.25
# Far less than one zero. Below it the statistic is only noise in the fit.
ZEROS_RESOLUTION = 0.1
# Scores end at about ±6, so that one wild count makes no trend.
SMALLEST_TAIL = 1e-9


class Probe(NamedTuple):
    """A pattern to look for in the quantile residuals: in their level, or in their spread."""

    kind: Literal["trend", "spread"]
    against: str
    values: pd.Series
    directions: np.ndarray
    """Observations × directions of length 1. Those of a trend start with the plainest."""

    @property
    def name(self) -> str:
        return f"{self.kind}: {self.against}"


def probes_for(fit: Fits, predictors: pd.DataFrame) -> list[Probe]:
    """A trend for the fitted mean and each predictor. Where the design leaves no room for one, as
    for a factor, the spread is probed instead. The fitted mean gets both."""
    mu, phi = fit.mu[0], fit.phi_by_count[0]
    space = _Space(fit.regression.layout.matrix, information_weights(mu, phi))
    log_mu = np.log(np.where(mu > 0, mu, mu.max()))
    found = []
    for name, values in predictors.items():
        trend = space.trend(values.to_numpy(float)) if values.dtype.kind in "iuf" else None
        if trend is not None and trend.size:
            found.append(Probe("trend", str(name), values, trend))
        else:
            found.append(Probe("spread", str(name), values, space.spread(values)))
    found.append(Probe("trend", FITTED, pd.Series(mu), space.trend(log_mu)))
    found.append(Probe("spread", FITTED, pd.Series(mu), space.contrasts(log_mu[:, None])))
    return [probe for probe in found if probe.directions.size]


def information_weights(mu: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """By how many standard deviations each count moves for a unit of its log mean."""
    return np.sqrt(mu / (1 + phi * mu))


class _Space:
    """Directions among the observations whose fitted mean is not 0."""

    def __init__(self, matrix: np.ndarray, weights: np.ndarray) -> None:
        self.weights, self.live = weights[:, None], weights > 0
        self.design = _orthonormal(self.weights * matrix)

    def trend(self, x: np.ndarray) -> np.ndarray:
        """What the powers of x add to the design."""
        centred = x - x[self.live].mean()
        degrees = np.arange(1, min(HIGHEST_POWER + 1, len(np.unique(x[self.live]))))
        powers = self.weights * (centred[:, None] / (np.abs(centred).max() or 1)) ** degrees
        rest = powers - self.design @ (self.design.T @ powers)
        return _orthonormal(_new(rest, powers))

    def spread(self, values: pd.Series) -> np.ndarray:
        """A direction for each level, or for numbers with many levels their value."""
        codes, levels = pd.factorize(values)
        if values.dtype.kind in "iuf" and len(levels) > self.design.shape[1]:
            return self.contrasts(values.to_numpy(float)[:, None])
        return self.contrasts(indicators(codes)[:, int(len(levels) == 2) :])

    def contrasts(self, columns: np.ndarray) -> np.ndarray:
        centred = self.live[:, None] * (columns - columns[self.live].mean(axis=0))
        kept = _new(centred, columns)
        return kept / np.linalg.norm(kept, axis=0)


def _new(rest: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return rest[:, np.linalg.norm(rest, axis=0) > NEW_DIRECTION * np.linalg.norm(whole, axis=0)]


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.linalg.qr(columns[:, independent(columns)])[0] if columns.size else columns


def quantile_residuals(fits: Fits, place: np.ndarray | float = 0.5) -> np.ndarray:
    """Each count as the normal quantile at this `place` within its own probability.

    The checks take the middle, so that they do not depend on chance.
    """
    from scipy.special import ndtri

    below, mass = position(fits.counts, fits.mu, fits.phi_by_count)
    return ndtri(np.clip(below + place * mass, SMALLEST_TAIL, 1 - SMALLEST_TAIL))


def excess_zeros(fits: Fits) -> np.ndarray:
    """The zeros beyond those expected, where one that is unlikely counts the most: as 1."""
    chance = chance_of_zero(fits.mu, fits.phi_by_count)
    excess = np.sum(((fits.counts == 0) - chance) / (1 + chance / ODDS_OF_EXTRA_ZERO), axis=1)
    return np.round(excess / ZEROS_RESOLUTION) * ZEROS_RESOLUTION


def components(fits: Fits, probes: list[Probe]) -> Iterator[np.ndarray]:
    """For each probe, responses × directions."""
    if not probes:
        return
    scores = quantile_residuals(fits)
    # In units of their own spread, so that a wrong variance does not pass for a trend.
    scores /= np.maximum(np.sqrt(np.mean(scores**2, axis=1, keepdims=True)), 1e-3)
    parts = {"trend": scores, "spread": scores**2}
    for probe in probes:
        # Unlike a matrix product, this rounds alike for any number of rows.
        yield np.einsum("ri,id->rd", parts[probe.kind], probe.directions)
