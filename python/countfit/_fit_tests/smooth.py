"""The smooth test: is each feature NB at all? (Hawinkel et al. 2020)"""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from countfit import _core
from countfit._base.errors import InputError
from countfit._base.runner import Work
from countfit._calibration.aggregate import null_fraction
from countfit._calibration.calibration import Calibration, conclude
from countfit._calibration.control import CONTROL_WORTH, control_tables, copies_needed
from countfit._calibration.table_test import TableTest
from countfit._design.layout import Layout
from countfit._design.study import Options, Study, map_features, prepare, whole_number
from countfit._model.genewise import fit_features

# The adaptive default: (most resamples, how many must beat the observed statistic to stop early).
# Sixteen know a p-value to 25%. Every feature gets the first round, and a few get the others.
FIRST_ROUND = (999, 16)
LATER_ROUNDS = ((9_999, 5), (99_999, 5))
# A feature goes on to a later round only while its q-value could be above this.
SMALL_Q = 0.05
# Beside a fixed number of resamples, this many will do for the control.
CONTROL_RESAMPLES = 199
PUBLISHED_MAX_DISPERSION = 10

# The columns of a piece's result, which the components V_2 … V_J follow.
CONVERGED, PHI, READS, STATISTIC, RAW, CONTINUOUS, RESAMPLES, FAILED, COMPONENTS = range(9)
TRAITS = slice(PHI, READS + 1)


def smooth_test(
    data: Any,
    design: Any = None,
    *,
    order: int = 4,
    max_dispersion: float | None = None,
    **options: Unpack[Options],
) -> TableTest:
    """Tests each feature against the NB with its own mean model and dispersion.

    `design` is a formula over the metadata (default ``"~ 1"``) or a matrix with a row per sample.
    `order` (3 to 6) is the highest degree of the departures that are looked for. Features with a
    dispersion of `max_dispersion` or more are set aside. By default none are, as the control
    calibrates them too; without calibration the limit is the paper's 10. See `Options` for
    the rest.

    Beyond the usual columns, ``features`` has the components ``V2`` (skewness beyond what the
    dispersion explains), ``V3`` (tail weight) and so on, ``pvalue_asymptotic`` (from χ², and not to
    be trusted), and ``n_resamples``.
    """
    order = whole_number("order", order, 3, 6)
    study = prepare(data, design, options)
    if max_dispersion is None:
        max_dispersion = default_max_dispersion(study)
    if not (isinstance(max_dispersion, numbers.Real) and max_dispersion > 0):
        raise InputError(f"max_dispersion must be positive or None, not {max_dispersion!r}")
    test = _Test(order, float(max_dispersion))

    fixed = study.n_resamples
    (found,) = test.run([study], (fixed, None) if fixed else FIRST_ROUND, "smooth test")
    tested = np.flatnonzero(found[:, RESAMPLES] > 0)
    calibration = None
    if study.calibrate and len(tested):
        controls = control_tables(study, copies_needed(study, len(tested)))
        budget = (min(fixed, CONTROL_RESAMPLES), None) if fixed else FIRST_ROUND
        control = np.concatenate(test.run(controls, budget, "smooth test of the control"))
        control = control[control[:, RESAMPLES] > 0]
        calibration = Calibration(control[:, CONTINUOUS], control[:, TRAITS])
    if not fixed:
        _refine(test, study, found, tested, calibration)

    rows = found[tested]
    pvalues = calibration(rows[:, CONTINUOUS], rows[:, TRAITS]) if calibration else rows[:, RAW]
    n_control = len(calibration.control) if calibration else 0
    limit = None if math.isinf(max_dispersion) else max_dispersion
    return TableTest(
        test="smooth",
        settings=study.settings(order=order, max_dispersion=limit),
        details={
            "control_features": n_control,
            "resamples": int(found[:, RESAMPLES].sum()),
            "failed_fits": int(found[:, FAILED].sum()),
        },
        **conclude(study, _features(study, found, order), pvalues, CONTROL_WORTH * n_control),
    )


