"""From the p-values of a table and of its control to a result."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit._design.study import Study
from countfit._design.subsets import residual_df

from .aggregate import FEWEST_FOR_PI0, benjamini_hochberg, fisher_combine, null_fraction
from .control import control_tables, copies_needed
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
# A control feature tells less than one drawn from the truth would, because its parameters are
# estimates. At full worth, one NB table in nine of 2,000 features × 12 samples is rejected at 5%.
CONTROL_WORTH = 0.4
# With one residual degree of freedom the p-values pile up in the middle, in a way that a control
# does not match, and the pile would pass for misfit.
LEAST_DF_FOR_A_FRACTION = 2
SINGLED_OUT_Q = 0.05
LEADING_COLUMNS = ["status", "mean", "dispersion", "statistic", "pvalue", "pvalue_raw", "qvalue"]


class Scores(NamedTuple):
    """What a test found for the features that it tested, in a table or in a control."""

    raw: np.ndarray
    """The p-values of the papers' recipe."""
    continuous: np.ndarray
    """The same with ties broken at random."""
    traits: np.ndarray
    """Features × traits, such as dispersion and reads, on which their distribution may depend."""


@dataclass(frozen=True)
class Calibration:
    """The scores of control features, as a yardstick. Without any, p-values stay raw."""

    control: Scores | None = None
    worth: float = CONTROL_WORTH

    @classmethod
    def of(cls, parts: Iterable[Scores], worth: float = CONTROL_WORTH) -> Calibration:
        found = [part for part in parts if len(part.raw)]
        return (
            cls(Scores(*map(np.concatenate, zip(*found, strict=True))), worth) if found else cls()
        )

    @property
    def n_control(self) -> int:
        return 0 if self.control is None else len(self.control.raw)

    @property
    def n_effective(self) -> float | None:
        """As many features drawn from the truth as would tell as much."""
        return self.worth * self.n_control or None

    def __call__(self, scores: Scores) -> np.ndarray:
        """The place of each tie-broken p-value among those of control features with like traits."""
        if self.control is None:
            return scores.raw
        theirs, ours = stratify(self.control.traits, scores.traits, STRATUM)
        places = np.empty_like(scores.continuous)
        for stratum in np.unique(ours):
            rows, control = ours == stratum, self.control.continuous[theirs == stratum]
            places[rows] = place_among(scores.continuous[rows], control)
        return places


def calibrate(
    study: Study,
    n_tested: int,
    score: Callable[[list[Study]], Iterable[Scores]],
    *,
    simulate: Callable[[Study, int], list[Study]] = control_tables,
    worth: float = CONTROL_WORTH,
    least_copies: int = 1,
) -> Calibration:
    """The one way to a calibration: `simulate` enough control tables, and `score` them."""
    if not (study.calibrate and n_tested):
        return Calibration()
    copies = max(copies_needed(study, n_tested), least_copies)
    return Calibration.of(score(simulate(study, copies)), worth)


def place_among(pvalues: np.ndarray, control: np.ndarray) -> np.ndarray:
    """The distribution function of `control` at `pvalues`, interpolated."""
    ordered = np.sort(control)
    places = np.arange(1, len(ordered) + 1) / (len(ordered) + 1)
    first = min(LINEAR_TAIL, len(ordered) // 2)
    return np.interp(pvalues, [0, *ordered[first:], 1], [0, *places[first:], 1])


def conclude(
    study: Study, features: pd.DataFrame, scores: Scores, calibration: Calibration, **details: Any
) -> dict[str, Any]:
    """The fields of a `TableTest` but `test` and `settings`.

    `features` is `study.feature_frame()` with the test's columns added, and `scores` are those of
    its rows with status ``ok``.
    """
    pvalues, n_control = calibration(scores), calibration.n_effective
    null, fisher = null_fraction(pvalues), fisher_combine(pvalues, n_control=n_control)
    qvalues, fraction = null.qvalues, 1 - null.pi0
    interval = misfit_interval(null.pi0, null.cutoff, pvalues, n_control)
    if residual_df(study) < LEAST_DF_FOR_A_FRACTION:
        qvalues, fraction, interval = benjamini_hochberg(pvalues), math.nan, (math.nan, math.nan)
    elif 0 < len(pvalues) < FEWEST_FOR_PI0:
        # Without an estimate of π₀, the features that can be singled out are the lower bound.
        fraction = float(np.mean(qvalues < SINGLED_OUT_Q))
        low, high = misfit_interval(min(2 * np.mean(pvalues >= 0.5), 1), 0.5, pvalues, n_control)
        interval = min(low, fraction), max(high, fraction)
    tested = (features["status"] == "ok").to_numpy()
    final = np.full((2, len(features)), np.nan)
    final[:, tested] = pvalues, qvalues
    features = features.assign(pvalue=final[0], qvalue=final[1])
    columns = LEADING_COLUMNS + [name for name in features if name not in LEADING_COLUMNS]
    return {
        "features": study.annotated(features[columns]),
        "pvalue": fisher.pvalue,
        "fisher_z": fisher.z,
        "fraction_misfit": fraction,
        "fraction_misfit_interval": interval,
        "details": {"control_features": calibration.n_control, **details},
    }


def misfit_interval(
    pi0: float, cutoff: float, pvalues: np.ndarray, n_control: float | None
) -> tuple[float, float]:
    """The 95% interval for 1 − π₀, with the noise of the table, the control and the cut-off."""
    if (m := len(pvalues)) == 0:
        return math.nan, math.nan
    width = max(1 - cutoff, 1 / m)
    share, z2 = pi0 * width, INTERVAL_Z**2
    # Wilson's interval for the share above the cut-off, which the control knows only so well.
    middle = (share + z2 / (2 * m)) / (1 + z2 / m)
    reach = INTERVAL_Z * math.sqrt((share * (1 - share) + z2 / (4 * m)) / m) / (1 + z2 / m)
    control = INTERVAL_Z * share * math.sqrt((1 - width) / width / n_control) if n_control else 0
    most = share + math.hypot(middle + reach - share, control)
    least = share - math.hypot(share - middle + reach, control)
    others = [float(np.mean(pvalues >= other)) / (1 - other) for other in OTHER_CUTOFFS]
    return max(0.0, 1 - most / width), float(np.clip(1 - min(least / width, *others), 0, 1))
