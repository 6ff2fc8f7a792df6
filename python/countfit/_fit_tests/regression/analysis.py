"""Does one count regression fit? The vertical-distance and Pearson tests (Mi et al. 2015)."""

from __future__ import annotations

import logging
import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit import _core
from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.result import Result, Views
from countfit._base.runner import Work
from countfit._design.layout import Layout
from countfit._design.study import Options, Study, prepare
from countfit._fit_tests.envelope import Envelope, ordering_groups, residual_tests
from countfit._model.fitting import COEFFICIENTS
from countfit._model.genewise import Models, fit_features
from countfit._model.residuals import Block, Resampled, pearson

from .response import as_response, in_plain_terms

log = logging.getLogger("countfit")

MODELS = {"nb2": "NB2", "poisson": "Poisson", "nbp": "NBP"}
DISPERSION_PARAMETERS = {"poisson": 0, "nb2": 1, "nbp": 2}
METHODS = ("ml", "apl")
DEFAULT_RESAMPLES = 999
# Pilots give the medians and the envelope. With two for every five resamples, their noise moves a
# p-value about as much as the resamples' own.
PILOT_SHARE, FEWEST_PILOTS, MOST_PILOTS = 0.4, 199, 9_999
# An NBP fit whose variances exceed the means by less than this share is at the Poisson limit.
POISSON_LIMIT = 1e-6
# With 3 residual degrees of freedom the 5% tests of NBP by `ml` reject 8%; with 8 they hold.
FEWEST_DF_FOR_NBP = 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegressionTest(Result):
    """A count regression with its goodness of fit. The variance of a count is μ + φμ²."""

    pvalue: float
    """Of the vertical-distance test."""
    pvalue_pearson: float
    """Of the one-sided Pearson test."""
    coef: pd.Series
    """On the scale of the natural logarithm."""
    se: pd.Series
    """Their standard errors, with the dispersion taken as known."""
    phi: Any
    """The dispersion: 0 for Poisson, a number for NB2, and an array by observation for NBP."""
    alpha: tuple[float, float] | None
    """For NBP: log φ = α₀ + α₁ log(μ / size factor). At the Poisson limit, α₀ is −∞."""
    loglik: float
    aic: float
    envelope: Envelope
    observations: pd.DataFrame
    """In input order: ``count``, ``size_factor``, ``mu``, ``phi`` and the Pearson ``residual``."""
    failed_fits: int
    """Resamples whose fit did not converge. They count with the residuals that they reached."""
    infinite: tuple[str, ...] = ()
    """The coefficients without a finite estimate, as when a group has only zeros. Each is ±∞ in
    `coef`, or NaN if either sign fits as well."""

    def _coefficients(self) -> pd.DataFrame:
        infinite = self.coef.index.isin(self.infinite)
        return pd.DataFrame({"coef": self.coef, "se": self.se, "infinite": infinite})

    def _views(self) -> Views:
        names = ("pvalue", "pvalue_pearson", "loglik", "aic")
        row = {"status": "ok", **{name: getattr(self, name) for name in names}}
        coefficients = self._coefficients().rename_axis("term")
        return Views(
            pd.DataFrame(row, [self.settings["response"]]),
            tables={COEFFICIENTS: coefficients, **self.envelope._views().tables},
            headline={"pvalue": self.pvalue},
            bulky=("envelope", "observations"),
            plots=("probability", "rootogram"),
        )

    def summary(self) -> str:
        model, design = self.settings["model"], self.settings["design"]
        formula = design if isinstance(design, str) else f"on {len(design)} columns"
        table = self._coefficients().drop(columns=[] if self.infinite else "infinite")
        lines = table.to_string(float_format="{:.5g}".format, max_rows=20).splitlines()
        if self.alpha is not None:
            lines.append("log(dispersion) = {:.4g} {:+.4g} log(rate)".format(*self.alpha))
        elif model == "nb2":
            lines.append(f"dispersion: {self.phi:.4g}")
        lines.append(f"log-likelihood: {self.loglik:.3f}, AIC: {self.aic:.2f}")
        lines.append(self.envelope.summary())
        if self.failed_fits:
            lines.append(f"resamples whose fit did not converge: {self.failed_fits:,}")
        lines += [f"note: {notice}" for notice in self.settings["notices"]]
        head = f"{MODELS[model]} regression of {self.settings['response']} {formula}"
        return "\n  ".join([f"{head}: {len(self.observations):,} observations", *lines])


