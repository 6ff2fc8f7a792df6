"""Everything at once, and a verdict."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from countfit._base.types import DesignLike
from countfit._calibration.table_test import TableTest
from countfit._design.study import Options, Study, prepare
from countfit._design.subsets import affordable, residual_df
from countfit._fit_tests.dispersion.adequacy import DEFAULT_RESAMPLES
from countfit._fit_tests.dispersion.compare import compare_dispersions
from countfit._fit_tests.dispersion.results import DispersionComparison
from countfit._fit_tests.smooth import smooth_test
from countfit._fit_tests.zeros import zero_inflation_test
from countfit.io import TableLike

from . import misfit, mock
from .advice import Advice
from .findings import CheckReport
from .power import estimate_power
from .samples import misfit_with_and_without, rate_samples
from .verdict import Evidence

_SHUFFLES = (50, 200)
# What the comparison of dispersion models may take: counts, and resamples times samples.
_DISPERSION_COUNTS, _DISPERSION_DRAWS = 100_000, 4000


def check(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    n_shuffles: int | None = None,
    max_dispersion: float | None = None,
    dispersion_models: bool = True,
    **options: Unpack[Options],
) -> CheckReport:
    """Does the NB fit this table, why not, does it matter, and what should be used instead?

    Runs `smooth_test` on every feature, then the mock comparisons, the power analysis, the
    sample diagnostics, the zero-inflation test and the comparison of dispersion models. In a large
    table those take a random subset of the features, and their settings say how many.
    By default there are 50 mock comparisons, or 200 where 50 leave the verdict in doubt.
    The verdict does not rest on the dispersion models, and `dispersion_models=False` skips them.
    """
    study = prepare(data, design, options)
    rounds = _SHUFFLES if n_shuffles is None else (mock.checked_shuffles(n_shuffles),)
    smooth = smooth_test(study, max_dispersion=max_dispersion)
    tested = np.flatnonzero(smooth.features["status"] == "ok")
    power = None
    if len(tested):
        limit = smooth.settings["max_dispersion"] or np.inf
        power = estimate_power(study, tested, len(tested), limit)
    evidence = Evidence(smooth, None, power, residual_df(study))
    if not mock.obstacle(study):
        evidence = _with_mocks(study, evidence, rounds)

    samples = rate_samples(study)
    flagged = samples["flagged"].to_numpy()
    if flagged.any():
        samples.attrs.update(misfit_with_and_without(study, flagged, smooth))
    zeros = zero_inflation_test(study, smooth=smooth)
    poorly_fit = np.flatnonzero(smooth.poorly_fit)
    features = smooth.features.assign(
        zero_share=misfit.zero_shares(study),
        direction=misfit.directions(study, poorly_fit),
        zero_inflation_pvalue=zeros.features["pvalue"],
        zero_inflation_qvalue=zeros.features["qvalue"],
    )
    set_aside = misfit.set_aside(study, features)
    directions = misfit.count_directions(features["direction"].to_numpy())
    advice = Advice(study, evidence, set_aside, directions, samples)
    return CheckReport(
        settings=study.settings(
            n_shuffles=evidence.mock.shuffles.shape[1] if evidence.mock else 0,
            **_own(smooth, "order", "max_dispersion"),
        ),
        verdict=evidence.verdict,
        headline=advice.headline(),
        reasons=advice.reasons(),
        next_steps=advice.next_steps(),
        rule=evidence.rule(),
        numbers={
            "misfit": evidence.misfit,
            "harm": bool(evidence.harmed_tests),
            "enough_power": evidence.enough_power,
            "rank_test_usable": advice.rank_test_usable,
            "harmed_tests": evidence.harmed_tests,
            "residual_df": evidence.residual_df,
            "n_features": len(features),
            "n_tested": len(tested),
            "n_set_aside": len(features) - len(tested),
            "set_aside_read_share": float(
                set_aside["read_share"].drop("ok", errors="ignore").sum()
            ),
            "n_flagged_samples": int(flagged.sum()),
            "fraction_misfit_without_flagged": samples.attrs.get("fraction_misfit_without_flagged"),
        },
        smooth=smooth,
        zero_inflation=zeros,
        dispersion=_dispersion(study) if dispersion_models else None,
        mock=evidence.mock,
        samples=samples,
        power=power,
        profile=misfit.profile(features),
        directions=directions,
        set_aside=set_aside,
        worst=misfit.worst_features(study, features),
        features=features,
    )


def _with_mocks(study: Study, evidence: Evidence, rounds: tuple[int, ...]) -> Evidence:
    """Goes on to more shuffles while the verdict hangs on an excess that may be chance."""
    chosen = mock.choose_features(study)
    groups = mock.groups_of(evidence.smooth).iloc[chosen]
    for n_shuffles in rounds:
        evidence = replace(evidence, mock=mock.compare(study, chosen, groups, n_shuffles))
        if evidence.harmed_tests or not (evidence.doubtful_tests and evidence.enough_samples):
            break
    return evidence


def _own(result: TableTest, *names: str) -> dict[str, Any]:
    return {name: result.settings[name] for name in names}


def _dispersion(study: Study) -> DispersionComparison | None:
    """Eight models are refitted to every resample, so many samples get fewer of both."""
    if not len(study.testable) or not residual_df(study):
        return None
    n_features = affordable(study, _DISPERSION_COUNTS, 100, 1000)
    resamples = study.n_resamples or DEFAULT_RESAMPLES
    most = np.clip(_DISPERSION_DRAWS // len(study.size_factors), 19, DEFAULT_RESAMPLES)
    study = study.replace(n_resamples=min(resamples, int(most)))
    return compare_dispersions(study, n_features=n_features).result
