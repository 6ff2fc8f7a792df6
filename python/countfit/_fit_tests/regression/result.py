"""What `regression_test` returns."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from countfit._base.result import Result, Views, format_pvalue
from countfit._base.saved import CHECKS, COEFFICIENTS
from countfit._fit_tests.envelope import Envelope

from .model import METHODS, MODELS

_CHECKS_SHOWN = 12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionTest(Result):
    """A count regression with its goodness of fit. The variance of a count is μ + φμ²."""

    pvalue: float
    """Of the vertical-distance test alone."""
    pvalue_pearson: float
    """Of the one-sided Pearson test."""
    coef: pd.Series
    """On the scale of the natural logarithm."""
    se: pd.Series
    """Their standard errors, with the dispersion taken as known."""
    phi: float | np.ndarray
    """The dispersion: 0 for Poisson, a number for NB2, and an array by observation for NBP."""
    alpha: tuple[float, float] | None
    """For NBP: log φ = α₀ + α₁ log(μ / size factor). At the Poisson limit, α₀ is −∞."""
    loglik: float
    aic: float
    envelope: Envelope
    observations: pd.DataFrame
    """In input order: ``count``, ``size_factor``, ``mu``, ``phi``, the Pearson ``residual``, and
    the randomised ``quantile_residual``, which is standard normal if the model holds."""
    failed_fits: int
    """Resamples whose fit did not converge. They count with the residuals that they reached."""
    infinite: tuple[str, ...] = ()
    """The coefficients without a finite estimate, as when a group has only zeros. Each is ±∞ in
    `coef`, or NaN if either sign fits as well."""
    checks: pd.DataFrame | None = None
    """By check: its own ``pvalue``, ``pvalue_adjusted`` for the others, ``passed`` (that is above
    0.05), and the ``finding`` in words. Like those below, it is None in a result saved by 0.1."""
    verdict: str | None = None
    """``misfit``, ``no_misfit_found``, or ``inconclusive`` if the checks had no power."""
    cause: str | None = None
    """For misfit, the likely one: ``nonlinear_trend``, ``excess_zeros``, ``too_few_zeros``,
    ``overdispersion``, ``underdispersion``, ``unequal_spread`` or ``outliers``."""
    headline: str | None = None
    """The verdict in plain words, with the size of the departure and what to do."""
    power: pd.Series | None = None
    """If every check passed, the rough chance to catch ``zeros``, ``outliers`` or a ``curve``."""
    predictors: pd.DataFrame | None = None
    """What the residuals were checked against, in the order of `observations`."""

    def _coefficients(self) -> pd.DataFrame:
        infinite = self.coef.index.isin(self.infinite)
        return pd.DataFrame({"coef": self.coef, "se": self.se, "infinite": infinite})

    def _views(self) -> Views:
        names = ("pvalue", "pvalue_pearson", "loglik", "aic", "verdict", "cause")
        row = {"status": "ok", **{name: getattr(self, name) for name in names}}
        tables = {COEFFICIENTS: self._coefficients().rename_axis("term")}
        tables |= self.envelope._views().tables
        if self.checks is not None:
            tables[CHECKS] = self.checks
        return Views(
            pd.DataFrame(row, [self.settings["response"]]),
            tables=tables,
            headline={"verdict": self.verdict, "pvalue": self.pvalue},
            bulky=("envelope", "observations", "predictors"),
            report=True,
            plots=("residuals",) * (self.checks is not None) + ("probability", "rootogram"),
        )

    def summary(self) -> str:
        model, design = MODELS[self.settings["model"]], self.settings["design"]
        formula = design if isinstance(design, str) else f"on {len(design)} columns"
        head = f"{model.name} regression of {self.settings['response']} {formula}"
        lines = [f"{head}: {len(self.observations):,} observations"]
        if self.checks is None:
            lines.append(f"  {self.envelope.summary()}")
        else:
            lines += [f"Verdict: {self.verdict}", _paragraph(self.headline or "")]
            lines += ["Checks, with p-values adjusted for one another", *_check_lines(self.checks)]
        lines.append(f"Fit by {METHODS[self.settings['method']]}, with variance {model.variance}")
        lines += [f"  {line}" for line in self._fit_lines()]
        return "\n".join([*lines, *(_paragraph(f"note: {n}") for n in self.settings["notices"])])

    def _fit_lines(self) -> list[str]:
        table = self._coefficients().drop(columns=[] if self.infinite else "infinite")
        lines = table.to_string(float_format="{:.5g}".format, max_rows=20).splitlines()
        if self.alpha is not None:
            lines.append("log φ = {:.4g} {:+.4g} log(rate)".format(*self.alpha))
        elif self.settings["model"] == "nb2":
            theta = f" (θ = 1/φ = {1 / self.phi:.4g})" if self.phi else ""
            lines.append(f"dispersion: φ = {self.phi:.4g}{theta}")
        lines.append(f"log-likelihood: {self.loglik:.3f}, AIC: {self.aic:.2f}")
        if self.failed_fits:
            lines.append(f"resamples whose fit did not converge: {self.failed_fits:,}")
        return lines


def _paragraph(text: str) -> str:
    return textwrap.fill(
        text, 96, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False
    )


def _check_lines(checks: pd.DataFrame) -> list[str]:
    shown = checks[checks["pvalue"].rank(method="first") <= _CHECKS_SHOWN]
    width = max(map(len, shown.index))
    lines = [
        f"  {'ok' if row.passed else 'FAILED':6} {row.Index:{width}}  "
        f"{format_pvalue(row.pvalue_adjusted):6} {row.finding}"
        for row in shown.itertuples()
    ]
    more = len(checks) - len(shown)
    return lines + [f"  and {more:,} more, with larger p-values"] * bool(more)