def regression_test(
    y: Any = None,
    design: Any = None,
    *,
    metadata: Any = None,
    model: str = "nb2",
    method: str | None = None,
    size_factors: Any = None,
    n_resamples: int | None = DEFAULT_RESAMPLES,
    rng: Any = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool | None = None,
) -> RegressionTest:
    """Fits a log-linear regression to one count response, and tests whether the model fits.

    `y` is the counts, the name of a column of `metadata`, or a whole formula such as
    ``"visits ~ age + offset(log(years))"``. `design` is a formula (default ``"~ 1"``) or a matrix
    with a row for each count, which gets no intercept added. `metadata` is a DataFrame, a dict of
    columns or a path. `size_factors` are the exposures that multiply the means: numbers, or the
    name of a column. Labelled rows are matched by label, and others in order.

    `model` is ``poisson``, ``nb2`` (one dispersion) or ``nbp`` (a dispersion that is a power of the
    rate). `method` is ``ml`` or ``apl``, Cox and Reid's less biased estimate of the dispersion.
    See `Options` for the rest.
    """
    model = _choice("model", model, MODELS)
    response = as_response(y, design, metadata, size_factors)
    options: Options = {"n_resamples": n_resamples, "rng": rng, "size_factors": response.sizes}
    options |= {"threads": threads, "executor": executor, "progress": progress}
    study = prepare(response.table, response.design, options)
    n_resamples, groups = study.n_resamples or DEFAULT_RESAMPLES, ordering_groups(study.design)

    # With one rate there is no power to estimate.
    fitted = "nb2" if model == "nbp" and study.design.n_patterns == 1 else model
    too_few_for_ml = fitted == "nbp" and np.subtract(*study.design.matrix.shape) < FEWEST_DF_FOR_NBP
    default = "apl" if too_few_for_ml else "ml"
    method = _choice("method", default if method is None else method, METHODS)
    request = Request(fitted, method == "apl", bool(groups.any()))
    fit = _Fit(**_core.regression_fit(study.table.counts, study.layout, request))
    if not (fit.converged and math.isfinite(fit.loglik)):
        raise InputError(
            f"The {MODELS[model]} fit did not converge. Try a simpler design or another model."
        )
    tests = residual_tests(
        fit.ordered[None],
        partial(_resample, study.layout, fit, request, study.seed_for("regression")),
        n_resamples=n_resamples,
        n_pilots=min(max(int(PILOT_SHARE * n_resamples), FEWEST_PILOTS), MOST_PILOTS),
        runner=study.runner,
        label="regression test",
    )

    estimates, notices = _estimates(study, fit, model, response.labels)
    if too_few_for_ml and method == "ml":
        notices.append(
            "With so few observations, NBP by maximum likelihood is rejected too often. "
            f"The default here, {ids.option('method', 'apl')}, is not."
        )
    for notice in notices:
        log.info("%s", notice)
    settings = {
        "response": response.name,
        "design": study.design.formula or list(study.design.columns),
        "model": model,
        "method": method,
        "n_resamples": n_resamples,
        "seed": study.seed,
        "notices": [*map(in_plain_terms, study.design.notices), *notices],
    }
    lower, median, upper = tests.bands[:, 0]
    points = {"residual": fit.ordered, "median": median, "lower": lower, "upper": upper}
    pvalue, pvalue_pearson = map(float, tests.pvalues[:, 0])
    return RegressionTest(
        settings=settings,
        pvalue=pvalue,
        pvalue_pearson=pvalue_pearson,
        loglik=fit.loglik,
        aic=2 * (len(study.design.columns) + DISPERSION_PARAMETERS[fitted] - fit.loglik),
        envelope=Envelope(
            settings=settings,
            points=pd.DataFrame({**points, "group": np.sort(groups)}),
            level=tests.level,
            pvalue=pvalue,
            pvalue_pearson=pvalue_pearson,
        ),
        failed_fits=int(tests.failed_fits),
        **estimates,
    )


class Request(NamedTuple):
    """How the core fits a response, and each resample of it."""

    model: str
    adjusted: bool
    by_pattern: bool
    """Whether residuals are ordered within each pattern."""


