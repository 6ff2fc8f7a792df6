"""Prentice's rank test of one term of the design, within blocks made of the other terms."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.result import Result, Views, format_pvalue
from countfit._base.runner import Work
from countfit._base.types import Counts, DesignLike
from countfit._design.comparison import comparison_of
from countfit._design.hypothesis import Hypothesis
from countfit._design.layout import Layout
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare
from countfit._design.terms import ContrastLike, target_of
from countfit.io import TableLike

from .outcome import HIT_Q, Outcome
from .rank_depths import THINNINGS, Depths, depths_for
from .rank_plan import PERMUTATIONS, Plan, plan_of


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RankTest(Result):
    """Prentice's rank test of one term of the design, for every feature."""

    features: pd.DataFrame
    """Every input feature, in input order: ``status``, ``mean``, ``effect``, ``statistic``,
    ``pvalue``, ``qvalue`` (Benjamini-Hochberg) and, for groups, the one it is ``highest_in``.
    ``effect`` is a rank correlation from −1 to 1, positive where the second of `groups` is higher.
    With more than two groups, ``effect_<group>`` sets each against the rest, and ``effect`` is the
    largest of them in size."""
    term: str
    groups: dict[str, int]
    """The samples in each group, the reference first. Empty for a trend."""
    n_blocks: int
    method: str
    """``exact``, ``permutation`` or ``asymptotic``."""
    smallest_pvalue: float
    """The p-value of a feature that separates the groups perfectly."""
    compared: str = ""
    """A sentence that says what was compared, and in which direction."""

    def _views(self) -> Views:
        return Views(self.features, bulky=("features",), plots=("histogram",))

    def summary(self) -> str:
        sizes = ", ".join(f"{name} {count}" for name, count in self.groups.items())
        blocks = f", within {self.n_blocks:,} blocks" if self.n_blocks > 1 else ""
        lines = [
            *filter(None, [self.compared]),
            f"Prentice rank test of {self.term} ({sizes or 'trend'}){blocks}: "
            f"{self.features['pvalue'].count():,} of {len(self.features):,} features tested",
            f"  {self.method} p-values; the smallest possible is "
            f"{format_pvalue(self.smallest_pvalue)}",
            f"  features at q < {HIT_Q}: {np.sum(self.features['qvalue'] < HIT_Q):,}",
        ]
        return "\n".join(lines + [f"  note: {note}" for note in self.settings["notices"]])


@by_level(lambda found: {"n_hits": int(np.sum(found.features["qvalue"] < HIT_Q))})
def rank_test(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    term: str | None = None,
    contrast: ContrastLike = None,
    method: str = "auto",
    **options: Unpack[Options],
) -> RankTest:
    """Tests every feature for an effect of `term`, without assuming a distribution.

    Counts over size factors are ranked within the blocks that the design's other factors make.
    Without blocks this is Wilcoxon's or Kruskal and Wallis's test; with one sample of each group
    in a block, Friedman's. A numeric term is tested for a monotone trend. Continuous covariates
    are regressed out of the ranks. Where the groups differ in depth, or most features differ in
    one direction, that is corrected first and the result says so.

    Parameters
    ----------
    data
        The count table, or its path.
    design
        A formula over the metadata, or a matrix with a row for each sample.
    term
        A variable of the design (default: its last). It is tested over all levels of any factor
        that it interacts with.
    contrast
        Two levels of the term, as (numerator, denominator). Only their samples are ranked.
    method
        ``exact``, ``permutation``, ``asymptotic``, or ``auto``, which is exact up to 200,000
        arrangements of the labels and permutes where the samples are still few.
    **options
        The shared options, among them ``metadata``, ``subject`` and ``size_factors``.

    Returns
    -------
    RankTest
        Its ``features`` have each feature's effect, p-value and q-value.

    References
    ----------
    Prentice (1979). On the problem of m incomplete rankings. Biometrika 66:167.

    Quade (1967). Rank analysis of covariance. JASA 62:1187.

    Examples
    --------
    >>> import countfit as cf
    >>> data = cf.simulate(50, 16, rng=0)
    >>> ranks = cf.rank_test(data, "~ condition", contrast=("A", "B"), rng=0)
    >>> ranks.compared
    'Compared condition: A against B; a positive effect means higher in A.'
    >>> ranks.groups, ranks.method
    ({'B': 8, 'A': 8}, 'exact')
    """
    whole = prepare(data, design, options)
    target = target_of(whole.design, term, contrast)
    additive = whole.design.without_interactions_of(target.variables)
    study, hypothesis, _ = comparison_of(whole.replace(design=additive), term, contrast)
    hypothesis = _as_trend(study, hypothesis)
    plan = plan_of(hypothesis, study.seed_for("rank"), method, study.n_resamples)
    depths = depths_for(study, plan)
    columns = _outcome(study, plan, depths).columns
    features = whole.feature_frame()
    effects = [name for name in columns if name.startswith("effect")]
    for name in [*effects, "statistic", "pvalue", "qvalue"]:
        features[name] = columns[name]
    if plan.groups:
        features["highest_in"] = _highest_in(features[effects].to_numpy(), list(plan.groups))
    smallest = plan.smallest_pvalue()
    settings = study.settings(
        n_samples=len(whole.size_factors),
        term=plan.term,
        contrast=list(hypothesis.contrast) if hypothesis.contrast else None,
        method=plan.method,
    )
    settings["notices"] += _notices(study, plan, depths)
    if additive is not whole.design:
        settings["notices"].append(
            f"Interactions are not tested: this is the overall effect of {plan.term!r}."
        )
    if smallest > 0.05:
        settings["notices"].append("With so few samples no feature can reach p < 0.05.")
    return RankTest(
        settings=settings,
        features=study.annotated(features),
        term=plan.term,
        groups=plan.groups,
        n_blocks=len(plan.comparison.blocks.ends),
        method=plan.method,
        smallest_pvalue=smallest,
        compared=hypothesis.describe(),
    )


