"""Control tables: what a study's table would look like if it were exactly NB."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.size_factors import METHODS, estimate
from countfit._data.values import detected
from countfit._design.layout import Layout
from countfit._design.study import Study, map_features
from countfit._design.subsets import affordable, cost_of_a_fit, some_features
from countfit._model.genewise import Models, draw, stack_rows

from .correlation import Correlation
from .deconvolution import Estimates, Weights, is_uncertain, try_candidates

# With fewer control features, calibration would add more noise than it removes.
FEWEST_CONTROL_FEATURES = 2000
# Where almost nothing in a large table is testable, more copies are not worth their cost.
MOST_SIMULATED_FEATURES = 200_000
# Enough for a table of a few features, whose smallest p-values are scaled and not counted.
MOST_COPIES = 200
MOST_REDRAWS = 30
# The features whose candidates are tried: as many as hold so many counts, within bounds.
_TRIAL_COUNTS, _FEWEST_TRIED, _MOST_TRIED = 600_000, 500, 6000
# The share of counts above zero up to which a control is a sparse matrix.
_SPARSE = 0.3
# Estimates of depth that follow a few common features, and so the factors that those share.
_SWAYED = ("total", "capped", "poscounts", "tmm")
# Those very size factors hide most of the correlation. `studies/table_pvalue.py --parts spread`
# finds what makes up for that.
SPREAD = 4.5
# `studies/table_pvalue.py --parts mismatch` shows what this has to cover.
MISMATCH, _GROWS_FROM = 0.35, 200
_SHARED = "control"

ModelSource: TypeAlias = Callable[[Counts, Layout, np.ndarray, Work], Models]
"""From counts, their layout and their keys to what their resamples are drawn from."""


def copies_needed(study: Study, n_tested: int, features: int = FEWEST_CONTROL_FEATURES) -> int:
    """How many control tables give this many control features."""
    wanted = -(-features // max(n_tested, 1))
    return max(1, min(wanted, MOST_COPIES, MOST_SIMULATED_FEATURES // study.table.shape[0]))


def control_tables(study: Study, copies: int = 1, *, purpose: str = _SHARED) -> list[Study]:
    """Studies of exactly-NB tables, with means and dispersions like those behind the data.

    Features below `min_total` are simulated too, so that the filter acts on a control as it did
    on the data. The analyses of one study share its controls.
    """
    known: list[Study] = study.memo.get(purpose, [])
    if seeds := [study.seed_for(purpose, copy) for copy in range(len(known), copies)]:
        sparse = bool(detected(study.table.counts).mean() < _SPARSE * len(study.size_factors))
        recipe = (
            _weights(study),
            study.seed_for("candidates"),
            seeds,
            _spreads(study, seeds),
            sparse,
        )
        job = (study, np.arange(study.table.shape[0]), recipe)
        (pieces,) = map_features(_simulate, [job], label="control table")
        known = study.memo[purpose] = known + [
            as_control(study, stack_rows([piece[copy] for piece in pieces]), own)
            for copy, own in enumerate(seeds)
        ]
    return known[:copies]


def mismatch_of(study: Study, features: np.ndarray) -> np.ndarray:
    """By how many standard deviations a control may miss each feature's statistic.

    Each coefficient that a fit spends shifts the statistic. A control has that shift too, but only
    if its parameters are right, and counts as low as zero hide which are: among pairs, a wide
    spread of levels looks like a high dispersion. Many features do not average that out, and
    with many samples it grows as their root, like any shift in a sum over them.
    """
    n = np.count_nonzero(study.size_factors)
    has_zeros = detected(study.table.counts)[features] < n
    spent = (len(study.design.columns) - 1) / n
    return np.asarray(MISMATCH * spent * np.sqrt(1 + n / _GROWS_FROM) * has_zeros)


def typical_models(study: Study) -> ModelSource:
    """For single features, the middle of the parameters that the controls give them."""
    return partial(_typical, _weights(study), study.seed_for("candidates"))


def _typical(
    weights: Weights, seed: int, counts: Counts, layout: Layout, keys: np.ndarray, work: Work
) -> Models:
    candidates = Estimates.of(counts, layout, work).candidates(keys, seed)
    return Models(*candidates.averaged(weights.chances(candidates)).chosen(0), keys)


def forget_controls(study: Study) -> None:
    """Frees the memory of the tables that its analyses share."""
    study.memo.pop(_SHARED, None)


def _weights(study: Study) -> Weights:
    if Weights not in study.memo:
        uncertain = np.flatnonzero(is_uncertain(detected(study.table.counts), study.layout))
        count = affordable(study, _TRIAL_COUNTS / cost_of_a_fit(study), _FEWEST_TRIED, _MOST_TRIED)
        tried, weights = some_features(study, "candidates", count, uncertain), Weights()
        if len(tried):
            job = (study, tried, (study.seed_for("candidates"),))
            (trials,) = map_features(try_candidates, [job], label="control model")
            observed, true, simulated = map(np.concatenate, zip(*trials, strict=True))
            weights = Weights.of(observed, true, simulated, study.min_total)
        study.memo[Weights] = weights
    return study.memo[Weights]


def _spreads(study: Study, seeds: list[int]) -> list[np.ndarray | None]:
    """For each control, how extreme each sample is, if the table's samples differ in that.

    Factors that features share make a sample extreme in many at once. It then has more reads, is
    taken for deeper, and all its counts are shrunk: so every feature's tail looks shorter than the
    NB's. With a mean squared correlation of r², the samples' variances have the variance 2r².
    """
    from scipy.special import ndtri

    correlation = study.size_factor_method in _SWAYED and Correlation.of(study, study.testable)
    if not (correlation and correlation.mean_square):
        return [None] * len(seeds)
    n, variance = len(study.size_factors), np.log1p(2 * SPREAD * correlation.mean_square)
    logs = ndtri((np.arange(n) + 0.5) / n)
    spreads = np.exp((logs / logs.std() * np.sqrt(variance) - variance / 2) / 2)
    return [np.random.default_rng(seed).permutation(spreads) for seed in seeds]


def control_at(
    study: Study, layout: Layout, rates: np.ndarray, phi: np.ndarray, seed: int
) -> Study:
    """A control with given parameters, for a study of features that have all passed the filter.

    So its own features are drawn again until they pass too.
    """
    counts, least = np.zeros(study.table.shape, dtype=np.int64), max(study.min_total, 1)
    short = np.arange(len(counts))
    for attempt in range(MOST_REDRAWS):
        keys = attempt * len(counts) + short
        counts[short] = draw(rates[short], phi[short], layout.take(short), seed, Work(), keys=keys)
        if not len(short := short[counts[short].sum(axis=1) < least]):
            break
    return as_control(study, counts, seed)


def as_control(study: Study, counts: Counts, seed: int) -> Study:
    """`study` with simulated `counts` in place of its own, and size factors found the same way.

    Estimated size factors absorb some of each sample's noise, and must do so in a control too.
    """
    table, method = study.table, study.size_factor_method
    return study.replace(
        table=table.with_counts(counts),
        size_factors=estimate(counts, method) if method in METHODS else study.size_factors,
        seed=seed,
    )


def _simulate(
    counts: Counts,
    layout: Layout,
    keys: np.ndarray,
    weights: Weights,
    seed: int,
    seeds: list[int],
    spreads: list[np.ndarray | None],
    sparse: bool,
    work: Work,
) -> list[Counts]:
    candidates = Estimates.of(counts, layout, work).candidates(keys, seed)
    bounds, tables = weights.chances(candidates).cumsum(axis=1)[:, :-1], []
    for own, spread in zip(seeds, spreads, strict=True):
        chance = np.random.default_rng(own).random(keys.max() + 1)[keys, None]
        model = candidates.chosen(np.sum(bounds < chance, axis=1))
        tables.append(draw(*model, layout, own, work, keys=keys, sparse=sparse, spreads=spread))
    return tables
