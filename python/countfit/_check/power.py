"""How often the smooth test would catch stated departures, at a study's design and depth."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.types import DesignLike
from countfit._data.table import CountTable
from countfit._design.study import Options, Study, prepare
from countfit._design.subsets import affordable, some_features
from countfit._fit_tests.smooth import default_max_dispersion, smooth_test
from countfit._model.genewise import fit_features
from countfit._model.simulation import depart, draw_at
from countfit.io import TableLike
from countfit.limits import MAX_COUNT

# The departures of `simulate`, each with its strength and that in words.
DEPARTURES = {
    "outliers": (20, "one count in 20, and at least one, is 20 times too high"),
    "zeros": (0.2, "one count in 5 is lost and reads 0"),
    "two_modes": (8, "an unrecorded factor raises half the samples eightfold"),
}
LEVEL = 0.05
# The table's power is that of finding a departure in this share of its features, at this level.
AFFECTED, TABLE_LEVEL = 0.2, 0.01
_RESAMPLES = 99
_LARGEST_MEAN = MAX_COUNT / 1e4
_MOST_FEATURES, _LEAST_FEATURES, _COUNTS = 400, 100, 50_000


def power_analysis(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    max_dispersion: float | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The power of `smooth_test` for features with this table's means and dispersions.

    Returns a row for each departure from the NB: its ``description``; ``power``, the share of
    features with it that get p < 0.05; and ``table_power``, the chance that the table gets
    p < 0.01 when one tested feature in five has it.
    """
    study = prepare(data, design, options)
    if not len(study.testable):
        raise InputError(f"No feature has {max(study.min_total, 1):,} reads. Lower min_total.")
    limit = default_max_dispersion(study) if max_dispersion is None else max_dispersion
    chosen = some_features(study, "power pool", 5 * _MOST_FEATURES)
    phi = fit_features(study.table.counts[chosen], study.layout, study.runner.work).phi
    if not len(tested := chosen[phi < limit]):
        raise InputError(f"No feature has a dispersion below {limit:g}. Raise max_dispersion.")
    return estimate_power(study, tested, round(len(study.testable) * np.mean(phi < limit)), limit)


def estimate_power(
    study: Study, tested: np.ndarray, n_tested: int, max_dispersion: float
) -> pd.DataFrame:
    """`power_analysis` for features like those at `tested`, in a table that has `n_tested`."""
    count = affordable(study, _COUNTS, _LEAST_FEATURES, _MOST_FEATURES)
    chosen = np.resize(some_features(study, "power features", count, tested), count)
    layout, work = study.layout, study.runner.work
    fit = fit_features(study.table.counts[chosen], layout, work, method="apl")
    mu, rng = (
        layout.means(fit.rates),
        np.random.default_rng(study.seed_for("power")),
    )
    # Deep tables stay clear of the largest count that the sampler takes.
    mu /= np.maximum(mu.max(axis=1) * (1 + fit.phi) / _LARGEST_MEAN, 1)[:, None]
    tables = [draw_at(mu, fit.phi, rng)]
    for name, (strength, _) in DEPARTURES.items():
        tables.append(draw_at(*depart(mu, fit.phi, name, strength, rng), rng))
    null, *departed = _tested(study, np.concatenate(tables), max_dispersion).reshape(-1, count)
    rows = {
        name: {"description": words, **_power(pvalues, null, n_tested)}
        for (name, (_, words)), pvalues in zip(DEPARTURES.items(), departed, strict=True)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("departure")


def _tested(study: Study, counts: np.ndarray, max_dispersion: float) -> np.ndarray:
    """The smooth test's own p-values, and NaN for a feature that it sets aside."""
    simulated = study.replace(
        table=CountTable(counts, sample_ids=study.table.sample_ids),
        n_resamples=_RESAMPLES,
        calibrate=False,
        seed=study.seed_for("power test"),
    )
    result = smooth_test(simulated, max_dispersion=max_dispersion)
    return result.features["pvalue_raw"].to_numpy()


def _power(pvalues: np.ndarray, null: np.ndarray, n_tested: int) -> dict[str, float]:
    from scipy.special import ndtr, ndtri

    # Fisher's statistic has a variance of 4 a feature, and twice that with the control's noise.
    reference = np.mean(-2 * np.log(known)) if len(known := null[~np.isnan(null)]) else 2
    shift = np.mean(np.nan_to_num(-2 * np.log(pvalues) - reference))
    z = AFFECTED * shift * np.sqrt(n_tested / (4 * (1 + min(n_tested / 2000, 1))))
    return {
        "power": float(np.mean(pvalues <= LEVEL)),
        "table_power": float(ndtr(z + ndtri(TABLE_LEVEL))),
    }
