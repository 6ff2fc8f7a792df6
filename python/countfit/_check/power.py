"""How often the smooth test would catch stated departures, at a study's design and depth."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.errors import InputError, TooSmallError
from countfit._base.types import DesignLike
from countfit._calibration.calibration import Calibration, Scores, join
from countfit._calibration.control import mismatch_of
from countfit._calibration.correlation import INDEPENDENT, Correlation, Inflation
from countfit._calibration.evidence import FEWEST_TO_POOL, TableEvidence
from countfit._calibration.pooling import Pooled, expected_size
from countfit._calibration.table_test import TABLE_LEVEL
from countfit._data.values import is_sparse
from countfit._design.layout import Layout
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare
from countfit._design.subsets import affordable, residual_df, some_features
from countfit._fit_tests.smooth.analysis import default_max_dispersion
from countfit._fit_tests.smooth.resampling import control_copies, shared
from countfit._fit_tests.smooth.statistic import (
    POOLED,
    Budget,
    Found,
    Smooth,
    scores_of,
    tested_rows,
)
from countfit._model.dispersion.scatter import Scatter
from countfit._model.genewise import draw, fit_features, fit_quickly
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
# The table's power is that of finding a departure in this share of its features.
AFFECTED = 0.2
# A large table turns a faint signal in each feature into high power, so the simulated features
# are doubled until the table's power has this standard error, or they and their controls
# hold this many counts.
SETTLED, _MOST_COUNTS = 0.03, 200_000
# Without a control, each feature has resamples of its own.
_BUDGET, _CONTROL_COPIES = Budget(199, 8), 3
_LARGEST_MEAN = MAX_COUNT / 1e4
_MOST_FEATURES, _LEAST_FEATURES, _COUNTS = 500, 100, 10_000


@by_level(lambda found: found["table_power"].add_prefix("table_power_").to_dict())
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
        one tested feature in five has it, with the features as correlated as they are here.

    Examples
    --------
    >>> power = cf.power_analysis(cf.simulate(500, 30, rng=0), "~ condition", rng=0)
    >>> print(round(power.loc["outliers", "table_power"], 2))
    1.0
    """
    study = prepare(data, design, options)
    if not len(study.testable):
        raise TooSmallError(f"No feature has {max(study.min_total, 1):,} reads. Lower min_total.")
    limit = default_max_dispersion(study) if max_dispersion is None else max_dispersion
    if limit == np.inf:
        return estimate_power(study, study.testable, len(study.testable), limit)
    chosen = some_features(study, "power pool", 2 * _MOST_FEATURES)
    phi = fit_features(*study.part(chosen), study.runner.work).phi
    if not len(tested := chosen[phi < limit]):
        raise InputError(f"No feature has a dispersion below {limit:g}. Raise max_dispersion.")
    return estimate_power(study, tested, round(len(study.testable) * np.mean(phi < limit)), limit)


