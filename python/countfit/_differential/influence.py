"""Whether a hit rests on one sample."""

from __future__ import annotations

import numpy as np

from countfit._data.values import dense
from countfit._design.hypothesis import Hypothesis
from countfit._design.study import Study
from countfit._model.genewise import fit_features
from countfit._model.residuals import normal_scores, pearson

from .geometry import Tested

# Any dispersion would do: it only weighs deep samples against shallow ones.
_WORKING_PHI = 1.0
# Counts that stay in the cache, but features enough to fill the core's lanes on two threads.
_COUNTS_AT_ONCE, _FEWEST_AT_ONCE = 2**16, 16


def decisive_samples(
    study: Study, hypothesis: Hypothesis, features: np.ndarray, *, by_means: bool
) -> np.ndarray:
    """For each of `features`, the position of the sample on which its effect rests, or −1.

    Without that sample, the difference is less than half as large, and has p > 0.05. It is one of
    mean counts for a test that goes `by_means`, and else one of normal scores.
    """
    from scipy.special import fdtri

    tested, found = Tested.of(hypothesis), np.full(len(features), -1)
    if tested.df < 2:
        return found
    counts, layout = study.part(features)
    null, n_tested, work = layout.under(hypothesis.null), hypothesis.n_tested, study.runner.work
    # A sample that has a coefficient to itself cannot be left out.
    own = np.where(tested.freedom > 1e-9, tested.freedom, np.inf)
    under_null = own + np.square(tested.columns).sum(axis=1)
    critical = n_tested * fdtri(n_tested, tested.df - 1, 0.95) / (tested.df - 1)
    phi = np.full(len(features), _WORKING_PHI)
    rates = fit_features(counts, null, work, phi=phi).rates
    step = max(_COUNTS_AT_ONCE // len(own), _FEWEST_AT_ONCE)
    for start in range(0, len(features), step):
        rows = slice(start, start + step)
        if by_means:
            before = pearson(dense(counts[rows]), null.take(rows).means(rates[rows]), _WORKING_PHI)
        else:
            before = normal_scores(counts[rows], null.take(rows), rates[rows], phi[rows], work)
        before -= before @ tested.null @ tested.null.T
        effect = before @ tested.columns
        after = np.square(before - effect @ tested.columns.T)
        # Leaving a sample out takes its squared residual, over its freedom, off a sum of squares.
        explained, lost = np.square(effect).sum(axis=1), after / own
        left = explained[:, None] - np.square(before) / under_null + lost
        worst = left.argmin(axis=1)
        left, lost = (part[np.arange(len(worst)), worst] for part in (left, lost))
        rests = (left < explained / 4) & (left < critical * (after.sum(axis=1) - lost))
        found[rows] = np.where(rests, worst, -1)
    return found
