"""From the p-values of a table and of its control to a result."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit._design.study import Study

from .aggregate import NullFraction, fisher_combine, null_fraction
from .strata import stratify

# Below the control's 50th smallest value its distribution is too noisy to follow, and is a line.
LINEAR_TAIL = 50
# The least size of a stratum of control features: its linear tail then ends at p = 0.05.
STRATUM = 1000
# Wider than 1.96, because the cut-off of π₀ is chosen where the p-values look least uniform.
INTERVAL_Z = 2.5
# Where the p-values' histogram slopes throughout, chance decides the cut-off and so the estimate.
# Each cut-off gives a lower bound, so the interval reaches up to the estimates at these too.
OTHER_CUTOFFS = (0.5, 0.8)
LEADING_COLUMNS = ["status", "mean", "dispersion", "statistic", "pvalue", "pvalue_raw", "qvalue"]


@dataclass(frozen=True)
class Calibration:
    """The tie-broken p-values of control features, as a yardstick."""

    control: np.ndarray
    traits: np.ndarray | None = None
    """Features × traits, such as dispersion and mean, on which the distribution may depend."""

    def __call__(self, pvalues: np.ndarray, traits: np.ndarray | None = None) -> np.ndarray:
        """The place of each tie-broken p-value among those of control features with like traits."""
        if self.traits is None or traits is None:
            return place_among(pvalues, self.control)
        theirs, ours = stratify(self.traits, traits, STRATUM)
        places = np.empty_like(pvalues)
        for stratum in np.unique(ours):
            rows = ours == stratum
            places[rows] = place_among(pvalues[rows], self.control[theirs == stratum])
        return places


def place_among(pvalues: np.ndarray, control: np.ndarray) -> np.ndarray:
    """The distribution function of `control` at `pvalues`, interpolated."""
    ordered = np.sort(control)
    places = np.arange(1, len(ordered) + 1) / (len(ordered) + 1)
    first = min(LINEAR_TAIL, len(ordered) // 2)
    return np.interp(pvalues, [0, *ordered[first:], 1], [0, *places[first:], 1])


def conclude(
    study: Study, features: pd.DataFrame, pvalues: np.ndarray, n_control: float
) -> dict[str, Any]:
    """The fields of a `TableTest` but `test`, `settings` and `details`.

    `features` is `study.feature_frame()` with the test's columns added, and `pvalues` are those of
    its rows with status ``ok``: calibrated against `n_control` control features, or else raw.
    """
    null, fisher = null_fraction(pvalues), fisher_combine(pvalues, n_control=n_control or None)
    tested = (features["status"] == "ok").to_numpy()
    final = np.full((2, len(features)), np.nan)
    final[:, tested] = pvalues, null.qvalues
    features = features.assign(pvalue=final[0], qvalue=final[1])
    columns = LEADING_COLUMNS + [name for name in features if name not in LEADING_COLUMNS]
    return {
        "features": study.annotated(features[columns]),
        "pvalue": fisher.pvalue,
        "fisher_z": fisher.z,
        "fraction_misfit": 1 - null.pi0,
        "fraction_misfit_interval": misfit_interval(null, pvalues, n_control),
    }


def misfit_interval(
    null: NullFraction, pvalues: np.ndarray, n_control: float
) -> tuple[float, float]:
    """The 95% interval for 1 − π₀, with the noise of the table, the control and the cut-off."""
    if (m := len(pvalues)) == 0:
        return math.nan, math.nan
    width = max(1 - null.cutoff, 1 / m)
    share, z2 = null.pi0 * width, INTERVAL_Z**2
    # Wilson's interval for the share above the cut-off, which the control knows only so well.
    middle = (share + z2 / (2 * m)) / (1 + z2 / m)
    reach = INTERVAL_Z * math.sqrt((share * (1 - share) + z2 / (4 * m)) / m) / (1 + z2 / m)
    control = INTERVAL_Z * share * math.sqrt((1 - width) / width / n_control) if n_control else 0
    most = share + math.hypot(middle + reach - share, control)
    least = share - math.hypot(share - middle + reach, control)
    others = [float(np.mean(pvalues >= cutoff)) / (1 - cutoff) for cutoff in OTHER_CUTOFFS]
    return max(0.0, 1 - most / width), min(1.0, 1 - min(least / width, *others))