def estimate_power(
    study: Study, tested: np.ndarray, n_tested: int, max_dispersion: float
) -> pd.DataFrame:
    """`power_analysis` for features like those at `tested`, in a table that has `n_tested`."""
    test, rng = Smooth(4, max_dispersion), np.random.default_rng(study.seed_for("power"))
    pools: dict[str, list[list[Found]]] = {name: [] for name in DEPARTURES}
    target = _Target.of(test, study, tested, n_tested)
    rows: dict[str, dict[str, object]] = {
        name: {"description": words} for name, (_, words) in DEPARTURES.items()
    }
    count = affordable(study, _COUNTS, _LEAST_FEATURES, _MOST_FEATURES)
    unsettled, done = list(DEPARTURES), 0
    features = some_features(study, "power features", count, tested)
    (counts, layout), work = study.part(features), study.runner.work
    rates = fit_features(counts, layout, work).rates
    # Estimates would scatter more than the true dispersions do, and so understate the power.
    scatter = Scatter.fit(counts, layout, work)

    def simulated(name: str | None, count: int) -> list[Found]:
        """The test of `count` features with a departure or none, and that of their controls."""
        phi = np.concatenate([scatter.draw(rng) for _ in range(-(-count // len(rates)))])[:count]
        rows = np.arange(count) % len(rates)
        model = layout.take(rows).means(rates[rows]), phi
        if name:
            model = depart(*model, name, DEPARTURES[name][0], rng)
        table = _drawn(study, *model, layout.take(rows), rng)
        if study.calibrate:
            return test.run([table, _control(table, rng)], None, "power")
        return test.run([table], _BUDGET, "power")

    null = TableEvidence.of(*_joined([simulated(None, 2 * count)], study.seed))
    while unsettled:
        for name in list(unsettled):
            pools[name].append(simulated(name, count))
            scores, calibration = _joined(pools[name], study.seed)
            low, power, high = target.power(null, TableEvidence.of(scores, calibration))
            rows[name] |= {
                "power": np.mean(calibration(scores) <= LEVEL) if len(scores.raw) else 0.0,
                "table_power": power,
            }
            if high - low <= 4 * SETTLED:
                unsettled.remove(name)
        count = done = done + count
        if 4 * done * len(study.size_factors) > _MOST_COUNTS:
            break
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("departure")


def _joined(rounds: list[list[Found]], seed: int) -> tuple[Scores, Calibration]:
    """Each round has the test of a table, and then that of its control if there is one."""
    tables, controls = [own[0] for own in rounds], [c for own in rounds for c in own[1:]]
    if any(len(tested_rows(control)) for control in controls):
        return shared(tables, controls, seed)[:2]
    scores = join([scores_of(found) for found in tables])
    return Scores._make(
        None if part is None else part[scores.raw >= 0] for part in scores
    ), Calibration()


def _control(study: Study, rng: np.random.Generator) -> Study:
    """NB features at the fits of a simulated table, so that each has some like it."""
    rates, phi = fit_quickly(study.table.counts, study.layout, study.runner.work)
    # Maximum likelihood takes the dispersion for too small, and would do so again.
    phi *= len(study.size_factors) / max(residual_df(study), 1)
    rows = np.tile(np.arange(len(phi)), _CONTROL_COPIES)
    layout, seed = study.layout.take(rows), int(rng.integers(2**53))
    sparse = is_sparse(study.table.counts)
    counts = draw(rates[rows], phi[rows], layout, seed, study.runner.work, sparse=sparse)
    return study.with_counts(counts, layout.factors)


def _drawn(
    study: Study, mu: np.ndarray, phi: np.ndarray, layout: Layout, rng: np.random.Generator
) -> Study:
    # Deep tables stay clear of the largest count that the sampler takes.
    mu = mu / np.maximum(mu.max(axis=1) * (1 + phi) / _LARGEST_MEAN, 1)[:, None]
    counts = draw_at(mu, phi, rng, sparse=bool(mu.mean() < 1))
    return study.with_counts(counts, layout.factors).replace(seed=int(rng.integers(2**53)))


@dataclass(frozen=True)
class _Target:
    """The table whose power is wanted."""

    n_tested: int
    size: float
    """As in `TableEvidence`."""
    own_share: float
    """The share of a sum's variance that is the table's, and not its control's."""
    inflations: list[Inflation]
    """What the real features' correlation does to Fisher's sum, and to each signed one."""
    mismatches: list[float]
    """For the same sums, `mismatch_of` the average feature."""

    @classmethod
    def of(cls, test: Smooth, study: Study, tested: np.ndarray, n_tested: int) -> _Target:
        inflations, mismatches = [INDEPENDENT] * (1 + len(POOLED)), [0.0] * (1 + len(POOLED))
        if not study.calibrate:
            return cls(n_tested, n_tested, 1, inflations, mismatches)
        if correlation := Correlation.of(study, tested):
            (found,) = test.run([study], None, "power", tested[correlation.chosen])
            weight, *values = np.nan_to_num([found[k] for k in ("weight", "statistic", *POOLED)])
            weights, terms = [np.ones(len(weight))] + [weight] * len(POOLED), np.arcsinh(values)
            inflations = [
                correlation.inflation(values - values.mean(), own, n_tested, signed=part > 0)
                for part, (values, own) in enumerate(zip(terms, weights, strict=True))
            ]
            mismatch = mismatch_of(study, tested[correlation.chosen])
            mismatches = [
                float(np.mean(mismatch * own) / np.sqrt(np.mean(own**2) + 1e-300))
                for own in weights
            ]
        copies = control_copies(study, n_tested)
        size = expected_size(n_tested, copies)
        return cls(n_tested, size, copies / (1 + copies), inflations, mismatches)

    def power(self, null: TableEvidence, affected: TableEvidence) -> list[float]:
        """Its power, from simulated features without and with a departure; and on either side,
        the same at two standard errors of the simulation."""
        from scipy.special import ndtr

        if min(null.size, affected.size) < 2 or len(null.signed) != len(affected.signed):
            return [TABLE_LEVEL] * 3
        powers, parts = [], 1 + len(null.signed) * (self.n_tested >= FEWEST_TO_POOL)
        for error in (-2, 0, 2):
            fisher, *signed = (self._mixed(null, affected, part, error) for part in range(parts))
            expected = TableEvidence(self.n_tested, self.size, fisher, tuple(signed))
            powers.append(max(float(ndtr(expected.margin)), TABLE_LEVEL))
        return powers

    def _mixed(self, null: TableEvidence, affected: TableEvidence, part: int, error: int) -> Pooled:
        """What one of the sums is expected to be, with its excess moved by `error` errors."""
        pooled = (affected.fisher, *affected.signed)[part]
        excess = abs(pooled.excess) if part else pooled.excess
        excess = max(excess + error * math.sqrt(pooled.variance), 0) / affected.size
        usual = (null.fisher, *null.signed)[part].variance / null.size
        each = (1 - AFFECTED) * usual + AFFECTED * pooled.variance / affected.size
        # A departure strikes each feature on its own, so it adds nothing to the correlated part.
        factor, uncertainty = self.inflations[part]
        diluted = 1 + (factor - 1) * usual / each if each else 1
        inflation = Inflation(diluted, uncertainty * (diluted / factor) ** 2)
        variance, share = self.size * each, self.own_share
        excess = math.copysign(excess, pooled.excess if part else 1)
        mismatch = self.mismatches[part] * self.size * math.sqrt(each)
        return Pooled(
            AFFECTED * self.size * excess,
            share * variance,
            (1 - share) * variance,
            inflation,
            mismatch,
        )
