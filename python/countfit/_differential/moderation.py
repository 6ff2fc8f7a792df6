"""Empirical-Bayes moderation of variances, as in limma's ``squeezeVar``."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from countfit._calibration.aggregate import benjamini_hochberg

from .lowess import lowess, share_of

# Fewer features than this say nothing about a prior, and fewer degrees of freedom about a variance.
_FEWEST_FEATURES, _LEAST_DF = 3, 0.01
# Where the prior is fitted, a variance counts as at least this share of the median.
_FLOOR_FOR_MOMENTS, _FLOOR_FOR_LIKELIHOOD = 1e-5, 1e-12
# Where the likelihood's maximum is sought, as the prior's degrees of freedom.
_PRIOR_DF_RANGE = (2, 10_000)
# A variance whose q-value under the prior is below this has that q-value as its weight.
_OUTLIER_Q = 0.3
_TINY = np.finfo(float).tiny


class Moderated(NamedTuple):
    """A value for each feature."""

    variances: np.ndarray
    """Each has ``df + prior_df`` degrees of freedom."""
    prior_df: np.ndarray
    """Finite: at most the degrees of freedom of all features together."""
    prior_variances: np.ndarray


def squeeze(
    variances: np.ndarray,
    df: float | np.ndarray,
    *,
    covariate: np.ndarray | None = None,
    robust: bool = False,
) -> Moderated:
    """Moves each variance towards a prior that is fitted to them all.

    Parameters
    ----------
    variances
        One for each feature. Where it is not finite, the feature gets the prior's.
    df
        Their degrees of freedom: one number, or one for each feature.
    covariate
        A finite value for each feature, in which the prior variance has a smooth trend.
    robust
        Discount outlying variances in the fit, and give the large ones a weaker prior.

    Returns
    -------
    Moderated
        With fewer than three variances above 0 there is no prior, and nothing moves.

    Examples
    --------
    >>> squeeze(np.array([0.2, 1.0, 1.5, 9.0]), 4).variances.round(2)
    array([0.43, 0.97, 1.31, 6.41])

    References
    ----------
    Smyth (2004), Statistical Applications in Genetics and Molecular Biology 3, article 3.
    Phipson et al. (2016), Annals of Applied Statistics 10, 946-963.
    """
    known = np.isfinite(variances) & (np.asarray(df) >= _LEAST_DF)
    df, own = np.where(known, df, 0.0), np.where(known, variances, 0.0)
    if np.count_nonzero(own) < _FEWEST_FEATURES:
        unmoved = np.where(known, own, np.nan)
        return Moderated(unmoved, np.zeros(len(own)), unmoved)
    if robust or covariate is not None or np.ptp(df[known]):
        sample = _Sample.of(own, df, _FLOOR_FOR_LIKELIHOOD, covariate)
        prior = sample.by_likelihood(known.astype(float))
        if robust:
            prior = _robust(sample, known, prior)
    else:
        prior = _Sample.of(own[known], df[known], _FLOOR_FOR_MOMENTS, None).by_moments()
    weight = df / (df + prior.df)
    return Moderated(
        weight * own + (1 - weight) * prior.variances,
        np.full(len(own), np.minimum(prior.df, df.sum())),
        np.full(len(own), prior.variances),
    )


class _Prior(NamedTuple):
    df: float | np.ndarray
    variances: float | np.ndarray


@dataclass(frozen=True)
class _Sample:
    """Variances, each of which is its prior variance times an F variate."""

    variances: np.ndarray
    shapes: np.ndarray
    """Half the degrees of freedom: a single value if all are equal."""
    logs: np.ndarray
    """Unbiased for the logarithms of the true variances."""
    noise: np.ndarray
    """The sampling variance of those."""
    covariate: np.ndarray | None

    @classmethod
    def of(
        cls, variances: np.ndarray, df: np.ndarray, floor: float, covariate: np.ndarray | None
    ) -> _Sample:
        from scipy.special import digamma

        variances = np.maximum(variances, floor * np.median(variances[variances > 0]))
        shapes = np.where(df > 0, df, 1)[: None if np.ptp(df) else 1] / 2
        logs = np.log(variances * shapes) - digamma(shapes)
        return cls(variances, shapes, logs, _trigamma(shapes), covariate)

    def by_moments(self) -> _Prior:
        """The prior that gives the logarithms their mean and variance."""
        from scipy.optimize import brentq
        from scipy.special import digamma

        excess = self.logs.var(ddof=1) - self.noise[0]
        if excess < 1e-8:
            return _Prior(np.inf, self.variances.mean())
        # The trigamma function lies between 1 / x and 1 / x + 1 / x².
        shape = brentq(lambda x: _trigamma(x) - excess, 0.5 / excess, 2 / excess + 1)
        return _Prior(2 * shape, np.exp(self.logs.mean() + digamma(shape)) / shape)

    def by_likelihood(self, weights: np.ndarray) -> _Prior:
        """The likeliest prior of those that give the logarithms their weighted mean or trend."""
        from scipy.optimize import brentq
        from scipy.special import digamma

        precision = weights / self.noise
        if self.covariate is None:
            level = np.average(self.logs, weights=precision)
        else:
            span = share_of(len(self.logs), all_up_to=500, least=0.3)
            level = lowess(self.covariate, self.logs, span, weights=precision)
        scaled = self.shapes * self.variances * np.exp(-level)

        @cache
        def slope(inverse: float) -> float:
            """Nearly a straight line in the inverse of the prior's shape, and so soon solved."""
            shape = 1 / inverse
            both, centre = self.shapes + shape, digamma(shape)
            ratio = scaled * np.exp(-centre)
            score = _trigamma(shape) * (both * ratio / (1 + ratio) - self.shapes)
            score += digamma(both) - centre - np.log1p(ratio)
            return (1 + shape) ** 2 * np.sum(score * weights)

        weakest, strongest = (2 / df for df in _PRIOR_DF_RANGE)
        if slope(strongest) >= 0:
            shape = 1 / strongest
        elif slope(weakest) <= 0:
            shape = 1 / weakest
        else:
            shape = 1 / brentq(slope, strongest, weakest, rtol=1e-5)
        return _Prior(2 * shape, np.exp(level + digamma(shape)) / shape)


