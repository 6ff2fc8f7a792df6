"""How often each sample lies in the far tails of the fitted NB."""

from __future__ import annotations

import numpy as np
import pandas as pd

from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.values import dense
from countfit._design.layout import Layout
from countfit._design.study import Study
from countfit._design.subsets import affordable, cost_of_a_fit, some_features
from countfit._model.dispersion.models import shrunken
from countfit._model.genewise import draw
from countfit._model.residuals import position

# Each tail: together they are the outer 1%.
TAIL = 0.005
# The chance that any sample of an NB table passes one of the two tests for a flag.
FLAG_LEVEL = 0.05
# A flagged sample has at least this many times the extreme counts that it should have.
FLAG_RATIO = 3
_MOST_FEATURES, _LEAST_FEATURES, _COUNTS = 5000, 1000, 1_000_000
_CONTROL_FEATURES, _LEAST_CONTROLS, _MOST_CONTROLS = 8000, 2, 20


def rate_samples(study: Study) -> pd.DataFrame:
    """The extreme counts of each sample, in a random subset of a large table's features."""
    from scipy.special import betainc

    most = affordable(study, _COUNTS / cost_of_a_fit(study), _LEAST_FEATURES, _MOST_FEATURES)
    chosen = some_features(study, "sample features", most)
    frame = pd.DataFrame(
        {"library_size": study.table.counts.sum(axis=0), "size_factor": study.size_factors},
        study.table.sample_ids,
    )
    frame.attrs.update(n_features=len(chosen), seed=study.seed)
    if not len(chosen):
        names = ["extreme_share", "low_share", "high_share", "expected_share", "pvalue"]
        frame[names], frame["flagged"] = np.nan, False
        return frame
    counts, layout = study.part(chosen)
    rates, phi = _fit(counts, layout, study.runner.work)
    low, high = tail_counts(counts, rates, phi, layout)
    wanted = affordable(study, _COUNTS / cost_of_a_fit(study), 0, _CONTROL_FEATURES)
    count = int(np.clip(wanted // len(chosen), _LEAST_CONTROLS, _MOST_CONTROLS))
    pieces = ((1, (rates, phi, layout, study.seed_for("sample control", i))) for i in range(count))
    control = np.sum(study.runner.map(_control, pieces, total=count, label="Samples"), axis=0)
    used = layout.sizes > 0
    totals = {"extreme": low + high, "low": low, "high": high, "expected": control / count}
    for name, total in totals.items():
        frame[f"{name}_share"] = np.where(used, total / len(chosen), np.nan)
    # Given their sum, the table's count of extremes is binomial among those of the controls.
    pvalue = betainc(np.maximum(low + high, 1e-9), control + 1, 1 / (1 + count))
    flagged = used & (pvalue < FLAG_LEVEL / used.sum())
    flagged &= low + high >= FLAG_RATIO * control / count
    flagged[used] &= _beyond_correlation(
        *frame.loc[used, ["extreme_share", "expected_share"]].to_numpy().T
    )
    frame["pvalue"], frame["flagged"] = np.where(used, pvalue, np.nan), flagged
    return frame


def tail_chances(y: np.ndarray, mu: np.ndarray, phi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chances that each count's randomised quantile residual is in the low and the high tail.

    The residual is uniform between F(y − 1) and F(y), so no random number is needed.
    """
    below, mass = position(y, mu, phi[:, None])
    mass = np.maximum(mass, 1e-15)
    return np.clip((TAIL - below) / mass, 0, 1), np.clip((below + mass - 1 + TAIL) / mass, 0, 1)


def tail_counts(counts: Counts, rates: np.ndarray, phi: np.ndarray, layout: Layout) -> np.ndarray:
    """The expected number of each sample's residuals in the low and the high tail: 2 × samples."""
    totals, step = np.zeros((2, len(layout.sizes))), max(_COUNTS // len(layout.sizes), 1)
    for start in range(0, len(phi), step):
        rows = slice(start, start + step)
        mu = layout.take(rows).means(rates[rows])
        totals += np.sum(tail_chances(dense(counts[rows]), mu, phi[rows]), axis=1)
    return totals


def _fit(counts: Counts, layout: Layout, work: Work) -> tuple[np.ndarray, np.ndarray]:
    """Dispersions are shrunk: among few samples a feature's own would swallow any outlier."""
    estimate = shrunken(counts, layout, work)
    return estimate.rates, estimate.phi[:, 0]


def _control(
    rates: np.ndarray, phi: np.ndarray, layout: Layout, seed: int, work: Work
) -> np.ndarray:
    quiet = Work(work.threads)
    counts = draw(rates, phi, layout, seed, quiet, sparse=rates.mean() * layout.sizes.mean() < 1)
    kept = np.flatnonzero(counts.sum(axis=1))
    # A feature without reads has residuals that are wholly random.
    extreme = np.full(len(layout.sizes), 2 * TAIL * (len(phi) - len(kept)))
    if len(kept):
        counts, layout = counts[kept], layout.take(kept)
        extreme += tail_counts(counts, *_fit(counts, layout, quiet), layout).sum(axis=0)
    return extreme


def _beyond_correlation(extreme: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Whether each sample's share of extremes is more than correlated features can explain.

    Correlated features make a sample extreme in many at once, which no simulated control shows.
    The worst case is one hidden normal factor, which makes the variance of a sample's residuals
    a + b χ²₁. The quartiles of the table's own samples give a and b.
    """
    from scipy.special import chdtri, ndtri

    observed, control = ndtri(np.clip([extreme, expected], 1e-4, 0.9) / 2)
    variance = (control / observed) ** 2
    low, middle, high = np.quantile(variance, [0.25, 0.5, 0.75])
    chi2 = chdtri(1, [0.75, 0.5, 0.25, FLAG_LEVEL / len(variance)])
    return variance > middle + (high - low) * (chi2[3] - chi2[1]) / (chi2[2] - chi2[0])
