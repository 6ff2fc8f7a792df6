"""The result of a test of every feature of a table."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from countfit._base.result import Result, Views, format_pvalue

# Hawinkel et al.'s definition of a poorly fit feature.
POORLY_FIT_Q = 0.1
# A table is said to miss below this p-value.
TABLE_LEVEL = 0.01
# A feature misses beyond doubt below this q-value, and misfit is widespread from this share up.
CERTAIN_Q, WIDESPREAD = 0.01, 0.02


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TableTest(Result):
    """A test of every feature of a table, and what it says about the table as a whole."""

    test: str
    """Which test: ``smooth``, ``dispersion`` or ``zero_inflation``."""
    features: pd.DataFrame
    """Every input feature, in input order. ``status`` is ``ok``, or the reason for NaN."""
    pvalue: float
    """Of the hypothesis that all tested features fit: Fisher's combined test and, in the smooth
    test, the signed components pooled across features."""
    fisher_z: float
    """Fisher's statistic as a z-score: far below 0 means that the test is conservative."""
    fraction_misfit: float
    """The estimated share of tested features that fit poorly: a lower bound at low power.
    NaN where the samples are too few to estimate it, as when only the table as a whole shows
    the misfit."""
    fraction_misfit_interval: tuple[float, float]
    """Its 95% interval."""
    details: dict[str, Any] = field(default_factory=dict)
    """The test's own table-level figures. The smooth test's ``direction`` says in words how a
    rejected table misses, or is None."""

    @property
    def n_tested(self) -> int:
        return int((self.features["status"] == "ok").sum())

    @property
    def poorly_fit(self) -> pd.Series:
        """Whether each feature can be singled out as fitting poorly: at q < 0.1."""
        return self.features["qvalue"] < POORLY_FIT_Q

    def fraction_in_words(self, digits: int = 1) -> str:
        """The poorly fit share with its interval, or that there is none."""
        if math.isnan(self.fraction_misfit):
            if self.pvalue < TABLE_LEVEL:
                return "not estimable, as the misfit shows in the table but not in single features"
            return "not estimable from so few replicates"
        share, low, high = (
            f"{x:.{digits}%}" for x in (self.fraction_misfit, *self.fraction_misfit_interval)
        )
        return f"{share} (95% interval {low} to {high})"

    def _row(self) -> dict[str, object]:
        return {
            "n_tested": self.n_tested,
            "pvalue": self.pvalue,
            "fraction_misfit": self.fraction_misfit,
            "n_poorly_fit": int(self.poorly_fit.sum()),
        }

    def _views(self) -> Views:
        names = ("pvalue", "fraction_misfit", "fraction_misfit_interval")
        headline = {name: getattr(self, name) for name in names}
        return Views(
            self.features, headline=headline, bulky=("features",), plots=("histogram", "qq")
        )

    def summary(self) -> str:
        status = self.features["status"]
        model = f" ({self.settings['dispersion']})" if "dispersion" in self.settings else ""
        lines = [
            f"{self.test.replace('_', '-').capitalize()} test{model}: "
            f"{self.n_tested:,} of {len(status):,} features tested"
        ]
        if self.n_tested:
            lines += [
                f"  poorly fit: {self.fraction_in_words()}",
                f"  p-value of the table: {format_pvalue(self.pvalue)}",
                f"  features at q < {POORLY_FIT_Q}: {self.poorly_fit.sum():,}",
            ]
        if direction := self.details.get("direction"):
            lines.append(f"  how it misses: {direction}")
        reasons = status[status != "ok"].value_counts()
        if len(reasons):
            lines.append("  not tested: " + ", ".join(f"{n:,} {r}" for r, n in reasons.items()))
        return "\n".join(lines)