def _robust(sample: _Sample, known: np.ndarray, first: _Prior) -> _Prior:
    """Fits the prior again without the outliers of the `first`, and weakens it for large ones."""
    from scipy.special import fdtrc

    ratios, df = sample.variances / first.variances, np.full(len(known), 2 * sample.shapes)
    # As in edgeR, an unknown variance is a 0 here: a low outlier, which eases the others' q-values.
    tails = fdtrc(df, first.df, ratios)
    qvalues = benjamini_hochberg(2 * np.minimum(tails, 1 - tails))
    if qvalues.min() > _OUTLIER_Q:
        return first
    weights = np.where(qvalues > _OUTLIER_Q, 1, np.maximum(qvalues, 1e-8))
    prior = sample.by_likelihood(known * weights)
    # Two steps towards the degrees of freedom at which the worst variance is a median one.
    worst = tails.argmin()
    outlier_df = prior.df * np.log(0.5) / np.log(np.clip(tails[worst], _TINY, 0.5))
    tail = fdtrc(df[worst], outlier_df, ratios[worst])
    outlier_df = min(outlier_df * np.log(0.5) / np.log(max(tail, _TINY)), prior.df)
    return _Prior(outlier_df + _ordinary(ratios, tails) * (prior.df - outlier_df), prior.variances)


def _ordinary(ratios: np.ndarray, tails: np.ndarray) -> np.ndarray:
    """The chance that a variance is no outlier: its tail's probability over the share found there.

    It never falls as the tail's probability rises.
    """
    n = len(ratios)
    found = np.empty(n)
    found[np.argsort(-ratios)] = (np.arange(n) + 0.5) / n
    order = np.argsort(tails)
    chances = np.minimum(tails / found, 1)[order]
    means = np.cumsum(chances) / np.arange(1, n + 1)
    chances[: means.argmin() + 1] = means.min()
    ordinary = np.empty(n)
    ordinary[order] = np.maximum.accumulate(chances)
    return ordinary


def _trigamma(x: float | np.ndarray) -> np.ndarray:
    """Good to 1e-8, and eight times as fast as SciPy's."""
    from scipy.special import digamma

    step = 5e-5 * x
    return (digamma(x + step) - digamma(x - step)) / (2 * step)
