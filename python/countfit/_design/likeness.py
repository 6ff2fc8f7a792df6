"""Find subjects that the user did not name: a column whose samples really are more alike."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base import ids

from .hypothesis import Hypothesis
from .labels import names_units
from .profiles import basis_of, evened, less, log_profiles
from .study import Study
from .subjects import crossed, kinds_within, subject_codes

LEVEL = 0.01
_PERMUTATIONS = 999
# The pairs among this many samples, in this many features, show a correlation of a few per mille.
_MOST_SAMPLES, _MOST_FEATURES = 400, 500
# A column is nested if this share of the samples is in groups that have one level of the term.
_NESTED = 0.75
# Where no arrangement can reach the level, the likest one still counts if its samples are this
# alike. Libraries sequenced twice are far above it, and separate samples seldom reach it.
_PLAINLY_ALIKE = 0.6


class Likeness(NamedTuple):
    """How alike the samples are that share a value of a column and a level of the term."""

    column: str
    n_subjects: int
    correlation: float
    """Of their residuals over the features: 0 if they are as alike as any two replicates."""
    z: float
    pvalue: float
    """From permutations of the column among replicates, so correlated features do no harm."""
    found: bool


def find_subject(study: Study, hypothesis: Hypothesis) -> Likeness | None:
    """The column that a test of `hypothesis` must take for its subjects, if there is one.

    The candidates are the unused columns that are nested in the term, and those named as subjects
    are. Among several, such a name and then the evidence decide. A coarser one (the cages of the
    mice) takes over if its members are alike too. Every sample of the study must have reads.
    """
    levels, best = hypothesis.levels, None
    candidates = _candidates(study, hypothesis)
    units = np.arange(len(levels))
    while candidates:
        tried = [_likeness(study, hypothesis, name, c, units) for name, c in candidates.items()]
        if not (alike := [likeness for likeness in tried if likeness.found]):
            break
        best = max(alike, key=lambda likeness: (names_units(likeness.column), likeness.z))
        units = crossed(candidates[best.column], levels)
        candidates = {
            name: codes
            for name, codes in candidates.items()
            if crossed(codes, levels).max() < units.max() == crossed(units, codes).max()
        }
    return best


def _candidates(study: Study, hypothesis: Hypothesis) -> dict[str, np.ndarray]:
    metadata, levels, found = study.table.metadata, hypothesis.levels, {}
    for name, (_, column) in zip(ids.as_text(metadata.columns), metadata.items(), strict=True):
        used = name in study.design.variables
        if name in hypothesis.variables or (used and not names_units(name)):
            continue
        codes = subject_codes(column.map(str, "ignore") if column.dtype == object else column)
        repeated = np.bincount(codes)[codes] > 1
        if not levels.max() < crossed(codes, levels).max() < len(codes) - 1:
            continue  # it does not split the levels, or it splits them into single samples
        one_level = kinds_within(codes, levels)[codes] == 1
        if names_units(name) or one_level[repeated].mean() >= _NESTED:
            found[name] = codes
    return found


def _likeness(
    study: Study, hypothesis: Hypothesis, name: str, codes: np.ndarray, units: np.ndarray
) -> Likeness:
    """Tests the column on one sample of each of the `units`."""
    rng = np.random.default_rng(0)  # the units of a test must not change with the seed
    groups = crossed(codes, hypothesis.levels)
    samples = _some_samples(groups, np.unique(units, return_index=True)[1], rng)
    logs = log_profiles(study, samples, _MOST_FEATURES)
    residuals = evened(less(logs, basis_of(hypothesis.matrix[samples])))
    gram, groups = residuals @ residuals.T, groups[samples]
    first, second = np.nonzero(np.triu(groups[:, None] == groups, 1))
    strata = _strata(study, hypothesis, name)[samples]
    observed, null = gram[first, second].mean(), []
    in_order, moved = np.argsort(strata, kind="stable"), np.empty(len(samples), dtype=np.int64)
    reached = tied = 0
    for _ in range(_PERMUTATIONS):
        moved[in_order] = np.argsort(strata + rng.random(len(samples)))
        null.append(gram[moved[first], moved[second]].mean())
        reached += null[-1] > observed - 1e-12
        tied += abs(null[-1] - observed) < 1e-12
        if reached > max(tied, LEVEL * _PERMUTATIONS):
            break
    centre, pvalue = np.mean(null), (reached + 1) / (len(null) + 1)
    correlation = float((observed - centre) / max(1 - centre, 1e-12))
    found = pvalue <= LEVEL or (reached == tied and correlation > _PLAINLY_ALIKE)
    z = float((observed - centre) / max(np.std(null), 1e-12))
    return Likeness(name, int(codes.max()) + 1, correlation, z, float(pvalue), bool(found))


def _strata(study: Study, hypothesis: Hypothesis, name: str) -> np.ndarray:
    """Samples are exchangeable if they agree in the design's factors, other than the column."""
    factors = study.design.variables.select_dtypes("category").drop(columns=name, errors="ignore")
    own = np.zeros_like(hypothesis.blocks) if hypothesis.groups is None else hypothesis.groups.codes
    return crossed(own, *(column.cat.codes.to_numpy() for _, column in factors.items()))


def _some_samples(groups: np.ndarray, among: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As many samples of each group, and whole pairs where there are too many groups for that."""
    among = rng.permutation(among)
    own = pd.factorize(groups[among])[0]
    turn = pd.Series(own).groupby(own).cumcount().to_numpy() // 2
    alone = np.bincount(own)[own] == 1
    return np.sort(among[np.lexsort((own, turn, alone))[:_MOST_SAMPLES]])
