"""The start that the edgeR and voom pipelines share: the filter, and the library sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.size_factors import estimate
from countfit._data.tmm import log_factors
from countfit._design.columns import independent
from countfit._design.hypothesis import Hypothesis
from countfit._design.layout import Layout
from countfit._design.study import Study

from .geometry import Tested
from .outcome import Outcome
from .tails import critical_t

# The defaults of edgeR's filterByExpr: the count asked of a sample of median depth, the reads asked
# of all, and the share of a group's samples beyond the first ten that must have that count.
_LEAST_COUNT, _LEAST_TOTAL = 10, 15
_SMALL_GROUP, _SHARE_OF_LARGE_GROUP = 10, 0.7
# A variance below this is rounding error.
NO_VARIANCE = 1e-16


class Curves(NamedTuple):
    """Functions of one variable as the core takes them: straight between evenly spaced points."""

    first: float
    last: float
    values: np.ndarray
    """Points × functions."""


@dataclass(frozen=True)
class Expressed:
    """The features that pass the filter, in the samples that have reads among them."""

    counts: Counts
    sizes: np.ndarray
    """The effective library sizes, in reads."""
    matrix: np.ndarray
    """Of full rank, with the tested columns last."""
    n_tested: int
    work: Work
    factors: np.ndarray | None = None
    """As in `Layout`."""
    with_effects: bool = True

    @property
    def residual_df(self) -> int:
        return self.matrix.shape[0] - self.matrix.shape[1]


class Answer(NamedTuple):
    """The parts of an `Outcome`, for the features that pass the filter."""

    columns: dict[str, np.ndarray]
    details: dict[str, object]


def on_expressed(
    test: Callable[[Expressed], Answer], study: Study, hypothesis: Hypothesis
) -> Outcome:
    """Filters, normalises and runs `test`. Where nothing is left to test with, no feature is."""
    counts, chosen = study.table.counts, study.size_factors_chosen
    # Among the features of a mock comparison, a sample can be without reads.
    depths = study.size_factors if chosen else np.maximum(estimate(counts, "total"), 1)
    kept = passes_filter(counts, study.totals, depths, 1 - Tested.of(hypothesis).freedom)
    columns, details = Answer({"pvalue": np.full(np.count_nonzero(kept), np.nan)}, {})
    # A lone feature would be its own library size.
    if np.count_nonzero(kept) > (0 if chosen else 1):
        expressed = _normalised(*study.part(np.flatnonzero(kept)), study, hypothesis)
        if expressed.n_tested and expressed.residual_df:
            columns, details = test(replace(expressed, with_effects=hypothesis.with_effects))
    return Outcome.of(kept, "filtered", details, **columns)


def passes_filter(
    counts: Counts, totals: np.ndarray, depths: np.ndarray, leverages: np.ndarray
) -> np.ndarray:
    """Whether each feature has enough reads in as many samples as the smallest group has.

    That is edgeR's ``filterByExpr`` (Chen et al. 2016). `totals` are the features' reads.
    """
    smallest = 1 / leverages.max()
    needed = smallest - (1 - _SHARE_OF_LARGE_GROUP) * max(smallest - _SMALL_GROUP, 0)
    # The median sample is at the cut-off itself, so counts per million are rounded as in edgeR.
    cutoff = _LEAST_COUNT / np.median(depths) * 1e6
    nearest = np.rint(cutoff * depths / 1e6)
    least = nearest + (nearest * 1e6 / depths < cutoff)
    return (_core.samples_reaching(counts, least) >= needed - 1e-6) & (totals >= _LEAST_TOTAL)


def _normalised(counts: Counts, layout: Layout, study: Study, hypothesis: Hypothesis) -> Expressed:
    matrix, n_tested, work = hypothesis.matrix, hypothesis.n_tested, study.runner.work
    totals = estimate(counts, "total")
    used = totals > 0
    if study.size_factors_chosen:
        logs = np.log(study.size_factors)
        sizes = np.exp(logs - logs[used].mean() + np.log(totals[used]).mean())
        return Expressed(counts, sizes, matrix, n_tested, work, layout.factors)
    if not used.all():
        columns = independent(matrix[used])
        counts, matrix = counts[:, used], matrix[used][:, columns]
        # With a tested column lost, the rest would test another hypothesis.
        n_tested = n_tested if columns[-n_tested:].all() and columns.sum() > n_tested else 0
    logs = log_factors(counts, work)
    return Expressed(counts, totals[used] * np.exp(logs - logs.mean()), matrix, n_tested, work)


def interval(effects: np.ndarray, errors: np.ndarray, df: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of log₂ fold changes and their 95% intervals, from Student's t."""
    from scipy.special import stdtrit

    df = np.where(df > 0, df, 1)  # without any, the error is unknown too
    reach = errors * critical_t(df)
    # Exact where that decides whether an interval holds 0.
    close = np.abs(np.abs(effects) - reach) < 0.01 * reach
    reach[close] = errors[close] * stdtrit(df[close], 0.975)
    return {"log2_fold_change": effects, "lower": effects - reach, "upper": effects + reach}
