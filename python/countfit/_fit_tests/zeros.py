"""The zero-inflation test: does a zero-inflated NB (ZINB) fit a feature better than the NB?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import pandas as pd

from countfit import _core
from countfit._base.errors import InputError
from countfit._base.runner import Work
from countfit._calibration.calibration import Calibration, conclude
from countfit._calibration.control import CONTROL_WORTH, control_tables, copies_needed
from countfit._calibration.table_test import TableTest
from countfit._data.values import detected
from countfit._design.layout import Layout
from countfit._design.study import Options, Study, map_features, prepare

from .smooth import smooth_test

# Below this q-value a feature counts as poorly fit, or as zero-inflated.
DISCOVERY_Q = 0.1
# With few samples the statistic's null distribution depends much on the fit, which calls for more
# strata. Control tables are cheap there, and hold this many samples between them.
CONTROL_SAMPLES = 24
# Keeps Fisher's statistic finite where χ² underflows.
SMALLEST_PVALUE = 1e-300

# The columns of the core's result.
PHI, LOGLIK, LIVE, EXPECTED_ZEROS, ZINB_PHI, INFLATION, GAIN, CONVERGED = range(8)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ZeroInflationTest(TableTest):
    """`fraction_misfit` is the estimated zero-inflated share of the features that have zeros."""

    fraction_of_testable: float
    """The same features as a share of all with enough reads, with or without zeros."""
    n_poorly_fit: int | None
    """The features at q < 0.1 in the smooth test, or None if there was none to go by."""
    share_explained: float | None
    """The share of those that are zero-inflated at q < 0.1, or None if there are none. It is the
    most that zero inflation could explain: a ZINB can fit better and still not fit."""

    def summary(self) -> str:
        lines = super().summary().replace("poorly fit:", "zero-inflated:").splitlines()
        if self.n_tested and (self.features["status"] == "no_zeros").any():
            share = f"{self.fraction_of_testable:.1%}"
            lines.insert(2, f"  counting the features without zeros too: {share}")
        if self.share_explained is not None:
            lines.append(
                f"  zero inflation could explain {self.share_explained:.0%} of the "
                f"{self.n_poorly_fit:,} features that the NB fits poorly"
            )
        return "\n".join(lines)


def zero_inflation_test(
    data: Any,
    design: Any = None,
    *,
    smooth: TableTest | bool | None = None,
    **options: Unpack[Options],
) -> ZeroInflationTest:
    """Tests each feature that has a zero: ZINB with one inflation probability, against NB.

    `smooth` is the result of `smooth_test` on the same table, or True to run it. The result then
    says what share of the poorly fit features zero inflation could explain. See `Options` for the
    rest; `n_resamples` matters only to the smooth test.

    ``statistic`` is twice the log-likelihood ratio, and ``pvalue_raw`` refers it to half a point
    mass at 0 and half χ²₁. In ``pvalue`` that mass is spread at random. Beyond the usual columns,
    ``features`` has ``n_zeros``, ``inflation`` (the probability of an extra zero),
    ``dispersion_zinb``, ``loglik_nb`` and ``loglik_zinb``.
    """
    study = prepare(data, design, options)
    poorly_fit = _poorly_fit(study, smooth)
    (found,) = _fit([study], "zero-inflation test")
    (pvalues, traits), n_control = _tested(study, found), 0
    if study.calibrate and len(pvalues):
        copies = max(copies_needed(study, len(pvalues)), CONTROL_SAMPLES // len(study.size_factors))
        controls = control_tables(study, copies)
        fits = _fit(controls, "zero-inflation test of the control")
        control = Calibration(*map(np.concatenate, zip(*map(_tested, controls, fits), strict=True)))
        pvalues, n_control = control(pvalues, traits), len(control.control)
    fields = conclude(study, _features(study, found), pvalues, CONTROL_WORTH * n_control)

    n_inflated = fields["fraction_misfit"] * len(pvalues) if len(pvalues) else 0
    n_testable = np.count_nonzero(found[study.testable, CONVERGED] != 0)
    n_poorly_fit = share_explained = None
    if poorly_fit is not None and (n_poorly_fit := int(poorly_fit.sum())):
        inflated = (fields["features"]["qvalue"].to_numpy() < DISCOVERY_Q) & (found[:, GAIN] > 0)
        share_explained = float(inflated[poorly_fit].mean())
    settings = study.settings()
    del settings["n_resamples"]
    return ZeroInflationTest(
        test="zero_inflation",
        settings=settings,
        details={"control_features": n_control},
        fraction_of_testable=float(n_inflated / n_testable) if n_testable else np.nan,
        n_poorly_fit=n_poorly_fit,
        share_explained=share_explained,
        **fields,
    )


def _poorly_fit(study: Study, smooth: TableTest | bool | None) -> np.ndarray | None:
    """Which features the smooth test finds poorly fit."""
    if smooth is None or smooth is False:
        return None
    if smooth is True:
        smooth = smooth_test(study)
    if not (isinstance(smooth, TableTest) and smooth.test == "smooth"):
        raise InputError("smooth must be the result of smooth_test, or True to run that test.")
    rows = smooth.features.index.get_indexer(study.table.feature_ids)
    if len(rows) != len(smooth.features) or (rows < 0).any():
        raise InputError("The smooth test has other features. Run both tests on the same table.")
    return smooth.features["qvalue"].to_numpy()[rows] < DISCOVERY_Q


def _count_zeros(study: Study) -> np.ndarray:
    """Each feature's zeros in the samples that have reads."""
    return np.count_nonzero(study.size_factors) - detected(study.table.counts)


