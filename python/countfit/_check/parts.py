"""The analyses behind a check, in three lanes that need nothing of one another."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from countfit._base import forking
from countfit._base.stages import run_all, stage
from countfit._calibration.control import forget_controls
from countfit._calibration.table_test import WIDESPREAD, TableTest
from countfit._design.design import build_design
from countfit._design.study import Study
from countfit._design.subsets import affordable, cost_of_a_fit, residual_df
from countfit._differential.registry import Tool
from countfit._fit_tests.dispersion.adequacy import FEWEST_CONTROLS, Subset
from countfit._fit_tests.dispersion.compare import compare
from countfit._fit_tests.dispersion.results import DispersionComparison
from countfit._fit_tests.smooth.analysis import smooth_test
from countfit._fit_tests.zeros import ZeroInflationTest, zero_inflation_test
from countfit._model.dispersion.models import Poisson

from . import misfit
from .causes import Causes, find_causes
from .plan import Plan
from .power import estimate_power
from .samples import examine_samples
from .trials import Trials

# Eight dispersion models are refitted to every resample, at a cost for each feature of its samples
# and so many more. That sets the features, and if they are cheap they get more resamples.
_OVERHEAD, _DISPERSION_COST, _FEWEST_FEATURES, _MOST_FEATURES = 35, 60_000, 50, 1000
_FEWEST_RESAMPLES, _MORE_RESAMPLES = 19, 39
_POISSON_COUNTS, _POISSON_FEATURES = 100_000, 300
# Of more samples than this, a random set is taken, if the design is narrow enough for that.
_MOST_SAMPLES, _SAMPLES_PER_COLUMN = 1000, 10
# A larger table keeps the core busy in one lane, and three would take their memory at once.
_MOST_COUNTS_SIDE_BY_SIDE = 50_000_000
# What is left of the bar for the hits.
_HITS_SHARE = 0.1


@dataclass(frozen=True)
class Parts:
    fitted: Study
    """The study whose fit was tested."""
    trials: Trials | None
    obstacle: str
    smooth: TableTest
    power: pd.DataFrame | None
    zeros: ZeroInflationTest
    directions: np.ndarray
    samples: pd.DataFrame
    causes: Causes
    fractions_with_cause: tuple[float, float]
    """The poorly fit share without the strongest cause in the design, and with it."""
    poisson: TableTest | None = None
    dispersion: DispersionComparison | None = None

    @classmethod
    def of(
        cls,
        study: Study,
        plan: Plan,
        tools: dict[str, Tool],
        n_shuffles: int | None,
        max_dispersion: float | None,
        dispersion_models: bool,
    ) -> Parts:
        fitted = plan.fitted(study)
        found: dict[str, Any] = {}
        # A number of threads that the user has set is a limit.
        free = study.runner.threads is None
        at_once = free and math.prod(study.table.shape) <= _MOST_COUNTS_SIDE_BY_SIDE
        # The trials spend half their time in Python, which only a process runs beside the rest.
        with forking.started(lambda: plan.trials(tools, n_shuffles), wanted=at_once) as trials:

            def try_tools() -> None:
                found["trials"], found["obstacle"] = trials()

            lanes = [
                (3, try_tools),  # in the caller's thread, for the sake of a test of the user's own
                (3, lambda: found.update(_fit(study, fitted, plan, max_dispersion))),
                (2, lambda: found.update(_dispersion(fitted, dispersion_models))),
            ]
            with stage(None, 1 - _HITS_SHARE):
                run_all(lanes, side_by_side=at_once)
        return cls(fitted, **found)


def _fit(study: Study, fitted: Study, plan: Plan, max_dispersion: float | None) -> dict[str, Any]:
    with stage(None, 0.4):
        smooth = smooth_test(fitted, max_dispersion=max_dispersion)
    with stage(None, 0.3):
        zeros = zero_inflation_test(fitted, smooth=smooth)
    tested, power = np.flatnonzero(smooth.features["status"] == "ok"), None
    forget_controls(fitted)
    with stage(None, 0.4):
        if len(tested):
            limit = smooth.settings["max_dispersion"] or np.inf
            power = estimate_power(fitted, tested, len(tested), limit)
    causes = find_causes(fitted, plan.subject)
    return {
        "smooth": smooth,
        "zeros": zeros,
        "power": power,
        "directions": misfit.directions(fitted, np.flatnonzero(smooth.poorly_fit)),
        "samples": examine_samples(study, plan.term, smooth if fitted is study else None),
        "causes": causes,
        "fractions_with_cause": _fractions_with(fitted, causes, smooth),
    }


def _fractions_with(study: Study, causes: Causes, smooth: TableTest) -> tuple[float, float]:
    if causes.columns.empty or not (formula := causes.columns["design"].iloc[0]):
        return np.nan, np.nan
    if not smooth.fraction_misfit >= WIDESPREAD:
        return np.nan, np.nan
    wider = study.replace(design=build_design(formula, study.table.metadata))
    return misfit.fractions_under(study, wider, smooth)


def _dispersion(study: Study, all_models: bool) -> dict[str, Any]:
    if not len(study.testable) or not residual_df(study):
        return {}
    n = len(study.size_factors)
    if n > _MOST_SAMPLES >= _SAMPLES_PER_COLUMN * len(study.design.columns):
        rng = np.random.default_rng(study.seed_for("dispersion samples"))
        some = study.select(samples=np.sort(rng.permutation(n)[:_MOST_SAMPLES]))
        study = some.replace(size_factor_method="given") if len(some.testable) else study
    each = cost_of_a_fit(study) * len(study.size_factors) + _OVERHEAD
    n_features = int(np.clip(_DISPERSION_COST // each, _FEWEST_FEATURES, _MOST_FEATURES))
    cheap = each * max(min(n_features, len(study.testable)), FEWEST_CONTROLS) < _DISPERSION_COST / 2
    most = _MORE_RESAMPLES if cheap else _FEWEST_RESAMPLES
    study = study.replace(n_resamples=min(study.n_resamples or most, most))
    subset = replace(Subset.of(study, n_features), most_controls=min(n_features, FEWEST_CONTROLS))
    with stage(None, 0.1):
        # It fits no dispersion, and so affords more features.
        more = affordable(study, _POISSON_COUNTS, _POISSON_FEATURES, _MOST_FEATURES)
        poisson = replace(Subset.of(study, more), most_controls=1).test(Poisson())
    # Without the envelopes, which are most of its size.
    plain = TableTest(**{field.name: getattr(poisson, field.name) for field in fields(TableTest)})
    return {"poisson": plain, "dispersion": compare(subset) if all_models else None}
