"""The smooth test: is each feature NB at all? (Hawinkel et al. 2020)"""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from countfit import _core
from countfit._base.errors import InputError
from countfit._base.runner import Work
from countfit._base.types import Counts, DesignLike
from countfit._calibration.aggregate import null_fraction
from countfit._calibration.calibration import Calibration, Scores, calibrate
from countfit._calibration.conclusion import conclude
from countfit._calibration.table_test import TableTest
from countfit._design.layout import Layout
from countfit._design.study import Options, Study, map_features, prepare, whole_number
from countfit._model.genewise import Models, fit_features
from countfit.io import TableLike


class Budget(NamedTuple):
    """The resamples that a feature gets."""

    resamples: int
    enough: int | None = None
    """It stops early once this many have beaten its statistic."""


# Sixteen know a p-value to 25%. Every feature gets the first round, and a few get the others.
FIRST_ROUND = Budget(999, 16)
LATER_ROUNDS = (Budget(9_999, 5), Budget(99_999, 5))
# A feature goes on to a later round only while its q-value could be above this.
SMALL_Q = 0.05
# The control's smallest p-values are not followed one by one, so it needs fewer resamples.
CONTROL = Budget(199, FIRST_ROUND.enough)
PUBLISHED_MAX_DISPERSION = 10
# The components that are pooled across features with their signs: every order has them.
POOLED = ["V2", "V3"]


def smooth_test(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    order: int = 4,
    max_dispersion: float | None = None,
    **options: Unpack[Options],
) -> TableTest:
    """Tests each feature against the NB with its own mean model and dispersion.

    The table's p-value joins Fisher's statistic with the signed components pooled across features,
    which see misfit even at three samples against three. It allows for correlated features.

    Parameters
    ----------
    data
        The counts: a path, a `CountTable`, a DataFrame, an array, a sparse matrix or an AnnData.
    design
        A formula over the metadata, such as ``"~ condition"``, or a matrix with a row per sample.
    order
        The highest degree of the departures that are looked for, from 3 to 6.
    max_dispersion
        Features with this dispersion or more are set aside. By default none are, as the control
        calibrates them too; without calibration the limit is the paper's 10.
    **options
        See `Options`.

    Returns
    -------
    TableTest
        Beyond the usual columns, ``features`` has the components ``V2`` (skewness beyond what the
        dispersion explains), ``V3`` (tail weight) and so on, ``pvalue_asymptotic`` (from χ², and
        not to be trusted), and ``n_resamples``. ``details`` has the ``direction`` of the misfit in
        words or None. With calibration and 50 features or more it also has ``pooled_z``,
        ``fisher_pvalue`` and the ``variance_inflation`` that the features' correlation causes.

    References
    ----------
    Hawinkel S, Rayner JCW, Bijnens L, Thas O (2020). Sequence count data are poorly fit by the
    negative binomial distribution. PLoS ONE 15(4): e0224909.

    Examples
    --------
    >>> data = cf.simulate(1000, 6, departure="outliers", fraction=0.5, rng=0)
    >>> result = cf.smooth_test(data, "~ condition", n_resamples=19, rng=0)
    >>> result.pvalue < 0.01, result.details["direction"]
    (True, 'too long a tail of high counts')
    """
    order = whole_number("order", order, 3, 6)
    study = prepare(data, design, options)
    if max_dispersion is None:
        max_dispersion = default_max_dispersion(study)
    if not (isinstance(max_dispersion, numbers.Real) and max_dispersion > 0):
        raise InputError(f"max_dispersion must be positive or None, not {max_dispersion!r}")
    test = Smooth(order, float(max_dispersion))

    fixed = study.n_resamples
    (found,) = test.run([study], Budget(fixed) if fixed else FIRST_ROUND, "smooth test")
    budget = Budget(min(fixed, CONTROL.resamples)) if fixed else CONTROL
    calibration = calibrate(
        study,
        len(tested_rows(found)),
        lambda controls: map(scores_of, test.run(controls, budget, "smooth test of the control")),
    )
    if not fixed:
        _refine(test, study, found, calibration)
    limit = None if math.isinf(max_dispersion) else max_dispersion
    return TableTest(
        test="smooth",
        settings=study.settings(order=order, max_dispersion=limit),
        **conclude(
            study,
            _features(study, found, order),
            scores_of(found),
            calibration,
            direction=None,
            resamples=int(found["n_resamples"].sum()),
            failed_fits=int(found["failed_fits"].sum()),
        ),
    )


def default_max_dispersion(study: Study) -> float:
    """No limit where a control calibrates the very dispersed features, and else the paper's."""
    return math.inf if study.calibrate else PUBLISHED_MAX_DISPERSION


