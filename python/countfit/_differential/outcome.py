"""What every differential test takes and gives."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np

from countfit._calibration.aggregate import benjamini_hochberg
from countfit._design.hypothesis import Hypothesis
from countfit._design.study import Study

HIT_Q = 0.05
COLUMNS = ("log2_fold_change", "lower", "upper", "statistic", "pvalue", "qvalue")


@dataclass(frozen=True, eq=False)
class Outcome:
    """A test's answer for every feature of a table."""

    status: np.ndarray
    """``ok``, or why the test has no q-value for the feature."""
    columns: dict[str, np.ndarray]
    """`COLUMNS`, with NaN where there is no answer, and any of the test's own."""
    details: dict[str, object] = field(default_factory=dict)
    """The test's table-level figures, such as its prior degrees of freedom."""
    size_factors: np.ndarray | None = None
    """Those to which the fold changes are relative, if the test has moved the study's."""

    @classmethod
    def of(
        cls, kept: np.ndarray, dropped: str, details: dict[str, object], **found: np.ndarray
    ) -> Outcome:
        """From the columns of the features that the mask `kept` selects. The rest were `dropped`.

        The q-values are Benjamini and Hochberg's unless they are given.
        """
        found.setdefault("qvalue", benjamini_hochberg(found["pvalue"]))
        columns = {name: np.full(len(kept), np.nan) for name in (*COLUMNS, *found)}
        for name, values in found.items():
            columns[name][kept] = values
        status = np.where(np.isnan(columns["pvalue"]), "failed", "ok").astype(object)
        status[~kept] = dropped
        return cls(status, columns, details)

    @classmethod
    def of_testable(cls, study: Study, details: dict[str, object], **found: np.ndarray) -> Outcome:
        """From the columns of the features that have the study's `min_total` reads."""
        kept = np.zeros(len(study.totals), dtype=bool)
        kept[study.testable] = True
        return cls.of(kept, "too_few_reads", details, **found)

    @property
    def hits(self) -> np.ndarray:
        return self.columns["qvalue"] < HIT_Q


def normal_interval(effect: np.ndarray, error: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of a fold change whose estimate is normal."""
    reach = NormalDist().inv_cdf(0.975) * error
    return {"log2_fold_change": effect, "lower": effect - reach, "upper": effect + reach}


Test = Callable[[Study, Hypothesis], Outcome]
"""Every sample of the study has reads, and is an independent unit given the hypothesis's matrix.

A test reads the study's counts, size factors and runner, and never its design.
"""
