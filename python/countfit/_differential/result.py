"""What `differential_test` returns."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from countfit._base.result import Result, Views, format_pvalue
from countfit._base.saved import HITS

from .outcome import HIT_Q

_SHOWN = 5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DifferentialTest(Result):
    """A test of one term of the design, for every feature."""

    features: pd.DataFrame
    """Every input feature, in input order. ``status`` is ``ok``, or why there is no q-value.
    ``mean`` is at the average depth. ``log2_fold_change`` has the 95% interval ``lower`` to
    ``upper``; all three are NaN where a term is tested as a whole, and for the rank test. Then
    ``statistic``, ``pvalue`` and ``qvalue`` (Benjamini-Hochberg); ``mean_<group>`` and
    ``prevalence_<group>``, the share of samples with reads; ``rests_on``, the sample without which
    a hit would fall apart, if there is one; and the annotations."""
    test: str
    """Its name, such as ``robust``."""
    term: str
    contrast: tuple[str, str] | None
    """The numerator and the denominator of the fold change, where two levels are compared."""
    comparison: str
    """What was compared, and in which direction, in a sentence."""
    samples: pd.DataFrame
    """By tested sample, which may be a subject's sum: ``group`` (missing for a numeric term),
    ``value`` (of the last tested column), ``library_size`` and ``size_factor``."""
    units: pd.Series
    """For each sample of the input, the row of ``samples`` that it went into, if any."""
    counts: pd.DataFrame
    """Those of the strongest features, strongest first, with a column for each of ``samples``."""
    details: dict[str, Any]
    """The test's own figures. For ``robust``: ``prior_df``, and ``log2_shift``, the change that the
    typical feature showed, which was taken for one of depth."""

    @property
    def hits(self) -> pd.DataFrame:
        """The features at q < 0.05, strongest first."""
        return self.features[self.features["qvalue"] < HIT_Q].sort_values("pvalue", kind="stable")

    @property
    def n_tested(self) -> int:
        return int((self.features["status"] == "ok").sum())

    def finding(self) -> str:
        """The number of hits, and their directions, in a sentence."""
        hits, change = self.hits, self.hits["log2_fold_change"]
        text = f"{len(hits):,} of {self.n_tested:,} tested features differ at q < {HIT_Q}"
        if change.notna().any():
            where = f" in {self.contrast[0]}" if self.contrast else ""
            text += f": {np.sum(change > 0):,} higher and {np.sum(change < 0):,} lower{where}"
        return f"{text}."

    def _views(self) -> Views:
        return Views(
            self.features,
            tables={HITS: self.hits.rename_axis("feature")},
            headline={"n_hits": len(self.hits)},
            bulky=("features", "samples", "units", "counts"),
            plots=("volcano", "ma")
            if self.features["lower"].notna().any()
            else ("histogram", "counts"),
            page="differential",
            report=True,
        )

    def summary(self) -> str:
        sizes = self.samples["group"].value_counts(sort=False)
        groups = ", ".join(f"{name} {count:,}" for name, count in sizes[:8].items())
        hits, status = self.hits, self.features["status"]
        lines = [
            f"Test: {self.test}, on {len(self.samples):,} samples" + f" ({groups})" * bool(groups),
            self.finding(),
        ]
        if resting := hits["rests_on"].count():
            lines.append(f"Of those, {resting:,} rest on one sample: see the column rests_on.")
        if len(reasons := status[status != "ok"].value_counts()):
            lines.append("Not tested: " + ", ".join(f"{n:,} {r}" for r, n in reasons.items()))
        lines += [f"Note: {notice}" for notice in self.settings["notices"]]
        text = [textwrap.fill(self.comparison, 100)]
        text += [
            textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="    ")
            for line in lines
        ]
        return "\n".join([*text, *([textwrap.indent(self.leading(), "  ")] if len(hits) else [])])

    def leading(self) -> str:
        """The strongest hits as a small table of text."""
        shown = self.hits[["log2_fold_change", "lower", "upper", "qvalue"]][:_SHOWN]
        shown = shown.dropna(axis=1, how="all").rename(index=lambda name: name[:40])
        return shown.to_string(float_format="{:.2f}".format, formatters={"qvalue": format_pvalue})
