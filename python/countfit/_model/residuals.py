"""How far counts lie from their fitted NB. φ is in a shape that fits μ."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._design.layout import Layout

# Beyond this 1/φ, a probability would lose more digits than it gains.
_LARGEST_SIZE = 1e9


@dataclass(frozen=True)
class Block:
    """Consecutive resamples."""

    first: int
    count: int


class Resampled(NamedTuple):
    """The residuals of a block of resamples, each simulated and fitted again."""

    ordered: np.ndarray
    """Resamples × responses × samples."""
    failed_fits: int


class Position(NamedTuple):
    """Where counts lie in their distributions: between `below` and `below + mass`."""

    below: np.ndarray
    mass: np.ndarray


def pearson(y: np.ndarray, mu: np.ndarray, phi: np.ndarray | float) -> np.ndarray:
    """Pearson residuals, and 0 where the fitted mean is 0."""
    return (y - mu) / np.sqrt(np.where(mu > 0, mu + mu * mu * phi, np.inf))


def finite_size(mu: np.ndarray, phi: np.ndarray | float) -> np.ndarray:
    """1/φ for each count. The floor on φ is Poisson's variance to 0.01%, and keeps digits."""
    floor = 1e-4 / np.maximum(mu.max(axis=-1, keepdims=True), 1)
    return np.broadcast_to(1 / np.maximum(phi, floor), mu.shape)


def chance_of_zero(mu: np.ndarray, phi: np.ndarray | float) -> np.ndarray:
    r = finite_size(mu, phi)
    return np.exp(-r * np.log1p(mu / r))


def position(y: np.ndarray, mu: np.ndarray, phi: np.ndarray | float) -> Position:
    """P(Y < y) and P(Y = y). A randomised quantile residual is uniform over that range."""
    below, mass = np.zeros(mu.shape), chance_of_zero(mu, phi)
    seen = (y > 0) & (mu > 0)
    sizes = np.minimum(finite_size(mu, phi)[seen], _LARGEST_SIZE)
    below[seen], mass[seen] = _core.positions(y[seen].astype(float), mu[seen], sizes).reshape(2, -1)
    return Position(below, mass)


def normal_scores(
    counts: Counts, layout: Layout, rates: np.ndarray, phi: np.ndarray, work: Work
) -> np.ndarray:
    """The mean of each count's randomised quantile residual, given one φ for each feature."""
    return _core.normal_scores(counts, layout, rates, phi, work)
