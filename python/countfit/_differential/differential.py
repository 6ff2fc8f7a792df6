"""Tests of a made-up factor, in the ways of the usual tools. Each gives a p-value per feature."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from countfit._base.runner import Work
from countfit._data.values import dense
from countfit._design.layout import Layout
from countfit._design.subsets import independent_columns
from countfit._model.dispersion.models import resolve
from countfit._model.genewise import fit_features

from . import prentice
from .rank import normalised

# DESeq2's `minmu`: in its Wald test, a fitted mean below this counts as this.
_LEAST_MEAN = 0.5
_MOST_STEPS = 50


@dataclass(frozen=True)
class Shuffle:
    """The real design with one more two-level factor."""

    reduced: Layout
    labels: np.ndarray
    """The factor: 0 or 1 for each sample."""
    blocks: list[np.ndarray]
    """The blocks within which the labels were drawn."""

    @cached_property
    def full(self) -> Layout:
        """The layout whose last column is the factor."""
        pairs, patterns = np.unique(2 * self.reduced.patterns + self.labels, return_inverse=True)
        rows = np.column_stack([self.reduced.rows[pairs // 2], pairs % 2])
        return Layout(np.ascontiguousarray(rows), patterns.astype(np.int64), self.reduced.sizes)


def wald(counts: Any, shuffle: Shuffle, work: Work) -> np.ndarray:
    """Wald's test in the maximum-likelihood model of each feature, as in MASS's glm.nb."""
    fit = fit_features(counts, shuffle.full, work, errors=True)
    return _two_sided(fit.coef[:, -1], fit.se[:, -1])


def edger(counts: Any, shuffle: Shuffle, work: Work) -> np.ndarray:
    """The likelihood-ratio test at dispersions shrunk to a trend, as in edgeR's glmLRT."""
    from scipy.special import chdtrc

    phi = resolve("tagwise-trend").estimate(counts, shuffle.full, work).phi[:, 0]
    full = fit_features(counts, shuffle.full, work, phi=phi).loglik
    reduced = fit_features(counts, shuffle.reduced, work, phi=phi).loglik
    return chdtrc(1, np.maximum(2 * (full - reduced), 0))


def deseq2(counts: Any, shuffle: Shuffle, work: Work) -> np.ndarray:
    """Wald's test at DESeq2's dispersions, as in its nbinomWaldTest: outliers stay as they are."""
    layout = shuffle.full
    phi = resolve("deseq2").estimate(counts, layout, work).phi[:, 0]
    fit = fit_features(counts, layout, work, phi=phi, errors=True)
    coef, error = fit.coef[:, -1].copy(), fit.se[:, -1].copy()
    used = layout.sizes > 0
    mu = layout.means(fit.rates)[:, used]
    low = np.flatnonzero(mu.min(axis=1) < _LEAST_MEAN)
    if len(low):
        observed = dense(counts[low])[:, used]
        coef[low], error[low] = _with_least_mean(observed, mu[low], phi[low, None], layout)
    return _two_sided(coef, error)


def rank(counts: Any, shuffle: Shuffle, work: Work) -> np.ndarray:
    """Prentice's test, with asymptotic p-values."""
    scored = prentice.scores(normalised(counts, shuffle.reduced.sizes), shuffle.blocks)
    labels = shuffle.labels[np.concatenate(shuffle.blocks)]
    comparison = prentice.Comparison(shuffle.blocks, labels, np.eye(2)[:, 1:])
    return prentice.statistics(scored, comparison)[1]


TESTS: dict[str, Callable[[Any, Shuffle, Work], np.ndarray]] = {
    "wald": wald,
    "edger": edger,
    "deseq2": deseq2,
    "rank": rank,
}


def _two_sided(coef: np.ndarray, error: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    with np.errstate(invalid="ignore", divide="ignore"):
        return 2 * ndtr(-np.abs(coef / error))


def _with_least_mean(
    y: np.ndarray, mu: np.ndarray, phi: np.ndarray, layout: Layout
) -> tuple[np.ndarray, np.ndarray]:
    """Moves a fit to where reweighted least squares settles when means are held above a floor.

    That is no maximum of the likelihood, but in sparse tables it decides DESeq2's p-values.
    Returns the last coefficient and its standard error, up to a common factor.
    """
    used = layout.sizes > 0
    # In an orthonormal basis the last coefficient is only rescaled, and its error with it.
    x = np.linalg.qr(independent_columns(layout.rows[layout.patterns[used]]))[0]
    offset = np.log(layout.sizes[used])
    first, patterns = np.unique(layout.patterns[used], return_index=True, return_inverse=True)[1:]
    rows, order = x[first], np.argsort(patterns, kind="stable")
    starts = np.searchsorted(patterns[order], np.arange(len(rows)))
    beta = np.einsum("fn,np->fp", np.log(np.maximum(mu, _LEAST_MEAN)) - offset, x)
    y, offset, patterns = y[:, order].astype(float), offset[order], patterns[order]

    def log_mean(beta: np.ndarray) -> np.ndarray:
        return np.einsum("fp,cp->fc", beta, rows)[:, patterns] + offset

    def information(weights: np.ndarray) -> np.ndarray:
        return (rows.T * np.add.reduceat(weights, starts, axis=1)[:, None, :]) @ rows

    active = np.arange(len(y))
    for _ in range(_MOST_STEPS):
        eta, counts, dispersion = log_mean(beta[active]), y[active], phi[active]
        lift = np.maximum(np.log(_LEAST_MEAN) - eta, 0)
        mean = np.exp(eta + lift)
        damping = 1 / (1 + dispersion * mean)
        score = np.add.reduceat((counts - mean + mean * lift) * damping, starts, axis=1)
        slope = mean * damping * np.where(lift > 0, 1, (1 + dispersion * counts) * damping)
        gradient = np.einsum("fc,cp->fp", score, rows)
        step = np.linalg.solve(information(slope), gradient[..., None])[..., 0]
        size = np.abs(np.einsum("fp,cp->fc", step, rows)).max(axis=1)
        beta[active] += step / np.maximum(size, 1)[:, None]
        if not len(active := active[size > 1e-3]):
            break
    mean = np.maximum(np.exp(log_mean(beta)), _LEAST_MEAN)
    variance = np.linalg.inv(information(mean / (1 + phi * mean)))[:, -1, -1]
    return beta[:, -1], np.sqrt(variance)
