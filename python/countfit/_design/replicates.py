"""Find technical replicates and duplicates from the counts: they differ by counting noise alone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from .profiles import commonest, counts_of
from .study import Study

COLUMN = "replicate set"
# Pairs grow with the square of the samples. Larger tables are of cells, which are neither
# sequenced twice nor labelled one by one.
MOST_LIBRARIES = 3000
_MOST_FEATURES = 1000
_NEIGHBOURS, _TYPICAL_PAIRS = 3, 100
# A pair is judged on at least this many features, in each of which both expect this many reads.
_FEWEST_FEATURES, _LEAST_EXPECTED = 30, 3
# Counting noise gives a mean χ² of 1. Lanes add a dispersion of about 1e-4, which shows only in
# the highest counts; the closest biological replicates, of cultured cells, have ten times that.
_POISSON_CHI2, _LANE_DISPERSION = 1.5, 5e-4
# A pair stands out only if the study's usual replicates would have this mean χ² at its depth.
_USUAL_CHI2 = 8
_MEDIAN_CHI2 = 0.4549


class Replicates(NamedTuple):
    """Sets of samples that are one library."""

    sets: np.ndarray
    """A code for each sample, numbered by first appearance."""
    all_poisson: bool
    """Whether even the usual pair of replicates, at high counts, differs by counting noise alone.
    Then no set can be told from the rest."""

    @property
    def any(self) -> bool:
        return bool(self.sets.max() + 1 < len(self.sets))

    def labels(self, samples: pd.Index) -> pd.Series:
        """Each sample's set, by the name of its first sample."""
        first = np.unique(self.sets, return_index=True)[1]
        return pd.Series(samples[first[self.sets]], samples, name=COLUMN)


class _Pair(NamedTuple):
    chi2: float
    """The mean over the features with enough reads, or NaN if they are too few."""
    dispersion: float
    reads: float
    """The median feature's, such that a dispersion φ gives it a χ² of 1 + φ × reads."""


def find_replicates(study: Study) -> Replicates:
    """The samples that are as close as Poisson counts are, where other replicates are not."""
    samples = np.flatnonzero(study.size_factors)
    sets = np.arange(len(study.size_factors))
    if len(samples) > MOST_LIBRARIES or np.count_nonzero(study.totals) < _FEWEST_FEATURES:
        return Replicates(sets, False)
    counts = counts_of(study, samples, commonest(study, _MOST_FEATURES)).astype(float)
    usual = [_compare(*counts[pair]) for pair in _usual_pairs(study.design.patterns[samples])]
    if not (usual := [pair for pair in usual if pair.reads]):
        return Replicates(sets, False)
    # The upper quartile is of separate samples even where half of the pairs are technical.
    dispersion = np.quantile([pair.dispersion for pair in usual], 0.75)
    for first, second in _nearest_pairs(counts):
        pair = _compare(counts[first], counts[second])
        close = pair.chi2 < _POISSON_CHI2 + _LANE_DISPERSION * pair.reads
        if close and 1 + dispersion * pair.reads >= _USUAL_CHI2:
            sets[sets == sets[samples[second]]] = sets[samples[first]]
    deep = np.median([pair.reads for pair in usual]) * _LANE_DISPERSION > 0.05
    all_poisson = deep and np.quantile([pair.chi2 for pair in usual], 0.75) < _POISSON_CHI2
    return Replicates(pd.factorize(sets)[0], bool(all_poisson))


def _compare(first: np.ndarray, second: np.ndarray) -> _Pair:
    """Given their sum, one of two Poisson counts is binomial."""
    total = first + second
    share = first.sum() / max(total.sum(), 1)
    enough = total * min(share, 1 - share) >= _LEAST_EXPECTED
    if enough.sum() < _FEWEST_FEATURES:
        return _Pair(np.nan, np.nan, 0)
    variance = total[enough] * share * (1 - share)
    chi2 = np.square(first[enough] - share * total[enough]) / variance
    reads = 2 * float(np.median(variance))
    return _Pair(chi2.mean(), (np.median(chi2) / _MEDIAN_CHI2 - 1) / reads, reads)


def _usual_pairs(patterns: np.ndarray) -> np.ndarray:
    """Pairs of replicates, or any pairs if the design has no two samples alike."""
    same = np.triu(patterns[:, None] == patterns, 1)
    pairs = np.argwhere(same if same.any() else np.triu(~same, 1))
    rng = np.random.default_rng(0)  # the units of a test must not change with the seed
    return pairs[rng.choice(len(pairs), min(len(pairs), _TYPICAL_PAIRS), replace=False)]


def _nearest_pairs(counts: np.ndarray) -> np.ndarray:
    """Each sample with its nearest few by Hellinger's distance, if that is near counting noise."""
    depths = np.maximum(counts.sum(axis=1), 1)
    roots = np.sqrt(counts / depths[:, None])
    chi2 = 8 * (1 - roots @ roots.T) / np.add.outer(1 / depths, 1 / depths) / counts.shape[1]
    lanes = _LANE_DISPERSION * 2 / np.add.outer(1 / depths, 1 / depths) / counts.shape[1]
    excess = chi2 / (_POISSON_CHI2 + lanes)
    np.fill_diagonal(excess, np.inf)
    count = min(_NEIGHBOURS, len(counts) - 1)
    nearest = np.argpartition(excess, count - 1, axis=1)[:, :count]
    pairs = np.column_stack([np.repeat(np.arange(len(counts)), count), nearest.ravel()])
    return np.unique(np.sort(pairs[excess[*pairs.T] < 2], axis=1), axis=0)
