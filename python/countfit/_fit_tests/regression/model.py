"""A count regression: fitted to responses, and drawn from."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._design.layout import Layout
from countfit._model.dispersion.estimate import Estimate
from countfit._model.genewise import draw
from countfit._model.residuals import Block, Resampled


class Model(NamedTuple):
    name: str
    variance: str
    n_dispersions: int


MODELS = {
    "nb2": Model("NB2", "μ + φμ²", 1),
    "poisson": Model("Poisson", "μ", 0),
    "nbp": Model("NBP", "μ + φμ², with φ a power of the rate", 2),
}
METHODS = {"ml": "maximum likelihood", "apl": "Cox and Reid's adjusted likelihood"}


class Truth(NamedTuple):
    """The model that some responses were drawn from. Their fits start there."""

    rates: np.ndarray
    phi: float


@dataclass(frozen=True)
class Regression:
    """How a response is fitted, and each resample of it."""

    layout: Layout
    model: str
    adjusted: bool
    groups: np.ndarray | None
    """Those within which residuals are ordered."""

    def fit(self, counts: np.ndarray, work: Work, truth: Truth | None = None) -> Fits:
        return Fits(self, counts, **_core.fit_regressions(counts, self.layout, self, truth, work))


@dataclass(frozen=True)
class Fits:
    """Responses and their fits, in rows."""

    regression: Regression
    counts: np.ndarray
    rates: np.ndarray
    phi: np.ndarray
    """One column, or for NBP one for each pattern."""
    alpha: np.ndarray
    """For NBP, α₀ and α₁. Otherwise it has no rows."""
    loglik: np.ndarray
    converged: np.ndarray

    @cached_property
    def mu(self) -> np.ndarray:
        return self.regression.layout.means(self.rates)

    @cached_property
    def phi_by_count(self) -> np.ndarray:
        return np.broadcast_to(self.regression.layout.by_sample(self.phi), self.counts.shape)

    @property
    def truth(self) -> Truth:
        """The first fit, as the start for those of its resamples."""
        return Truth(self.rates[0], float(np.median(self.phi[0])))

    @property
    def n_failed(self) -> int:
        return int(np.sum(~self.converged))

    def ordered_residuals(self) -> np.ndarray:
        estimate = Estimate(self.regression.layout, self.rates, self.phi, self.converged, {})
        return estimate.ordered_residuals(self.counts, self.regression.groups)

    def draw(self, seed: int, block: Block, work: Work, layout: Layout | None = None) -> np.ndarray:
        """A response for each number of the block: from the one fit, or from each in turn."""
        rates, phi = (np.broadcast_to(x, (block.count, x.shape[1])) for x in (self.rates, self.phi))
        keys, silent = block.first + np.arange(block.count), Work(work.threads)
        return np.asarray(
            draw(rates, phi, layout or self.regression.layout, seed, silent, keys=keys)
        )

    def resample(self, seed: int, block: Block, work: Work) -> Fits:
        return self.regression.fit(self.draw(seed, block, work), work, self.truth)

    def resample_residuals(self, seed: int, block: Block, work: Work) -> Resampled:
        again = self.resample(seed, block, work)
        return Resampled(again.ordered_residuals()[:, None], again.n_failed)
