"""A user's own dispersion model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from countfit._base.errors import InputError
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.values import dense
from countfit._design.layout import Layout
from countfit._model.genewise import draw
from countfit._model.residuals import Block, Resampled

from .estimate import Estimate


@runtime_checkable
class DispersionModel(Protocol):
    """Anything that takes counts to means and dispersions. On an executor it must pickle."""

    per_feature: bool
    """True if a feature's dispersion follows its own counts, even in part. False if it is a
    function of the mean, so that scatter about that function is misfit."""

    def fit(
        self, counts: np.ndarray, design: np.ndarray, size_factors: np.ndarray
    ) -> tuple[ArrayLike, ArrayLike]:
        """μ (features × samples) and φ (one number, one per feature, or features × samples).

        `counts` has features in rows, each with some reads, and `design` has a row per sample.
        NaN marks a feature whose fit failed. `size_factors` has one number for each sample, or for
        each count if they were given so.
        """


@dataclass(frozen=True)
class Custom:
    """Makes an `Estimator` of a `DispersionModel`."""

    model: DispersionModel
    has_trend = True
    fewest_features = 1

    @property
    def name(self) -> str:
        return str(getattr(self.model, "name", type(self.model).__name__))

    @property
    def per_feature(self) -> bool:
        return bool(self.model.per_feature)

    def settings(self) -> dict[str, Any]:
        return {"dispersion": self.name}

    def estimate(self, counts: Counts, layout: Layout, work: Work) -> Estimate:
        counts = dense(counts)
        design, sizes = layout.matrix, layout.sizes
        rows, columns = counts.any(axis=1), sizes > 0
        rates, phi, block = np.zeros(counts.shape), np.zeros(counts.shape), np.ix_(rows, columns)
        if rows.any():
            own = layout.take(np.flatnonzero(rows)).count_sizes[..., columns]
            fitted = self.model.fit(counts[block], design[columns], own)
            mu, phi[block] = self._checked(fitted, (int(rows.sum()), int(columns.sum())))
            rates[block] = mu / own
        converged = np.isfinite(rates + phi).all(axis=1)
        rates[~converged] = phi[~converged] = 0
        # The model may give samples of one pattern different means, so each gets its own.
        by_sample = Layout(design, np.arange(len(sizes), dtype=np.int64), sizes, layout.factors)
        return Estimate(by_sample, rates, phi, converged, {})

    def control_phi(self, counts: Counts, fitted: Estimate, work: Work) -> np.ndarray:
        return fitted.phi

    def resample(
        self,
        fitted: Estimate,
        groups: np.ndarray | None,
        seed: int,
        block: Block,
        work: Work,
    ) -> Resampled:
        features = len(fitted.rates)
        ordered, failures = np.empty((block.count, *fitted.rates.shape), dtype=np.float32), 0
        for i in range(block.count):
            keys = (block.first + i) * features + np.arange(features)
            counts = draw(fitted.rates, fitted.phi, fitted.layout, seed, Work(), keys=keys)
            again = self.estimate(counts, fitted.layout, work)
            ordered[i] = again.ordered_residuals(counts, groups)
            failures += int(np.sum(~again.converged))
            if work.advance is not None:
                work.advance(1)
        return Resampled(ordered, failures)

    def _checked(
        self, fitted: tuple[ArrayLike, ArrayLike], shape: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        try:
            mu, phi = (np.asarray(part, dtype=float) for part in fitted)
            phi = np.broadcast_to(phi[:, None] if phi.ndim == 1 else phi, shape)
            valid = mu.shape == shape and not np.any((mu < 0) | (phi < 0))
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise InputError(
                f"The fit method of {self.name} must return (mu, phi), neither of them negative: "
                f"mu with the shape of the counts, {shape}, and phi as one number, one for each "
                "feature, or one for each count."
            )
        return mu, phi
