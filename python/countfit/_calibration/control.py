"""Control tables: what a study's table would look like if it were exactly NB."""

from __future__ import annotations

import numpy as np

from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.size_factors import METHODS, estimate
from countfit._data.values import is_sparse
from countfit._design.layout import Layout
from countfit._design.study import Study, map_features
from countfit._model.genewise import draw, stack_rows

from .deconvolution import Estimates, try_candidates, weigh_candidates

# With fewer control features, calibration would add more noise than it removes.
FEWEST_CONTROL_FEATURES = 2000
# Where almost nothing in a large table is testable, more copies are not worth their cost.
MOST_SIMULATED_FEATURES = 200_000
# Enough for a table of a few features, whose smallest p-values are scaled and not counted.
MOST_COPIES = 200
MOST_REDRAWS = 30


def copies_needed(study: Study, n_tested: int) -> int:
    """How many control tables give enough control features."""
    wanted = -(-FEWEST_CONTROL_FEATURES // max(n_tested, 1))
    return max(1, min(wanted, MOST_COPIES, MOST_SIMULATED_FEATURES // study.table.shape[0]))


def control_tables(study: Study, copies: int = 1, *, purpose: str = "control") -> list[Study]:
    """Studies of exactly-NB tables, with means and dispersions like those behind the data.

    Features below `min_total` are simulated too, so that the filter acts on a control as it did
    on the data.
    """
    everything, seed = np.arange(study.table.shape[0]), study.seed_for("candidates")
    (trials,) = map_features(try_candidates, [(study, everything, (seed,))], label="control model")
    uncertain, observed, true, simulated = map(np.concatenate, zip(*trials, strict=True))
    bounds = weigh_candidates(observed, true, simulated, study.min_total).cumsum(axis=1)[:, :-1]
    seeds = [study.seed_for(purpose, copy) for copy in range(copies)]
    choices = np.zeros((copies, len(everything)), dtype=np.uint8)
    for choice, own in zip(choices, seeds, strict=True):
        choice[uncertain] = np.sum(bounds < np.random.default_rng(own).random((len(bounds), 1)), 1)
    job = (study, everything, (seed, seeds, choices))
    (pieces,) = map_features(_simulate, [job], label="control table")
    return [
        as_control(study, stack_rows([piece[copy] for piece in pieces]), own)
        for copy, own in enumerate(seeds)
    ]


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
        counts[short] = draw(rates[short], phi[short], layout, seed, Work(), keys=keys)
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
    seed: int,
    seeds: list[int],
    choices: np.ndarray,
    work: Work,
) -> list[Counts]:
    estimates = Estimates.of(counts, layout, work)
    tables = []
    for own, choice in zip(seeds, choices, strict=True):
        rates, phi, _ = estimates.candidate(choice[keys], keys, seed)
        tables.append(draw(rates, phi, layout, own, work, keys=keys, sparse=is_sparse(counts)))
    return tables