@dataclass(frozen=True)
class _Fit:
    rates: np.ndarray
    phi: np.ndarray
    """One for all patterns, or one for each."""
    alpha: tuple[float, float] | None
    loglik: float
    converged: bool
    ordered: np.ndarray
    """The ordered residuals."""


def _choice(name: str, value: Any, choices: Collection[str]) -> str:
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    raise InputError(f"Unknown {name} {value!r}. Use one of {ids.listing(choices)}.")


def _resample(
    layout: Layout,
    fit: _Fit,
    request: Request,
    seed: int,
    block: Block,
    work: Work,
) -> Resampled:
    models = Models(fit.rates, fit.phi, np.zeros(1))
    return Resampled(**_core.regression_resample(layout, models, request, seed, block, work))


def _estimates(
    study: Study, fit: _Fit, model: str, labels: pd.Index
) -> tuple[dict[str, Any], list[str]]:
    """The fields that describe the fit, and what a reader should know about them."""
    layout, counts, notices = study.layout, study.table.counts, []
    # The core's own coefficients are those at these dispersions held fixed. Under NBP the
    # dispersions move with the rates, which shifts them a little.
    held = fit_features(counts, layout, Work(), phi=fit.phi[None], errors=True)
    coef, live = held.coef[0], (fit.rates > 0) & (held.rates[0] > 0)
    if fit.alpha is not None:
        shift = np.log(fit.rates[live] / held.rates[0, live])
        scale = np.abs(layout.rows).max(axis=0)
        coef = coef + np.linalg.lstsq(layout.rows[live] / scale, shift, rcond=None)[0] / scale

    mu = layout.means(fit.rates)
    phi = np.broadcast_to(fit.phi, fit.rates.shape)[layout.patterns]
    alpha = fit.alpha
    if model == "nbp" and np.max(phi * mu) < POISSON_LIMIT:
        alpha, phi = (-math.inf, 0.0), 0 * phi
    elif model == "nbp" and alpha is None:
        alpha = (math.log(phi[0]), 0.0)
        notices.append("All observations have the same rate, so NBP is NB2.")
    elif alpha is not None and abs(alpha[1]) > _core.MAX_NBP_POWER - 1e-6:
        notices.append(
            f"The dispersion's power of the rate stopped at its bound, {alpha[1]:g}: these data "
            "hardly determine it."
        )
    if model != "poisson" and not phi.any():
        notices.append("The counts vary no more than Poisson counts do, so the dispersion is 0.")
    limits = _limits(layout.rows, fit.rates > 0)
    finite = limits == 0
    if not mu.all():
        notices.append(
            f"The design sets apart {np.sum(mu == 0):,} of the zeros, whose fitted mean is 0."
        )
    residual = pearson(counts[0], mu, phi)
    columns = {"count": counts[0], "size_factor": layout.sizes, "mu": mu, "phi": phi}
    names = pd.Index(study.design.columns)
    estimates = {
        "coef": pd.Series(np.where(finite, coef, limits), names, name="coef"),
        "se": pd.Series(np.where(finite, held.se[0], np.inf), names, name="se"),
        "infinite": tuple(names[~finite]),
        "phi": phi if model == "nbp" else float(phi[0]),
        "alpha": alpha,
        "observations": pd.DataFrame({**columns, "residual": residual}, labels),
    }
    return estimates, notices


def _limits(rows: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Where each coefficient goes as the other rows' rates go to 0: ±∞, NaN for either, or 0."""
    limits = np.zeros(rows.shape[1])
    if live.all():
        return limits
    from scipy.linalg import null_space
    from scipy.optimize import linprog

    rows = rows / np.abs(rows).max(axis=0)
    free = null_space(rows[live])
    for j in np.flatnonzero(np.linalg.norm(free, axis=1) > 1e-8):
        # Is there a way to move it that leaves the live rates alone and raises no other?
        rises, falls = (
            linprog(sign * free[j], rows[~live] @ free, np.zeros(np.sum(~live)), bounds=(-1, 1)).fun
            < -1e-8
            for sign in (-1, 1)
        )
        limits[j] = np.nan if rises == falls else np.inf if rises else -np.inf
    return limits
