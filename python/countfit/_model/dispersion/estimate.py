"""What every dispersion model, built in or a user's own, gives to `fit` and to the test."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.values import dense
from countfit._design.layout import Layout
from countfit._model.residuals import Block, Resampled, pearson


@dataclass(frozen=True)
class Estimate:
    """A model fitted to a matrix of counts. Arrays have features in rows."""

    layout: Layout
    """The patterns to which the columns of `rates` and `phi` belong."""
    rates: np.ndarray
    phi: np.ndarray
    """One column, or one for each pattern."""
    converged: np.ndarray
    parameters: dict[str, float]

    @property
    def mean_phi(self) -> np.ndarray:
        """Each feature's dispersion: over its samples with a positive mean, the geometric mean."""
        if self.phi.shape[1] == 1:
            return self.phi[:, 0]
        weights = (self.rates > 0) * np.bincount(self.layout.patterns) + 1e-300
        with np.errstate(divide="ignore"):
            return np.exp(np.average(np.log(self.phi), axis=1, weights=weights))

    def ordered_residuals(self, counts: Counts, groups: np.ndarray | None) -> np.ndarray:
        """Pearson residuals, ordered within the samples' `groups`, or across all samples."""
        residuals = pearson(
            dense(counts), self.layout.means(self.rates), self.layout.by_sample(self.phi)
        )
        if groups is None:
            return np.sort(residuals)
        return np.hstack([np.sort(residuals[:, groups == g]) for g in range(groups.max() + 1)])


class Estimator(Protocol):
    """What the analyses ask of a model."""

    @property
    def name(self) -> str: ...

    @property
    def per_feature(self) -> bool:
        """Whether a feature's dispersion follows its own counts, and not only its mean."""

    @property
    def has_trend(self) -> bool:
        """Whether it expects the dispersion to change with the mean."""

    @property
    def fewest_features(self) -> int: ...

    def settings(self) -> dict[str, Any]: ...

    def estimate(self, counts: Counts, layout: Layout, work: Work) -> Estimate: ...

    def control_phi(self, counts: Counts, fitted: Estimate, work: Work) -> np.ndarray:
        """For a model that is not `per_feature`: its best guess at the true dispersions."""

    def resample(
        self,
        fitted: Estimate,
        groups: np.ndarray | None,
        seed: int,
        block: Block,
        work: Work,
    ) -> Resampled:
        """A `Resample` of the whole table, once the first three arguments are bound."""
