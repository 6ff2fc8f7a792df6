"""How much the correlation among features adds to the variance of a sum over them.

A feature's residuals, as normal scores scaled to length 1, are a point on a sphere. However the
features are correlated, turning all the points together leaves their distribution as it is. Over
such turns, a sum of a degree-k function of the points has the variance Σᵢⱼ Pₖ(uᵢ·uⱼ), with Pₖ
Gegenbauer's polynomial, where independent features would give Σᵢ 1. A measure of shape has no
degree below 3 (skewness) and 4 (tail weight), and higher degrees add less than these do.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit._data.values import dense
from countfit._design.columns import independent
from countfit._design.study import Study
from countfit._design.subsets import affordable, some_features
from countfit._model.genewise import fit_quickly
from countfit._model.residuals import position

_DEGREES = np.array([3, 4])
# Up to this many residual degrees of freedom, moments give the sums over all pairs of features
# cheaply. Beyond it the pairs are counted one by one, and few features are enough.
MOST_DF_FOR_MOMENTS = 24
_COUNTS, _LEAST_FEATURES, _MOST_PAIRED = 120_000, 200, 1500
# In standard errors.
_CLEAR = 4


class Inflation(NamedTuple):
    """The variance of a sum over features, relative to that of independent ones."""

    factor: float = 1.0
    uncertainty: float = 0.0
    """Half the variance of that estimate: factor² over its degrees of freedom."""


INDEPENDENT = Inflation()


@dataclass(frozen=True)
class Correlation:
    """The residuals of a sample of the tested features."""

    chosen: np.ndarray
    """Their places among the tested features."""
    points: np.ndarray
    """Features × samples, each row of length 1."""
    reliability: np.ndarray
    """The share of each feature's scores that its counts determine: low where most are 0."""
    span: np.ndarray
    """An orthonormal basis of the design's columns."""

    @classmethod
    def of(cls, study: Study, tested: np.ndarray) -> Correlation | None:
        """None where there are too few features or samples to see any."""
        if (key := (cls, tested.tobytes())) not in study.memo:
            study.memo[key] = cls._of(study, tested)
        return study.memo[key]

    @classmethod
    def _of(cls, study: Study, tested: np.ndarray) -> Correlation | None:
        from scipy.special import ndtri

        live = study.size_factors > 0
        matrix = study.design.matrix[live]
        span = np.linalg.qr(matrix[:, independent(matrix)])[0]
        df = len(span) - span.shape[1]
        if df < 2 or len(tested) < 2:
            return None
        most = _COUNTS if df <= MOST_DF_FOR_MOMENTS else _MOST_PAIRED
        count = affordable(study, _COUNTS, _LEAST_FEATURES, most)
        features = some_features(study, "correlation", count, tested)
        counts, layout = study.part(features)
        rates, phi = fit_quickly(counts, layout, study.runner.work)
        mu = layout.means(rates)
        below, mass = position(dense(counts)[:, live], mu[:, live], phi[:, None])
        # Each count's score is drawn twice from its range, to see how much of it is chance.
        place = np.random.default_rng(study.seed_for("correlation", 1)).random((2, *mass.shape))
        points = ndtri(np.clip(below + place * mass, 1e-9, 1 - 1e-9))
        points -= points @ span @ span.T
        points /= np.maximum(np.linalg.norm(points, axis=2, keepdims=True), 1e-300)
        reliability = np.einsum("fs,fs->f", *points)
        return cls(np.searchsorted(tested, features), points[0], reliability, span)

    @property
    def df(self) -> int:
        return len(self.span) - self.span.shape[1]

    @cached_property
    def mean_square(self) -> float:
        """Of the correlations between features, or 0 if chance could explain it."""
        (m, n), d = self.points.shape, self.df
        gram = self.points.T @ self.points if n < m else self.points @ self.points.T
        pairs = m * (m - 1)
        second = (d * (np.square(gram).sum() - m) / pairs - 1) / (d - 1)
        if second < _CLEAR * np.sqrt(4 / ((d - 1) * (d + 2)) / pairs):
            return 0.0
        return float(min(second / max(self.reliability.mean(), 1 / d) ** 2, 1))

    def inflation(
        self, terms: np.ndarray, weights: np.ndarray, n_tested: int, *, signed: bool
    ) -> Inflation:
        """For a sum over `n_tested` features, given its terms and weights for the chosen ones."""
        if np.count_nonzero(weights) < 2:
            return INDEPENDENT
        own = weights / np.linalg.norm(weights)
        d = self.df
        dimensions = d * (d - 1) * np.array([(d + 4) / 6, (d + 1) * (d + 6) / 24])
        shapes = self._shapes
        if d <= MOST_DF_FOR_MOMENTS:
            basis = np.linalg.qr(self.span, mode="complete")[0][:, -d:]
            sums = _gegenbauer(_by_moments(self.points @ basis, own), d)
            along, seen = _along_axes(self.points @ basis, own, basis, dimensions).T
            sums = (sums - along) * dimensions / (dimensions - seen)
            dimensions = dimensions - seen
        else:
            sums = _gegenbauer(_by_pairs(self._powers, own), d)
        # Chance in the scores weakens each cosine by the reliability (Spearman 1904).
        kept = max(np.average(self.reliability, weights=own**2), 1 / d) ** _DEGREES
        factors = 1 + np.maximum(sums - 1, 0) / kept * (n_tested - 1) / (len(own) - 1)
        parts = _shares(own * terms, own[:, None] * shapes, signed) * factors
        return Inflation(float(parts.sum()), float(np.sum(parts**2 / dimensions)))

    @cached_property
    def _powers(self) -> list[np.ndarray]:
        """Of the cosines between features, from the first to the fourth."""
        points = self.points.astype(np.float32)
        return _powers(points, points)

    @cached_property
    def _shapes(self) -> np.ndarray:
        """Each feature's skewness and tail weight: Pₖ summed over the samples' axes."""
        squares = 1 - np.square(self.span).sum(axis=1)
        u, u2 = self.points, np.square(self.points)
        d = self.df
        third = ((d + 2) * np.einsum("fs,fs->f", u2, u) - 3 * u @ squares) / (d - 1)
        fourth = (d + 2) * ((d + 4) * np.einsum("fs,fs->f", u2, u2) - 6 * u2 @ squares)
        return np.column_stack([third, (fourth + 3 * squares @ squares) / (d * d - 1)])


