"""Control tables: what a study's table would look like if it were exactly NB."""

from __future__ import annotations

from typing import Any

import numpy as np

from .genewise import draw, fit_features, stack_rows
from .runner import Work
from .size_factors import METHODS, estimate
from .study import Layout, Study, map_features
from .table import CountTable
from .values import is_sparse

# With fewer control features, calibration would add more noise than it removes.
FEWEST_CONTROL_FEATURES = 2000
# Where almost nothing in a large table is testable, copies of all of it stop being worth their cost.
MOST_SIMULATED_FEATURES = 200_000


def copies_needed(study: Study, n_tested: int) -> int:
    """How many control tables give enough control features."""
    wanted = -(-FEWEST_CONTROL_FEATURES // max(n_tested, 1))
    return max(1, min(wanted, MOST_SIMULATED_FEATURES // study.table.shape[0]))


def control_tables(study: Study, copies: int = 1, *, purpose: str = "control") -> list[Study]:
    """Studies of tables simulated from each feature's maximum-likelihood fit.

    Features below `min_total` are simulated too, so that the filter acts on a control as it did
    on the data.
    """
    seeds = [study.seed_for(purpose, copy) for copy in range(copies)]
    everything = np.arange(study.table.shape[0])
    (pieces,) = map_features(_simulate, [(study, everything, (seeds,))], label="control table")
    return [
        as_control(study, stack_rows([piece[copy] for piece in pieces]), seed)
        for copy, seed in enumerate(seeds)
    ]


def as_control(study: Study, counts: Any, seed: int) -> Study:
    """`study` with simulated `counts` in place of its own, and size factors found the same way.

    Estimated size factors absorb some of each sample's noise, and must do so in a control too.
    """
    table, method = study.table, study.size_factor_method
    return study.replace(
        table=CountTable(counts, table.feature_ids, table.sample_ids),
        size_factors=estimate(counts, method) if method in METHODS else study.size_factors,
        seed=seed,
    )


def _simulate(
    counts: Any, layout: Layout, keys: np.ndarray, seeds: list[int], work: Work
) -> list[Any]:
    fits = fit_features(counts, layout, work)
    rates, phi = np.nan_to_num(fits.rates, posinf=0), np.nan_to_num(fits.phi)
    sparse = is_sparse(counts)
    return [draw(rates, phi, layout, seed, work, keys=keys, sparse=sparse) for seed in seeds]
