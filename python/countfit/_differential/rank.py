"""Prentice's rank test of one term of the design, within blocks made of the other terms."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import Result, Views, format_pvalue
from countfit._base.runner import Work
from countfit._base.types import DesignLike
from countfit._calibration.aggregate import benjamini_hochberg
from countfit._data.values import dense
from countfit._design.study import Options, Study, prepare
from countfit.io import TableLike

from . import prentice

METHODS = ("auto", "exact", "permutation", "asymptotic")
# Ten against ten has 184,756 arrangements.
MOST_EXACT = 200_000
# Sixteen against sixteen has 6e8. Beyond that, χ² resolves smaller p-values than permutations do.
MOST_PERMUTED = 1e9
# In a smaller group one sample can carry a sparse feature, and χ² is too liberal in the tail.
SMALL_GROUP = 10
PERMUTATIONS = 99_999
# Five strata remove about nine tenths of a covariate's bias (Cochran 1968).
STRATA = 5
SAMPLES_PER_STRATUM = 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RankTest(Result):
    """Prentice's rank test of one term of the design, for every feature."""

    features: pd.DataFrame
    """Every input feature, in input order: ``status``, ``mean``, ``effect``, ``statistic``,
    ``pvalue`` and ``qvalue`` (Benjamini-Hochberg). ``effect`` is a rank correlation from −1 to 1,
    positive where the second group is higher. With more than two groups, ``effect_<group>`` sets
    each against the rest, and ``effect`` is the largest of them in size."""
    term: str
    groups: dict[str, int]
    """The samples in each group, the reference first. Empty for a numeric term."""
    n_blocks: int
    method: str
    """``exact``, ``permutation`` or ``asymptotic``."""
    smallest_pvalue: float
    """The p-value of a feature that separates the groups perfectly."""

    def _views(self) -> Views:
        return Views(self.features, bulky=("features",), plots=("histogram", "qq"))

    def summary(self) -> str:
        sizes = ", ".join(f"{name} {count}" for name, count in self.groups.items())
        blocks = f", within {self.n_blocks:,} blocks" if self.n_blocks > 1 else ""
        lines = [
            f"Prentice rank test of {self.term} ({sizes or 'trend'}){blocks}: "
            f"{self.features['pvalue'].count():,} of {len(self.features):,} features tested",
            f"  {self.method} p-values; the smallest possible is "
            f"{format_pvalue(self.smallest_pvalue)}",
            f"  features at q < 0.05: {np.sum(self.features['qvalue'] < 0.05):,}",
        ]
        return "\n".join(lines + [f"  note: {note}" for note in self.settings["notices"]])


