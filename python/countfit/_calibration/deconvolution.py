"""Parameters for a control table that are distributed like the true ones, not like their estimates.

With few samples or reads, the estimates are far more scattered than the truth: dispersions are too
low and often 0, and groups differ too much. A control simulated from them is then not like the
data, and removes only about half of the bootstrap's bias. So each feature gets several candidates
around its estimates, and these are weighted until the estimates that they lead to are distributed
like the data's own (Richardson-Lucy deconvolution).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.values import detected, is_sparse
from countfit._design.layout import Layout
from countfit._model.genewise import draw, fit_quickly

from .strata import stratify

CANDIDATES = 6
# With this many counts above zero for each coefficient, the estimates serve as they are.
WELL_DETERMINED = 100
# Features in each bin of the estimates, and candidates in each bin that shares a weight.
ESTIMATES_PER_BIN, CANDIDATES_PER_BIN = 150, 500
# Each step is doubled. Thirty single ones left bias in sparse tables, and two hundred did not.
STEPS = 80
# χ² quantiles are read off this many points of their logarithm, which is nearly straight in the
# normal quantile.
_NORMAL_QUANTILES = np.linspace(-6, 6, 97)


def is_uncertain(n_detected: np.ndarray, layout: Layout) -> np.ndarray:
    return (n_detected > 0) & (n_detected < WELL_DETERMINED * layout.rows.shape[1])


def is_overfitted(layout: Layout) -> bool:
    """Whether the bias of a maximum-likelihood dispersion is beyond its noise, as with pairs.

    Most estimates are then 0, and no longer tell one dispersion from another.
    """
    n = np.count_nonzero(layout.sizes)
    spare = max(n - layout.rows.shape[1], 1)
    return bool(n / spare > 1 + 2 * np.sqrt(2 / spare))


@dataclass(frozen=True)
class Estimates:
    """The fits of some features, in the terms that candidates vary."""

    layout: Layout
    rates: np.ndarray
    phi: np.ndarray
    reads: np.ndarray
    detected: np.ndarray
    shape: np.ndarray
    """The centred log rates, with those of separated zeros raised to something finite."""

    @classmethod
    def of(cls, counts: Counts, layout: Layout, work: Work) -> Estimates:
        rates, phi = fit_quickly(counts, layout, work, adjusted=is_overfitted(layout))
        reads = np.asarray(counts.sum(axis=1, dtype=float))
        depths = np.maximum(layout.depths, 1e-300)
        overall = np.maximum(reads, 1)[:, None] / depths.sum(axis=-1, keepdims=True)
        least = np.minimum(0.05 * overall, 0.3 / depths)
        shape = np.log(np.maximum(rates, least))
        if len(layout.rows) > layout.rows.shape[1]:
            raised = np.any(rates < least, axis=1)  # and so no longer in the design's span
            parts = np.einsum("fc,cj->fj", shape[raised], layout.span)
            shape[raised] = np.einsum("fj,cj->fc", parts, layout.span)
        shape -= shape.mean(axis=1, keepdims=True)
        return cls(layout, rates, phi, reads, detected(counts), shape)

    @cached_property
    def traits(self) -> np.ndarray:
        """Dispersion, reads, and how much the patterns differ."""
        return np.column_stack([self.phi, self.reads, self.shape.std(axis=1).round(6)])

    @property
    def uncertain(self) -> np.ndarray:
        return is_uncertain(self.detected, self.layout)

    def candidates(self, keys: np.ndarray, seed: int) -> Candidates:
        """Those of each feature, which depend on its key alone."""
        from scipy.special import ndtri

        chances = np.random.default_rng(seed).random((keys.max(initial=0) + 1, CANDIDATES, 3))
        for_phi, for_shape, for_reads = chances[keys].T
        n, columns = np.count_nonzero(self.layout.sizes), self.layout.rows.shape[1]
        mean, spare = np.maximum(self.reads, 1) / n, max(n - columns, 1)
        # φ + 1/μ is estimated like a variance. The wildest twentieth of its range is cut off.
        poisson = 1 / (1 + mean)
        df = np.clip(2 * self.detected - 1, 1, min(spare, 2 * WELL_DETERMINED * columns))
        above = 0.95 * (np.arange(CANDIDATES)[:, None] + for_phi) / CANDIDATES
        centre = (self.phi + poisson) * (1 if is_overfitted(self.layout) else n / spare)
        phi = centre * df / _chi_squared(df, above) - poisson
        phi = np.clip(phi, 0, np.maximum(3 * self.phi, 100))
        # Three standard errors of the differences between patterns may be noise, and beyond the
        # first coefficient twice the squares that each is expected to add.
        variance, spread = (phi + 1 / mean) / n, self.traits[:, 2]
        error = np.sqrt(min(columns - 1, 1) * variance) / np.maximum(spread, 1e-6)
        least = np.sqrt(np.maximum(1 - 2 * (columns - 2) * error**2, 0)) - 3 * error
        kept = 1 - for_shape * np.minimum(1 - least, 1)
        variance = np.minimum(variance, 1)
        shift = ndtri(np.clip(for_reads, 1e-3, 1 - 1e-3)) * np.sqrt(variance) + variance / 2
        reads = self.reads * np.exp(shift)
        return Candidates(self, np.stack([phi, reads, kept * spread]).T, kept.T)


class Candidates(NamedTuple):
    """Parameters around the estimates, which stand in where these are uncertain."""

    estimates: Estimates
    traits: np.ndarray
    """Features × candidates × traits."""
    kept: np.ndarray
    """The share of the estimated differences between patterns that each has."""

    def averaged(self, chances: np.ndarray) -> Candidates:
        """One candidate for each feature: the mean of its own, by features × candidates."""
        traits = np.einsum("fc,fct->ft", chances, self.traits)
        return Candidates(
            self.estimates, traits[:, None], np.sum(chances * self.kept, axis=1, keepdims=True)
        )

    def chosen(self, which: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rates and the dispersion of one candidate of each feature."""
        estimates, rows = self.estimates, np.arange(len(self.kept))
        phi, reads, _ = self.traits[rows, which].T
        rates = np.exp(self.kept[rows, which, None] * estimates.shape)
        rates *= (reads / (rates * estimates.layout.depths).sum(axis=1))[:, None]
        varied = estimates.uncertain
        return (
            np.where(varied[:, None], rates, estimates.rates),
            np.where(varied, phi, estimates.phi),
        )


