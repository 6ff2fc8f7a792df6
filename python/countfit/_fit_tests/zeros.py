"""The zero-inflation test: does a zero-inflated NB (ZINB) fit a feature better than the NB?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

import numpy as np
import pandas as pd

from countfit import _core
from countfit._base.errors import InputError
from countfit._base.runner import Work
from countfit._base.types import Counts, DesignLike
from countfit._calibration.calibration import Scores, calibrate
from countfit._calibration.conclusion import conclude
from countfit._calibration.control import FEWEST_CONTROL_FEATURES
from countfit._calibration.table_test import POORLY_FIT_Q, TableTest
from countfit._data.values import detected
from countfit._design.layout import Layout
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, map_features, prepare
from countfit._design.subsets import affordable, cost_of_a_fit
from countfit.io import TableLike

from .smooth.analysis import smooth_test

# With few samples the statistic's null distribution depends much on the fit, which calls for more
# strata. Control tables are cheap there, and hold this many samples between them.
CONTROL_SAMPLES = 24
# With many, it has little to correct, and as many features as hold so many counts.
_CONTROL_COUNTS, _FEWEST_CONTROLS = 1_000_000, 500
# Keeps Fisher's statistic finite where χ² underflows.
SMALLEST_PVALUE = 1e-300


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
        if (
            self.fraction_of_testable >= 0
            and self.n_tested
            and (self.features["status"] == "no_zeros").any()
        ):
            share = f"{self.fraction_of_testable:.1%}"
            lines.insert(2, f"  counting the features without zeros too: {share}")
        if self.share_explained is not None:
            lines.append(
                f"  zero inflation could explain {self.share_explained:.0%} of the "
                f"{self.n_poorly_fit:,} features that the NB fits poorly"
            )
        return "\n".join(lines)


@by_level(ZeroInflationTest._row)
def zero_inflation_test(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    smooth: TableTest | bool | None = None,
    **options: Unpack[Options],
) -> ZeroInflationTest:
    """Tests each feature that has a zero: ZINB with one inflation probability, against NB.

    Parameters
    ----------
    data, design
        As in `smooth_test`.
    smooth
        The result of `smooth_test` on the same table, or True to run it. The result then says what
        share of the poorly fit features zero inflation could explain.
    **options
        See `Options`. ``n_resamples`` matters only to the smooth test.

    Returns
    -------
    ZeroInflationTest
        In ``features``, ``statistic`` is twice the log-likelihood ratio, and ``pvalue_raw`` refers
        it to half a point mass at 0 and half χ²₁. In ``pvalue`` that mass is spread at random.
        Beyond the usual columns there are ``n_zeros``, ``inflation`` (the probability of an extra
        zero), ``dispersion_zinb``, ``loglik_nb`` and ``loglik_zinb``.

    References
    ----------
    Hawinkel S, Rayner JCW, Bijnens L, Thas O (2020). Sequence count data are poorly fit by the
    negative binomial distribution. PLoS ONE 15(4): e0224909.

    Examples
    --------
    >>> data = cf.simulate(200, 20, mean=(20, 500), departure="zeros", fraction=0.3, rng=0)
    >>> cf.zero_inflation_test(data, "~ condition", rng=0).pvalue < 0.01
    True
    """
    study = prepare(data, design, options)
    poorly_fit = _poorly_fit(study, smooth)
    (found,) = _fit([study], "zero-inflation test")
    scores = _scores(study, found)
    calibration = calibrate(
        study,
        len(scores.raw),
        lambda controls: map(
            _scores, controls, _fit(controls, "zero-inflation test of the control")
        ),
        least_copies=CONTROL_SAMPLES // len(study.size_factors),
        features=affordable(
            study, _CONTROL_COUNTS / cost_of_a_fit(study), _FEWEST_CONTROLS, FEWEST_CONTROL_FEATURES
        ),
    )
    fields = conclude(study, _features(study, found), scores, calibration)

    n_inflated = fields["fraction_misfit"] * len(scores.raw) if len(scores.raw) else 0
    n_testable = len(study.testable) - np.sum(found["converged"] == 0)
    n_poorly_fit = share_explained = None
    if poorly_fit is not None and (n_poorly_fit := int(poorly_fit.sum())):
        inflated = (fields["features"]["qvalue"].to_numpy() < POORLY_FIT_Q) & (found["gain"] > 0)
        share_explained = float(inflated[poorly_fit].mean())
    settings = study.settings()
    del settings["n_resamples"]
    return ZeroInflationTest(
        test="zero_inflation",
        settings=settings,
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
    return smooth.poorly_fit.to_numpy()[rows]


def _count_zeros(study: Study) -> np.ndarray:
    """Each feature's zeros in the samples that have reads."""
    return np.count_nonzero(study.size_factors) - detected(study.table.counts)


def _with_zeros(study: Study) -> np.ndarray:
    """The features to test, in order of their zeros: like features are fitted faster together."""
    n_zeros = _count_zeros(study)[study.testable]
    return study.testable[np.argsort(n_zeros)[np.count_nonzero(n_zeros == 0) :]]


def _fit(studies: list[Study], label: str) -> list[pd.DataFrame]:
    """For each study, a row for every feature: NaN unless it has enough reads and a zero."""
    jobs = [(study, _with_zeros(study), ()) for study in studies]
    everything = range(studies[0].table.shape[0])
    return [
        pd.concat(pieces).reindex(everything) for pieces in map_features(_piece, jobs, label=label)
    ]


def _piece(counts: Counts, layout: Layout, positions: np.ndarray, work: Work) -> pd.DataFrame:
    found = _core.fit_zero_inflated(counts, layout, work)
    converged = found.pop("converged")
    figures = {name: np.where(converged, values, np.nan) for name, values in found.items()}
    return pd.DataFrame({**figures, "converged": converged}, positions)


def _raw(gain: pd.Series) -> np.ndarray:
    from scipy.special import erfc

    return np.where(gain == 0, 1, np.maximum(erfc(np.sqrt(gain)) / 2, SMALLEST_PVALUE))


def _scores(study: Study, found: pd.DataFrame) -> Scores:
    """The mass at a statistic of 0 is spread from ½ to 1, with or without a control. Its size
    depends on the traits of the NB fit."""
    places = np.random.default_rng(study.seed_for("zero inflation")).uniform(0.5, 1, len(found))
    tested = found["converged"] == 1
    pvalues = np.where(found["gain"] == 0, places, _raw(found["gain"]))[tested]
    traits = [found["expected_zeros"], found["phi"], study.totals, found["live"].round()]
    return Scores(pvalues, pvalues, np.column_stack(traits)[tested])


def _features(study: Study, found: pd.DataFrame) -> pd.DataFrame:
    features, n_zeros = study.feature_frame(), _count_zeros(study)
    found = found.set_axis(features.index)
    features.loc[(features["status"] == "ok") & (n_zeros == 0), "status"] = "no_zeros"
    features.loc[found["converged"] == 0, "status"] = "failed"
    return features.assign(
        dispersion=found["phi"],
        statistic=2 * found["gain"],
        pvalue_raw=_raw(found["gain"]),
        n_zeros=n_zeros.astype(np.int64),
        inflation=found["inflation"],
        dispersion_zinb=found["zinb_phi"],
        loglik_nb=found["loglik"],
        loglik_zinb=found["loglik"] + found["gain"],
    )