@dataclass(frozen=True)
class Smooth:
    """The test, as it is applied alike to the data and to simulated tables."""

    order: int
    max_dispersion: float

    def run(
        self, studies: list[Study], budget: Budget, label: str, features: np.ndarray | None = None
    ) -> list[pd.DataFrame]:
        """For each study, a row for each of `features` (by default, all with enough reads)."""
        jobs = [
            (s, s.testable if features is None else features, (budget, s.seed_for("smooth")))
            for s in studies
        ]
        return [pd.concat(pieces) for pieces in map_features(self.piece, jobs, label=label)]

    def piece(
        self,
        counts: Counts,
        layout: Layout,
        keys: np.ndarray,
        budget: Budget,
        seed: int,
        work: Work,
    ) -> pd.DataFrame:
        """Indexed by the features' positions. One that is set aside has no resamples."""
        fits = fit_features(counts, layout, work)
        phi = np.where(fits.converged, fits.phi, np.nan)
        ok = np.flatnonzero(phi < self.max_dispersion)
        models = Models(fits.rates[ok], phi[ok], keys[ok])
        components = _core.smooth_components(counts[ok], layout, models, self.order, work)
        statistic = np.square(components).sum(axis=1)
        tested = {
            "statistic": statistic,
            **{f"V{k}": values for k, values in enumerate(components.T, 2)},
            **_core.smooth_bootstrap(layout, models, self.order, statistic, budget, seed, work),
        }
        found = pd.DataFrame(tested, keys[ok]).reindex(keys)
        reads = counts.sum(axis=1, dtype=float)
        return found.assign(
            dispersion=phi,
            reads=reads,
            effect=fits.rates.std(axis=1) / np.maximum(fits.rates.mean(axis=1), 1e-300),
            weight=_weight(phi, reads / np.count_nonzero(layout.sizes)),
        )


def _weight(phi: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """What a feature's shape says of the table's misfit.

    The NB is a Poisson whose mean varies as a gamma. The counts show that gamma in the share of
    their variance that is beyond Poisson's, and its rivals differ from it as its own variance φ
    grows. Both factors level off at 1, so that no few features decide.
    """
    return phi * mean / (1 + phi * mean) * phi / (1 + phi)


def tested_rows(found: pd.DataFrame) -> pd.DataFrame:
    return found[found["n_resamples"] > 0]


def scores_of(found: pd.DataFrame) -> Scores:
    rows = tested_rows(found)
    raw, continuous = rows["pvalue_raw"].to_numpy(), rows["pvalue_continuous"].to_numpy()
    traits = rows[["dispersion", "reads", "effect"]].to_numpy()
    return Scores(raw, continuous, traits, rows[POOLED].to_numpy(), rows["weight"].to_numpy())


def _refine(test: Smooth, study: Study, found: pd.DataFrame, calibration: Calibration) -> None:
    """Resamples further, in place, the features that only resolution keeps from a small q-value.

    A later round repeats the earlier resamples and goes on, so its p-value lies within the range
    that the earlier one stood for. The choice looks at the top of that range, never at the random
    place within it, which keeps the p-values uniform.
    """
    done = FIRST_ROUND.resamples
    for budget in LATER_ROUNDS:
        rows, scores = tested_rows(found), scores_of(found)
        unresolved = (rows["n_resamples"] == done) & (
            np.rint(scores.raw * (done + 1)) <= budget.enough
        )
        ceiling = calibration(scores._replace(continuous=scores.raw))
        stuck = rows.index[unresolved & (null_fraction(ceiling).qvalues > SMALL_Q)].to_numpy()
        if not len(stuck):
            return
        label = f"smooth test, {budget.resamples:,} resamples"
        (found.loc[stuck],) = test.run([study], budget, label, stuck)
        done = budget.resamples


def _features(study: Study, found: pd.DataFrame, order: int) -> pd.DataFrame:
    from scipy.special import chdtrc

    features = study.feature_frame()
    full = found.reindex(range(len(features))).set_axis(features.index)
    set_aside = (features["status"] == "ok") & full["n_resamples"].isna()
    features.loc[set_aside, "status"] = "too_dispersed"
    features.loc[set_aside & full["dispersion"].isna(), "status"] = "failed"
    own = ["dispersion", "statistic", "pvalue_raw", *(f"V{k}" for k in range(2, order + 1))]
    return features.assign(
        **full[own],
        pvalue_asymptotic=chdtrc(order - 1, full["statistic"]),
        n_resamples=full["n_resamples"].fillna(0).astype(np.int64),
    )
