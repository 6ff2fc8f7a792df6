"""The rule that turns the evidence into one of four verdicts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from countfit._base.result import p_equals
from countfit._calibration.table_test import CERTAIN_Q, TABLE_LEVEL, WIDESPREAD, TableTest
from countfit._fit_tests.zeros import ZeroInflationTest

from .findings import Verdict
from .trials import BAR, EXCESS, Share, Trial

# Three against three.
LEAST_DF = 4
# Outliers are what misleads NB tests, so a clean bill needs power against them.
LEAST_TABLE_POWER = 0.8


@dataclass(frozen=True)
class Evidence:
    """What the verdict rests on."""

    smooth: TableTest
    trials: dict[str, Trial]
    """By test. Empty where mock comparisons are not possible."""
    power: pd.DataFrame | None
    residual_df: int

    @cached_property
    def n_certain(self) -> int:
        return int(np.sum(self.smooth.features["qvalue"] < CERTAIN_Q))

    @property
    def widespread(self) -> bool:
        smooth = self.smooth
        # A fraction that cannot be estimated is NaN, and no reason to doubt the table's test.
        rejected = smooth.pvalue < TABLE_LEVEL and not smooth.fraction_misfit < WIDESPREAD
        return bool(rejected or self.n_certain >= max(WIDESPREAD * smooth.n_tested, 1))

    @property
    def misfit(self) -> bool:
        return self.widespread or self.n_certain > 0

    @property
    def enough_power(self) -> bool:
        if self.power is None or self.residual_df < LEAST_DF:
            return False
        return bool(self.power.loc["outliers", "table_power"] >= LEAST_TABLE_POWER)

    @property
    def nb_trials(self) -> list[Trial]:
        return [t for t in self.trials.values() if t.tool.assumes_nb and not t.refusal]

    @property
    def harmed(self) -> list[Trial]:
        return [trial for trial in self.nb_trials if self.widespread and trial.harmed]

    @property
    def doubtful(self) -> list[Trial]:
        """The NB tools that are neither clearly harmed nor clearly not."""
        return [] if self.harmed else [trial for trial in self.nb_trials if not trial.unharmed]

    @property
    def verdict(self) -> Verdict:
        if self.harmed:
            return "misfit_harmful"
        if not self.misfit:
            return "no_misfit_found" if self.enough_power else "inconclusive"
        return "misfit_harmless" if self.nb_trials and not self.doubtful else "inconclusive"

    def distribution(self, poisson: TableTest | None, zeros: ZeroInflationTest) -> str | None:
        """The simplest that is not rejected. Zero inflation must be most of what the NB misses."""
        if poisson is None:
            return None
        inflated = zeros.pvalue < TABLE_LEVEL and not zeros.fraction_of_testable < WIDESPREAD
        if inflated and (zeros.share_explained is None or zeros.share_explained >= 0.5):
            return "zero-inflated"
        if self.widespread:
            return "none of these"
        return "NB" if poisson.pvalue < TABLE_LEVEL else "Poisson"

    def rule(self) -> pd.DataFrame:
        """Every condition of the rule, with the figure that it was applied to."""
        smooth = self.smooth
        found = f"{smooth.fraction_in_words()}, {p_equals(smooth.pvalue)}"
        rows = [
            (
                "Do many features fit poorly?",
                found if smooth.n_tested else "no feature tested",
                f"p < {TABLE_LEVEL} and not under {WIDESPREAD:.0%}, or as many beyond doubt",
                self.widespread,
            ),
            (
                "Does any feature miss beyond doubt?",
                f"{self.n_certain:,} at q < {CERTAIN_Q}",
                "at least 1",
                self.n_certain > 0,
            ),
        ]
        rows += [
            (
                f"Does the misfit give {trial.tool.words} too many false hits?",
                f"{in_words(trial.real.false_share)}; on the control "
                f"{in_words(trial.control.false_share)}",
                f"clearly above {BAR:.0%} and above the control, by {100 * EXCESS:.0f} points",
                trial in self.harmed,
            )
            for trial in self.nb_trials
        ]
        power = (
            "not measured"
            if self.power is None
            else f"{self.power.loc['outliers', 'table_power']:.0%}"
        )
        rows.append(
            (
                "Would outliers have been caught?",
                f"{power}, with {self.residual_df:,} residual degrees of freedom",
                f"{LEAST_TABLE_POWER:.0%}, with at least {LEAST_DF}",
                self.enough_power,
            )
        )
        return pd.DataFrame(rows, columns=["question", "measured", "needed", "met"])


def in_words(share: Share) -> str:
    return f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})"
