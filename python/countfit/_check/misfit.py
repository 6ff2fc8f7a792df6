"""Describes the misfit that the smooth test found: where it is, and which way features miss."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd

from countfit._calibration.fraction import storey_fraction
from countfit._calibration.table_test import TableTest
from countfit._data.values import dense
from countfit._design.study import Study
from countfit._design.subsets import affordable, some_features
from countfit._fit_tests.smooth.analysis import smooth_test
from countfit._fit_tests.smooth.resampling import resampled
from countfit._fit_tests.smooth.statistic import Smooth
from countfit._model.genewise import fit_features
from countfit._model.residuals import chance_of_zero, pearson, position

from .findings import WorstFeatures

DIRECTIONS = {
    "high_tail": "a few counts far above the rest",
    "low_tail": "a few counts far below the rest",
    "excess_zeros": "more zeros than the NB allows",
    "too_few_zeros": "fewer zeros than the NB expects",
    "underdispersed": "less spread than even a Poisson, as if normalised or rounded",
    "other": "another shape, such as two modes",
}
_BINS, _FEATURES_PER_BIN = 10, 25
_WORST, _WORST_COUNTS = 40, 40_000
_MOST_GROUPS = 12
_COUNTS_TO_COMPARE = 100_000


def zero_shares(study: Study) -> np.ndarray:
    """The share of zeros of each feature, among the samples that have reads."""
    seen = np.asarray((study.table.counts != 0).sum(axis=1)).ravel()
    return 1 - seen / np.count_nonzero(study.size_factors)


def set_aside(study: Study, features: pd.DataFrame) -> pd.DataFrame:
    """The features and the reads with each status."""
    reads = pd.Series(study.totals).groupby(features["status"].to_numpy())
    frame = pd.DataFrame(
        {
            "n_features": reads.size(),
            "feature_share": reads.size() / len(features),
            "read_share": reads.sum() / max(study.totals.sum(), 1),
        }
    )
    return frame.sort_index(key=lambda status: status != "ok", kind="stable").rename_axis("status")


def profile(features: pd.DataFrame) -> pd.DataFrame:
    """The share of tested features with p < 0.05, in bins of abundance and of zeros."""
    tested = features[features["status"] == "ok"]
    bins, rows = int(np.clip(len(tested) // _FEATURES_PER_BIN, 1, _BINS)), []
    for against, codes, values in (
        ("abundance", tested["mean"].rank() * bins // (len(tested) + 1), tested["mean"]),
        ("zeros", np.ceil(tested["zero_share"] * bins), tested["zero_share"]),
    ):
        for _, part in values.groupby(codes):
            rejected = float(np.mean(tested.loc[part.index, "pvalue"] < 0.05))
            rows.append((against, part.min(), part.median(), part.max(), len(part), rejected))
    names = ["against", "low", "middle", "high", "n_features", "share_rejected"]
    return pd.DataFrame(rows, columns=names)


def directions(study: Study, poorly_fit: np.ndarray) -> np.ndarray:
    """The way in which each feature at `poorly_fit` misses, and "" for all others."""
    found = np.full(len(study.totals), "", dtype=object)
    step = max(2**20 // len(study.size_factors), 1)
    for start in range(0, len(poorly_fit), step):
        rows = poorly_fit[start : start + step]
        found[rows] = _direction(*_fitted(study, rows))
    return found


def count_directions(found: np.ndarray) -> pd.DataFrame:
    counts = pd.Series(found).value_counts().reindex(list(DIRECTIONS), fill_value=0)
    shares = counts / max(counts.sum(), 1)
    frame = pd.DataFrame({"description": DIRECTIONS, "n_features": counts, "share": shares})
    return frame.rename_axis("direction")


def worst_features(study: Study, features: pd.DataFrame) -> WorstFeatures:
    """Fewer are kept where there are many samples, so that a saved result stays small."""
    tested = features.reset_index(drop=True).query("status == 'ok'")
    count = int(np.clip(_WORST_COUNTS // len(study.size_factors), 6, _WORST))
    ranked = tested.sort_values(["pvalue_raw", "statistic"], ascending=[True, False])
    rows, samples = ranked.index[:count].to_numpy(), study.table.sample_ids
    names = study.table.feature_ids[rows]
    nothing = np.empty((0, len(samples)))
    y, mu, phi = _fitted(study, rows) if len(rows) else (nothing, nothing, np.empty(0))
    variables = study.design.variables.astype(str)
    grouped = 1 < study.design.n_patterns <= _MOST_GROUPS and len(variables.columns)
    return WorstFeatures(
        settings=study.settings(),
        counts=pd.DataFrame(y, names, samples),
        mu=pd.DataFrame(mu, names, samples),
        phi=pd.Series(phi, names, name="dispersion"),
        groups=[", ".join(row) for row in variables.to_numpy()] if grouped else None,
    )


def fractions_under(study: Study, changed: Study, smooth: TableTest | None) -> tuple[float, float]:
    """The poorly fit fraction in `study`, and in a `changed` one.

    The change is measured on some of the features. `smooth` is the test of `study`, if it has been
    run.
    """
    chosen = some_features(
        study, "sample features", affordable(study, _COUNTS_TO_COMPARE, 300, 2000)
    )
    before = smooth or smooth_test(study.select(chosen))
    if math.isnan(before.fraction_misfit):
        return math.nan, math.nan
    test = Smooth(before.settings["order"], before.settings["max_dispersion"] or math.inf)
    _, scores, calibration, *_ = resampled(test, changed.select(chosen), rough=True)

    def fraction(pvalues: pd.Series) -> float:
        return max(storey_fraction(pvalues.dropna().to_numpy()), 0)

    known = before.features["pvalue"][study.table.feature_ids[chosen]]
    change = fraction(pd.Series(calibration(scores))) - fraction(known)
    return before.fraction_misfit, float(np.clip(before.fraction_misfit + change, 0, 1))


def _fitted(study: Study, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    counts, layout = study.part(rows)
    fit = fit_features(counts, layout, study.runner.work)
    return dense(counts), layout.means(fit.rates), fit.phi


def _direction(y: np.ndarray, mu: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """Names the most surprising of the departures, if any is surprising."""
    from scipy.special import chdtr, ndtr

    zero = chance_of_zero(mu, phi[:, None])
    expected, observed = zero.sum(axis=1), (y == 0).sum(axis=1)
    spread = np.sqrt(np.maximum((zero * (1 - zero)).sum(axis=1), 1e-12))
    z = (observed - expected) / spread
    seen = (y > 0) & (mu > 0)
    below, mass = position(y, mu, phi[:, None])
    high, low = np.where(seen, 1 - below, 1), np.where(seen, below + mass, 1)
    n, poisson = y.shape[1], np.square(pearson(y, mu, 0)).sum(axis=1)
    # Fitted tails bend towards an outlier, so none of these is as small as it would be otherwise.
    surprise = np.column_stack(
        [
            1 - (1 - high.min(axis=1)) ** n,
            1 - (1 - low.min(axis=1)) ** n,
            np.where(observed > np.count_nonzero(mu == 0, axis=1), ndtr(-z), 1),
            ndtr(z + 0.5 / spread),  # no zeros is no surprise where half a zero is expected
            np.where(phi == 0, chdtr(np.maximum((mu > 0).sum(axis=1) - 1, 1), poisson), 1),
            np.full(len(y), 0.25),
        ]
    )
    return np.array(list(DIRECTIONS), dtype=object)[surprise.argmin(axis=1)]
