"""Prentice's rank statistic and its null distribution, on matrices."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._design.layout import distinct_rows

# Arrangements are made and used in batches of this many, which stay in the cache.
_BATCH = 1000
# A feature that this many random arrangements have matched has its p-value to within 7%.
_ENOUGH_MATCHES = 200
_FEATURES_PER_BATCH = 512
# Statistics that differ by less than this differ by rounding alone.
_DECIMALS = 8


@dataclass(frozen=True)
class Comparison:
    """Samples in blocks, each with a label. Under the null, labels are exchangeable in a block."""

    blocks: Blocks
    labels: np.ndarray
    """The label of each of their samples, from 0."""
    coding: np.ndarray
    """Labels × regressors: indicators for groups, or one column for a trend."""

    @cached_property
    def regressors(self) -> np.ndarray:
        """Samples × regressors, centred in each block."""
        return self.blocks.centred(self.coding[self.labels])

    @property
    def n_free(self) -> int:
        """The degrees of freedom within the blocks."""
        return len(self.labels) - len(self.blocks.ends)

    def n_arrangements(self, most: float) -> float:
        """The number of distinct ways to place the labels, or infinity if it is above `most`."""
        from scipy.special import gammaln

        cells = np.unique(self.blocks.codes * len(self.coding) + self.labels, return_counts=True)[1]
        logarithm = gammaln(self.blocks.sizes + 1).sum() - gammaln(cells + 1).sum()
        return round(math.exp(logarithm)) if logarithm <= math.log(most) else math.inf


class Blocks(NamedTuple):
    """Samples that are ranked together. Scores have them in this order."""

    samples: np.ndarray
    """The positions of the samples of each block in turn."""
    ends: np.ndarray
    """Where each block ends among those."""

    @classmethod
    def of(cls, members: list[np.ndarray]) -> Blocks:
        return cls(np.concatenate(members), np.cumsum([len(block) for block in members]))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.ends, prepend=0)

    @property
    def codes(self) -> np.ndarray:
        """The block of each sample."""
        return np.repeat(np.arange(len(self.ends)), self.sizes)

    def sums(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        return np.add.reduceat(values, self.ends - self.sizes, axis=axis)

    def centred(self, columns: np.ndarray) -> np.ndarray:
        """Columns less their mean in each block."""
        return np.asarray(columns - (self.sums(columns) / self.sizes[:, None])[self.codes])

    def ranked(self, values: np.ndarray) -> np.ndarray:
        """One row of `scores`, of a positive number for each sample."""
        ones = np.ones((1, len(values)), dtype=np.int64)
        return scores(ones, 1 / values, self, None, Work())[0]


class Thinning(NamedTuple):
    """Keeps a share of each sample's reads, several times over."""

    shares: np.ndarray
    repeats: int
    keys: np.ndarray
    """Of each feature's random stream."""
    seed: int


def scores(
    counts: Counts, sizes: np.ndarray, blocks: Blocks, thinning: Thinning | None, work: Work
) -> tuple[np.ndarray, np.ndarray]:
    """Centred mid-ranks of counts over sizes, over the block's size plus one (Prentice 1979).

    The first are those of the thinning with the fewest ties, and the second the average over all.
    A feature without small counts needs none: dividing by depth is then as good.
    """
    found = _core.rank_scores(counts, sizes, blocks, thinning, work)
    return (found, found) if thinning is None else (found[::2], found[1::2])


