"""Tests of a whole table, which compare its features with the control features most like them.

A control's parameters are estimates, so its features are not spread over dispersions and means
quite as the table's are. Given those traits they hardly differ. So the comparison is made within
small groups of like features, and has the variance of exchanging features within the groups.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .correlation import INDEPENDENT, Correlation, Inflation
from .strata import neighbourhoods

# The table's features in a group. Comparing within groups wastes one feature of each, and half
# of the group or more are control features.
GROUP = 4
# The traits still vary within a group. So many neighbouring groups share the slopes that take
# that out, which wastes one more feature for each trait.
GROUPS_PER_SLOPE = 8


class Pooled(NamedTuple):
    """A sum over the features of a table, less what like control features give."""

    excess: float
    own_variance: float
    """What the table's features add to its variance, were they independent."""
    control_variance: float
    inflation: Inflation = INDEPENDENT
    mismatch: float = 0.0
    """The standard deviation of the error that the control makes in all features alike."""

    @property
    def variance(self) -> float:
        return self.own_variance * self.inflation.factor + self.control_variance + self.mismatch**2

    def with_noise(self, noise: Inflation) -> Pooled:
        """With a further source of variance, which the table and its control both have."""
        if not self.own_variance:
            return self
        reach = 1 + self.control_variance / self.own_variance
        factor, uncertainty = self.inflation
        return self._replace(
            control_variance=self.control_variance * noise.factor,
            inflation=Inflation(
                factor + (noise.factor - 1), uncertainty + reach**2 * noise.uncertainty
            ),
        )

    @property
    def z(self) -> float:
        return self.excess / math.sqrt(self.variance) if self.variance > 0 else 0.0

    @property
    def df(self) -> float:
        """Satterthwaite's degrees of freedom of the variance."""
        noise = self.own_variance**2 * self.inflation.uncertainty
        return self.variance**2 / noise if noise > 0 else math.inf

    @property
    def pvalue(self) -> float:
        """One-sided, in the direction that the sum took."""
        from scipy.special import stdtr

        return float(stdtr(self.df, -abs(self.z)))


@dataclass(frozen=True)
class Matching:
    """Groups of like features. Every array has the table's features, and then the control's."""

    groups: np.ndarray
    own: np.ndarray
    """Whether each feature is the table's."""
    contrast: np.ndarray
    """The weights of a comparison of table and control that the traits do not affect."""
    correlation: Correlation | None = None
    mismatch: np.ndarray | float = 0.0
    """By how many standard deviations the control may miss each of the table's features."""

    @classmethod
    def of(
        cls,
        traits: np.ndarray,
        control: np.ndarray,
        correlation: Correlation | None = None,
        mismatch: np.ndarray | float = 0.0,
    ) -> Matching:
        """Traits are features × traits."""
        both = np.concatenate([traits, control])
        for trait in both.T:
            trait[:] = normal_scores(trait)
        groups = neighbourhoods(both, GROUP * len(both) // len(traits))
        own = np.arange(len(both)) < len(traits)
        contrast = own - _mean(groups, own)
        if both.size:
            within = np.column_stack([trait - _mean(groups, trait) for trait in both.T])
            contrast -= _fitted(groups // GROUPS_PER_SLOPE, within, contrast)
        return cls(groups, own, contrast, correlation, mismatch)

    @property
    def size(self) -> float:
        """What a sum gains when the term of each of the table's features gains 1."""
        return float(self.contrast[self.own].sum())

    def pool(
        self,
        terms: np.ndarray,
        weights: np.ndarray | None = None,
        variance: float | None = None,
        *,
        signed: bool = False,
    ) -> Pooled:
        """Sums `terms`. Unless their `variance` is known, each group's own is taken."""
        groups, own = self.groups, self.own
        contrast = self.contrast * (1 if weights is None else _mean(groups, weights))
        terms, sizes = terms - _mean(groups, terms), np.bincount(groups)[groups]
        spread = _mean(groups, terms**2) * sizes / (sizes - 1) if variance is None else variance
        parts = contrast**2 * spread
        inflation = INDEPENDENT
        if self.correlation is not None:
            chosen = self.correlation.chosen
            inflation = self.correlation.inflation(
                terms[chosen], contrast[chosen], own.sum(), signed=signed
            )
        excess = float(np.sum(contrast * terms))
        mismatch = float(np.sum(self.mismatch * np.sqrt(parts[own])))
        return Pooled(
            excess, float(parts[own].sum()), float(parts[~own].sum()), inflation, mismatch
        )


def expected_size(n_own: int, copies: int) -> float:
    """`Matching.size` for a table with three traits, and so many control tables like it."""
    some = min(n_own, 2**8)  # it is in proportion to the features
    traits = np.random.default_rng(0).random((some * (1 + copies), 3))
    return Matching.of(traits[:some], traits[some:]).size * n_own / some


def normal_scores(values: np.ndarray) -> np.ndarray:
    """The normal quantiles of the mid-ranks."""
    from scipy.special import ndtri

    _, place, ties = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(ndtri((np.cumsum(ties) - (ties - 1) / 2) / (len(values) + 1))[place])


def _mean(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each feature, the mean of its group."""
    return np.asarray((np.bincount(groups, values) / np.bincount(groups))[groups])


def _fitted(blocks: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares through the origin, in each block on its own."""
    products = np.array([[np.bincount(blocks, a * b) for a in (*x.T, y)] for b in x.T]).T
    # The ridge gives a trait that is constant in a block the slope 0.
    gram = products[:, :-1] + 1e-9 * np.eye(x.shape[1])
    slopes = np.linalg.solve(gram, products[:, -1, :, None])[..., 0]
    return np.asarray(np.einsum("ft,ft->f", x, slopes[blocks]))