def rank(study: Study, hypothesis: Hypothesis) -> Outcome:
    """Prentice's test. It has an ``effect`` for a fold change, and refuses interactions."""
    # Ten permutations for each feature resolve the p-values at which two features are hits.
    budget = int(np.clip(10 * len(study.testable), 999, PERMUTATIONS))
    plan = plan_of(hypothesis, study.seed_for("rank"), budget=budget)
    return _outcome(study, plan, depths_for(study, plan))


def _as_trend(study: Study, hypothesis: Hypothesis) -> Hypothesis:
    """Ranks know no slope and no curve: of a number they test whether features rise with it."""
    if hypothesis.groups is not None or len(hypothesis.variables) > 1:
        return hypothesis
    meaning = f"{hypothesis.term}: a trend (a positive effect rises with it)"
    if not hypothesis.variables:
        return replace(hypothesis, meaning=meaning)
    values = study.design.variables[hypothesis.variables[0]].to_numpy(float)
    matrix = np.column_stack([hypothesis.null, values])
    return replace(hypothesis, matrix=matrix, n_tested=1, meaning=meaning)


def _outcome(study: Study, plan: Plan, depths: Depths) -> Outcome:
    names = ["effect", *(f"effect_{name}" for name in plan.groups if len(plan.groups) > 2)]
    names += ["statistic", "pvalue"]
    found = [np.empty((0, len(names)))]
    if len(study.testable):
        pieces = (
            (len(rows), (*study.part(rows), rows, plan, depths))
            for rows in study.split(study.testable)
        )
        found = study.runner.map(_test, pieces, total=len(study.testable), label="Rank test")
    details: dict[str, object] = {
        "method": plan.method,
        "thinned": depths.shares is not None,
        "log2_shift": depths.log2_shift,
    }
    columns = dict(zip(names, np.concatenate(found).T, strict=True))
    return Outcome.of_testable(study, details, **columns)


def _test(
    counts: Counts, layout: Layout, features: np.ndarray, plan: Plan, depths: Depths, work: Work
) -> np.ndarray:
    scored, averaged = depths.scores(counts, layout, features, plan, work)
    return np.column_stack([_effects(plan.adjusted(averaged), plan), *plan.test(scored, averaged)])


def _effects(scored: np.ndarray, plan: Plan) -> np.ndarray:
    """Somers' D within blocks for groups, and Spearman's correlation for a trend."""
    comparison = plan.comparison
    if not plan.groups:
        x = comparison.regressors[:, 0]
        scale = np.sqrt(np.square(scored).sum(axis=1) * (x @ x))
        return ((scored * x).sum(axis=1) / np.where(scale > 0, scale, 1))[:, None]
    inside = np.eye(len(plan.groups))[comparison.labels]
    size, count = comparison.blocks.sizes[:, None], comparison.blocks.sums(inside)
    most = np.sum(count * (size - count) / (2 * (size + 1)), axis=0)
    effects = np.einsum("fn,ng->fg", scored, inside) / most
    if len(plan.groups) == 2:
        return effects[:, 1:]
    largest = np.take_along_axis(effects, np.abs(effects).argmax(axis=1)[:, None], axis=1)
    return np.hstack([largest, effects])


def _highest_in(effects: np.ndarray, groups: list[str]) -> np.ndarray:
    by_group = effects[:, 1:] if len(groups) > 2 else np.hstack([-effects, effects])
    names = np.array(groups, dtype=object)[by_group.argmax(axis=1)]
    return np.where(np.abs(effects[:, 0]) > 1e-12, names, "")


def _notices(study: Study, plan: Plan, depths: Depths) -> list[str]:
    notices = []
    if len(plan.unmatched):
        left_out = ids.listing(study.table.sample_ids[plan.unmatched])
        notices.append(f"Left out samples that have none to compare with: {left_out}.")
    if depths.log2_shift:
        notices.append(
            f"Most features differed in one direction, as when one blooms, so the size factors "
            f"were shifted by {depths.log2_shift:+.2f} log₂ units along {plan.term!r}. That "
            "assumes that most features do not change. Size factors that you choose are kept."
        )
    if depths.shares is not None:
        notices.append(
            f"Depth differs with {plan.term!r}, so the ranks of features with small counts are "
            f"averages over {THINNINGS} thinnings to matched depths."
        )
    return notices
