"""Parts of a study, for analyses that need only a sample of the features."""

from __future__ import annotations

import numpy as np

from .columns import independent
from .study import Study


def some_features(
    study: Study, purpose: str, most: int, among: np.ndarray | None = None
) -> np.ndarray:
    """The positions of at most `most` random features, of `among` or of the testable ones."""
    among = study.testable if among is None else among
    if len(among) <= most:
        return among
    rng = np.random.default_rng(study.seed_for(purpose))
    return np.sort(rng.choice(among, most, replace=False))


def affordable(study: Study, counts: float, least: int, most: int) -> int:
    """As many features as hold `counts` counts, within bounds."""
    return int(np.clip(counts // len(study.size_factors), least, most))


def cost_of_a_fit(study: Study) -> float:
    """For each count, relative to a few groups: up to 4 where each sample has a mean of its own."""
    design = study.design
    return 1 if design.one_way else 1 + 3 * design.n_patterns / len(design.patterns)


def residual_df(study: Study) -> int:
    """The samples with reads, less the coefficients that they determine."""
    matrix = study.design.matrix[live := study.size_factors > 0]
    return len(matrix) - (matrix.shape[1] if live.all() else column_rank(matrix))


def column_rank(matrix: np.ndarray) -> int:
    """The rank, whatever the units of the columns."""
    return int(independent(matrix).sum())