@dataclass(frozen=True)
class Plan:
    """A term as the rank test sees it."""

    term: str
    comparison: prentice.Comparison
    groups: dict[str, int]
    method: str
    n_resamples: int | None
    seed: int
    notices: list[str]

    def test(self, scored: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The statistic and the p-value of each feature."""
        statistic, pvalue = prentice.statistics(scored, self.comparison)
        if self.method == "exact":
            pvalue = prentice.exact_pvalues(scored, self.comparison)
        elif self.method == "permutation":
            count, adaptive = self.n_resamples or PERMUTATIONS, self.n_resamples is None
            pvalue = prentice.permutation_pvalues(
                scored, self.comparison, count, self.seed, adaptive=adaptive
            )
        return statistic, pvalue

    def smallest_pvalue(self) -> float:
        """The p-value of a feature without ties that puts the samples in the labels' order."""
        labels = self.comparison.labels
        places = np.arange(len(labels))
        values = (labels + places / len(labels))[None]
        blocks = [places[span] for span in self.comparison.spans]
        return float(self.test(prentice.scores(values, blocks))[1][0])


def rank_test(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    term: str | None = None,
    method: str = "auto",
    **options: Unpack[Options],
) -> RankTest:
    """Tests every feature for an effect of `term`, without assuming a distribution.

    Counts over size factors are ranked within the blocks that the design's other variables make.
    Without blocks this is Wilcoxon's or Kruskal and Wallis's test; with one sample of each group
    in a block, Friedman's. A numeric term is tested for a monotone trend.

    Parameters
    ----------
    term
        A variable of the design (default: that of its last main effect).
    method
        ``exact``, ``permutation``, ``asymptotic``, or ``auto``, which is exact up to 200,000
        arrangements of the labels and permutes where the samples are still few.
    """
    study = prepare(data, design, options)
    plan = plan_test(study, term, method)
    names = ["effect", *(f"effect_{name}" for name in plan.groups if len(plan.groups) > 2)]
    found = np.full((len(study.totals), len(names) + 2), np.nan)
    if len(study.testable):
        pieces = (
            (len(rows), (study.table.counts[rows], study.size_factors, plan))
            for rows in study.split(study.testable)
        )
        results = study.runner.map(_test, pieces, total=len(study.testable), label="Rank test")
        found[study.testable] = np.concatenate(results)
    features = study.feature_frame()
    features[[*names, "statistic", "pvalue"]] = found
    features["qvalue"] = benjamini_hochberg(found[:, -1])
    smallest = plan.smallest_pvalue()
    settings = study.settings(term=plan.term, method=plan.method)
    settings["notices"] += plan.notices + depth_notice(study, plan)
    if smallest > 0.05:
        settings["notices"].append("With so few samples no feature can reach p < 0.05.")
    return RankTest(
        settings=settings,
        features=study.annotated(features),
        term=plan.term,
        groups=plan.groups,
        n_blocks=len(plan.comparison.blocks),
        method=plan.method,
        smallest_pvalue=smallest,
    )


def plan_test(study: Study, term: str | None = None, method: str = "auto") -> Plan:
    """Finds the groups, the blocks and the way to a p-value."""
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    variables = _variables(study)
    term = _chosen(term, variables)
    used = np.flatnonzero(study.size_factors > 0)
    tested, others = variables[term].iloc[used], variables.drop(columns=term).iloc[used]
    strata, notices = _strata(others)
    if any(":" in name and term in _named_in(name, variables) for name in study.design.terms):
        notices.append(f"Interactions are not tested: this is the overall effect of {term!r}.")
    codes = pd.factorize(tested, sort=True)[0]
    blocks = [block for block in members(strata) if np.ptp(codes[block])]
    if not blocks:
        raise InputError(
            f"A rank test compares samples that differ in {term!r} and agree in the design's other "
            "variables, and there are none. Drop some of those variables from the design."
        )
    order = np.concatenate(blocks)
    if len(order) < len(study.size_factors):
        left_out = ids.listing(study.table.sample_ids.delete(used[order]))
        notices.append(f"Left out samples that are empty or have none to compare with: {left_out}.")
    labels, levels = pd.factorize(tested.iloc[order], sort=True)
    if tested.dtype == "category" or len(levels) == 2:
        groups = dict(zip(map(str, levels), np.bincount(labels).tolist(), strict=True))
        coding = np.eye(len(levels))[:, 1:]
    else:
        groups = {}
        coding = (np.cumsum(np.bincount(labels)) - np.bincount(labels) / 2)[:, None] / len(labels)
    comparison = prentice.Comparison([used[block] for block in blocks], labels, coding)
    method = _method(method, comparison, min(groups.values(), default=len(labels)))
    return Plan(
        term, comparison, groups, method, study.n_resamples, study.seed_for("rank"), notices
    )


def members(codes: np.ndarray) -> list[np.ndarray]:
    """The positions that have each distinct code."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else []


def normalised(counts: Any, sizes: np.ndarray) -> np.ndarray:
    """Counts over size factors, and 0 for an empty sample."""
    return dense(counts) / np.where(sizes > 0, sizes, 1)


def _variables(study: Study) -> pd.DataFrame:
    """What varies in the design, with the main effects last and in their order."""
    design = study.design
    if design.formula is None:
        variables = pd.DataFrame(design.matrix, columns=design.columns)
    else:
        variables = design.variables.copy()
        for term in design.terms:
            for name in _named_in(term, variables):
                if re.search(rf"\bC\({re.escape(name)}[,)]", term):
                    variables[name] = variables[name].astype("category")
                if ":" not in term or name == term:
                    variables[name] = variables.pop(name)
    return variables.loc[:, variables.nunique() > 1]


def _named_in(term: str, variables: pd.DataFrame) -> list[str]:
    found = []
    for name in sorted(variables.columns, key=len, reverse=True):
        term, count = re.subn(rf"(?<![\w.]){re.escape(name)}(?![\w.(])", "", term)
        found += [name] * bool(count)
    return found


def _chosen(term: str | None, variables: pd.DataFrame) -> str:
    if variables.columns.empty:
        raise InputError(
            'A rank test needs groups to compare: give a design such as "~ condition".'
        )
    if term is None:
        return variables.columns[-1]
    name = term if term in variables else re.sub(r"^(?:C|factor)\((.*?)[,)].*", r"\1", str(term))
    if name not in variables:
        raise InputError(
            f"term must be one variable of the design ({ids.listing(variables.columns, 20)}), "
            f"not {term!r}.{ids.suggestions([name], variables.columns)}"
        )
    return name


def _strata(others: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """The block of each sample. Continuous variables are cut at their quantiles."""
    strata, notices = np.zeros(len(others), dtype=np.int64), list[str]()
    continuous = [
        name
        for name, column in others.items()
        if column.dtype != "category" and column.nunique() > STRATA
    ]
    for name in [*others.columns.drop(continuous), *continuous]:
        column = others[name]
        if name in continuous:
            room = len(others) / (strata.max() + 1) / SAMPLES_PER_STRATUM
            cuts = int(np.clip(room ** (1 / (len(continuous) - len(notices))), 2, STRATA))
            column = (column.rank() * cuts // (len(column) + 1)).astype(int)
            notices.append(
                f"{name!r} is continuous, and was cut into {cuts} strata to make blocks. "
                "That removes most of its effect, but not all."
            )
        strata = pd.factorize(strata * len(others) + pd.factorize(column)[0])[0]
    return strata, notices


def _method(method: str, comparison: prentice.Comparison, smallest_group: int) -> str:
    arrangements = comparison.n_arrangements(MOST_PERMUTED)
    if method == "exact" and arrangements > MOST_EXACT:
        raise InputError(
            f"An exact test would need more than {MOST_EXACT:,} arrangements of the labels. "
            f"Use {ids.option('method', 'permutation')}."
        )
    if method != "auto":
        return method
    if arrangements <= MOST_EXACT:
        return "exact"
    few = arrangements < math.inf or smallest_group < SMALL_GROUP
    return "permutation" if few else "asymptotic"


def _test(counts: Any, sizes: np.ndarray, plan: Plan, work: Work) -> np.ndarray:
    scored = prentice.scores(normalised(counts, sizes), plan.comparison.blocks)
    return np.column_stack([_effects(scored, plan), *plan.test(scored)])


def _effects(scored: np.ndarray, plan: Plan) -> np.ndarray:
    """Somers' D within blocks for groups, and Spearman's correlation for a trend."""
    comparison = plan.comparison
    if not plan.groups:
        x = comparison.regressors[:, 0]
        scale = np.sqrt(np.square(scored).sum(axis=1) * (x @ x))
        return ((scored * x).sum(axis=1) / np.where(scale > 0, scale, 1))[:, None]
    inside = np.eye(len(plan.groups))[comparison.labels]
    most = np.zeros(len(plan.groups))
    for span in comparison.spans:
        size, count = span.stop - span.start, inside[span].sum(axis=0)
        most += count * (size - count) / (2 * (size + 1))
    effects = np.einsum("fn,ng->fg", scored, inside) / most
    if len(plan.groups) == 2:
        return effects[:, 1:]
    largest = np.take_along_axis(effects, np.abs(effects).argmax(axis=1)[:, None], axis=1)
    return np.hstack([largest, effects])


def depth_notice(study: Study, plan: Plan) -> list[str]:
    """Dividing by depth leaves zeros at zero, so shallow samples rank low in sparse features."""
    scored = prentice.scores(study.size_factors[None], plan.comparison.blocks)
    if not len(study.testable) or prentice.statistics(scored, plan.comparison)[1][0] > 0.01:
        return []
    counts = study.table.counts
    if np.mean((counts != 0).sum(axis=1)[study.testable]) > 0.9 * counts.shape[1]:
        return []
    return [
        f"Sequencing depth differs with {plan.term!r}, and shallow samples have more zeros. "
        "For features with many zeros, that alone can make a difference in ranks."
    ]
