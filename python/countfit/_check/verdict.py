"""The rule that turns the evidence into one of four verdicts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base.result import p_equals
from countfit._calibration.table_test import TableTest

from .findings import TEST_LABELS, MockComparison, Verdict

# Misfit: the table's test at this level, with at least this share of features poorly fit ...
MISFIT_LEVEL, MISFIT_FRACTION = 0.01, 0.02
# ... or a few features that miss beyond doubt.
MISFIT_Q = 0.01
# Harm: a large excess of false positives, at this level for each of three tests and measures.
HARM_LEVEL = 0.001
# Five against five. Below it there are few distinct shuffles, and the control is a poor likeness.
LEAST_DF = 8
# Outliers are what misleads NB tests, so a clean bill needs power against them.
LEAST_POWER, LEAST_TABLE_POWER = 0.15, 0.8
NB_TESTS = [TEST_LABELS[name] for name in ("wald", "edger", "deseq2")]


class Measure(NamedTuple):
    """A way to count false positives, and how large an excess has to be to matter."""

    suffix: str
    """That of its columns in `MockComparison.excess`."""
    words: str
    ratio: float
    least: float


MEASURES = [
    Measure("", "of p-values below 0.01", ratio=1.5, least=0.015),
    Measure("_0.1", "of p-values below 0.1", ratio=1.5, least=0.15),
    # One feature is enough for this one, so its bar is higher.
    Measure("_discovery", "of comparisons with a false discovery", ratio=3, least=0.5),
]


@dataclass(frozen=True)
class Evidence:
    """What the verdict rests on."""

    smooth: TableTest
    mock: MockComparison | None
    power: pd.DataFrame | None
    residual_df: int

    @cached_property
    def n_certain(self) -> int:
        return int(np.sum(self.smooth.features["qvalue"] < MISFIT_Q))

    @property
    def widespread(self) -> bool:
        smooth = self.smooth
        return bool(smooth.pvalue < MISFIT_LEVEL and smooth.fraction_misfit >= MISFIT_FRACTION)

    @property
    def misfit(self) -> bool:
        return self.widespread or self.n_certain > 0

    @property
    def enough_samples(self) -> bool:
        return self.residual_df >= LEAST_DF

    @property
    def enough_power(self) -> bool:
        if self.power is None or not self.enough_samples:
            return False
        power, table_power = self.power.loc["outliers", ["power", "table_power"]]
        return bool(power >= LEAST_POWER and table_power >= LEAST_TABLE_POWER)

    def figure(self, test: str, name: str, measure: Measure) -> float:
        return np.nan if self.mock is None else self.mock.excess.loc[test, name + measure.suffix]

    def inflated(self, test: str) -> list[Measure]:
        """The measures in which the excess of false positives is large enough to matter."""
        return [
            measure
            for measure in MEASURES
            if self.figure(test, "ratio", measure) >= measure.ratio
            and self.figure(test, "real", measure) >= measure.least
        ]

    def harmed(self, test: str) -> list[Measure]:
        """Those in which it is also beyond chance."""
        return [m for m in self.inflated(test) if self.figure(test, "pvalue", m) < HARM_LEVEL]

    def against_control(self, test: str, measure: Measure) -> str:
        real, control = (self.figure(test, name, measure) for name in ("real", "control"))
        digits = 0 if measure.suffix else 1
        return f"{real:.{digits}%} {measure.words}, against {control:.{digits}%} in the control"

    @property
    def harmed_tests(self) -> list[str]:
        counts = self.misfit or self.enough_samples
        return [test for test in NB_TESTS if counts and self.harmed(test)]

    @property
    def doubtful_tests(self) -> list[str]:
        return [test for test in NB_TESTS if self.inflated(test) and test not in self.harmed_tests]

    @property
    def verdict(self) -> Verdict:
        if self.harmed_tests:
            return "misfit_harmful"
        if not self.misfit:
            return "no_misfit_found" if self.enough_power else "inconclusive"
        cleared = self.mock is not None and self.enough_samples and not self.doubtful_tests
        return "misfit_harmless" if cleared else "inconclusive"

    def rule(self) -> pd.DataFrame:
        """Every condition of the rule, with the figure that it was applied to."""
        smooth = self.smooth
        rows = [
            (
                "Do many features fit poorly?",
                f"{smooth.fraction_misfit:.1%}, {p_equals(smooth.pvalue)}"
                if smooth.n_tested
                else "no feature tested",
                f"at least {MISFIT_FRACTION:.0%}, p < {MISFIT_LEVEL}",
                self.widespread,
            ),
            (
                "Does any feature miss beyond doubt?",
                f"{self.n_certain:,} at q < {MISFIT_Q}",
                "at least 1",
                self.n_certain > 0,
            ),
        ]
        for test in NB_TESTS:
            measure = (self.harmed(test) or self.inflated(test) or MEASURES)[0]
            measured = "not possible"
            if self.mock is not None:
                pvalue = self.figure(test, "pvalue", measure)
                measured = f"{self.against_control(test, measure)} ({p_equals(pvalue)})"
            needed = (
                f"at least {100 * measure.least:g}% and {measure.ratio:g} times the control, "
                f"p < {HARM_LEVEL}"
            )
            question = f"Does the {test} test make too many false positives?"
            rows.append((question, measured, needed, bool(self.harmed(test))))
        power = "not measured"
        if self.power is not None:
            own, table = self.power.loc["outliers", ["power", "table_power"]]
            power = f"{own:.0%} for a feature, {table:.0%} for the table"
        rows += [
            (
                "Are there enough samples?",
                f"{self.residual_df:,} residual degrees of freedom",
                f"at least {LEAST_DF}",
                self.enough_samples,
            ),
            (
                "Would outliers have been caught?",
                power,
                f"enough samples, {LEAST_POWER:.0%} and {LEAST_TABLE_POWER:.0%}",
                self.enough_power,
            ),
        ]
        return pd.DataFrame(rows, columns=["question", "measured", "needed", "met"])
