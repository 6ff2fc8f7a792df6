"""Everything at once: the samples, the fit, the tools and the hits."""

from __future__ import annotations

from typing import Unpack

import pandas as pd

from countfit._base.stages import stage
from countfit._base.types import DesignLike
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare
from countfit._design.subsets import residual_df
from countfit._design.terms import ContrastLike
from countfit._differential.registry import DEFAULT, TESTS, TestsLike, Tool, tools_of
from countfit.io import TableLike

from . import misfit
from .advice import Advice
from .findings import CheckReport
from .hits import find_hits
from .mock import checked_shuffles
from .parts import Parts
from .plan import Plan
from .rates import groups_of
from .sample_advice import SampleAdvice
from .tools import judged
from .verdict import Evidence


@by_level(CheckReport._row)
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
    with stage("check", 1, study.runner.progress):
        plan = Plan.of(study, term, contrast)
        parts = Parts.of(study, plan, tools, n_shuffles, max_dispersion, dispersion_models)
        return _report(study, plan, tools, parts)


def _report(study: Study, plan: Plan, tools: dict[str, Tool], parts: Parts) -> CheckReport:
    fitted, smooth, zeros, power = parts.fitted, parts.smooth, parts.zeros, parts.power
    trials, obstacle, samples, causes = parts.trials, parts.obstacle, parts.samples, parts.causes
    evidence = Evidence(smooth, trials.by_test if trials else {}, power, residual_df(fitted))
    table = judged(trials, misfit=evidence.widespread) if trials else None
    found = find_hits(study, plan, tools, table, samples)
    features = smooth.features.assign(
        zero_share=misfit.zero_shares(fitted),
        direction=parts.directions,
        zero_inflation_pvalue=zeros.features["pvalue"],
        zero_inflation_qvalue=zeros.features["qvalue"],
    )
    set_aside = misfit.set_aside(fitted, features)
    directions = misfit.count_directions(features["direction"].to_numpy())
    on_samples = SampleAdvice(
        samples,
        found.what_if,
        0
        if found.what_if is None or found.tools is None
        else found.tools.loc[found.recommended or DEFAULT, "n_hits"],
        causes,
        parts.fractions_with_cause,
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
        parts.dispersion,
    )
    return CheckReport(
        settings=plan.units.settings(
            design=study.settings()["design"],
            n_samples=len(samples),
            n_units=len(plan.units.size_factors),
            n_shuffles=0 if table is None else int(table["n_comparisons"].max()),
            effects=trials and trials.effects,
            **{name: smooth.settings[name] for name in ("order", "max_dispersion", "size_factors")},
        ),
        verdict=evidence.verdict,
        headline=advice.headline(),
        reasons=advice.reasons(),
        next_steps=advice.next_steps(),
        rule=evidence.rule(),
        numbers=_numbers(advice, samples)
        | {"distribution": evidence.distribution(parts.poisson, zeros)},
        smooth=smooth,
        zero_inflation=zeros,
        dispersion=parts.dispersion,
        poisson=parts.poisson,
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
