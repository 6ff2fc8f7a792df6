"""Mock factors: drawn at random, so that they have no effect, but like the real term otherwise."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from countfit._base.errors import InputError, TooSmallError
from countfit._design.columns import independent
from countfit._design.comparison import comparison_of, units_of
from countfit._design.hypothesis import Hypothesis, has_term
from countfit._design.profiles import basis_of, less
from countfit._design.study import Study
from countfit._design.subjects import crossed
from countfit._design.terms import ContrastLike

# A mock factor is at most this correlated with the real one, unless none is that far from it.
_MOST_CORRELATION = 0.35
# So many draws find every split of a design that has only a few hundred.
_DRAWS_IF_SMALL, _SMALL = 3000, 32
_STRATUM, _MOST_STRATA = 8, 10
# A smaller difference in depth between the real groups is not worth imitating.
_LEAST_IMBALANCE = 1.25
_MOST_REDRAWS = 100


@dataclass(frozen=True)
class Splits:
    """Mock factors for one study, each to be tested beside the real design."""

    study: Study
    template: Hypothesis
    """Its last columns, in some other order, are a mock factor. The rest is the real design."""
    orders: np.ndarray
    """Splits × samples: whose row of those columns each sample takes."""
    exhaustive: bool = False
    """Whether the design has no other split."""
    depth_effect: np.ndarray | None = None
    """What the real term adds to the log depth, for each tested column, if that is notable."""

    def __len__(self) -> int:
        return len(self.orders)

    @property
    def imbalance(self) -> float:
        """How many times as deep the real term's deepest samples are as its shallowest."""
        if self.depth_effect is None:
            return 1.0
        return math.exp(np.ptp(_tested(self.template) @ self.depth_effect))

    @cached_property
    def _basis(self) -> np.ndarray:
        return basis_of(self.template.null)

    def hypothesis(self, index: int) -> Hypothesis:
        template, order = self.template, self.orders[index % len(self)]
        matrix = np.hstack([template.null, _tested(template)[order]])
        groups = None if template.groups is None else template.groups[order]
        return replace(template, matrix=matrix, groups=groups)

    def shares(self, mock: Hypothesis) -> np.ndarray:
        """The share of each sample's reads to keep, for depth to differ as with the real term."""
        if self.depth_effect is None:
            return np.ones(len(mock.matrix))
        logs = _tested(mock) @ (self.depth_effect - _effect_on_depth(self.study, mock, self._basis))
        return np.exp(logs - logs.max())


def real_comparison(
    study: Study, term: str | None, contrast: ContrastLike
) -> tuple[Study, Hypothesis | None]:
    """The independent units, and what is compared among them, if anything."""
    if term is None and contrast is None and not has_term(study):
        return units_of(study), None
    comparison = comparison_of(study, term, contrast)
    return comparison.study, comparison.hypothesis


def splits_like(study: Study, real: Hypothesis | None, wanted: int) -> Splits:
    """Up to `wanted` distinct splits with the real groups' sizes, blocks and tie to covariates."""
    template, rng = _template(study, real), np.random.default_rng(study.seed_for("mock splits"))
    n, columns = len(template.matrix), _tested(template)
    if template.matrix.shape[1] >= n:
        raise TooSmallError("With one more factor in the design, no replicates would be left.")
    others = basis_of(template.null if real is None else real.null)
    whole = basis_of(template.null)
    blocks = np.zeros(n, dtype=np.int64) if real is None else real.blocks
    draws = _DRAWS_IF_SMALL if n <= _SMALL else 2 * wanted
    for strata in (
        _strata(blocks, columns[:, 0] - less(columns[:, 0], others)),
        blocks,
        0 * blocks,
    ):
        orders = np.empty((draws, n), dtype=np.int32)
        orders[:, np.argsort(strata, kind="stable")] = np.argsort(strata + rng.random((draws, n)))
        orders = _distinct(orders, template.levels)
        moved = columns[orders.T].reshape(n, -1)
        own, free = (
            np.square(less(moved, basis)).sum(axis=0).reshape(len(orders), -1).sum(axis=1)
            for basis in (others, whole)
        )
        overlap = 1 - free / np.maximum(own, 1e-9 * np.square(columns).sum())
        orders = orders[overlap <= max(_MOST_CORRELATION**2, overlap.min() + 1e-9)][: 2 * wanted]
        if template.n_tested > 1:
            orders = orders[[_adds_rank(template.null, columns[order]) for order in orders]]
        if len(orders) and overlap.min() < 1 - 1e-6:
            break
    else:
        raise InputError("Every random factor is confounded with the design. Simplify it.")
    template = replace(template, null_basis=np.linalg.qr(template.null)[0])
    splits = Splits(study, template, orders[:wanted], exhaustive=len(orders) < wanted)
    if real is not None:
        uneven = replace(splits, depth_effect=_effect_on_depth(study, real, others))
        splits = uneven if uneven.imbalance >= _LEAST_IMBALANCE else splits
    return splits


