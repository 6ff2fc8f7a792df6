"""One mock comparison: a split, perhaps with effects planted in it, put through several tests."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.runner import Runner, Work
from countfit._data.values import dense
from countfit._design.hypothesis import Hypothesis
from countfit._design.study import Study
from countfit._differential.custom import Custom
from countfit._differential.registry import Tool

PLANTED_SHARE = 0.1
# In log₂ units. Very dispersed features, such as taxa, show only large changes.
EFFECTS, LARGE_EFFECTS = (0.5, 2.0), (2.0, 4.0)
# Where it can, an effect goes to a feature with this mean, or with reads in this share of samples.
_FINDABLE_MEAN, _FINDABLE_PREVALENCE = 5, 0.1
# A larger round keeps the core busy alone, and several would take their memory at once.
_MOST_SAMPLES_IN_THREADS = 5000
_REST = "(all other features)"


class Answer(NamedTuple):
    """What one test made of one table."""

    pvalues: np.ndarray
    """NaN for a feature with a planted effect or too few reads, and 1 where the test gave none."""
    false_hits: int
    true_hits: int
    planted: int


@dataclass(frozen=True)
class Round:
    """All that a worker needs for one table."""

    study: Study
    """Of the features to test, with the real counts or a control's."""
    mock: Hypothesis
    shares: np.ndarray
    """Of each sample's reads, to keep."""
    tools: dict[str, Tool]
    effects: tuple[float, float] | None = None
    rest: np.ndarray | None = None
    """Each sample's reads in the features that were left out. With them as one more feature, a
    pipeline finds the library sizes that it would find in the whole table."""

    def play(self, work: Work) -> dict[str, Answer | str]:
        """By test: its answer, or why it refuses."""
        rng, table = np.random.default_rng(self.study.seed), self.study.table
        counts, names = dense(table.counts), table.feature_ids
        counts, planted = _planted(counts, self.mock, self.effects, rng)
        factors = self.study.factors
        if self.rest is not None:
            counts, names = np.vstack([counts, self.rest]), names.append(pd.Index([_REST], object))
            factors = None if factors is None else np.vstack([factors, np.ones(len(self.rest))])
        if self.shares.min() < 1:
            counts, cells = counts.copy(), np.nonzero(counts * (self.shares < 1))
            counts[cells] = rng.binomial(counts[cells], self.shares[cells[1]])
        study = self.study.with_counts(counts, factors, names).replace(
            size_factors=self.study.size_factors * self.shares,
            runner=Runner(work.threads, progress=False),
        )
        own = slice(len(planted))
        scored = ~planted & (study.totals[own] >= max(study.min_total, 1))
        answers: dict[str, Answer | str] = {}
        mock = replace(self.mock, with_effects=False)
        for name, tool in self.tools.items():
            is_users = isinstance(tool.run, Custom)
            try:
                # A user's function tests the last column alone, which is where the effects are.
                outcome = tool.run(
                    study, replace(mock, n_tested=1, null_basis=None) if is_users else mock
                )
            except InputError as refusal:
                if is_users:
                    raise
                answers[name] = str(refusal)
                continue
            hits, pvalues = outcome.hits[own], outcome.columns["pvalue"][own]
            answers[name] = Answer(
                np.where(scored, np.nan_to_num(pvalues, nan=1), np.nan),
                int(np.sum(hits & ~planted)),
                int(np.sum(hits & planted)),
                int(planted.sum()),
            )
        return answers


def play(
    study: Study, rounds: Iterable[Round], count: int, tools: dict[str, Tool]
) -> list[dict[str, Answer | str]]:
    """Of rounds like `study`. A user's own test is never called from another thread."""
    pieces = ((1, (replace(r, study=r.study.replace(runner=Runner())),)) for r in rounds)
    small = len(study.size_factors) <= _MOST_SAMPLES_IN_THREADS
    own = any(isinstance(tool.run, Custom) for tool in tools.values())
    with study.runner.in_threads() if small and not own else nullcontext(study.runner) as runner:
        return runner.map(Round.play, pieces, total=count, label="Mock comparisons")


def _planted(
    counts: np.ndarray,
    mock: Hypothesis,
    effects: tuple[float, float] | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Thins one side of some features binomially (Gerard 2020), half in each direction.

    The counts keep their real tails, zeros and correlations, and the truth is known.
    """
    planted = np.zeros(len(counts), dtype=bool)
    if effects is None:
        return counts, planted
    findable = (counts.mean(axis=1) >= _FINDABLE_MEAN) | (
        np.mean(counts > 0, axis=1) >= _FINDABLE_PREVALENCE
    )
    count = max(round(PLANTED_SHARE * len(counts)), 1)
    # Not so many of the few common features that they would move the size factors.
    count = min(count, max(findable.sum() // 4, 1)) if findable.any() else count
    rows = np.argsort(rng.random(len(counts)) - findable)[:count]
    column = mock.matrix[:, -1]
    signed = rng.uniform(*effects, count) * (-1) ** (np.arange(count) + rng.integers(2))
    logs = np.outer(signed, column / np.ptp(column))
    counts, planted[rows] = counts.copy(), True
    counts[rows] = rng.binomial(counts[rows], 2 ** (logs - logs.max(axis=1, keepdims=True)))
    return counts, planted
