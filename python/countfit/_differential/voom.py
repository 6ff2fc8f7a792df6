"""limma's ``voom``, ``lmFit`` and ``eBayes``."""

from __future__ import annotations

import numpy as np

from countfit import _core
from countfit._design.columns import triangle
from countfit._design.hypothesis import Hypothesis
from countfit._design.layout import Layout
from countfit._design.study import Study

from .expressed import NO_VARIANCE, Answer, Curves, Expressed, interval, on_expressed
from .lowess import lowess
from .moderation import squeeze
from .outcome import Outcome

_SPAN, _ROBUST_PASSES = 0.5, 3
# The trend has about a hundred straight pieces, which this many points follow closely.
_TREND_POINTS = 2048
# A trend can dip to 0 at its end. It is held above this share of its top, to keep weights finite.
_LEAST_TREND = 0.01


def voom(study: Study, hypothesis: Hypothesis) -> Outcome:
    """The moderated t or F test of log counts, weighted by the trend of their variance.

    See Law et al. (2014), Genome Biology 15, R29, and Smyth (2004), Statistical Applications in
    Genetics and Molecular Biology 3, article 3.
    """
    return on_expressed(_test, study, hypothesis)


def _test(data: Expressed) -> Answer:
    from scipy.special import fdtrc

    # The size matches the half read that is added to each count.
    layout = Layout.of(data.matrix, data.sizes + 1, data.factors)
    fits = _core.voom_fits(data.counts, layout, _precision(data, layout), data.n_tested, data.work)
    moderated = squeeze(fits[:, 0] / data.residual_df, data.residual_df)
    variances = np.where(moderated.variances > NO_VARIANCE, moderated.variances, np.nan)
    df = np.minimum(moderated.prior_df + data.residual_df, len(fits) * data.residual_df)
    effects, errors = fits[:, 1::2], np.sqrt(fits[:, 2::2] * variances[:, None])
    t = effects / errors
    if data.n_tested == 1:
        f = np.square(t[:, 0])
        columns = {"statistic": t[:, 0], **interval(effects[:, 0], errors[:, 0], df)}
    else:
        f = _joint(t, data.matrix)
        columns = {"statistic": f}
    columns["pvalue"] = fdtrc(data.n_tested, df, f)
    return Answer(columns, {"prior_df": float(moderated.prior_df[0])})


def _precision(data: Expressed, layout: Layout) -> Curves:
    """A weight for each fitted log₂ count, from the trend of the root standard deviation."""
    means, squares = _core.voom_scatter(data.counts, layout, data.work).T
    order = np.argsort(means)
    means, roots = means[order], np.sqrt(np.sqrt(squares[order] / data.residual_df))
    trend = lowess(means, roots, _SPAN, robust_passes=_ROBUST_PASSES)
    grid = np.linspace(means[0], max(means[-1], means[0] + 1e-6), _TREND_POINTS)
    least = max(_LEAST_TREND * trend.max(), NO_VARIANCE**0.25)
    heights = np.maximum(np.interp(grid, means, trend), least)
    return Curves(grid[0], grid[-1], 1 / np.square(np.square(heights)))


def _joint(t: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """F from several t. As in limma, their correlations are those of a fit without weights."""
    n_tested = t.shape[1]
    root = triangle(matrix)[-n_tested:, -n_tested:]
    scaled = t * np.linalg.norm(np.linalg.inv(root), axis=1)
    return np.square(np.einsum("ft,ut->fu", scaled, root)).mean(axis=1)
