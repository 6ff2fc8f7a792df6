"""What every analysis returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """The base of all results.

    A result is plain data, so that one routine saves and loads every kind: its fields hold only
    None, numbers, text, lists, tuples, dicts, arrays, DataFrames and other results.
    """

    settings: dict[str, Any]

    def summary(self) -> str:
        """The result in a few lines of plain text."""
        raise NotImplementedError

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the tables, ``summary.json`` and all that `countfit.load` needs to `folder`.

        The files appear together or not at all. They replace an earlier result there, and no
        other file.
        """
        from .saving import save

        return save(self, folder)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """The result as one web page that works offline, which is written to `path` if given."""
        from .report import page

        return page(self, path)

    def to_anndata(self, adata: Any, key: str = "countfit") -> None:
        """Adds the columns ``<key>_pvalue`` and so on to ``adata.var``, joined by id.

        The table's figures go to ``adata.uns[key]``, and those of a check's samples to ``.obs``.
        """
        from .saving.anndata import annotate

        annotate(adata, self, key)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from .report import notebook_view

        return notebook_view(self)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TableTest(Result):
    """A test of every feature of a table, and what it says about the table as a whole."""

    test: str
    """Which test: ``smooth``, ``dispersion`` or ``zero_inflation``."""
    features: pd.DataFrame
    """Every input feature, in input order. ``status`` is ``ok``, or the reason for NaN."""
    pvalue: float
    """Fisher's combined test that all tested features fit."""
    fisher_z: float
    """Fisher's statistic as a z-score: far below 0 means that the test is conservative."""
    fraction_misfit: float
    """The estimated share of tested features that fit poorly: a lower bound at low power."""
    fraction_misfit_interval: tuple[float, float]
    """Its 95% interval."""
    details: dict[str, Any] = field(default_factory=dict)
    """The test's own table-level figures."""

    @property
    def n_tested(self) -> int:
        return int((self.features["status"] == "ok").sum())

    def summary(self) -> str:
        status = self.features["status"]
        model = f" ({self.settings['dispersion']})" if "dispersion" in self.settings else ""
        lines = [
            f"{self.test.replace('_', '-').capitalize()} test{model}: "
            f"{self.n_tested:,} of {len(status):,} features tested"
        ]
        if self.n_tested:
            low, high = self.fraction_misfit_interval
            lines += [
                f"  poorly fit: {self.fraction_misfit:.1%} (95% interval {low:.1%} to {high:.1%})",
                f"  p-value of the table: {format_pvalue(self.pvalue)}",
                f"  features at q < 0.1: {np.sum(self.features['qvalue'] < 0.1):,}",
            ]
        reasons = status[status != "ok"].value_counts()
        if len(reasons):
            lines.append("  not tested: " + ", ".join(f"{n:,} {r}" for r, n in reasons.items()))
        return "\n".join(lines)


def format_pvalue(pvalue: float) -> str:
    """A p-value to two digits, without claiming more than an approximation can give."""
    return "< 1e-15" if pvalue < 1e-15 else f"{pvalue:.2g}"