def default_max_dispersion(study: Study) -> float:
    """No limit where a control calibrates the very dispersed features, and else the paper's."""
    return math.inf if study.calibrate else PUBLISHED_MAX_DISPERSION


@dataclass(frozen=True)
class _Test:
    order: int
    max_dispersion: float

    def run(
        self,
        studies: list[Study],
        budget: tuple[int, int | None],
        label: str,
        features: np.ndarray | None = None,
    ) -> list[np.ndarray]:
        """For each study, a row for each of `features` (by default, all with enough reads)."""
        jobs = [
            (s, s.testable if features is None else features, ((*budget, s.seed_for("smooth")),))
            for s in studies
        ]
        return [np.concatenate(pieces) for pieces in map_features(self.piece, jobs, label=label)]

    def piece(
        self,
        counts: Any,
        layout: Layout,
        keys: np.ndarray,
        plan: tuple[int, int | None, int],
        work: Work,
    ) -> np.ndarray:
        fits = fit_features(counts, layout, work)
        found = np.full((len(keys), COMPONENTS + self.order - 1), np.nan)
        found[:, [RESAMPLES, FAILED]], found[:, READS] = 0, counts.sum(axis=1, dtype=float)
        found[:, CONVERGED], found[fits.converged, PHI] = fits.converged, fits.phi[fits.converged]
        ok = np.flatnonzero(found[:, PHI] < self.max_dispersion)
        models = (fits.rates[ok], fits.phi[ok], keys[ok])
        components = _core.smooth_components(counts[ok], layout, models, self.order, work)
        statistic = np.square(components).sum(axis=1)
        found[ok, STATISTIC], found[ok, COMPONENTS:] = statistic, components
        found[ok, RAW:COMPONENTS] = _core.smooth_bootstrap(
            layout, models, self.order, statistic, plan, work
        )
        return found


def _refine(
    test: _Test,
    study: Study,
    found: np.ndarray,
    tested: np.ndarray,
    calibration: Calibration | None,
) -> None:
    """Resamples further, in place, the features that only resolution keeps from a small q-value.

    A later round repeats the earlier resamples and goes on, so its p-value lies within the range
    that the earlier one stood for. The choice looks at the top of that range, never at the random
    place within it, which keeps the p-values uniform.
    """
    done = FIRST_ROUND[0]
    for most, enough in LATER_ROUNDS:
        rows = found[tested]
        unresolved = (rows[:, RESAMPLES] == done) & (rows[:, RAW] * (done + 1) < enough + 0.5)
        ceiling = calibration(rows[:, RAW], rows[:, TRAITS]) if calibration else rows[:, RAW]
        stuck = tested[unresolved & (null_fraction(ceiling).qvalues > SMALL_Q)]
        if not len(stuck):
            return
        label = f"smooth test, {most:,} resamples"
        (found[stuck],) = test.run([study], (most, enough), label, study.testable[stuck])
        done = most


def _features(study: Study, found: np.ndarray, order: int) -> Any:
    from scipy.special import chdtrc

    features = study.feature_frame()
    full = np.full((len(features), found.shape[1]), np.nan)
    full[study.testable] = found
    features.loc[full[:, RESAMPLES] == 0, "status"] = "too_dispersed"
    features.loc[full[:, CONVERGED] == 0, "status"] = "failed"
    return features.assign(
        dispersion=full[:, PHI],
        statistic=full[:, STATISTIC],
        pvalue_raw=full[:, RAW],
        **{f"V{k}": full[:, COMPONENTS + k - 2] for k in range(2, order + 1)},
        pvalue_asymptotic=chdtrc(order - 1, full[:, STATISTIC]),
        n_resamples=np.nan_to_num(full[:, RESAMPLES]).astype(np.int64),
    )
