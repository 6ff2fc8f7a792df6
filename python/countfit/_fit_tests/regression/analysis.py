"""Does one count regression fit, and if not, why?"""

from __future__ import annotations

import logging
import math
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.types import DesignLike, Seed
from countfit._design.design import Design
from countfit._design.study import Options, Study, prepare
from countfit._fit_tests.envelope import Envelope, ordering_groups
from countfit._model.residuals import pearson

from . import diagnosis, estimates
from .checks import PEARSON, VERTICAL, Checked, run_checks
from .from_statsmodels import is_statsmodels, parts_of
from .model import METHODS, MODELS, Regression
from .power import power_of
from .probes import quantile_residuals
from .response import Column, Table, as_response, in_plain_terms
from .result import RegressionTest

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from distributed import Client
    from statsmodels.base.wrapper import ResultsWrapper

log = logging.getLogger("countfit")

DEFAULT_RESAMPLES = 999
# The 5% Pearson test of NBP by `ml` rejects up to 12% with 3 residual degrees of freedom, and up
# to 8% with 8. See studies/regression_checks.py.
FEWEST_DF_FOR_NBP = 20


def regression_test(
    y: Column | ResultsWrapper | None = None,
    design: DesignLike = None,
    *,
    metadata: Table | None = None,
    model: str | None = None,
    method: str | None = None,
    size_factors: Column | None = None,
    n_resamples: int | None = DEFAULT_RESAMPLES,
    rng: Seed = None,
    threads: int | None = None,
    executor: Executor | Client | None = None,
    progress: bool | None = None,
) -> RegressionTest:
    """Does one count regression fit, and if not, why?

    It fits a log-linear model, and checks the residuals' shape, their variance, the zeros, and
    trends against the fitted mean and each predictor. All the checks come from simulating the
    model and fitting it again. Together they fault a right model in 5% of cases.

    Parameters
    ----------
    y
        The counts, the name of a column of `metadata`, a whole formula such as
        ``"visits ~ age + offset(log(years))"``, or a statsmodels Poisson or NB fit.
    design
        A formula (default ``"~ 1"``), or a matrix with a row for each count, which gets no
        intercept added.
    metadata
        A DataFrame, a dict of columns or a path. Labelled rows are matched by label, and others in
        order.
    model
        ``poisson``, ``nb2`` (one dispersion) or ``nbp`` (a dispersion that is a power of the rate).
        The default is ``nb2``, or that of a statsmodels fit.
    method
        ``ml``, or ``apl``, Cox and Reid's less biased estimate of the dispersion. The default is
        ``ml``, but ``apl`` for NBP with fewer than 20 residual degrees of freedom.
    size_factors
        The exposures that multiply the means: numbers, or the name of a column.
    n_resamples
        With 999, the smallest p-value is 0.001.
    rng, threads, executor, progress
        See `Options`.

    Returns
    -------
    RegressionTest

    References
    ----------
    Mi G, Di Y, Schafer DW (2015). Goodness-of-fit tests and model diagnostics for negative binomial
    regression of RNA sequencing data. PLoS ONE 10(3): e0119254.

    Dunn PK, Smyth GK (1996). Randomized quantile residuals. Journal of Computational and Graphical
    Statistics 5: 236-244.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> height = rng.uniform(-2, 2, 100)
    >>> plots = {"height": height, "nests": rng.poisson(np.exp(2 - height**2 / 2))}
    >>> cf.regression_test("nests ~ height", metadata=plots, rng=0).cause
    'nonlinear_trend'
    >>> cf.regression_test("nests ~ height + I(height**2)", metadata=plots, rng=0).verdict
    'no_misfit_found'
    """
    given: list[str] = []
    if is_statsmodels(y):
        if any(part is not None for part in (design, metadata, size_factors)):
            raise InputError("A statsmodels model brings its own design, data and exposures.")
        y, design, size_factors, model, given = parts_of(y, model)
    model = _choice("model", "nb2" if model is None else model, MODELS)
    response = as_response(y, design, metadata, size_factors)
    options: Options = {"rng": rng, "size_factors": response.sizes}
    options |= {"n_resamples": DEFAULT_RESAMPLES if n_resamples is None else n_resamples}
    options |= {"threads": threads, "executor": executor, "progress": progress}
    study = prepare(response.table, response.design, options)

    # With one rate there is no power to estimate.
    fitted = "nb2" if model == "nbp" and study.design.n_patterns == 1 else model
    too_few_for_ml = fitted == "nbp" and np.subtract(*study.design.matrix.shape) < FEWEST_DF_FOR_NBP
    default = "apl" if too_few_for_ml else "ml"
    method = _choice("method", default if method is None else method, METHODS)
    groups = ordering_groups(study.design)
    regression = Regression(study.layout, fitted, method == "apl", groups if groups.any() else None)
    if (checked := _check(study, regression)) is None:
        raise InputError(
            f"The {MODELS[model].name} fit did not converge. Try a simpler design or another model."
        )
    (verdict, cause, headline), power = _diagnose(study, checked)

    fit = checked.fit
    phi, alpha, notices = estimates.dispersions(fit, model)
    if zeros := np.sum(fit.mu == 0):
        notices.append(f"The design sets apart {zeros:,} of the zeros, whose fitted mean is 0.")
    if too_few_for_ml and method == "ml":
        notices.append(
            "With so few observations, NBP by maximum likelihood is rejected too often. "
            f"The default here, {ids.option('method', 'apl')}, is not."
        )
    for notice in given + notices:
        log.info("%s", notice)
    settings: dict[str, object] = {
        "response": response.name,
        "design": study.design.formula or list(study.design.columns),
        "model": model,
        "method": method,
        "n_resamples": study.n_resamples,
        "seed": study.seed,
        "notices": [*map(in_plain_terms, study.design.notices), *given, *notices],
    }
    envelope = _envelope(checked, groups, settings)
    coefficients = estimates.coefficients(fit, study.design.columns)
    return RegressionTest(
        settings=settings,
        checks=checked.pvalues.assign(finding=diagnosis.findings(checked)),
        verdict=verdict,
        cause=cause,
        headline=headline,
        power=power,
        pvalue=envelope.pvalue,
        pvalue_pearson=envelope.pvalue_pearson,
        envelope=envelope,
        coef=coefficients["coef"],
        se=coefficients["se"],
        infinite=tuple(coefficients.index[~np.isfinite(coefficients["coef"])]),
        phi=phi if model == "nbp" else float(phi[0]),
        alpha=alpha,
        loglik=float(fit.loglik[0]),
        aic=2 * (len(coefficients) + MODELS[fitted].n_dispersions - float(fit.loglik[0])),
        observations=_observations(study, checked, phi).set_axis(response.labels),
        predictors=_predictors(study.design).set_axis(response.labels),
        failed_fits=checked.failed_fits,
    )


