"""A hypothesis as the rank test sees it: labels in blocks, covariates, and a way to a p-value."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._calibration.strata import members
from countfit._design.columns import independent
from countfit._design.hypothesis import Hypothesis
from countfit._design.subjects import crossed, kinds_within

from . import prentice

METHODS = ("auto", "exact", "permutation", "asymptotic")
# Ten against ten has 184,756 arrangements.
MOST_EXACT = 200_000
# Sixteen against sixteen has 6e8. Beyond that, χ² resolves smaller p-values than permutations do.
MOST_PERMUTED = 1e9
# In a smaller group one sample can carry a sparse feature, and χ² is too liberal in the tail.
SMALL_GROUP = 10
PERMUTATIONS = 99_999
# A covariate with this few values makes blocks, which assume nothing of its effect.
_FEW_VALUES = 5
# The samples that pay for each further power of a covariate's ranks, up to the third.
_SAMPLES_PER_POWER = 10
_USE_ROBUST = 'Use differential_test, whose default test, "robust", takes any design.'


@dataclass(frozen=True)
class Plan:
    """Which samples are ranked together, and how their labels are tested."""

    term: str
    comparison: prentice.Comparison
    groups: dict[str, int]
    """The samples in each group, the reference first. Empty for a trend."""
    covariates: np.ndarray
    """Orthonormal columns, centred in the blocks, for the samples in the order of the scores."""
    unmatched: np.ndarray
    """The positions of the samples that have none to compare with."""
    method: str
    n_resamples: int | None
    budget: int
    """The most permutations for a feature, unless `n_resamples` fixes their number."""
    seed: int

    def adjusted(self, values: np.ndarray) -> np.ndarray:
        """Rows of scores or regressors, less what the covariates explain."""
        if not self.covariates.size:
            return values
        weights = np.einsum("fn,nk->fk", values, self.covariates)
        return values - np.einsum("fk,nk->fn", weights, self.covariates)

    def test(self, scored: np.ndarray, averaged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The statistic and the p-value of each feature.

        `averaged` are the scores that are tested. `scored` are those of one thinning, whose larger
        spread gives the null distribution: an average is steadier in the deeper group only.
        """
        from scipy.special import chdtrc

        comparison, corrected = self.comparison, (scored != averaged).any(axis=1)
        scored, regressors = self.adjusted(scored), self.adjusted(comparison.regressors.T).T
        statistic, asymptotic = prentice.statistics(scored, comparison, averaged, regressors)
        if self.covariates.size:
            # Ranks spread most in the middle of a covariate, where the groups overlap most too.
            statistic = np.minimum(statistic, prentice.sandwiched(scored, averaged, regressors))
            statistic *= 1 - self.covariates.shape[1] / comparison.n_free
            asymptotic, corrected = chdtrc(regressors.shape[1], statistic), np.True_
        if self.method == "asymptotic":
            return statistic, asymptotic
        if self.method == "exact":
            counted = prentice.exact_pvalues(scored, comparison, statistic)
        else:
            count, adaptive = self.n_resamples or self.budget, self.n_resamples is None
            counted = prentice.permutation_pvalues(
                scored, comparison, statistic, count, self.seed, adaptive=adaptive
            )
        # A corrected statistic is not one of the arrangements' own, and may lie beyond them all.
        least = np.maximum(asymptotic, 1 / comparison.n_arrangements(MOST_PERMUTED))
        return statistic, np.where(corrected, np.maximum(counted, least), counted)

    def smallest_pvalue(self) -> float:
        """The p-value of a feature without ties that puts the samples in the labels' order."""
        labels = self.comparison.labels
        places = np.arange(len(labels))
        scored = self.comparison.blocks._replace(samples=places).ranked(
            1 + labels + places / len(labels)
        )
        return float(self.test(scored, scored)[1][0])


