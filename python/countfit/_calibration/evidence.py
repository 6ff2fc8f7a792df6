"""The p-value of a table: Fisher's statistic and the pooled signed components, at one level."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .calibration import Calibration, Scores, join
from .correlation import Correlation
from .pooling import Matching, Pooled
from .table_test import TABLE_LEVEL

# A signed sum is taken to be normal, which that of fewer long-tailed terms is not.
FEWEST_TO_POOL = 50
# The level is shared out: half to a long tail of high counts, which is what misleads the tools, a
# quarter to Fisher's sum, and the rest to the three other directions.
LONG_TAIL_SHARE, FISHER_SHARE, OTHER_SHARE = 1 / 2, 1 / 4, 1 / 12
# What a negative and a positive sum of each component say of the counts.
SKEWNESS = ("too many zeros or low counts", "too long a tail of high counts")
TAIL_WEIGHT = ("too flat, as with two modes", "too heavy tails on both sides")


@dataclass(frozen=True)
class TableEvidence:
    """What the features say together."""

    n_tested: int
    size: float
    """What a sum gains when each feature's term gains 1."""
    fisher: Pooled
    """The sum of −log p."""
    signed: tuple[Pooled, ...] = ()
    correlated: bool = False
    """Whether the sums allow for correlation among the features."""

    @classmethod
    def of(
        cls,
        scores: Scores,
        calibration: Calibration,
        correlation: Correlation | None = None,
        mismatch: np.ndarray | float = 0.0,
    ) -> TableEvidence:
        """Without a control this is Fisher's plain test."""
        m = len(scores.raw)
        if (control := calibration.control) is None or not m:
            return cls(m, m, Pooled(float(-np.log(scores.raw).sum() - m), m, 0))
        matching = Matching.of(scores.traits, control.traits, correlation, mismatch)
        both = join([scores, control])
        fisher = matching.pool(-np.log(calibration(both)), variance=1)
        fisher = fisher.with_noise(calibration.shared_noise)
        # A component has the variance 1 but very long tails: this keeps a wild one from deciding.
        components = () if both.signed is None or m < FEWEST_TO_POOL else np.arcsinh(both.signed.T)
        signed = (matching.pool(values, both.weights, signed=True) for values in components)
        return cls(m, matching.size, fisher, tuple(signed), correlation is not None)

    @property
    def fisher_pvalue(self) -> float:
        """The sum is a gamma variate, but no surer than its estimated variance allows."""
        from scipy.special import gammaincc

        if not self.n_tested:
            return math.nan
        shape, z = self._shape, self.fisher.z
        skewed = float(gammaincc(shape, max(shape + z * math.sqrt(shape), 0)))
        return max(skewed, self.fisher.pvalue) if z > 0 and self.fisher.df < math.inf else skewed

    @property
    def pvalue(self) -> float:
        """The smallest of all, each over its share of the level."""
        if not self.signed:
            return self.fisher_pvalue
        signed = (own.pvalue / share for own, share in zip(self.signed, self._shares, strict=True))
        # With equal shares this would be Šidák's (1967) correction, but for the second order.
        return -math.expm1(-min(self.fisher_pvalue / FISHER_SHARE, *signed))

    @property
    def direction(self) -> str | None:
        """How a rejected table misses, where the signed components tell."""
        if not (self.signed and self.pvalue < TABLE_LEVEL):
            return None
        skewness, tails = self.signed
        if min(skewness.pvalue, tails.pvalue) >= TABLE_LEVEL:
            return None
        # With few samples skewness moves both about as far, so the tails have to stand out.
        if abs(tails.z) > 2 * abs(skewness.z):
            return TAIL_WEIGHT[tails.z > 0]
        return SKEWNESS[skewness.z > 0]

    @property
    def margin(self) -> float:
        """By how many standard deviations the best of the sums is past rejecting the table."""
        from scipy.special import gammainccinv, stdtrit

        level, shape = TABLE_LEVEL * (FISHER_SHARE if self.signed else 1), self._shape
        skewed = (gammainccinv(shape, level) - shape) / math.sqrt(shape)
        fisher = self.fisher.z - max(skewed, -stdtrit(self.fisher.df, level))
        signed = (
            abs(own.z) + stdtrit(own.df, TABLE_LEVEL * share)
            for own, share in zip(self.signed, self._shares, strict=False)
        )
        return float(max([fisher, *signed]))

    @property
    def _shares(self) -> tuple[float, float]:
        """Of the level, for each signed sum in the direction that it took."""
        long_tail = bool(self.signed) and self.signed[0].z > 0
        return LONG_TAIL_SHARE if long_tail else OTHER_SHARE, OTHER_SHARE

    @property
    def _shape(self) -> float:
        """As many independent features as would make Fisher's sum as skewed."""
        fisher = self.fisher
        return self.n_tested * fisher.own_variance / fisher.variance if fisher.own_variance else 1
