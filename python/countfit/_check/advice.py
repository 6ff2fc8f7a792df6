"""The verdict in plain words: what was found, and what to do next."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import p_equals
from countfit._design.study import Study
from countfit._differential.rank import depth_notice, plan_test

from .findings import TEST_LABELS
from .verdict import MEASURES, NB_TESTS, Evidence, Measure

# A rank test is of use if Benjamini-Hochberg at 5% would find perfectly separated features that
# are this share of the table. That takes eight against eight.
SHARE_TO_FIND = 0.01
_SAMPLES_WITHOUT_GROUPS = 16
# A test with twice the nominal false positives, or false discoveries in a quarter of the mock
# comparisons, deserves a warning even if it does the same on perfect data.
_LIBERAL = dict(zip(MEASURES, [0.02, 0.2, 0.25], strict=True))
_CONSERVATIVE = 0.04
_MUCH = 0.1
_TOOLS = dict(zip(NB_TESTS, ["plain NB regression", "edgeR", "DESeq2"], strict=True))
_RANK = TEST_LABELS["rank"]


@dataclass(frozen=True)
class Advice:
    study: Study
    evidence: Evidence
    set_aside: pd.DataFrame
    directions: pd.DataFrame
    samples: pd.DataFrame

    def headline(self) -> str:
        evidence = self.evidence
        if evidence.verdict == "misfit_harmful":
            return (
                "The negative binomial does not fit, and it matters: expect too many false "
                f"positives from {_tools(evidence.harmed_tests)}."
            )
        if evidence.verdict == "misfit_harmless":
            few = "a few features" if not evidence.widespread else "part of this table"
            return (
                f"The negative binomial does not fit {few}, but that did not raise the false "
                "positives of edgeR- or DESeq2-style tests enough to matter."
            )
        if evidence.verdict == "no_misfit_found":
            return "The test had the power to find misfit of the negative binomial, and found none."
        if not len(self.study.testable):
            return "No feature has enough reads to be tested."
        if not evidence.enough_samples:
            question = "that matters" if evidence.misfit else "the negative binomial fits"
            found = "Some features fit poorly, but there" if evidence.misfit else "There"
            return f"{found} are too few replicates to tell whether {question}."
        if evidence.misfit:
            return (
                "The negative binomial does not fit, and the mock comparisons could not settle "
                "whether that matters."
            )
        return "No misfit was found, but this table gives the test too little power to rule it out."

    def reasons(self) -> list[str]:
        parts = [self._misfit(), self._mocks(), self._power(), self._set_aside(), self._samples()]
        return [part for part in parts if part]

    def next_steps(self) -> list[str]:
        evidence = self.evidence
        if not len(self.study.testable):
            return [
                "Check that the table holds raw counts, or lower `min_total` "
                f"(now {self.study.min_total:,})."
            ]
        steps = {
            "misfit_harmful": self._if_harmful,
            "misfit_harmless": self._if_harmless,
            "no_misfit_found": self._if_fitting,
            "inconclusive": self._if_inconclusive,
        }[evidence.verdict]()
        if self.samples["flagged"].any():
            steps.append(
                "Look into the flagged samples: a swap, contamination or a failed library. "
                "Drop one only for a reason that you can state, and then run the check again."
            )
        if evidence.misfit and len(self.study.design.columns) == 1:
            steps.append(
                "The design has no groups or covariates, so real differences between samples "
                "(conditions, batches, cell types) count as misfit. Add those that you know."
            )
        return steps + self._liberal() + self._conservative()

    @property
    def rank_test_usable(self) -> bool:
        return self._rank[0] and not self.evidence.harmed(_RANK)

    @cached_property
    def _rank(self) -> tuple[bool, str]:
        """Whether a rank test can reach significance, and how to run it or why not."""
        study = self.study
        if len(study.design.columns) == 1:
            if self.evidence.residual_df + 1 < _SAMPLES_WITHOUT_GROUPS:
                return False, "it needs about eight samples in each group"
            return True, '`cf.rank_test(data, "~ group")` or `countfit rank`'
        try:
            plan = plan_test(study.replace(n_resamples=None))
        except InputError:
            return False, "the design leaves no blocks to rank in"
        smallest = plan.smallest_pvalue()
        if smallest > 0.05 * max(SHARE_TO_FIND, 1 / max(len(study.testable), 1)):
            return False, (
                f"with these samples its smallest p-value is {smallest:.2g}, "
                "too large to survive a correction for multiple testing"
            )
        design = _quoted(study.design.formula) if study.design.formula else "design"
        call = f"`cf.rank_test(data, {design}, term={_quoted(plan.term)})` or `countfit rank`"
        return True, ". ".join([call, *depth_notice(study, plan)]).rstrip(".")

    def _misfit(self) -> str:
        smooth = self.evidence.smooth
        if not smooth.n_tested:
            return "The smooth test had no feature to test."
        text = (
            f"Poorly fit, of {smooth.n_tested:,} tested features: {smooth.fraction_in_words(0)}; "
            f"{p_equals(smooth.pvalue)}."
        )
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

    def _mocks(self) -> str:
        mock = self.evidence.mock
        if mock is None:
            return "Mock comparisons were not possible." if len(self.study.testable) else ""
        shares = [
            f"{test} {row['real']:.1%} ({row['control']:.1%})"
            for test, row in mock.excess.iterrows()
        ]
        used, testable = len(mock.groups), len(self.study.testable)
        subset = f", on a random {used:,} features" if used < testable else ""
        return (
            f"In {mock.shuffles.shape[1]} comparisons of random groups{subset}, 1% of p-values "
            "should be below 0.01. The shares were, with those of simulated NB data in brackets: "
            f"{', '.join(shares)}."
        ) + "".join(
            f" The {test} test had {self.evidence.against_control(test, measure)}."
            for test in self.evidence.harmed_tests
            if (measure := self.evidence.harmed(test)[0]) is not MEASURES[0]
        )

    def _power(self) -> str:
        power = self.evidence.power
        if power is None or (self.evidence.misfit and self.evidence.enough_power):
            return ""
        outliers, zeros, modes = power.loc[["outliers", "zeros", "two_modes"], "power"]
        return (
            f"At this design and depth the test catches {outliers:.0%} of features with outliers, "
            f"{zeros:.0%} of those with extra zeros and {modes:.0%} of those with two modes "
            "(5% is chance)."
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
            f"({_percent(row.read_share)} of the reads)"
            for row in aside.itertuples()
        ]
        if not parts:
            return ""
        total = self.set_aside["n_features"].sum()
        text = f"Set aside, of {total:,} features: {_and(parts)}."
        mock = self.evidence.mock
        if mock is not None and (mock.groups == "set_aside").mean() >= _MUCH:
            rates = mock.rates.set_index(["group", "test"]).loc["set_aside", "below_0.01"]
            text += (
                " The mock comparisons, and so the verdict, include the dispersed ones: NB tests "
                f"gave {rates[NB_TESTS].min():.1%} to {rates[NB_TESTS].max():.1%} of them p < 0.01."
            )
        return text

    def _samples(self) -> str:
        flagged = self.samples[self.samples["flagged"]]
        if flagged.empty:
            return ""
        names = ids.listing(flagged.sort_values("extreme_share", ascending=False).index, 12)
        one = len(flagged) == 1
        count = "One sample has" if one else f"{len(flagged):,} samples have"
        text = f"{count} far more extreme counts than the rest: {names}."
        before = self.samples.attrs.get("fraction_misfit")
        after = self.samples.attrs.get("fraction_misfit_without_flagged")
        if pd.notna(before) and pd.notna(after):
            text += (
                f" Without {'it' if one else 'them'} the poorly fit share is {after:.0%}, against "
                f"{before:.0%} on the same features."
            )
        return text

    def _if_harmful(self) -> list[str]:
        evidence = self.evidence
        steps = [
            f"Do not rely on p-values from {_tools(evidence.harmed_tests, 'or')} for this table."
        ]
        if self.rank_test_usable:
            steps.insert(0, f"Use a rank test, which held its level here: {self._rank[1]}.")
        else:
            why = "it did not hold its level either" if self._rank[0] else self._rank[1]
            steps.append(
                f"A rank test is no way out: {why}. Plot the counts of every hit, distrust those "
                "that rest on one or two samples, and confirm the rest on new samples."
            )
        if self._sound:
            steps.append(f"You may use {_tools(self._sound, 'or')}: no excess showed there.")
        if TEST_LABELS["deseq2"] in evidence.harmed_tests:
            steps.append(
                "DESeq2 itself also filters or replaces outliers, which can remove part of the "
                "excess. To measure your own pipeline, pass it to `cf.mock_comparison` as a test."
            )
        return steps

    def _if_harmless(self) -> list[str]:
        also = self.rank_test_usable and len(self._sound) < 2
        return [
            f"Go on with {self._preferred}."
            + (f" A rank test held its level too: {self._rank[1]}." if also else ""),
            "Before you report a hit that is among the poorly fit features (q < 0.1 here), plot "
            "its counts: it may rest on a few samples.",
        ]

    def _if_fitting(self) -> list[str]:
        return [
            f"Go on with {self._preferred}. Passing does not prove the model, but nothing here "
            "speaks against it."
        ]

    def _if_inconclusive(self) -> list[str]:
        evidence = self.evidence
        if evidence.misfit and evidence.enough_samples and evidence.doubtful_tests:
            steps = [
                f"The excess for {_tools(evidence.doubtful_tests)} is large enough to matter but "
                "within chance. More shuffles (`n_shuffles`) may settle it."
            ]
        else:
            steps = [
                f"Go on with {self._preferred}, knowing that this table cannot vouch for the NB. "
                "Plot the counts of the hits that you report."
            ]
        if self.rank_test_usable:
            return [*steps, f"To be safe, confirm your hits with a rank test: {self._rank[1]}."]
        if not self._rank[0]:
            steps.append(f"Do not switch to a rank test: {self._rank[1]}.")
        return steps

    def _too_many(self, test: str) -> list[Measure]:
        """The measures in which a test makes too many false positives, whatever the cause."""
        if not self.evidence.enough_samples:
            return []
        return [m for m, bar in _LIBERAL.items() if self.evidence.figure(test, "real", m) > bar]

    @property
    def _sound(self) -> list[str]:
        return [t for t in NB_TESTS[1:] if not (self.evidence.inflated(t) or self._too_many(t))]

    @property
    def _preferred(self) -> str:
        return _tools(self._sound) if len(self._sound) == 1 else "edgeR or DESeq2"

    def _liberal(self) -> list[str]:
        found = {
            test: f"the {test} test had {self.evidence.against_control(test, measures[-1])}"
            for test in NB_TESTS[1:]
            if not self.evidence.inflated(test) and (measures := self._too_many(test))
        }
        if not found:
            return []
        return [
            f"Allow for false positives from {_tools(list(found))} that are not owed to misfit "
            f"alone: {'; '.join(found.values())}."
        ]

    def _conservative(self) -> list[str]:
        """A tool that is safe only because it finds little should not be recommended silently."""
        if not self.evidence.misfit:
            return []
        return [
            f"Expect {_TOOLS[test]} to miss real differences: the {test} test gave only "
            f"{share:.1%} of p-values below 0.1, where 10% should be."
            for test in self._sound
            if (share := self.evidence.figure(test, "real", MEASURES[1])) < _CONSERVATIVE
        ]


def _tools(tests: list[str], word: str = "and") -> str:
    return _and([_TOOLS[test] for test in [*NB_TESTS[1:], NB_TESTS[0]] if test in tests], word)


def _and(items: list[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def _quoted(text: str) -> str:
    """As Python source, without the backticks that mark code in the advice."""
    return json.dumps(text, ensure_ascii=False).replace("`", r"\x60")