def _choice(name: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value.lower() in choices:
        return value.lower()
    raise InputError(f"Unknown {name} {value!r}. Use one of {ids.listing(choices)}.")


def _predictors(design: Design) -> pd.DataFrame:
    """A formula's variables, or a matrix's columns, without those that are constant."""
    found = design.variables if design.formula else design.all_columns
    return found.loc[:, found.nunique() > 1]


def _check(study: Study, regression: Regression) -> Checked | None:
    """Fits and checks the response, unless the fit does not converge."""
    fit = regression.fit(np.asarray(study.table.counts), study.runner.work)
    if not (fit.converged[0] and math.isfinite(fit.loglik[0])):
        return None
    n_resamples, seed = study.n_resamples or DEFAULT_RESAMPLES, study.seed_for("regression")
    return run_checks(fit, _predictors(study.design), n_resamples, seed, study.runner)


def _diagnose(study: Study, checked: Checked) -> tuple[diagnosis.Diagnosis, pd.Series | None]:
    """The verdict and, if every check passed, their power."""
    if not checked.failed:
        power = power_of(checked, study.seed_for("regression power") // 2, study.runner.work)
        return diagnosis.no_misfit(power), power
    as_nb2 = None
    if diagnosis.is_overdispersed_poisson(checked):
        as_nb2 = _check(study, replace(checked.fit.regression, model="nb2"))
    return diagnosis.misfit(checked, as_nb2), None


def _envelope(checked: Checked, groups: np.ndarray, settings: dict[str, object]) -> Envelope:
    lower, median, upper = checked.pilots.bands[:, 0]
    ordered, pvalues = checked.fit.ordered_residuals()[0], checked.pvalues["pvalue"]
    points = {"residual": ordered, "median": median, "lower": lower, "upper": upper}
    return Envelope(
        settings=settings,
        points=pd.DataFrame({**points, "group": np.sort(groups)}),
        level=checked.pilots.level,
        pvalue=float(pvalues[VERTICAL]),
        pvalue_pearson=float(pvalues[PEARSON]),
    )


def _observations(study: Study, checked: Checked, phi: np.ndarray) -> pd.DataFrame:
    fit = checked.fit
    places = np.random.default_rng(study.seed_for("quantile residuals")).random(len(phi))
    return pd.DataFrame(
        {
            "count": fit.counts[0],
            "size_factor": study.size_factors,
            "mu": fit.mu[0],
            "phi": phi,
            "residual": pearson(fit.counts[0], fit.mu[0], phi),
            "quantile_residual": quantile_residuals(fit, places)[0],
        }
    )
