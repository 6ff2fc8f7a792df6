"""The two NB tests of the papers' studies. They use the study's own size factors and filter."""

from __future__ import annotations

import math

import numpy as np

from countfit._design.hypothesis import Hypothesis
from countfit._design.study import Study
from countfit._model.dispersion.models import shrunken
from countfit._model.genewise import fit_features

from .outcome import Outcome, normal_interval


def wald(study: Study, hypothesis: Hypothesis) -> Outcome:
    """Wald's test in the maximum-likelihood model of each feature, as in MASS's glm.nb.

    Several columns are tested by the likelihood ratio at that dispersion, as by its anova.
    """
    from scipy.special import ndtr

    if hypothesis.n_tested > 1:
        return _likelihood_ratio(study, hypothesis, shrink=False)
    counts, layout = study.part(study.testable)
    fit = fit_features(counts, layout.under(hypothesis.matrix), study.runner.work, errors=True)
    with np.errstate(invalid="ignore", divide="ignore"):
        statistic = fit.coef[:, -1] / fit.se[:, -1]
    effect = normal_interval(fit.coef[:, -1] / math.log(2), fit.se[:, -1] / math.log(2))
    return Outcome.of_testable(
        study, {}, statistic=statistic, pvalue=2 * ndtr(-np.abs(statistic)), **effect
    )


def edger_lrt(study: Study, hypothesis: Hypothesis) -> Outcome:
    """The likelihood-ratio test at dispersions shrunk to a trend, as in edgeR's glmLRT."""
    return _likelihood_ratio(study, hypothesis, shrink=True)


def _likelihood_ratio(study: Study, hypothesis: Hypothesis, *, shrink: bool) -> Outcome:
    from scipy.special import chdtrc

    (counts, layout), work = study.part(study.testable), study.runner.work
    if not counts.shape[0]:
        return Outcome.of_testable(study, {}, pvalue=np.empty(0))
    full, null = layout.under(hypothesis.matrix), layout.under(hypothesis.null)
    if shrink:
        phi = shrunken(counts, full, work, rough=False).phi[:, 0]
    else:
        phi = fit_features(counts, full, work).phi
    fit, reduced = (fit_features(counts, each, work, phi=phi) for each in (full, null))
    statistic, effect = np.maximum(2 * (fit.loglik - reduced.loglik), 0), {}
    if hypothesis.n_tested == 1:
        change = fit.coef[:, -1] / math.log(2)
        effect = normal_interval(change, np.abs(change) / np.sqrt(np.maximum(statistic, 1e-12)))
    pvalue = chdtrc(hypothesis.n_tested, statistic)
    return Outcome.of_testable(study, {}, statistic=statistic, pvalue=pvalue, **effect)
