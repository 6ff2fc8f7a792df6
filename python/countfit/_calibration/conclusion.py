"""From the scores of a table and of its control to a result."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from countfit._design.study import Study
from countfit._design.subsets import residual_df

from .aggregate import FEWEST_FOR_PI0, benjamini_hochberg, null_fraction
from .calibration import Calibration, Scores
from .control import mismatch_of
from .correlation import Correlation
from .evidence import TableEvidence
from .fraction import CONFIDENCE, Fraction, misfit_fraction
from .table_test import TABLE_LEVEL

# With one residual degree of freedom the p-values pile up in the middle, in a way that a control
# does not match, and the pile would pass for misfit.
LEAST_DF_FOR_A_FRACTION = 2
LEADING_COLUMNS = ["status", "mean", "dispersion", "statistic", "pvalue", "pvalue_raw", "qvalue"]


def evidence_of(
    study: Study, tested: np.ndarray, scores: Scores, calibration: Calibration
) -> TableEvidence:
    """What the features at the positions `tested` say together."""
    correlation = None if calibration.control is None else Correlation.of(study, tested)
    return TableEvidence.of(scores, calibration, correlation, mismatch_of(study, tested))


def conclude(
    study: Study,
    features: pd.DataFrame,
    scores: Scores,
    calibration: Calibration,
    pvalues: np.ndarray | None = None,
    evidence: TableEvidence | None = None,
    **details: Any,
) -> dict[str, Any]:
    """The fields of a `TableTest` but `test` and `settings`.

    `features` is `study.feature_frame()` with the test's columns added, and `scores` are those of
    its rows with status ``ok``. `pvalues` are theirs, if they are finer than the calibrated scores,
    and `evidence` is given if it is known.
    """
    tested = np.flatnonzero(features["status"] == "ok")
    evidence = evidence or evidence_of(study, tested, scores, calibration)
    pvalues = calibration(scores) if pvalues is None else pvalues
    qvalues, fraction = _fraction(study, pvalues, calibration, evidence)
    final = np.full((2, len(features)), np.nan)
    final[:, tested] = pvalues, qvalues
    features = features.assign(pvalue=final[0], qvalue=final[1])
    columns = LEADING_COLUMNS + [name for name in features if name not in LEADING_COLUMNS]
    if evidence.correlated:
        details["variance_inflation"] = evidence.fisher.inflation.factor
    if evidence.signed:
        details["direction"] = evidence.direction
        details["fisher_pvalue"] = evidence.fisher_pvalue
        details["pooled_z"] = {f"V{k}": pooled.z for k, pooled in enumerate(evidence.signed, 2)}
    return {
        "features": study.annotated(features[columns]),
        "pvalue": evidence.pvalue,
        "fisher_z": evidence.fisher.z if len(tested) else math.nan,
        "fraction_misfit": fraction.estimate,
        "fraction_misfit_interval": (fraction.low, fraction.high),
        "details": {"control_features": calibration.n_control, **details},
    }


def _fraction(
    study: Study, pvalues: np.ndarray, calibration: Calibration, evidence: TableEvidence
) -> tuple[np.ndarray, Fraction]:
    """The q-values, and the poorly fit fraction where the p-values can tell it."""
    if residual_df(study) < LEAST_DF_FOR_A_FRACTION:
        return benjamini_hochberg(pvalues), Fraction()
    null = null_fraction(pvalues)
    if calibration.control is not None:
        # Where π₀ comes out as 1, fdrtool's q-values are all 1, however small a few p-values are.
        null = replace(null, qvalues=np.minimum(null.qvalues, benjamini_hochberg(pvalues)))
    inflation = evidence.fisher.inflation.factor
    n_control = calibration.n_control / calibration.shared_noise.factor
    fraction = misfit_fraction(pvalues, null.qvalues, n_control, inflation)
    if calibration.control is None and len(pvalues) >= FEWEST_FOR_PI0:
        return null.qvalues, fraction.at(1 - null.pi0)
    if calibration.control is not None and evidence.pvalue >= 1 - CONFIDENCE:
        # The table's test compares like with like, and so is the better judge of no misfit at all.
        fraction = fraction._replace(low=0.0)
    unseen = fraction.estimate == 0 or (fraction.low == 0 and evidence.fisher_pvalue >= TABLE_LEVEL)
    # The table misses, but in a way that single features do not show.
    return null.qvalues, Fraction() if unseen and evidence.pvalue < TABLE_LEVEL else fraction