def _gegenbauer(powers: np.ndarray, d: int) -> np.ndarray:
    """Sums of P₃ and P₄ on a sphere in `d` dimensions, from the sums of the powers 0 to 4."""
    third = np.array([0, -3, 0, d + 2, 0]) / (d - 1)
    fourth = np.array([3, 0, -6 * (d + 2), 0, (d + 2) * (d + 4)]) / (d * d - 1)
    return np.tensordot([third, fourth], powers, 1)


def _by_moments(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σᵢⱼ wᵢ wⱼ (uᵢ·uⱼ)ᵏ for k from 0 to 4, as the squared norms of the moments."""
    first, second = np.triu_indices(points.shape[1])
    products = points[:, first] * points[:, second] * np.where(first == second, 1, np.sqrt(2))
    weighted = products.T * weights
    moments = weights.sum(), weights @ points, weighted.sum(axis=1), weighted @ points
    return np.array([np.square(moment).sum() for moment in (*moments, weighted @ products)])


def _powers(points: np.ndarray, others: np.ndarray) -> list[np.ndarray]:
    cosines = points @ others.T
    squares = cosines * cosines
    return [cosines, squares, squares * cosines, squares * squares]


def _by_pairs(powers: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """The same sums, pair by pair."""
    own = weights.astype(powers[0].dtype)
    return np.array([weights.sum() ** 2, *(own @ power @ weights for power in powers)])


def _along_axes(
    points: np.ndarray, weights: np.ndarray, basis: np.ndarray, dimensions: np.ndarray
) -> np.ndarray:
    """For each degree, the part of its sum that lies along the samples' axes, and its dimension.

    Misfit moves the points along those, above all if some samples have more of it than others, and
    is not correlation. Where that would leave under half the dimensions, only their sum is taken.
    """
    lengths, d, parts = np.linalg.norm(basis, axis=1), basis.shape[1], []
    axes = basis / np.maximum(lengths, 1e-300)[:, None]
    own = _gegenbauer(
        np.array(
            [weights.sum() + 0 * lengths, *(weights @ each for each in _powers(points, axes))]
        ),
        d,
    )
    grams = _gegenbauer(np.array([np.ones((len(axes),) * 2), *_powers(axes, axes)]), d)
    for degree, sums, gram, most in zip(_DEGREES, own, grams, dimensions, strict=True):
        for mixes in (np.diag(lengths**degree), lengths[None] ** degree):
            values, vectors = np.linalg.eigh(mixes @ gram @ mixes.T)
            if (seen := values > 1e-9).sum() <= most / 2:
                break
        parts.append(
            [np.sum(np.square(mixes @ sums @ vectors[:, seen]) / values[seen]), seen.sum()]
        )
    return np.array(parts)


def _shares(terms: np.ndarray, shapes: np.ndarray, signed: bool) -> np.ndarray:
    """How the terms' variance divides between odd and even degrees.

    The lowest of each explains some. The rest is even in a sum of squares, and else may be either.
    """
    spread = np.square(shapes).sum(axis=0) * (terms @ terms)
    explained = np.square(terms @ shapes) / np.where(spread > 1e-18, spread, np.inf)
    explained /= max(explained.sum(), 1)
    return np.asarray(
        explained + (1 - explained.sum()) * np.array([0.5, 0.5] if signed else [0, 1])
    )