def statistics(
    scored: np.ndarray,
    comparison: Comparison,
    tested: np.ndarray | None = None,
    regressors: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The quadratic form of each feature, and its asymptotic p-value.

    The sums are of `tested` times `regressors`, by default the scores and the comparison's own.
    Their covariance is always that of the scores.
    """
    from scipy.special import chdtrc

    regressors = comparison.regressors if regressors is None else regressors
    whitening, df = _whitening(scored, comparison.blocks, regressors)
    sums = np.einsum("fn,nq->fq", scored if tested is None else tested, regressors)
    statistic = np.square(np.einsum("fq,fqr->fr", sums, whitening)).sum(axis=1)
    return statistic, chdtrc(np.maximum(df, 1), statistic)


def sandwiched(scored: np.ndarray, tested: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """The quadratic form under a covariance that lets each sample have its own spread."""
    products = regressors[:, :, None] * regressors[:, None, :]
    covariance = np.einsum("fn,nqr->fqr", np.square(scored), products)
    sums = np.einsum("fn,nq->fq", tested, regressors)
    return np.einsum("fq,fqr,fr->f", sums, np.linalg.pinv(covariance, hermitian=True), sums)


def exact_pvalues(scored: np.ndarray, comparison: Comparison, observed: np.ndarray) -> np.ndarray:
    """The share of all arrangements of the labels that reach each feature's statistic."""
    matches, tried = _matches(scored, comparison, observed, _all_arrangements(comparison), math.inf)
    return matches / tried


def permutation_pvalues(
    scored: np.ndarray,
    comparison: Comparison,
    observed: np.ndarray,
    n_resamples: int,
    seed: int,
    *,
    adaptive: bool,
) -> np.ndarray:
    """Monte Carlo p-values. If `adaptive`, a feature stops once it is plainly unremarkable."""
    batches = _random_arrangements(comparison, n_resamples, seed)
    enough = _ENOUGH_MATCHES if adaptive else math.inf
    matches, tried = _matches(scored, comparison, observed, batches, enough)
    return (matches + 1) / (tried + 1)


def _whitening(scored: np.ndarray, blocks: Blocks, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each feature, a root of the pseudo-inverse of its sums' covariance, and its rank."""
    spreads = blocks.sums(np.square(scored), axis=1) / (blocks.sizes - 1)
    if len(blocks.ends) == 1:
        products = (x.T @ x)[None]
    else:
        products = blocks.sums(x[:, :, None] * x[:, None, :])
    covariance = np.einsum("fb,bqr->fqr", spreads, products)
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-10 * values[:, -1:]
    return vectors / np.sqrt(np.where(kept, values, np.inf))[:, None, :], kept.sum(axis=1)


def _matches(
    scored: np.ndarray,
    comparison: Comparison,
    observed: np.ndarray,
    batches: Iterator[np.ndarray],
    enough: float,
) -> tuple[np.ndarray, np.ndarray]:
    """How many arrangements reach each feature's statistic, and how many were tried.

    The null distribution depends on a feature only through its pattern of ties, and the statistic
    is discrete, so thousands of features come down to a few hundred distinct cases.
    """
    blocks = comparison.blocks
    # Scores are far below 4 in size, so this sorts within the blocks.
    order = np.argsort(scored + 4 * blocks.codes, axis=1)
    ordered = np.take_along_axis(scored, order, axis=1)
    pattern_of = distinct_rows(ordered)
    patterns = ordered[np.unique(pattern_of, return_index=True)[1]]
    observed = observed.round(_DECIMALS)
    cases, case_of = np.unique(pattern_of + 1j * observed, return_inverse=True)
    pattern, bar = cases.real.astype(int), cases.imag - 10.0**-_DECIMALS
    whitening = _whitening(patterns, blocks, comparison.regressors)[0]
    matches, tried = np.zeros((2, len(cases)), dtype=np.int64)
    for labels in batches:
        active = np.flatnonzero(matches < enough)
        if not len(active):
            break
        regressors = comparison.coding[labels.T].reshape(labels.shape[1], -1)
        for start in range(0, len(active), _FEATURES_PER_BATCH):
            some = active[start : start + _FEATURES_PER_BATCH]
            needed, row = np.unique(pattern[some], return_inverse=True)
            sums = (patterns[needed] @ regressors).reshape(len(needed), len(labels), -1)
            white = sums @ whitening[needed] if sums.shape[2] > 1 else sums * whitening[needed]
            null = np.einsum("prq,prq->pr", white, white)
            matches[some] += np.count_nonzero(null[row] >= bar[some, None], axis=1)
        tried[active] += len(labels)
    return matches[case_of], tried[case_of]


def _random_arrangements(comparison: Comparison, count: int, seed: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    for start in range(0, count, _BATCH):
        chances = rng.random((min(_BATCH, count - start), len(comparison.labels)))
        yield comparison.labels[np.argsort(chances + comparison.blocks.codes, axis=1)]


def _all_arrangements(comparison: Comparison) -> Iterator[np.ndarray]:
    by_block = list(map(_arrangements_of, np.split(comparison.labels, comparison.blocks.ends[:-1])))
    shape = [len(block) for block in by_block]
    for start in range(0, math.prod(shape), _BATCH):
        rows = np.unravel_index(np.arange(start, min(start + _BATCH, math.prod(shape))), shape)
        yield np.hstack([block[row] for block, row in zip(by_block, rows, strict=True)])


def _arrangements_of(labels: np.ndarray) -> np.ndarray:
    """Every distinct order of `labels`: the commonest fills what the others leave free."""
    sizes = np.bincount(labels)
    *others, commonest = np.argsort(sizes)
    rows = np.full((1, len(labels)), commonest, dtype=np.min_scalar_type(len(sizes)))
    for label in others:
        free = np.nonzero(rows == commonest)[1].reshape(len(rows), -1)
        choices = np.array(list(itertools.combinations(range(free.shape[1]), sizes[label])), int)
        rows = np.repeat(rows, len(choices), axis=0)
        np.put_along_axis(rows, free[:, choices].reshape(len(rows), -1), label, axis=1)
    return rows
