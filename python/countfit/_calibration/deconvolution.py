"""Parameters for a control table that are distributed like the true ones, not like their estimates.

With few samples or reads, the estimates are far more scattered than the truth: dispersions are too
low and often 0, and groups differ too much. A control simulated from them is then not like the
data, and removes only about half of the bootstrap's bias. So each feature gets several candidates
around its estimates, and these are weighted until the estimates that they lead to are distributed
like the data's own (Richardson-Lucy deconvolution).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.values import detected, is_sparse
from countfit._design.layout import Layout
from countfit._model.genewise import draw, fit_features

from .strata import stratify

CANDIDATES = 6
# With this many counts above zero for each coefficient, the estimates serve as they are.
WELL_DETERMINED = 100
# Features in each bin of the estimates, and candidates in each bin that shares a weight.
ESTIMATES_PER_BIN, CANDIDATES_PER_BIN = 150, 500
# Each step is doubled. Thirty single ones left bias in sparse tables, and two hundred did not.
STEPS = 80


@dataclass(frozen=True)
class Estimates:
    """The maximum-likelihood fits of some features, in the terms that candidates vary."""

    layout: Layout
    rates: np.ndarray
    phi: np.ndarray
    reads: np.ndarray
    detected: np.ndarray
    shape: np.ndarray
    """The centred log rates, with those of separated zeros raised to something finite."""

    @classmethod
    def of(cls, counts: Counts, layout: Layout, work: Work) -> Estimates:
        fits = fit_features(counts, layout, work)
        rates, phi = np.nan_to_num(fits.rates, posinf=0), np.nan_to_num(fits.phi)
        reads = np.asarray(counts.sum(axis=1, dtype=float))
        depths = np.maximum(_depths(layout), 1e-300)
        least = np.minimum(0.05 * np.maximum(reads, 1)[:, None] / depths.sum(), 0.3 / depths)
        shape = np.log(np.maximum(rates, least))
        if len(layout.rows) > layout.rows.shape[1]:
            span = np.linalg.qr(layout.rows)[0]
            shape = np.einsum("fj,cj->fc", np.einsum("fc,cj->fj", shape, span), span)
        shape -= shape.mean(axis=1, keepdims=True)
        return cls(layout, rates, phi, reads, detected(counts), shape)

    @property
    def traits(self) -> np.ndarray:
        """Dispersion, reads, and how much the patterns differ."""
        return np.column_stack([self.phi, self.reads, self.shape.std(axis=1).round(6)])

    @property
    def uncertain(self) -> np.ndarray:
        return (self.reads > 0) & (self.detected < WELL_DETERMINED * self.layout.rows.shape[1])

    def candidate(
        self, which: int | np.ndarray, keys: np.ndarray, seed: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rates, dispersion and traits of a candidate of each feature."""
        from scipy.special import chdtri, ndtri

        chances = np.random.default_rng(seed).random((keys.max(initial=0) + 1, CANDIDATES, 3))
        for_phi, for_shape, for_reads = chances[keys, which].T
        n, columns = np.count_nonzero(self.layout.sizes), self.layout.rows.shape[1]
        mean, spare = np.maximum(self.reads, 1) / n, max(n - columns, 1)
        # φ + 1/μ is estimated like a variance. The wildest twentieth of its range is cut off.
        poisson = 1 / (1 + mean)
        df = np.clip(2 * self.detected - 1, 1, spare)
        chi2 = chdtri(df, np.maximum(0.95 * (which + for_phi) / CANDIDATES, 1e-9))
        phi = (self.phi + poisson) * n / spare * df / chi2 - poisson
        phi = np.clip(phi, 0, np.maximum(3 * self.phi, 100))
        # Up to three standard errors of the differences between patterns may be noise.
        variance, spread = (phi + 1 / mean) / n, self.traits[:, 2]
        noise = 3 * np.sqrt((columns - 1) * variance) / np.maximum(spread, 1e-6)
        kept = 1 - for_shape * np.minimum(noise, 1)
        variance = np.minimum(variance, 1)
        shift = ndtri(np.clip(for_reads, 1e-3, 1 - 1e-3)) * np.sqrt(variance) + variance / 2
        reads = self.reads * np.exp(shift)
        rates = np.exp(kept[:, None] * self.shape)
        rates *= (reads / (rates * _depths(self.layout)).sum(axis=1))[:, None]
        varied = self.uncertain
        return (
            np.where(varied[:, None], rates, self.rates),
            np.where(varied, phi, self.phi),
            np.column_stack([phi, reads, kept * spread]),
        )


def try_candidates(
    counts: Counts, layout: Layout, keys: np.ndarray, seed: int, work: Work
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For the uncertain features: their keys and traits, and for each candidate its own traits and
    those estimated from one simulation of it (features × candidates × traits)."""
    estimates = Estimates.of(counts, layout, work)
    rows = np.flatnonzero(estimates.uncertain)
    true, simulated = np.empty((2, len(rows), CANDIDATES, 3))
    for which in range(CANDIDATES if len(rows) else 0):
        rates, phi, traits = (part[rows] for part in estimates.candidate(which, keys, seed))
        streams = keys[rows] * CANDIDATES + which
        trial = draw(rates, phi, layout, seed, work, keys=streams, sparse=is_sparse(counts))
        true[:, which], simulated[:, which] = traits, Estimates.of(trial, layout, work).traits
    return keys[rows], estimates.traits[rows], true, simulated


def weigh_candidates(
    observed: np.ndarray, true: np.ndarray, simulated: np.ndarray, min_total: int
) -> np.ndarray:
    """The probability of each candidate (features × candidates), from `try_candidates`."""
    true, simulated = true.reshape(-1, 3), simulated.reshape(-1, 3)
    kinds, _ = stratify(true, true[:0], CANDIDATES_PER_BIN)
    # Tables often come filtered, so features with too few reads are no guide.
    bins, landed = stratify(observed[observed[:, 1] >= min_total], simulated, ESTIMATES_PER_BIN)
    wanted = np.bincount(bins, minlength=1) + 1.0
    landed[simulated[:, 1] < min_total] = len(wanted)
    weights = np.ones(kinds.max(initial=0) + 1)
    for _ in range(STEPS if len(wanted) > 1 else 1):
        chances = weights[kinds].reshape(-1, CANDIDATES)
        chances /= np.einsum("fc->f", chances)[:, None]
        expected = np.bincount(landed, chances.ravel(), len(wanted) + 1)[:-1] + 1
        ratios = np.append(wanted / wanted.sum() / (expected / expected.sum()), 1)
        gains = np.bincount(kinds, chances.ravel() * ratios[landed], len(weights)) + 1e-100
        weights *= np.square(gains / (np.bincount(kinds, chances.ravel(), len(weights)) + 1e-100))
    return chances


def _depths(layout: Layout) -> np.ndarray:
    return np.bincount(layout.patterns, layout.sizes, len(layout.rows))