def _with_zeros(study: Study) -> np.ndarray:
    """The features to test, in order of their zeros: like features are fitted faster together."""
    n_zeros = _count_zeros(study)[study.testable]
    return study.testable[np.argsort(n_zeros)[np.count_nonzero(n_zeros == 0) :]]


def _fit(studies: list[Study], label: str) -> list[np.ndarray]:
    """For each study, a row for every feature: NaN unless it has enough reads and a zero."""
    jobs = [(study, _with_zeros(study), ()) for study in studies]
    results = []
    for (study, features, _), pieces in zip(
        jobs, map_features(_piece, jobs, label=label), strict=True
    ):
        results.append(np.full((study.table.shape[0], CONVERGED + 1), np.nan))
        results[-1][features] = np.concatenate(pieces)
    return results


def _piece(counts: Any, layout: Layout, _: np.ndarray, work: Work) -> np.ndarray:
    found = _core.fit_zero_inflated(counts, layout, work)
    found[found[:, CONVERGED] == 0, :CONVERGED] = np.nan
    return found


def _raw(gain: np.ndarray) -> np.ndarray:
    from scipy.special import erfc

    return np.where(gain == 0, 1, np.maximum(erfc(np.sqrt(gain)) / 2, SMALLEST_PVALUE))


def _tested(study: Study, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tested features' p-values, with the mass at a statistic of 0 spread from ½ to 1, and the
    traits of their NB fits on which the size of that mass depends."""
    places = np.random.default_rng(study.seed_for("zero inflation")).uniform(0.5, 1, len(found))
    pvalues = np.where(found[:, GAIN] == 0, places, _raw(found[:, GAIN]))
    traits = np.column_stack(
        [found[:, [EXPECTED_ZEROS, PHI]], study.totals, found[:, LIVE].round()]
    )
    tested = found[:, CONVERGED] == 1
    return pvalues[tested], traits[tested]


def _features(study: Study, found: np.ndarray) -> pd.DataFrame:
    features, n_zeros = study.feature_frame(), _count_zeros(study)
    features.loc[(features["status"] == "ok").to_numpy() & (n_zeros == 0), "status"] = "no_zeros"
    features.loc[found[:, CONVERGED] == 0, "status"] = "failed"
    return features.assign(
        dispersion=found[:, PHI],
        statistic=2 * found[:, GAIN],
        pvalue_raw=_raw(found[:, GAIN]),
        n_zeros=n_zeros.astype(np.int64),
        inflation=found[:, INFLATION],
        dispersion_zinb=found[:, ZINB_PHI],
        loglik_nb=found[:, LOGLIK],
        loglik_zinb=found[:, LOGLIK] + found[:, GAIN],
    )
