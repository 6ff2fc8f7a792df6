"""Every dispersion model on the same features, and the answers to the questions of Mi et al."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Unpack

import pandas as pd

from countfit._base.errors import InputError, TooSmallError
from countfit._base.result import p_equals
from countfit._base.stages import stage
from countfit._base.types import DesignLike
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare
from countfit._model.dispersion.estimate import Estimator
from countfit._model.dispersion.models import MODELS, NB_MODELS, ModelLike, resolve
from countfit.io import TableLike

from .adequacy import Subset
from .results import ComparisonFrame, DispersionComparison, DispersionTest, MeanDispersion
from .trends import describe

LEVEL = 0.05
RICHEST = "genewise"
# From the simplest.
TRENDS = {
    "poisson": "no dispersion at all",
    "common": "one dispersion for all features",
    "nbp": "log dispersion linear in log mean",
    "nbq": "log dispersion quadratic in log mean",
    "trended": "a smooth curve in abundance",
}


@by_level(lambda found: found.table["pvalue"].add_prefix("pvalue_").to_dict())
def compare_dispersions(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    models: Iterable[ModelLike] | Mapping[str, ModelLike] | None = None,
    method: str | None = None,
    n_features: int | None = 1000,
    **options: Unpack[Options],
) -> ComparisonFrame:
    """Which dispersion models are adequate? Runs `dispersion_test` for each, on the same features.

    Parameters
    ----------
    data, design
        As in `dispersion_test`.
    models
        Names or objects as for `dispersion_test`, or a dict of them by labels of your own. By
        default, all but ``poisson``.
    method, n_features
        As in `dispersion_test`.
    **options
        See `Options`.

    Returns
    -------
    ComparisonFrame
        A DataFrame with a row for each model. It also has ``answers`` in words, ``simplest_trend``,
        ``scatter_sd``, ``scatter_sd_interval``, the full ``tests`` and ``summary()``. Its
        ``result`` is a `DispersionComparison`.

    References
    ----------
    Mi G, Di Y, Schafer DW (2015). Goodness-of-fit tests and model diagnostics for negative binomial
    regression of RNA sequencing data. PLoS ONE 10(3): e0119254.

    Examples
    --------
    >>> data = cf.simulate(200, 12, dispersion=lambda mean: 0.05 + 2 / mean, rng=1)
    >>> models = ["common", "tagwise-trend"]
    >>> found = cf.compare_dispersions(data, "~ condition", models=models, n_resamples=39, rng=0)
    >>> found["adequate"].to_dict()
    {'common': False, 'tagwise-trend': True}
    """
    chosen = _labelled(NB_MODELS if models is None else models, method)
    subset = Subset.of(prepare(data, design, options), n_features)
    if not len(subset.positions):
        raise TooSmallError(f"No feature has {subset.study.min_total} reads. Lower min_total.")
    return compare(subset, None if models is None else chosen, method).to_frame()


def compare(
    subset: Subset, chosen: dict[str, Estimator] | None = None, method: str | None = None
) -> DispersionComparison:
    """Of the `chosen` models, or of the NB's that have features enough."""
    if chosen is None:
        every = _labelled(NB_MODELS, method).items()
        chosen = {name: m for name, m in every if m.fewest_features <= len(subset.positions)}
    tests: dict[str, DispersionTest] = {}
    with stage("dispersion models", 1, subset.study.runner.progress):
        for label, model in chosen.items():
            with stage(None, 1 / (len(chosen) - len(tests))):
                tests[label] = subset.test(model)
    table = pd.DataFrame([_row(test) for test in tests.values()], pd.Index(tests, name="model"))
    trend = describe(subset, method)
    adequate = list(table.index[table["adequate"]])
    simplest = next((name for name in TRENDS if name in adequate), None)
    answers = {
        "Does the NB hold under the richest model?": _richest(tests.get(RICHEST)),
        "What is the simplest adequate trend?": _simplest(simplest, tests, adequate),
        "Do dispersions vary about the trend?": _scatter(trend, simplest),
    }
    return DispersionComparison(
        settings=subset.settings(models=list(tests), method=method or "apl"),
        table=table,
        tests=tests,
        mean_dispersion=trend,
        simplest_trend=simplest,
        answers=answers,
    )


def _labelled(
    models: ModelLike | Iterable[ModelLike] | Mapping[str, ModelLike], method: str | None
) -> dict[str, Estimator]:
    if isinstance(models, Mapping):
        labelled = {str(label): resolve(model, method) for label, model in models.items()}
    else:
        several = (
            [models] if isinstance(models, str) or not isinstance(models, Iterable) else models
        )
        resolved = [resolve(model, method) for model in several]
        labelled = {model.name: model for model in resolved}
        if len(labelled) < len(resolved):
            raise InputError("Two models have the same name. Pass a dict from labels to models.")
    if not labelled:
        raise InputError(f"models is empty. Name some of {', '.join(MODELS)}.")
    return labelled


def _row(test: DispersionTest) -> dict[str, float]:
    low, high = test.fraction_misfit_interval
    return {
        "pvalue": test.pvalue,
        "fisher_z": test.fisher_z,
        "fraction_misfit": test.fraction_misfit,
        "fraction_low": low,
        "fraction_high": high,
        "n_tested": test.n_tested,
        "adequate": test.pvalue >= LEVEL,
    }


def _richest(test: DispersionTest | None) -> str:
    if test is None:
        return f"Not tested: the {RICHEST} model was left out."
    own = f"when each feature has its own dispersion ({p_equals(test.pvalue)})"
    if test.pvalue >= LEVEL:
        return (
            f"No misfit was found {own}. That does not prove a fit, least of all with few samples."
        )
    return f"No. It is rejected even {own}. Poorly fit: {test.fraction_in_words(0)}."


def _simplest(simplest: str | None, tests: dict[str, DispersionTest], adequate: list[str]) -> str:
    tried = [name for name in TRENDS if name in tests]
    if not tried:
        return "Not tested: the trend models were left out."
    if simplest is None:
        others = f" Not rejected: {', '.join(adequate)}." if adequate else ""
        return f"None: every trend that was tried is rejected ({', '.join(tried)}).{others}"
    simpler = tried[: tried.index(simplest)]
    rejected = f" Simpler, and rejected: {', '.join(simpler)}." if simpler else ""
    return f"{simplest}, {TRENDS[simplest]} ({p_equals(tests[simplest].pvalue)}).{rejected}"


def _scatter(trend: MeanDispersion, simplest: str | None) -> str:
    sd, (low, high) = trend.scatter_sd, trend.scatter_sd_interval
    figure = (
        f"The standard deviation of log dispersion about the trend is {sd:.2f} "
        f"(95% interval {low:.2f} to {high:.2f})"
    )
    if low == 0:
        return f"No scatter was detected. {figure}."
    passed = f" The test of {simplest} is less sensitive to scatter than this estimate."
    return (
        f"Yes. {figure}, so two features in three are within a factor of {math.exp(sd):.1f} of "
        f"the trend.{passed if simplest else ''}"
    )
