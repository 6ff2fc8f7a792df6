"""edgeR 4's ``glmQLFit(robust = TRUE)`` and ``glmQLFTest``."""

from __future__ import annotations

import math

import numpy as np

from countfit import _core
from countfit._design.hypothesis import Hypothesis
from countfit._design.layout import Layout
from countfit._design.study import Study
from countfit._model.dispersion.models import Common

from .deviances import Deviances, Quasi, adjustments, deviances
from .expressed import NO_VARIANCE, Answer, Expressed, interval, on_expressed
from .lowess import lowess, share_of
from .moderation import squeeze
from .outcome import Outcome

# edgeR's defaults. The reads are added to a sample of average depth.
_READS_FOR_ABUNDANCE, _DISPERSION_FOR_ABUNDANCE = 2, 0.05
_READS_FOR_FOLD_CHANGE = 0.125
_DISPERSION_RANGE = (1e-8, 4)


def edger(study: Study, hypothesis: Hypothesis) -> Outcome:
    """The quasi-likelihood F test, with deviances adjusted for small counts.

    See Chen et al. (2025), Nucleic Acids Research 53, gkaf018, and Lund et al. (2012), Statistical
    Applications in Genetics and Molecular Biology 11, article 8.
    """
    return on_expressed(_test, study, hypothesis)


def _test(data: Expressed) -> Answer:
    from scipy.special import fdtrc

    counts, work, layout = data.counts, data.work, Layout.of(data.matrix, data.sizes, data.factors)
    pooled = Layout(np.ones((1, 1)), np.zeros_like(layout.patterns), data.sizes, data.factors)
    abundance = _shrunk(data, pooled, _READS_FOR_ABUNDANCE, _DISPERSION_FOR_ABUNDANCE)[0]
    dispersion = _dispersion(data, layout, abundance)
    model = Quasi(dispersion, 1, adjustments(dispersion, data.sizes.sum()))
    full = deviances(counts, layout, model, work)
    if (rough := _scale(abundance, full)) > 1:
        # edgeR finds the scale in two rounds, and then fits the means again.
        full = deviances(counts, layout, model._replace(scale=rough), work, full.rates)
        model = model._replace(scale=_scale(abundance, full))
        full = deviances(counts, layout, model, work)

    moderated = squeeze(full.quasi_dispersions, full.df, covariate=abundance, robust=True)
    variances = np.where(moderated.variances > NO_VARIANCE, moderated.variances, np.nan)
    df = np.minimum(full.df + moderated.prior_df, len(abundance) * data.residual_df)
    null = layout.under(data.matrix[:, : -data.n_tested])
    gain = deviances(counts, null, model._replace(adjustments=None), work).plain - full.plain
    f = np.maximum(gain, 0) / data.n_tested / variances
    columns = {"statistic": f, "pvalue": fdtrc(data.n_tested, df, f)}
    if data.n_tested == 1 and data.with_effects:
        effects, wald = _shrunk(data, layout, _READS_FOR_FOLD_CHANGE, dispersion / model.scale)
        columns |= interval(effects, _errors(effects, wald * np.sqrt(variances), f), df)
    details: dict[str, object] = {
        "dispersion": dispersion,
        "average_quasi_dispersion": model.scale,
        "prior_df": float(moderated.prior_df.max()),
    }
    return Answer(columns, details)


def _shrunk(data: Expressed, layout: Layout, reads: float, phi: float) -> np.ndarray:
    """The last coefficient and its error, in log₂, with `reads` more in an average sample."""
    fits = _core.fit_with_extra_reads(data.counts, layout, reads, phi, data.work)
    return fits.T / math.log(2)


def _dispersion(data: Expressed, layout: Layout, abundance: np.ndarray) -> float:
    """The common NB dispersion of the most abundant features."""
    share = share_of(len(abundance) * math.sqrt(data.residual_df), all_up_to=20, least=0.02)
    top = np.sort(np.argsort(-abundance)[: math.ceil(share * len(abundance))])
    found = Common().estimate(data.counts[top], layout.take(top), data.work)
    return float(np.clip(found.parameters["dispersion"], *_DISPERSION_RANGE))


def _scale(abundance: np.ndarray, fit: Deviances) -> float:
    """The average quasi-dispersion: the upper decile of their trend, and at least 1."""
    known = np.isfinite(fit.quasi_dispersions)
    if not known.any():
        return 1.0
    roots = np.sqrt(np.sqrt(fit.quasi_dispersions[known]))
    trend = lowess(abundance[known], roots, 0.5, robust_passes=3)
    return max(float(np.quantile(trend, 0.9)), 1.0) ** 4


def _errors(effects: np.ndarray, wald: np.ndarray, f: np.ndarray) -> np.ndarray:
    """Standard errors with which an interval leaves out 0 just where the F test rejects.

    Near F = 0 the effect over the root of F is 0 over 0, so Wald's error serves there.
    """
    implied = np.abs(effects) / np.sqrt(np.maximum(f, 1))
    return np.where(f > 1, implied, np.maximum(wald, implied))
