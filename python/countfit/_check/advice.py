"""The four answers in plain words, the evidence for them, and what to do next."""

from __future__ import annotations

from dataclasses import dataclass

import pandas as pd

from countfit._base.result import p_equals
from countfit._design.study import Study
from countfit._differential.result import DifferentialTest
from countfit._fit_tests.dispersion.results import DispersionComparison

from .sample_advice import SampleAdvice
from .splits import Splits
from .trials import BAR, Trials
from .verdict import LEAST_DF, Evidence, in_words
from .wording import counted, joined, percent, sentences

QUESTIONS = (
    "Are my samples what I think they are?",
    "Does the negative binomial fit?",
    "Which tool can I trust on this table?",
    "What are my hits?",
)
_LITTLE_POWER = 0.1
# Residual degrees of freedom: six against six.
_FEW_REPLICATES = 10
_MODELS_OF_TOOLS = {"tagwise-trend": "edgeR", "deseq2": "DESeq2"}


@dataclass(frozen=True)
class Advice:
    study: Study
    evidence: Evidence
    set_aside: pd.DataFrame
    directions: pd.DataFrame
    samples: SampleAdvice
    trials: Trials | None
    obstacle: str
    """Why there are no `trials`, or no comparison."""
    tools: pd.DataFrame | None
    recommended: str | None
    hits: DifferentialTest | None
    dispersion: DispersionComparison | None

    def answers(self) -> dict[str, str]:
        fit = sentences(self.headline(), self._misfit() if self.evidence.misfit else self._power())
        fit = sentences(fit, self._models())
        return dict(
            zip(QUESTIONS, (self.samples.answer(), fit, self._trust(), self._hits()), strict=True)
        )

    def headline(self) -> str:
        evidence = self.evidence
        part = "part of this table" if evidence.widespread else "a few features"
        if evidence.verdict == "misfit_harmful":
            tools = joined(trial.tool.words for trial in evidence.harmed)
            return (
                "The negative binomial does not fit, and it matters: expect too many false hits "
                f"from {tools}."
            )
        if evidence.verdict == "misfit_harmless":
            tools = joined((trial.tool.words for trial in evidence.nb_trials), "or")
            return (
                f"The negative binomial does not fit {part}, but that does not add enough false "
                f"hits to {tools} to matter."
            )
        if evidence.verdict == "no_misfit_found":
            return "The test had the power to find misfit of the negative binomial, and found none."
        if not len(self.study.testable):
            return "No feature has enough reads to be tested."
        if not evidence.misfit and evidence.residual_df < LEAST_DF:
            return "No misfit was found, but the design leaves too few replicates to rule it out."
        if not evidence.misfit:
            return (
                "No misfit was found, but with these replicates and reads the test has too "
                "little power to rule it out."
            )
        if not evidence.doubtful:
            return (
                f"The negative binomial does not fit {part}, and whether that matters could not "
                "be measured."
            )
        tools = joined(trial.tool.words for trial in evidence.doubtful)
        return (
            f"The negative binomial does not fit {part}, and it is borderline whether that gives "
            f"{tools} too many false hits."
        )

    def reasons(self) -> list[str]:
        parts = [self._misfit(), self._power(), self._mocks(), self._set_aside()]
        return [part for part in parts if part]

    def next_steps(self) -> list[str]:
        if not len(self.study.testable):
            return [
                "Check that the table holds raw counts, or lower `min_total` (now "
                f"{self.study.min_total:,})."
            ]
        steps = [*self.samples.steps(), *self._use(), self._avoid()]
        if self.evidence.misfit and len(self.study.design.columns) == 1:
            steps.append(
                "The design has no groups or covariates, so real differences between samples "
                "(conditions, batches, cell types) count as misfit. Add those that you know."
            )
        return [step for step in steps if step]

    def _words(self, name: str) -> str:
        return self.evidence.trials[name].tool.words

    def _trust(self) -> str:
        if self.tools is None:
            return f"That could not be measured. {self.obstacle}"
        false, usable = self.tools["false_discovery_rate"], self.tools["usable"]
        failing = [
            f"{self._words(name)} ({share:.0%})" for name, share in false[false > BAR].items()
        ]
        if self.recommended is None:
            return (
                "None."
                + f" Too many of the hits were false with {joined(failing or [''])}."
                * bool(failing)
            )
        row = self.tools.loc[self.recommended]
        others = [
            self._words(name) for name in self.tools.index[usable] if name != self.recommended
        ]
        return sentences(
            f"Use {self._words(self.recommended)}: in comparisons like yours, "
            f"{false[self.recommended]:.0%} of its "
            f"hits were false, and it found {row['power']:.0%} of the planted effects.",
            f"Also usable: {joined(others)}." if others else "",
            f"Too many hits were false with {joined(failing)}." if failing else "",
        )

    def _hits(self) -> str:
        if (hits := self.hits) is None:
            if self.obstacle:
                return f"None can be given. {self.obstacle}"
            return (
                "The design has nothing to compare."
                if self.recommended
                else "None can be given, as no test held."
            )
        resting = hits.hits["rests_on"].count()
        return sentences(
            f"By {self._words(hits.test)}, {hits.finding()}",
            f"Of those, {resting:,} rest{'s' * int(resting == 1)} on one sample." * bool(resting),
        )

    def _use(self) -> list[str]:
        if self.tools is None:
            return [f"{self.obstacle} Until then, take any test's hits as leads to confirm."]
        if self.recommended is None:
            return [
                "Take any test's hits as leads: plot the counts of each, distrust those that rest "
                "on one or two samples, and confirm the rest on new samples."
            ]
        row, words = self.tools.loc[self.recommended], self._words(self.recommended)
        if self.hits is None:
            return [
                f"When you compare groups of these samples, use {words}, through "
                "`cf.differential_test`."
            ]
        steps = [f"Report the hits of {words}: they are in `hits.tsv`, and in `report.hits`."]
        if self.hits.hits.empty:
            steps = [f"Report that {words} found no difference at a false discovery rate of 5%."]
        if row["borderline"]:
            steps[0] += (
                f" Its false share may be as high as {row['false_discovery_rate_high']:.0%}."
            )
        if row["power"] < _LITTLE_POWER:
            steps.append(
                f"Do not take a feature's absence from the hits for no change: even {words} "
                f"found only {row['power']:.0%} of the planted effects."
            )
        return steps

    def _avoid(self) -> str:
        if self.tools is None:
            return ""
        failing = self.tools[self.tools["false_discovery_rate"] > BAR]
        parts = []
        for name, row in failing.iterrows():
            notes = ["borderline"] * bool(row["borderline"])
            if pd.notna(row["n_confirmed"]) and row["n_hits"]:
                notes.append(
                    f"{row['n_confirmed']:,} of its {counted(row['n_hits'], 'hit')} confirmed"
                )
            parts.append(self._words(name) + f" ({'; '.join(notes)})" * bool(notes))
        return f"Do not rely on the hits of {joined(parts, 'or')}." if parts else ""

    def _misfit(self) -> str:
        smooth = self.evidence.smooth
        if not smooth.n_tested:
            return "The smooth test had no feature to test."
        text = (
            f"The table's test of {counted(smooth.n_tested, 'feature')} gives "
            f"{p_equals(smooth.pvalue)}"
        )
        if direction := smooth.details.get("direction"):
            text += f" ({direction})"
        if self.evidence.misfit or self.evidence.enough_power:
            text += f"; poorly fit: {smooth.fraction_in_words(0)}"
        text += "."
        if self.evidence.n_certain and not self.evidence.widespread:
            text += f" Beyond doubt (q < 0.01): {self.evidence.n_certain:,}."
        named = self.directions.drop("other")
        commonest = named.loc[named["share"].idxmax()]
        if self.evidence.misfit and commonest["share"] >= 0.25:
            text += (
                f" Of those that can be singled out, {commonest['share']:.0%} have "
                f"{commonest['description']}."
            )
        return text

    def _models(self) -> str:
        """Few replicates say little of the NB's shape, and much of how to share dispersions."""
        if self.dispersion is None or self.evidence.residual_df > _FEW_REPLICATES:
            return ""
        adequate = self.dispersion.table["adequate"]
        tools = [
            f"{tool}'s is {'adequate' if adequate[model] else 'rejected'}"
            for model, tool in _MODELS_OF_TOOLS.items()
            if model in adequate
        ]
        if not adequate.any():
            return "Every model of the dispersions is rejected."
        passed = f"Models of the dispersions that are adequate: {joined(adequate.index[adequate])}."
        return sentences(passed, f"So {joined(tools)}." if tools else "")

    def _mocks(self) -> str:
        if self.trials is None:
            return ""
        low, high = self.trials.effects
        shares = [
            f"{trial.tool.words} {in_words(trial.real.false_share)} against "
            f"{trial.control.false_share.value:.0%}"
            for trial in self.evidence.trials.values()
            if not trial.refusal
        ]
        return sentences(
            f"{self._tried()} were split at random{_like(self.trials.splits)}, and changes of "
            f"{2**low:.2g} to {2**high:.2g}-fold were planted in up to a tenth of the features.",
            "At a nominal 5%, the false share of the hits, and the same on simulated NB "
            f"data, was: {'; '.join(shares)}.",
        )

    def _tried(self) -> str:
        assert self.trials is not None
        count = len(self.trials.splits.study.size_factors)
        return "The samples" if count == self.samples.n_units else f"{count:,} of the samples"

    def _power(self) -> str:
        if (power := self.evidence.power) is None or self.evidence.widespread:
            return ""
        outliers, zeros, modes = power.loc[["outliers", "zeros", "two_modes"], "table_power"]
        return (
            "Had one feature in five departed from the NB, the chance of finding that was "
            f"{outliers:.0%} for outliers, {zeros:.0%} for extra zeros and {modes:.0%} for "
            "two modes."
        )

    def _set_aside(self) -> str:
        words = {
            "too_few_reads": "with too few reads",
            "too_dispersed": "too dispersed for the smooth test",
            "failed": "whose fit failed",
        }
        aside = self.set_aside.drop("ok", errors="ignore")
        parts = [
            f"{row.n_features:,} {words.get(row.Index, row.Index)} "
            f"({percent(row.read_share, 1)} of the reads)"
            for row in aside.itertuples()
        ]
        if not parts:
            return ""
        return f"Set aside, of {self.set_aside['n_features'].sum():,} features: {joined(parts)}."


def _like(splits: Splits) -> str:
    ways = f", in all {len(splits)} ways that the design allows" * splits.exhaustive
    return ways + f", with depth differing {splits.imbalance:.1f}-fold as it really does" * (
        splits.imbalance > 1
    )