def plain_splits(study: Study, count: int) -> Splits:
    """The papers' shuffles: two groups that halve each pattern of the design, whatever the term.

    Where most samples have a pattern of their own, they halve the whole table instead.
    """
    template, patterns = _template(study, None), study.design.patterns
    if template.matrix.shape[1] >= len(patterns):
        raise TooSmallError("With one more factor in the design, no replicates would be left.")
    blocks = _if_replicated(patterns, np.zeros_like(patterns))
    orders = np.empty((count, len(blocks)), dtype=np.int32)
    for index, order in enumerate(orders):
        rng = np.random.default_rng(study.seed_for("mock shuffle", index))
        for _ in range(_MOST_REDRAWS):
            # The template's groups alternate, and so halve each block of this sequence.
            sequence = np.argsort(
                rng.permutation(blocks.max() + 1)[blocks] + rng.random(len(blocks))
            )
            order[sequence] = (np.arange(len(blocks)) + rng.integers(2)) % 2
            if _adds_rank(template.null, _tested(template)[order]):
                break
        else:
            raise InputError("Every random factor is confounded with the design. Simplify it.")
    return Splits(study, replace(template, blocks=blocks), orders)


def _tested(hypothesis: Hypothesis) -> np.ndarray:
    return hypothesis.matrix[:, -hypothesis.n_tested :]


def _template(study: Study, real: Hypothesis | None) -> Hypothesis:
    """The real design, then the columns to reorder: the term's own, or else two even groups."""
    if real is None:
        halves = np.arange(len(study.size_factors)) % 2
        matrix, groups = np.column_stack([study.design.matrix, halves]), pd.Categorical(halves)
        return Hypothesis("mock", matrix, 1, ("1", "0"), groups, 0 * halves)
    blocks = real.blocks
    if real.groups is not None:
        blocks = _if_replicated(crossed(real.blocks, real.levels), real.blocks)
    matrix = np.hstack([real.matrix, _tested(real)])
    if len(real.variables) <= 1:
        return replace(
            real,
            term="mock",
            matrix=matrix,
            blocks=blocks,
            variables=("mock",),
            n_real=real.n_tested,
        )
    # What an interaction compares is the part of its columns that the main effects leave.
    own = less(_tested(real), basis_of(real.null)).round(9)
    matrix[:, -real.n_tested :] = (own - own.min(axis=0)) / np.ptp(own, axis=0)
    return Hypothesis("mock", matrix, real.n_tested, None, None, blocks, variables=real.variables)


def _if_replicated(blocks: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """`blocks`, unless many samples would be alone in theirs."""
    return blocks if np.mean(np.bincount(blocks)[blocks] > 1) >= 0.8 else otherwise


def _strata(blocks: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Samples of one block in which the covariates predict about the same value of the term."""
    ranks = pd.Series(expected.round(9)).groupby(blocks)
    sizes = ranks.transform("size")
    cuts = np.clip(sizes // _STRATUM, 1 + (sizes >= _STRATUM), _MOST_STRATA)
    few = ranks.transform("nunique") <= np.maximum(np.minimum(sizes // 2, _MOST_STRATA), 1)
    codes = np.where(few, ranks.rank(method="dense"), ranks.rank() * cuts // (sizes + 1))
    return crossed(blocks, codes.astype(np.int64))


def _distinct(orders: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """One order for each way to split the samples, whatever the groups are called."""
    if codes.max() + 1 == len(codes):  # the values of a number are no mere names
        return orders[np.sort(np.unique(orders, axis=0, return_index=True)[1])]
    first: dict[bytes, int] = {}
    for index, order in enumerate(orders):
        first.setdefault(pd.factorize(codes[order])[0].tobytes(), index)
    return orders[list(first.values())]


def _adds_rank(matrix: np.ndarray, columns: np.ndarray) -> bool:
    return bool(independent(np.hstack([matrix, columns])).all())


def _effect_on_depth(study: Study, hypothesis: Hypothesis, null: np.ndarray) -> np.ndarray:
    columns = less(_tested(hypothesis), null)
    return np.linalg.lstsq(columns, np.log(study.size_factors), rcond=None)[0]