def try_candidates(
    counts: Counts, layout: Layout, keys: np.ndarray, seed: int, work: Work
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The traits of the features, and for each candidate its own traits and those estimated from
    one simulation of it (features × candidates × traits)."""
    estimates = Estimates.of(counts, layout, work)
    candidates, simulated = estimates.candidates(keys, seed), []
    for which in range(CANDIDATES):
        streams, sparse = keys * CANDIDATES + which, is_sparse(counts)
        trial = draw(*candidates.chosen(which), layout, seed, work, keys=streams, sparse=sparse)
        simulated.append(Estimates.of(trial, layout, work).traits)
    return estimates.traits, candidates.traits, np.stack(simulated, axis=1)


class Weights(NamedTuple):
    """How likely each kind of candidate is. A kind is a stratum of those that were tried."""

    tried: np.ndarray = np.empty((0, 3))
    by_kind: np.ndarray = np.ones(1)

    @classmethod
    def of(
        cls, observed: np.ndarray, true: np.ndarray, simulated: np.ndarray, min_total: int
    ) -> Weights:
        """From `try_candidates`."""
        true, simulated = true.reshape(-1, 3), simulated.reshape(-1, 3)
        kinds, _ = stratify(true, true[:0], CANDIDATES_PER_BIN)
        # Tables often come filtered, so features with too few reads are no guide.
        bins, landed = stratify(observed[observed[:, 1] >= min_total], simulated, ESTIMATES_PER_BIN)
        wanted = np.bincount(bins, minlength=1) + 1.0
        landed[simulated[:, 1] < min_total] = len(wanted)
        weights = np.ones(kinds.max(initial=0) + 1)
        for _ in range(STEPS if len(wanted) > 1 else 0):
            chances = _chances(weights, kinds).ravel()
            expected = np.bincount(landed, chances, len(wanted) + 1)[:-1] + 1
            ratios = np.append(wanted / wanted.sum() / (expected / expected.sum()), 1)
            gains = np.bincount(kinds, chances * ratios[landed], len(weights)) + 1e-100
            weights *= np.square(gains / (np.bincount(kinds, chances, len(weights)) + 1e-100))
        return cls(true, weights)

    def chances(self, candidates: Candidates) -> np.ndarray:
        """Features × candidates."""
        traits = candidates.traits.reshape(-1, 3)
        return _chances(self.by_kind, stratify(self.tried, traits, CANDIDATES_PER_BIN)[1])


def _chances(weights: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    chances = weights[kinds].reshape(-1, CANDIDATES) + 1e-300
    return np.asarray(chances / np.einsum("fc->f", chances)[:, None])


def _chi_squared(df: np.ndarray, above: np.ndarray) -> np.ndarray:
    """The values that χ² exceeds with these chances. SciPy's own take a hundred times as long."""
    from scipy.special import ndtri

    distinct, row = np.unique(df, return_inverse=True)
    logs = np.array([_log_quantiles(float(each)) for each in distinct]).reshape(len(distinct), -1)
    first, step = _NORMAL_QUANTILES[0], _NORMAL_QUANTILES[1] - _NORMAL_QUANTILES[0]
    place = (np.maximum(ndtri(above), first) - first) / step
    below = place.astype(np.intp)
    low, high = logs[row, below], logs[row, below + 1]
    return np.asarray(np.exp(low + (place - below) * (high - low)))


@cache
def _log_quantiles(df: float) -> np.ndarray:
    from scipy.special import chdtri, ndtr

    return np.asarray(np.log(chdtri(df, ndtr(_NORMAL_QUANTILES))))
