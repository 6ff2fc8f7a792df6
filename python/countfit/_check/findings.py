"""The results of the analyses that lead from misfit to a decision."""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from countfit._base import ids
from countfit._base.result import Result, Views
from countfit._base.saved import MOCK_RESULTS, TOOL_RESULTS
from countfit._calibration.table_test import TableTest
from countfit._differential.result import DifferentialTest
from countfit._fit_tests.dispersion.results import DispersionComparison
from countfit._fit_tests.zeros import ZeroInflationTest

Verdict = Literal["no_misfit_found", "misfit_harmless", "misfit_harmful", "inconclusive"]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MockComparison(Result):
    """How often tests find a difference between groups that were made up at random."""

    rates: pd.DataFrame
    """One row for each ``test`` (a label, such as ``edgeR-style``) and ``group`` of features that
    is not empty: ``all``, ``well_fit``, ``poorly_fit``, ``set_aside``, and ``control`` for the
    simulated NB counterpart of ``all``. Then ``n_features``; ``below_0.1`` and ``below_0.01``,
    the shares of p-values below those levels; ``any_discovery``, the share of shuffles in which
    Benjamini-Hochberg at 5% finds anything; and a standard error ``<column>_se`` for each."""
    by_shuffle: pd.DataFrame
    """``test``, ``group``, ``shuffle``, ``below_0.1``, ``below_0.01`` and ``discoveries``."""
    excess: pd.DataFrame
    """By test, the shares of p < 0.01: ``real``, ``control``, their difference ``excess``, its
    ``standard_error`` and one-sided ``pvalue``, and ``ratio``: real over the larger of control
    and the nominal 0.01. The same with the suffix ``_0.1`` for the shares of p < 0.1, and with
    ``_discovery`` for the shares of shuffles with a false discovery (nominal 0.05)."""
    shuffles: pd.DataFrame
    """The made-up group (0, 1 and so on) of each sample (rows) in each shuffle (columns)."""
    groups: pd.Series
    """The features that were used, and the group of each."""
    pvalues: dict[str, pd.DataFrame] = field(default_factory=dict)
    """With ``keep_pvalues``: for each test, the real table's p-values (features × shuffles)."""

    def _views(self) -> Views:
        return Views(
            self.groups.to_frame(),
            tables={MOCK_RESULTS: self.rates.set_index("test")},
            bulky=("by_shuffle", "shuffles", "groups", "pvalues"),
            plots=("mock",),
        )

    def summary(self) -> str:
        shares = self.rates.pivot(index="test", columns="group", values="below_0.01")
        shares = shares.loc[self.rates["test"].unique(), self.rates["group"].unique()]
        shares = shares.rename_axis(index=None, columns=None)
        every = " (all that the design allows)" * bool(self.settings.get("n_splits"))
        return (
            f"Mock comparisons: {self.shuffles.shape[1]} shuffles{every} of "
            f"{len(self.groups):,} features."
            " Share of p < 0.01, which should be 1%:\n"
            + textwrap.indent(shares.to_string(float_format="{:.2%}".format), "  ")
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class WorstFeatures(Result):
    """The features that fit worst, worst first, with all that it takes to draw their fit."""

    counts: pd.DataFrame
    """Features × samples."""
    mu: pd.DataFrame
    """The fitted means, features × samples."""
    phi: pd.Series
    """The fitted dispersion of each feature."""
    groups: list[str] | None
    """The group of each sample, where the design has a few."""

    def _views(self) -> Views:
        return Views(self.phi.to_frame(), bulky=("groups",))

    def summary(self) -> str:
        return f"Counts and fitted means of the {len(self.counts)} features that fit worst"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CheckReport(Result):
    """A verdict on a table, and the evidence for it. A part that could not be run is None."""

    verdict: Verdict
    headline: str
    """The verdict in one sentence."""
    reasons: list[str]
    """The evidence for it, a sentence or two each."""
    next_steps: list[str]
    """What to do, most important first. Code stands between backticks."""
    rule: pd.DataFrame
    """The verdict's rule, one row for each condition: ``question``, ``measured`` and ``needed``
    (all text), and ``met``."""
    numbers: dict[str, Any]
    """The same for programs: ``borderline``, ``misfit``, ``harm``, ``enough_power``,
    ``rank_test_usable`` (booleans), ``harmed_tests`` (labels), ``residual_df``, ``n_features``,
    ``n_tested``, ``n_set_aside``, ``set_aside_read_share``, ``n_flagged_samples``,
    ``fraction_misfit_without_flagged`` (None unless samples are flagged) and ``distribution``, the
    simplest that is not rejected: ``Poisson``, ``NB``, ``zero-inflated`` or ``none of these``."""
    smooth: TableTest
    zero_inflation: ZeroInflationTest | None
    dispersion: DispersionComparison | None
    mock: MockComparison | None
    """The false positives among the features without a planted effect."""
    samples: pd.DataFrame
    """As from `sample_fit`, by sample: ``library_size``, ``size_factor``, ``extreme_share``
    (the sum of ``low_share`` and ``high_share``), ``expected_share`` (in control tables),
    ``pvalue``, ``flagged``, ``group``, ``looks_like``, ``replicate_of``, ``PC1`` and ``PC2``."""
    power: pd.DataFrame | None
    """By departure: ``description``; ``power``, the share of features with it that get
    p < 0.05; and ``table_power``, the chance that the table's test finds it when one feature in
    five has it."""
    profile: pd.DataFrame
    """Misfit among the tested features in bins. ``against`` is ``abundance`` (mean count) or
    ``zeros`` (share of zeros); then the bin's ``low``, ``middle`` and ``high``, ``n_features``,
    and ``share_rejected``, the share with p < 0.05, which is 0.05 where the NB fits."""
    directions: pd.DataFrame
    """How the poorly fit features (q < 0.1) miss. By direction (``high_tail``, ``low_tail``,
    ``excess_zeros``, ``too_few_zeros``, ``underdispersed``, ``other``): ``description``,
    ``n_features`` and ``share``."""
    set_aside: pd.DataFrame
    """By status, ``ok`` included: ``n_features``, ``feature_share`` and ``read_share``."""
    worst: WorstFeatures
    features: pd.DataFrame
    """The smooth test's features, with ``zero_share``, ``direction`` (of the poorly fit ones),
    ``zero_inflation_pvalue`` and ``zero_inflation_qvalue``."""
    comparison: str | None = None
    """What was compared, and in which direction."""
    answers: dict[str, str] = field(default_factory=dict)
    """The four questions, on the samples, the fit, the tools and the hits, with their answers."""
    tools: pd.DataFrame | None = None
    """By test. ``false_discovery_rate`` is the false share of its hits at a nominal 5%, and
    ``power`` the share of planted effects that it found; each has an interval from ``_low`` to
    ``_high``, and stands again with the prefix ``control_`` for simulated NB data. ``usable``, with
    the ``reason`` if not; ``borderline``, if the interval holds the bar of 10%; ``n_comparisons``;
    and in the real comparison ``n_hits``, of which the recommended test has ``n_confirmed``."""
    recommended: str | None = None
    """The name of the test to use, or None if none held."""
    hits: DifferentialTest | None = None
    """That test's result for the real comparison."""
    causes: pd.DataFrame | None = None
    """The unused columns of the metadata that go with the residuals, the strongest first: the
    ``share`` of their variance that each explains, its ``pvalue``, and the ``design`` with it."""
    what_if: pd.DataFrame | None = None
    """For each change to the flagged samples: ``n_hits``, and ``n_kept`` of today's. They are the
    recommended test's, or else the robust test's."""
    poisson: TableTest | None = None
    """The test of whether the features need a dispersion at all."""

    def _row(self) -> dict[str, object]:
        zeros = self.zero_inflation
        return {
            "n_tested": self.smooth.n_tested,
            "distribution": self.numbers["distribution"],
            "verdict": self.verdict,
            "recommended": self.recommended,
            "n_hits": None if self.hits is None else len(self.hits.hits),
            "pvalue": self.smooth.pvalue,
            "fraction_misfit": self.smooth.fraction_misfit,
            "pvalue_poisson": math.nan if self.poisson is None else self.poisson.pvalue,
            "fraction_zero_inflated": math.nan if zeros is None else zeros.fraction_of_testable,
        }

    def _views(self) -> Views:
        tables = {} if self.hits is None else self.hits._views().tables
        return Views(
            self.features,
            self.samples,
            tables=tables if self.tools is None else {**tables, TOOL_RESULTS: self.tools},
            headline={"verdict": self.verdict, **self.smooth._views().headline},
            bulky=("features", "samples", "worst"),
            page="check",
            report=True,
            multiqc=True,
        )

    def summary(self) -> str:
        def filled(text: str, first: str = "   ") -> str:
            return textwrap.fill(
                text, 100, initial_indent=first, subsequent_indent=" " * len(first)
            )

        lines = [filled(self.comparison, ""), ""] if self.comparison else []
        lines.append(f"Verdict: {self.verdict}")
        if not self.answers:  # saved in format 1
            lines += [
                filled(self.headline, ""),
                *(filled(reason, "  - ") for reason in self.reasons),
            ]
        below = {
            3: None if self.tools is None else self._tools_text(),
            4: self.hits.leading() if self.hits and len(self.hits.hits) else None,
        }
        for number, (question, answer) in enumerate(self.answers.items(), 1):
            lines += ["", f"{number}. {question}", filled(answer)]
            lines += [textwrap.indent(text, "   ") for text in [below.get(number)] if text]
        return "\n".join(
            [*lines, "", "What to do:", *(filled(step, "  - ") for step in self.next_steps)]
        )

    def _tools_text(self) -> str:
        assert self.tools is not None
        shares = self.tools[["false_discovery_rate", "power"]].map(
            "{:.0%}".format, na_action="ignore"
        )
        shown = shares.set_axis(["false", "found"], axis=1).assign(
            hits=self.tools["n_hits"].map("{:,.0f}".format, na_action="ignore")
        )
        rows = shown.dropna(axis=1, how="all").fillna("").to_string(index_names=False).splitlines()
        notes = ["", *(ids.shorten(reason or "usable", 64) for reason in self.tools["reason"])]
        return "\n".join(f"{row}  {note}".rstrip() for row, note in zip(rows, notes, strict=True))
