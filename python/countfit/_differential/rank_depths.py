"""What makes ranks comparable between groups: matched depths, and centred size factors.

Dividing by depth leaves zeros at zero, so a shallow group ranks low in every sparse feature. And
a feature that blooms in one group takes reads from all the others there.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from countfit._data.values import dense, detected
from countfit._design.study import Study

from . import prentice
from .rank_plan import Plan, members

# An average of this many thinnings keeps an eighth of the variance that thinning adds.
THINNINGS = 8
_COUNTS_AT_ONCE = 2**20
# From this count up, dividing by depth is as good as thinning.
_SMALL_COUNT = 10
# A difference in depth that random labels often show is part of the null distribution already.
_DEPTH_LEVEL = 0.05
# The depths of a trend are matched among this many stretches of it.
_STRETCHES = 4
# Fewer features cannot say where "no change" lies, and more add little but time.
_FEWEST_TO_CENTRE, _MOST_TO_CENTRE = 20, 400
# A median z nearer to 0 changes the share of p < 0.05 by less than a point.
_HARMLESS_Z = 0.25
_CENTRED_Z, _MOST_STEPS = 0.03, 8


@dataclass(frozen=True)
class Depths:
    """The depth of each sample, and the share of its reads to keep."""

    sizes: np.ndarray
    shares: np.ndarray | None = None
    """None if the groups' depths agree."""
    log2_shift: float = 0.0
    """How far centring has moved the size factors of the groups apart."""
    seed: int = 0

    def scores(
        self, counts: np.ndarray, features: np.ndarray, plan: Plan, n_thinnings: int = THINNINGS
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rank scores of the thinning with the fewest ties, and the average over all.

        Each feature has its own random numbers, by its position in `features`.
        """
        blocks = plan.comparison.blocks
        scored = prentice.scores(counts / self.sizes, blocks)
        if self.shares is None:
            return scored, scored
        averaged, low = scored.copy(), np.flatnonzero(counts.min(axis=1) < _SMALL_COUNT)
        step = max(_COUNTS_AT_ONCE // (n_thinnings * len(self.sizes)), 1)
        for rows in (low[start : start + step] for start in range(0, len(low), step)):
            thinned = np.repeat(counts[rows, None], n_thinnings, axis=1)
            for draws, feature in zip(thinned, features[rows], strict=True):
                some = np.flatnonzero((draws[0] > 0) & (self.shares < 1))
                rng = np.random.default_rng([self.seed, feature])
                draws[:, some] = rng.binomial(draws[:, some], self.shares[some])
            rates = thinned.reshape(-1, len(self.sizes)) / (self.sizes * self.shares)
            each = prentice.scores(rates, blocks).reshape(len(rows), n_thinnings, -1)
            averaged[rows] = each.mean(axis=1)
            scored[rows] = each[np.arange(len(rows)), np.square(each).sum(axis=2).argmax(axis=1)]
        return scored, averaged


def depths_for(study: Study, plan: Plan) -> Depths:
    """The study's size factors, corrected only where the groups call for it."""
    seed = study.seed_for("thinning")
    depths = _matched(study.size_factors, plan, seed)
    if study.size_factors_chosen or len(study.testable) < 2 * _FEWEST_TO_CENTRE:
        return depths
    prevalence = detected(study.table.counts)[study.testable]
    order = np.lexsort((study.totals[study.testable], prevalence))[len(prevalence) // 2 :]
    features = np.sort(study.testable[order[:: -(-len(order) // _MOST_TO_CENTRE)]])
    return _centred(depths, dense(study.table.counts[features]), features, plan)


def _matched(sizes: np.ndarray, plan: Plan, seed: int, log2_shift: float = 0.0) -> Depths:
    """Thins each sample to the least depth that any group of its block has at its quantile."""
    comparison = plan.comparison
    scored = prentice.scores(sizes[None], comparison.blocks)
    if prentice.statistics(scored, comparison)[1][0] > _DEPTH_LEVEL:
        return Depths(sizes, None, log2_shift, seed)
    labels = comparison.labels
    if not plan.groups:
        labels = (comparison.coding[labels, 0] * _STRETCHES).astype(int)
    shares = np.ones(len(sizes))
    for block, span in zip(comparison.blocks, comparison.spans, strict=True):
        groups = [block[own][np.argsort(sizes[block[own]])] for own in members(labels[span])]
        quantiles = [(np.arange(len(group)) + 0.5) / len(group) for group in groups]
        for group, at in zip(groups, quantiles, strict=True):
            reached = [np.interp(at, q, sizes[g]) for g, q in zip(groups, quantiles, strict=True)]
            shares[group] = np.min(reached, axis=0) / sizes[group]
    return Depths(sizes, shares, log2_shift, seed)


def _centred(depths: Depths, counts: np.ndarray, features: np.ndarray, plan: Plan) -> Depths:
    """Shifts the groups' size factors until the median feature does not differ between them."""
    comparison, sizes = plan.comparison, depths.sizes
    x = plan.adjusted(comparison.regressors.T).T
    x = x[:, np.ptp(x, axis=0) > 0]
    solver = np.linalg.pinv(x)
    errors = np.linalg.norm(solver, axis=1)

    def slopes(depths: Depths) -> np.ndarray:
        """Features × regressors, in standard deviations of each feature's scores."""
        scored = plan.adjusted(depths.scores(counts, features, plan, 2)[1])
        spread = np.sqrt(np.square(scored).sum(axis=1) / comparison.n_free)
        return np.einsum("fn,qn->fq", scored, solver) / np.where(spread > 0, spread, 1)[:, None]

    found = slopes(depths)
    off = np.median(found, axis=0)
    # Three standard errors of a median of independent features.
    chance = 3 * 1.25 * found.std(axis=0) / np.sqrt(len(found))
    if np.all(np.abs(off) < np.maximum(chance, _HARMLESS_Z * errors)):
        return depths
    shift, gain = np.zeros(len(sizes)), 1.0
    for _ in range(_MOST_STEPS):
        step = gain * off
        shift[np.concatenate(comparison.blocks)] += x @ step
        total = solver @ shift[np.concatenate(comparison.blocks)] / np.log(2)
        largest = float(total[np.abs(total).argmax()])
        depths = _matched(sizes * np.exp(shift), plan, depths.seed, largest)
        before, off = off, np.median(slopes(depths), axis=0)
        if np.all(np.abs(off) < _CENTRED_Z * errors):
            break
        # The secant's step, held in check where the ranks hardly moved.
        gain = min(step @ step / max(step @ (before - off), 1e-12), 2 * gain)
    return depths
