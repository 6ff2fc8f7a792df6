"""Everything at once: the samples, the fit, the tools and the hits."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.types import DesignLike
from countfit._calibration.table_test import TableTest
from countfit._design.design import build_design
from countfit._design.study import Options, Study, prepare
from countfit._design.subsets import affordable, residual_df
from countfit._design.terms import ContrastLike
from countfit._differential.registry import DEFAULT, TESTS, TestsLike, tools_of
from countfit._fit_tests.dispersion.adequacy import DEFAULT_RESAMPLES
from countfit._fit_tests.dispersion.compare import compare_dispersions
from countfit._fit_tests.dispersion.results import DispersionComparison
from countfit._fit_tests.smooth.analysis import smooth_test
from countfit._fit_tests.zeros import zero_inflation_test
from countfit.io import TableLike

from . import misfit
from .advice import Advice
from .causes import Causes, find_causes
from .findings import CheckReport
from .hits import find_hits
from .mock import checked_shuffles
from .plan import Plan
from .power import estimate_power
from .rates import groups_of
from .sample_advice import SampleAdvice
from .samples import examine_samples
from .tools import judged
from .verdict import MISFIT_FRACTION, Evidence

# What the comparison of dispersion models may take: counts, and resamples times samples.
_DISPERSION_COUNTS, _DISPERSION_DRAWS = 100_000, 4000


def check(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    term: str | None = None,
    contrast: ContrastLike = None,
    tests: TestsLike = (),
    n_shuffles: int | None = None,
    max_dispersion: float | None = None,
    dispersion_models: bool = True,
    **options: Unpack[Options],
) -> CheckReport:
    """Are the samples right, does the NB fit, which tool can be trusted, and what are the hits?

    Parameters
    ----------
    data
        A path, a `CountTable`, a DataFrame, an array, a sparse matrix or an AnnData.
    design
        A formula over the metadata, or a matrix with a row for each sample.
    term, contrast
        What is compared, as in `differential_test`.
    tests
        Tests to judge beside ``robust``, ``deseq2``, ``edger``, ``voom`` and ``rank``: your own
        pipeline, as in `mock_comparison`.
    n_shuffles
        Exactly this many mock comparisons. By default each test gets as many as settle its answer.
    max_dispersion
        As in `smooth_test`.
    dispersion_models
        Whether to compare them. The verdict does not rest on that.
    **options
        See `Options`.

    Returns
    -------
    CheckReport

    References
    ----------
    Gerard D (2020). Data-based RNA-seq simulations by binomial thinning. BMC Bioinformatics 21:
    206.

    Examples
    --------
    >>> data = cf.simulate(100, 20, mean=(20, 2000), dispersion=0.1, rng=0)
    >>> report = cf.check(data, "~ condition", n_resamples=39, dispersion_models=False, rng=0)
    >>> report.verdict, report.recommended
    ('no_misfit_found', 'robust')
    """
    study = prepare(data, design, options)
    tools = {name: tool for name, tool in TESTS.items() if tool.judged} | tools_of(tests)
    n_shuffles = None if n_shuffles is None else checked_shuffles(n_shuffles)
    plan = Plan.of(study, term, contrast)
    fitted = plan.fitted(study)
    smooth = smooth_test(fitted, max_dispersion=max_dispersion)
    tested, power = np.flatnonzero(smooth.features["status"] == "ok"), None
    if len(tested):
        power = estimate_power(
            fitted, tested, len(tested), smooth.settings["max_dispersion"] or np.inf
        )
    trials, obstacle = plan.trials(tools, n_shuffles)
    evidence = Evidence(smooth, trials.by_test if trials else {}, power, residual_df(fitted))
    samples = examine_samples(study, plan.term, smooth if fitted is study else None)
    table = judged(trials, misfit=evidence.widespread) if trials else None
    found = find_hits(study, plan, tools, table, samples)

    zeros = zero_inflation_test(fitted, smooth=smooth)
    features = smooth.features.assign(
        zero_share=misfit.zero_shares(fitted),
        direction=misfit.directions(fitted, np.flatnonzero(smooth.poorly_fit)),
        zero_inflation_pvalue=zeros.features["pvalue"],
        zero_inflation_qvalue=zeros.features["qvalue"],
    )
    set_aside = misfit.set_aside(fitted, features)
    directions = misfit.count_directions(features["direction"].to_numpy())
    causes = find_causes(fitted, plan.subject)
    on_samples = SampleAdvice(
        samples,
        found.what_if,
        0
        if found.what_if is None or found.tools is None
        else found.tools.loc[found.recommended or DEFAULT, "n_hits"],
        causes,
        _fractions_with(fitted, causes, smooth),
        plan.subject,
        subject_was_found=not study.subject,
        n_units=len(plan.units.size_factors),
    )
    advice = Advice(
        study,
        evidence,
        set_aside,
        directions,
        on_samples,
        trials,
        obstacle,
        found.tools,
        found.recommended,
        found.hits,
    )
    return CheckReport(
        settings=plan.units.settings(
            design=study.settings()["design"],
            n_samples=len(samples),
            n_shuffles=0 if table is None else int(table["n_comparisons"].max()),
            effects=trials and trials.effects,
            **{name: smooth.settings[name] for name in ("order", "max_dispersion", "size_factors")},
        ),
        verdict=evidence.verdict,
        headline=advice.headline(),
        reasons=advice.reasons(),
        next_steps=advice.next_steps(),
        rule=evidence.rule(),
        numbers=_numbers(advice, samples),
        smooth=smooth,
        zero_inflation=zeros,
        dispersion=_dispersion(fitted) if dispersion_models else None,
        mock=trials.as_mock(groups_of(smooth)) if trials else None,
        samples=samples,
        power=power,
        profile=misfit.profile(features),
        directions=directions,
        set_aside=set_aside,
        worst=misfit.worst_features(fitted, features),
        features=features,
        comparison=plan.comparison and plan.comparison.hypothesis.describe(),
        answers=advice.answers(),
        tools=found.tools,
        recommended=found.recommended,
        hits=found.hits,
        causes=causes.columns,
        what_if=found.what_if,
    )


def _fractions_with(study: Study, causes: Causes, smooth: TableTest) -> tuple[float, float]:
    """The poorly fit share without the strongest cause in the design, and with it."""
    if causes.columns.empty or not (formula := causes.columns["design"].iloc[0]):
        return np.nan, np.nan
    if not smooth.fraction_misfit >= MISFIT_FRACTION:
        return np.nan, np.nan
    wider = study.replace(design=build_design(formula, study.table.metadata))
    return misfit.fractions_under(study, wider, smooth)


def _numbers(advice: Advice, samples: pd.DataFrame) -> dict[str, object]:
    evidence, aside = advice.evidence, advice.set_aside.drop("ok", errors="ignore")
    return {
        "misfit": evidence.misfit,
        "harm": bool(evidence.harmed),
        "borderline": evidence.misfit and bool(evidence.doubtful),
        "enough_power": evidence.enough_power,
        "rank_test_usable": advice.tools is not None and bool(advice.tools.loc["rank", "usable"]),
        "harmed_tests": [trial.tool.label for trial in evidence.harmed],
        "residual_df": evidence.residual_df,
        "n_features": len(evidence.smooth.features),
        "n_tested": evidence.smooth.n_tested,
        "n_set_aside": int(aside["n_features"].sum()),
        "set_aside_read_share": float(aside["read_share"].sum()),
        "n_flagged_samples": int(samples["flagged"].sum()),
        "fraction_misfit_without_flagged": samples.attrs.get("fraction_misfit_without_flagged"),
    }


def _dispersion(study: Study) -> DispersionComparison | None:
    """Eight models are refitted to every resample, so many samples get fewer of both."""
    if not len(study.testable) or not residual_df(study):
        return None
    n_features = affordable(study, _DISPERSION_COUNTS, 100, 1000)
    resamples = study.n_resamples or DEFAULT_RESAMPLES
    most = np.clip(_DISPERSION_DRAWS // len(study.size_factors), 19, DEFAULT_RESAMPLES)
    study = study.replace(n_resamples=min(resamples, int(most)))
    return compare_dispersions(study, n_features=n_features).result
