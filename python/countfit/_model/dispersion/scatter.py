"""How far the true dispersions scatter about their trend.

The model is log φ ~ Normal(trend(mean), sd²). Each feature's adjusted profile likelihood is
integrated over that prior on a grid, so the noise of its own estimate is not taken for scatter.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._design.layout import Layout

# The core evaluates each likelihood at these log dispersions; cubics fill in the finer grid.
KNOTS = np.arange(-12, 8.1, 0.5)
GRID = np.arange(KNOTS[1], KNOTS[-2], 1 / 16)
# The grid cannot resolve a narrower prior, so this sd is reported as 0.
SMALLEST_SD, LARGEST_SD = 0.04, 5.0
# More features than this add time, and no precision that matters.
MOST_FEATURES = 2000
FEATURES_PER_COEFFICIENT, HIGHEST_DEGREE = 25, 4
HALF_CHI_SQUARED_95 = 1.9207
# Keeps the product of a likelihood and a prior from underflowing.
_LEAST_LOG = -300


class Prior(NamedTuple):
    """Normal about each feature's centre, beside its likelihood on the grid."""

    likelihood: np.ndarray
    centres: np.ndarray
    sd: float
    grid: np.ndarray = GRID


@dataclass(frozen=True)
class Scatter:
    """A log-normal prior on the dispersions, fitted by marginal likelihood."""

    likelihood: np.ndarray
    """Features × `GRID`, relative to each feature's maximum."""
    basis: np.ndarray
    """The trend's basis at each feature's mean."""
    estimate: np.ndarray
    """The trend's coefficients, then the sd."""

    @classmethod
    def fit(cls, counts: Counts, layout: Layout, work: Work, *, trend: bool = True) -> Scatter:
        profile = _core.dispersion_profiles(counts, layout, np.exp(KNOTS), work) @ _interpolation()
        likelihood = np.exp(np.maximum(profile - profile.max(axis=1, keepdims=True), _LEAST_LOG))
        most = len(profile) // FEATURES_PER_COEFFICIENT - 1
        degree = np.clip(most, 1 if len(profile) > 5 else 0, HIGHEST_DEGREE) if trend else 0
        basis = _polynomials(np.log(np.maximum(counts.sum(axis=1, dtype=float), 1)), degree)
        # A wide prior about the common dispersion is within reach of every feature.
        start = np.r_[GRID[profile.sum(axis=0).argmax()].clip(-6), np.zeros(degree), 1.0]
        return cls(likelihood, basis, _maximise(likelihood, basis, start)[0])

    @property
    def sd(self) -> float:
        sd = float(self.estimate[-1])
        return sd if sd > SMALLEST_SD * 1.01 else 0.0

    def interval(self) -> tuple[float, float]:
        """The 95% profile-likelihood interval of the sd."""
        from scipy.optimize import brentq

        def deficit(sd: float) -> float:
            start = np.r_[self.estimate[:-1], sd]
            return _maximise(self.likelihood, self.basis, start, hold_sd=True)[1]

        best = float(self.estimate[-1])
        limit = deficit(best) + HALF_CHI_SQUARED_95

        def end(bound: float) -> float:
            near, far = best, best
            while far != bound:  # outwards in doubling steps, to stay near the fitted trend
                step = max(2 * abs(far - best), 0.08)
                near, far = far, float(np.clip(bound, best - step, best + step))
                if deficit(far) > limit:
                    return float(brentq(lambda sd: deficit(sd) - limit, near, far, xtol=0.004))
            return 0.0 if bound == SMALLEST_SD else np.inf

        return end(SMALLEST_SD), end(LARGEST_SD)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """A dispersion for each feature from its posterior.

        Across features these scatter as the true dispersions do. Shrunken estimates scatter less,
        and each feature's own estimate scatters more.
        """
        prior = Prior(self.likelihood, self.basis @ self.estimate[:-1], self.estimate[-1])
        phi = np.exp(GRID)
        # The foot of the grid stands for the Poisson limit.
        return (phi - phi[0])[_core.posterior_quantiles(prior, rng.random(len(self.basis)))]


def _interpolation() -> np.ndarray:
    """The matrix that takes values at `KNOTS` to `GRID`, by a cubic through the nearest four."""
    first = np.searchsorted(KNOTS, GRID, side="right") - 2
    place = (GRID - KNOTS[first]) / (KNOTS[1] - KNOTS[0])
    weights = np.vander(place, 4) @ np.linalg.inv(np.vander(np.arange(4.0)))
    matrix = np.zeros((len(KNOTS), len(GRID)))
    matrix[first[:, None] + np.arange(4), np.arange(len(GRID))[:, None]] = weights
    return matrix


def _polynomials(x: np.ndarray, degree: int) -> np.ndarray:
    """Orthogonal polynomials with unit mean square, held flat over the outermost features."""
    x = x.clip(*np.quantile(x, [0.005, 0.995]))
    q, r = np.linalg.qr(np.vander(x - x.mean(), degree + 1, increasing=True))
    # Tied means leave a column without a direction of its own.
    scale = np.sign(r.diagonal()) * (np.abs(r.diagonal()) > 1e-8)
    return q * scale * np.sqrt(len(x))


def _maximise(
    likelihood: np.ndarray, basis: np.ndarray, start: np.ndarray, *, hold_sd: bool = False
) -> tuple[np.ndarray, float]:
    """The best coefficients and sd, and minus their log marginal likelihood."""
    from scipy.optimize import minimize

    step = -(-len(basis) // MOST_FEATURES)
    likelihood, basis = np.ascontiguousarray(likelihood[::step]), basis[::step]

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        centre, sd = basis @ parameters[:-1], parameters[-1]
        before, after = np.hsplit(_core.prior_moments(Prior(likelihood, centre, sd)), 2)
        # The score is the posterior less the prior expectation of that of a known dispersion.
        _, first, second = (after / after[:, :1] - before / before[:, :1]).T
        score = np.r_[first @ basis / sd**2, np.sum(second - 2 * centre * first) / sd**3]
        return -np.log(after[:, 0] / before[:, 0]).mean(), -score / len(basis)

    sds = (start[-1], start[-1]) if hold_sd else (SMALLEST_SD, LARGEST_SD)
    bounds = [(GRID[0], GRID[-1]), *[(-10, 10)] * (len(start) - 2), sds]
    options = {"ftol": 1e-3 / len(basis), "gtol": 1e-4}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return best.x, float(best.fun) * len(basis)
