"""The smooth test of a table."""

from __future__ import annotations

import math
import numbers
from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.types import DesignLike
from countfit._calibration.conclusion import conclude
from countfit._calibration.table_test import TableTest
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare, whole_number
from countfit.io import TableLike

from .resampling import resampled
from .statistic import Found, Smooth

PUBLISHED_MAX_DISPERSION = 10


@by_level(TableTest._row)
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
        not to be trusted), and ``n_resamples``, its own or those that it shares with like features.
        ``details`` has the ``direction`` of the misfit in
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
    found, scores, calibration, pvalues, evidence = resampled(
        Smooth(order, float(max_dispersion)), study
    )
    limit = None if math.isinf(max_dispersion) else max_dispersion
    return TableTest(
        test="smooth",
        settings=study.settings(order=order, max_dispersion=limit),
        **conclude(
            study,
            _features(study, found, order),
            scores,
            calibration,
            pvalues,
            evidence,
            direction=None,
            shared_resamples=calibration.shared,
            resamples=int(found["drawn"].sum()) + calibration.n_control * calibration.shared,
            failed_fits=int(found["failed_fits"].sum()),
        ),
    )


def default_max_dispersion(study: Study) -> float:
    """No limit where a control calibrates the very dispersed features, and else the paper's."""
    return math.inf if study.calibrate else PUBLISHED_MAX_DISPERSION


def _features(study: Study, found: Found, order: int) -> pd.DataFrame:
    from scipy.special import chdtrc

    features = study.feature_frame()
    full = pd.DataFrame(found).set_index("feature").reindex(range(len(features)))
    full.index = features.index
    set_aside = (features["status"] == "ok") & full["statistic"].isna()
    features.loc[set_aside, "status"] = "too_dispersed"
    features.loc[set_aside & full["dispersion"].isna(), "status"] = "failed"
    own = ["dispersion", "statistic", "pvalue_raw", *(f"V{k}" for k in range(2, order + 1))]
    return features.assign(
        **full[own],
        pvalue_asymptotic=chdtrc(order - 1, full["statistic"]),
        n_resamples=full["n_resamples"].fillna(0).astype(np.int64),
    )
