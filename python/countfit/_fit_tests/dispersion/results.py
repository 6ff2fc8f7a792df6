"""What the dispersion analyses return."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.result import Result, Views, format_pvalue
from countfit._base.saved import MODEL_RESULTS
from countfit._calibration.table_test import TableTest
from countfit._fit_tests.envelope import Envelope


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DispersionTest(TableTest):
    """The vertical-distance test of every sampled feature under one dispersion model.

    The test's own columns of ``features`` are ``statistic_pearson`` and ``pvalue_pearson`` (which
    is not calibrated). ``details`` has the model's ``parameters`` and the count of ``failed_fits``.
    """

    ordered: np.ndarray
    """Pearson residuals, tested features (``status == "ok"``) × samples, ordered within groups."""
    bands: np.ndarray
    """Their lower bounds, medians and upper bounds under the model: 3 × features × samples."""
    level: float
    """The coverage of the bounds: 0.95 unless there were very few resamples."""
    groups: list[str]
    """The group of each column of ``ordered``."""

    def _views(self) -> Views:
        views = super()._views()
        plots = views.plots + ("probability",) * bool(self.n_tested)
        return replace(views, bulky=("features", "groups"), plots=plots)

    def envelope(self, feature: str | None = None) -> Envelope:
        """The empirical probability plot of one feature.

        Parameters
        ----------
        feature
            Its id. By default, the one that fits worst.

        Returns
        -------
        Envelope
        """
        tested = self.features[self.features["status"] == "ok"]
        if feature is None and len(tested):
            feature = tested.sort_values(["pvalue_raw", "statistic"], ascending=[1, 0]).index[0]
        if feature not in self.features.index:
            raise InputError(f"there is no tested feature {feature!r}; see the index of .features")
        if feature not in tested.index:
            status = self.features.loc[feature, "status"]
            way_out = "; n_features=None tests all" if status == "not_sampled" else ""
            raise InputError(f"feature {feature!r} was not tested ({status}){way_out}")
        row = tested.index.get_loc(feature)
        lower, median, upper = self.bands[:, row]
        points = {"residual": self.ordered[row], "median": median, "lower": lower, "upper": upper}
        return Envelope(
            settings={**self.settings, "feature": str(feature)},
            points=pd.DataFrame(points, dtype=float).assign(group=self.groups),
            level=self.level,
            pvalue=float(tested["pvalue_raw"].iloc[row]),
            pvalue_pearson=float(tested["pvalue_pearson"].iloc[row]),
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MeanDispersion(Result):
    """The mean-dispersion plot. Means are in reads at the average depth."""

    points: pd.DataFrame
    """By feature: ``mean``, its own ``dispersion`` (0 at the Poisson limit), and a column of
    estimates for each of ``tagwise-common``, ``tagwise-trend`` and ``deseq2``."""
    curves: pd.DataFrame
    """The fitted trends: indexed by a grid of means, with a column of dispersions per model."""
    explained: dict[str, float]
    """The share of the variance of log dispersion that a ``linear``, ``quadratic`` and ``cubic``
    trend in log mean explains, among the features with a positive estimate."""
    scatter_sd: float
    """The standard deviation of the true log dispersions about the trend."""
    scatter_sd_interval: tuple[float, float]
    """Its 95% interval. A lower end of 0 means no evidence of scatter."""

    def _views(self) -> Views:
        return Views(self.points, bulky=("points", "curves"), plots=("mean_dispersion",))

    def summary(self) -> str:
        shares = ", ".join(f"{name} {share:.1%}" for name, share in self.explained.items())
        low, high = self.scatter_sd_interval
        return (
            f"Mean and dispersion of {len(self.points):,} features\n"
            f"  variance of log dispersion explained by a trend: {shares}\n"
            f"  sd of log dispersion about the trend: {self.scatter_sd:.2f} "
            f"(95% interval {low:.2f} to {high:.2f})"
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class DispersionComparison(Result):
    """Several dispersion models tested on the same features."""

    table: pd.DataFrame
    """Indexed by ``model``: ``pvalue``, ``fisher_z``, ``fraction_misfit``, ``fraction_low``,
    ``fraction_high``, ``n_tested`` and ``adequate`` (not rejected at 5%)."""
    tests: dict[str, DispersionTest]
    """The full test of each model, in the order of ``table``."""
    mean_dispersion: MeanDispersion
    simplest_trend: str | None
    """The first of ``common``, ``nbp``, ``nbq`` and ``trended`` that is adequate."""
    answers: dict[str, str]
    """Each question of Mi et al. (2015), in words, with its answer."""

    def _views(self) -> Views:
        first = next(iter(self.tests.values())).features
        columns = {
            f"{column}_{model}": test.features[column]
            for model, test in self.tests.items()
            for column in ("dispersion", "pvalue", "qvalue")
        }
        # The annotations follow the test's own columns.
        rest = first.iloc[:, first.columns.get_loc("pvalue_pearson") + 1 :]
        return Views(
            pd.concat([first[["status", "mean"]].assign(**columns), rest], axis=1),
            tables={MODEL_RESULTS: self.table},
            plots=("qq_models", "mean_dispersion"),
        )

    def summary(self) -> str:
        rows = pd.DataFrame(
            {
                "p-value": self.table["pvalue"].map(format_pvalue),
                "poorly fit": self.table["fraction_misfit"].map("{:.1%}".format, "ignore"),
                "95% interval": [
                    f"{row.fraction_low:.1%} to {row.fraction_high:.1%}"
                    if row.fraction_low >= 0
                    else ""
                    for row in self.table.itertuples()
                ],
                "adequate": self.table["adequate"].map({True: "yes", False: "no"}),
            }
        )
        heading = f"Dispersion models on {self.table['n_tested'].max():,} features"
        body = textwrap.indent(rows.to_string(index_names=False, na_rep="unknown"), "  ")
        return "\n".join([heading, body, self.answers_text()])

    def answers_text(self) -> str:
        """The questions and their answers as plain text."""
        return "\n".join(
            f"{question}\n{textwrap.fill(answer, 96, initial_indent='  ', subsequent_indent='  ')}"
            for question, answer in self.answers.items()
        )

    def to_frame(self) -> ComparisonFrame:
        """``table``, with the rest of this result as attributes."""
        frame = ComparisonFrame(self.table.copy())
        frame.result = self
        frame.attrs = {
            "answers": self.answers,
            "simplest_trend": self.simplest_trend,
            "scatter_sd": self.mean_dispersion.scatter_sd,
            "scatter_sd_interval": self.mean_dispersion.scatter_sd_interval,
        }
        return frame


class ComparisonFrame(pd.DataFrame):
    """A DataFrame with one row per model, which also has the attributes of its ``result``.

    Anything derived from it is a plain DataFrame.
    """

    _metadata: ClassVar[list[str]] = ["result"]
    result: DispersionComparison

    def __getattr__(self, name: str) -> Any:
        result = self.__dict__.get("result")
        if not name.startswith("_") and name not in self.columns:
            if name in self.attrs:
                return self.attrs[name]
            if hasattr(result, name):
                return getattr(result, name)
        return super().__getattr__(name)

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.result.answers_text()}"

    def _repr_html_(self) -> str:
        from html import escape

        answers = self.result.answers.items()
        words = "".join(f"<p><b>{escape(q)}</b> {escape(a)}</p>" for q, a in answers)
        return self.to_html() + words