def plan_of(
    hypothesis: Hypothesis,
    seed: int,
    method: str = "auto",
    n_resamples: int | None = None,
    budget: int = PERMUTATIONS,
) -> Plan:
    """Finds the groups, the blocks and the way to a p-value, or refuses the hypothesis."""
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    term, groups = hypothesis.term, hypothesis.groups
    if len(hypothesis.variables) > 1 or hypothesis.partners:
        raise InputError(
            f"A rank test takes one variable of the design, and no interaction. {_USE_ROBUST}"
        )
    if groups is None and hypothesis.n_tested > 1:
        raise InputError(f"A rank test finds a trend in {term!r}, and no curve. {_USE_ROBUST}")
    values = hypothesis.matrix[:, -1] if groups is None else groups.codes
    every = np.arange(len(values))
    used = every[values < 2] if hypothesis.contrast and groups is not None else every
    null = hypothesis.null[:, : -hypothesis.n_real or None]
    strata = _strata(hypothesis.blocks[used], null[used], values[used])
    compared = kinds_within(strata, pd.factorize(values[used])[0])[strata] > 1
    if not compared.any():
        raise InputError(
            f"A rank test compares samples that differ in {term!r} and agree in the design's other "
            f"factors, and there are none. {_USE_ROBUST}"
        )
    blocks = prentice.Blocks.of([used[compared][own] for own in members(strata[compared])])
    order = blocks.samples
    labels, levels = pd.factorize(values[order], sort=True)
    sizes, names = np.bincount(labels), levels if groups is None else groups.categories[levels]
    if groups is not None or len(levels) == 2:
        counted = dict(zip(ids.as_text(names), sizes.tolist(), strict=True))
        coding = np.eye(len(levels))[:, 1:]
    else:
        counted, coding = {}, (np.cumsum(sizes) - sizes / 2)[:, None] / len(labels)
    comparison = prentice.Comparison(blocks, labels, coding)
    covariates = _covariates(null[order], comparison, term)
    smallest = min(counted.values(), default=len(labels))
    method = _method(method, comparison, smallest, covariates, budget)
    unmatched = np.setdiff1d(used, order)
    return Plan(term, comparison, counted, covariates, unmatched, method, n_resamples, budget, seed)


def _strata(blocks: np.ndarray, null: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The blocks, split by each covariate with few values that costs no sample its comparison."""
    strata, levels = crossed(blocks), pd.factorize(values)[0]

    def n_compared(codes: np.ndarray) -> int:
        return int(np.sum(kinds_within(codes, levels)[codes] > 1))

    first = np.unique(strata, return_index=True)[1]
    for column in null[:, (null != null[first][strata]).any(axis=0)].T:
        codes = pd.factorize(column)[0]
        if codes.max() < _FEW_VALUES and n_compared(crossed(strata, codes)) == n_compared(strata):
            strata = crossed(strata, codes)
    return strata


def _covariates(null: np.ndarray, comparison: prentice.Comparison, term: str) -> np.ndarray:
    """A basis for what varies within the blocks (Quade 1967).

    A feature's ranks bend with a covariate, so powers of the covariate's ranks join it.
    """
    blocks = comparison.blocks
    varying = null[:, (null != null[blocks.ends - 1][blocks.codes]).any(axis=0)]
    if not varying.size:
        return varying
    ranks = pd.DataFrame(varying).rank(pct=True).to_numpy() - 0.5
    n_powers = min(comparison.n_free // (_SAMPLES_PER_POWER * varying.shape[1]), 3)
    columns = np.hstack([varying, *(ranks ** (power + 1) for power in range(n_powers))])
    both = np.hstack([blocks.centred(columns), comparison.regressors])
    kept, own = independent(both), independent(comparison.regressors).sum()
    basis = both[:, : columns.shape[1]][:, kept[: columns.shape[1]]]
    if kept.sum() < basis.shape[1] + own or kept.sum() >= comparison.n_free:
        raise InputError(
            f"Within the blocks, the design's covariates leave nothing of {term!r} to rank. "
            f"{_USE_ROBUST}"
        )
    return np.linalg.qr(basis)[0]


def _method(
    method: str,
    comparison: prentice.Comparison,
    smallest_group: int,
    covariates: np.ndarray,
    budget: int,
) -> str:
    arrangements = comparison.n_arrangements(MOST_PERMUTED)
    way_out = f"Use {ids.option('method', 'permutation')}."
    if method == "exact" and covariates.size:
        raise InputError(f"No test is exact beside a continuous covariate. {way_out}")
    if method == "exact" and arrangements > MOST_EXACT:
        raise InputError(
            f"An exact test would need more than {MOST_EXACT:,} arrangements of the labels. "
            + way_out
        )
    if method != "auto":
        return method
    # Listing an arrangement costs half of what drawing one does.
    if arrangements <= 2 * (budget + 1) and not covariates.size:
        return "exact"
    few = arrangements < math.inf or smallest_group < SMALL_GROUP
    return "permutation" if few else "asymptotic"
