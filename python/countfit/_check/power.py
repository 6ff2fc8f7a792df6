"""How often the smooth test would catch stated departures, at a study's design and depth."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.types import DesignLike
from countfit._calibration.aggregate import variance_inflation
from countfit._calibration.calibration import CONTROL_WORTH, Calibration, Scores
from countfit._calibration.control import copies_needed
from countfit._data.table import CountTable
from countfit._design.study import Options, Study, prepare
from countfit._design.subsets import affordable, some_features
from countfit._fit_tests.smooth import Budget, Smooth, default_max_dispersion, scores_of
from countfit._model.dispersion.scatter import Scatter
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
# A large table turns a faint signal in each feature into high power, so the simulated features
# are doubled until the table's power has this standard error, or they hold this many counts.
SETTLED, _MOST_COUNTS = 0.03, 200_000
_BUDGET = Budget(199, 16)
_LARGEST_MEAN = MAX_COUNT / 1e4
_MOST_FEATURES, _LEAST_FEATURES, _COUNTS = 1000, 100, 20_000


def power_analysis(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    max_dispersion: float | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """The power of `smooth_test` for features with this table's means and dispersions.

    Parameters
    ----------
    data, design
        As in `check`.
    max_dispersion
        As in `smooth_test`.
    **options
        See `Options`.

    Returns
    -------
    pandas.DataFrame
        A row for each departure from the NB: its ``description``; ``power``, the share of features
        with it that get p < 0.05; and ``table_power``, the chance that the table gets p < 0.01 when
        one tested feature in five has it.

    Examples
    --------
    >>> power = cf.power_analysis(cf.simulate(500, 30, rng=0), "~ condition", rng=0)
    >>> print(round(power.loc["outliers", "table_power"], 2))
    1.0
    """
    study = prepare(data, design, options)
    if not len(study.testable):
        raise InputError(f"No feature has {max(study.min_total, 1):,} reads. Lower min_total.")
    limit = default_max_dispersion(study) if max_dispersion is None else max_dispersion
    chosen = some_features(study, "power pool", 2 * _MOST_FEATURES)
    phi = fit_features(study.table.counts[chosen], study.layout, study.runner.work).phi
    if not len(tested := chosen[phi < limit]):
        raise InputError(f"No feature has a dispersion below {limit:g}. Raise max_dispersion.")
    return estimate_power(study, tested, round(len(study.testable) * np.mean(phi < limit)), limit)


def estimate_power(
    study: Study, tested: np.ndarray, n_tested: int, max_dispersion: float
) -> pd.DataFrame:
    """`power_analysis` for features like those at `tested`, in a table that has `n_tested`."""
    test, rng = Smooth(4, max_dispersion), np.random.default_rng(study.seed_for("power"))
    n_control = (
        CONTROL_WORTH * n_tested * copies_needed(study, n_tested) if study.calibrate else None
    )
    pools: dict[str, list[Scores]] = {name: [] for name in ("null", *DEPARTURES)}
    rows: dict[str, dict[str, object]] = {
        name: {"description": words} for name, (_, words) in DEPARTURES.items()
    }
    count = affordable(study, _COUNTS, _LEAST_FEATURES, _MOST_FEATURES)
    unsettled, done = list(DEPARTURES), 0
    counts = study.table.counts[some_features(study, "power features", count, tested)]
    mu = study.layout.means(fit_features(counts, study.layout, study.runner.work).rates)
    # Estimates would scatter more than the true dispersions do, and so understate the power.
    scatter = Scatter.fit(counts, study.layout, study.runner.work)
    while unsettled:
        names = ["null", *unsettled]
        phi = np.concatenate([scatter.draw(rng) for _ in range(-(-count // len(mu)))])[:count]
        tables = _simulated(study, np.resize(mu, (count, mu.shape[1])), phi, names, rng)
        for name, found in zip(names, test.run(tables, _BUDGET, "power"), strict=True):
            pools[name].append(scores_of(found))
        calibration = Calibration.of(pools["null"]) if study.calibrate else Calibration()
        for name in names[1:]:
            pvalues = np.concatenate([calibration(scores) for scores in pools[name]])
            low, power, high = _table_power(pvalues, n_tested, n_control)
            rows[name] |= {
                "power": np.mean(pvalues <= LEVEL) if len(pvalues) else 0.0,
                "table_power": power,
            }
            if high - low <= 4 * SETTLED:
                unsettled.remove(name)
        count = done = done + count
        if 2 * done * len(study.size_factors) > _MOST_COUNTS:
            break
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("departure")


def _simulated(
    study: Study, mu: np.ndarray, phi: np.ndarray, departures: list[str], rng: np.random.Generator
) -> list[Study]:
    """For each departure, a table with these means and dispersions."""
    # Deep tables stay clear of the largest count that the sampler takes.
    mu /= np.maximum(mu.max(axis=1) * (1 + phi) / _LARGEST_MEAN, 1)[:, None]
    tables = []
    for name in departures:
        model = (mu, phi) if name == "null" else depart(mu, phi, name, DEPARTURES[name][0], rng)
        table = CountTable(draw_at(*model, rng), sample_ids=study.table.sample_ids)
        tables.append(study.replace(table=table, seed=int(rng.integers(2**53))))
    return tables


def _table_power(pvalues: np.ndarray, n_tested: int, n_control: float | None) -> np.ndarray:
    """The chance that Fisher's statistic passes its critical value, if `pvalues` are those of the
    affected features; and on either side, the same at two standard errors of the simulation."""
    from scipy.special import chdtri, ndtr

    if len(pvalues) < 2:
        return np.full(3, TABLE_LEVEL)
    # Under the NB, each feature's term has the mean 2 and the variance 4.
    terms, affected = -2 * np.log(pvalues), AFFECTED * n_tested
    gain = terms.mean() - 2 + np.array([-2, 0, 2]) * np.sqrt((terms.var() + 4) / len(terms))
    inflation = variance_inflation(n_tested, n_control)
    critical = inflation * chdtri(2 * n_tested / inflation, TABLE_LEVEL)
    spread = np.sqrt(4 * n_tested * inflation + affected * (terms.var() - 4))
    return np.asarray(ndtr((2 * n_tested + affected * gain - critical) / spread))
