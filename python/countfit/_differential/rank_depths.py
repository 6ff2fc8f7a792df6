"""What makes ranks comparable between groups: matched depths, and centred size factors.

Dividing by depth leaves zeros at zero, so a shallow group ranks low in every sparse feature. And
a feature that blooms in one group takes reads from all the others there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._calibration.strata import members
from countfit._data.values import detected
from countfit._design.layout import Layout
from countfit._design.study import Study

from . import prentice
from .rank_plan import Plan

# An average of this many thinnings keeps an eighth of the variance that thinning adds.
THINNINGS = 8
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
        self,
        counts: Counts,
        layout: Layout,
        features: np.ndarray,
        plan: Plan,
        work: Work,
        n_thinnings: int = THINNINGS,
    ) -> tuple[np.ndarray, np.ndarray]:
        """As `prentice.scores`. Each feature has its own random numbers, by its position."""
        sizes, thinning = replace(layout, sizes=self.sizes).count_sizes, None
        if self.shares is not None:
            thinning = prentice.Thinning(self.shares, n_thinnings, features, self.seed)
        return prentice.scores(counts, sizes, plan.comparison.blocks, thinning, work)


def depths_for(study: Study, plan: Plan) -> Depths:
    """The study's size factors, corrected only where the groups call for it."""
    seed = study.seed_for("thinning")
    depths = _matched(study.size_factors, plan, seed)
    if study.size_factors_chosen or len(study.testable) < 2 * _FEWEST_TO_CENTRE:
        return depths
    prevalence = detected(study.table.counts)[study.testable]
    order = np.lexsort((study.totals[study.testable], prevalence))[len(prevalence) // 2 :]
    features = np.sort(study.testable[order[:: -(-len(order) // _MOST_TO_CENTRE)]])
    return _centred(depths, study, features, plan)


def _matched(sizes: np.ndarray, plan: Plan, seed: int, log2_shift: float = 0.0) -> Depths:
    """Thins each sample to the least depth that any group of its block has at its quantile."""
    comparison = plan.comparison
    scored = comparison.blocks.ranked(sizes)
    if prentice.statistics(scored, comparison)[1][0] > _DEPTH_LEVEL:
        return Depths(sizes, None, log2_shift, seed)
    labels = comparison.labels
    if not plan.groups:
        labels = (comparison.coding[labels, 0] * _STRETCHES).astype(int)
    # Each group of each block in order of depth. Its quantiles are set apart from the others'.
    blocks, shares = comparison.blocks, np.ones(len(sizes))
    order = np.lexsort((sizes[blocks.samples], labels, blocks.codes))
    samples, labels, codes = blocks.samples[order], labels[order], blocks.codes[order]
    groups = pd.Series(samples).groupby([codes, labels])
    at = codes + np.asarray((groups.cumcount() + 0.5) / groups.transform("size"))
    least = sizes[samples]
    for own in members(labels):
        first, last = (np.searchsorted(codes[own], codes, side) for side in ("left", "right"))
        has = first < last
        within = at[has].clip(at[own][first[has]], at[own][last[has] - 1])
        least[has] = np.minimum(least[has], np.interp(within, at[own], sizes[samples[own]]))
    shares[samples] = least / sizes[samples]
    return Depths(sizes, shares, log2_shift, seed)


def _centred(depths: Depths, study: Study, features: np.ndarray, plan: Plan) -> Depths:
    """Shifts the groups' size factors until the median feature does not differ between them."""
    comparison, sizes, part = plan.comparison, depths.sizes, study.part(features)
    x = plan.adjusted(comparison.regressors.T).T
    x = x[:, np.ptp(x, axis=0) > 0]
    solver = np.linalg.pinv(x)
    errors = np.linalg.norm(solver, axis=1)

    def slopes(depths: Depths) -> np.ndarray:
        """Features × regressors, in standard deviations of each feature's scores."""
        scored = plan.adjusted(depths.scores(*part, features, plan, study.runner.work, 2)[1])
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
        shift[comparison.blocks.samples] += x @ step
        total = solver @ shift[comparison.blocks.samples] / np.log(2)
        largest = float(total[np.abs(total).argmax()])
        depths = _matched(sizes * np.exp(shift), plan, depths.seed, largest)
        before, off = off, np.median(slopes(depths), axis=0)
        if np.all(np.abs(off) < _CENTRED_Z * errors):
            break
        # The secant's step, held in check where the ranks hardly moved.
        gain = min(step @ step / max(step @ (before - off), 1e-12), 2 * gain)
    return depths
