"""DESeq2 as people run it: ``results(DESeq(dds), alpha = 0.05)``."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.errors import InputError
from countfit._calibration.aggregate import benjamini_hochberg
from countfit._data.size_factors import estimate
from countfit._data.values import detected
from countfit._design.hypothesis import Hypothesis
from countfit._design.layout import Layout
from countfit._design.study import Study

from .independent_filtering import mean_threshold
from .outcome import HIT_Q, Outcome

# With fewer features that have no zero, users turn from the median of ratios to "poscounts".
_FEWEST_COMPLETE = 100
# A Cook's distance beyond this quantile of the F distribution marks an outlier.
_COOKS_QUANTILE = 0.99


class _Fits(NamedTuple):
    """What the core finds. The arrays have a value for each feature with reads."""

    mean: np.ndarray
    """Of the normalised counts. Where replacing outliers left no reads, it and the fit are 0."""
    phi: np.ndarray
    effect: np.ndarray
    error: np.ndarray
    deviance: np.ndarray
    outlier: np.ndarray
    replaced: np.ndarray
    local_trend: bool
    prior_variance: float


def deseq2(study: Study, hypothesis: Hypothesis) -> Outcome:
    """DESeq2's Wald test of one column, or its likelihood-ratio test of several.

    Parameters
    ----------
    study
        The counts. Its size factors are used only if the user chose them.
    hypothesis
        The design, and the columns to test.

    Returns
    -------
    Outcome
        A feature without a q-value is ``too_few_reads`` (it has none), ``outlier`` (by Cook's
        distance) or ``filtered`` (by its mean; it keeps its p-value). The test's own columns are
        ``base_mean``, ``dispersion`` and ``outliers_replaced``.

    References
    ----------
    Love, Huber and Anders (2014). Moderated estimation of fold change and dispersion for RNA-seq
    data with DESeq2. Genome Biology 15:550.

    Examples
    --------
    >>> import countfit as cf
    >>> from countfit._design.hypothesis import hypothesis_of
    >>> from countfit._design.study import prepare
    >>> study = prepare(cf.simulate(n_features=300, rng=1), "~ condition", {})
    >>> deseq2(study, hypothesis_of(study)).details["size_factors"]
    'ratio'
    """
    from scipy.special import fdtri

    n, p = hypothesis.matrix.shape
    if n <= p:
        raise InputError(
            f"DESeq2 needs replicates, but there are {n} samples for {p} coefficients."
        )
    counts, kept = study.table.counts, study.totals > 0
    sizes, method = _size_factors(study)
    full = Layout.of(hypothesis.matrix, sizes, study.factors).take(kept)
    null = full.under(hypothesis.null) if hypothesis.n_tested > 1 else None
    cutoff = fdtri(p, n - p, _COOKS_QUANTILE)
    with_reads = counts if kept.all() else counts[np.flatnonzero(kept)]
    fits = _Fits(**_core.fit_deseq2(with_reads, full, null, cutoff, study.runner.work))

    found = _wald(fits) if null is None else _likelihood_ratio(fits, hypothesis.n_tested)
    pvalue = np.where(fits.outlier, np.nan, found.pop("pvalue"))
    threshold = mean_threshold(fits.mean, pvalue, int(np.sum(~kept)), HIT_Q)
    filtered = fits.mean < threshold
    details: dict[str, object] = {
        "size_factors": method,
        "trend": "local" if fits.local_trend else "parametric",
        "prior_variance": fits.prior_variance,
        "least_mean": threshold,
    }
    outcome = Outcome.of(
        kept,
        "too_few_reads",
        details,
        **found,
        pvalue=pvalue,
        qvalue=benjamini_hochberg(np.where(filtered, np.nan, pvalue)),
        base_mean=fits.mean,
        dispersion=np.where(fits.mean > 0, fits.phi, np.nan),
        outliers_replaced=fits.replaced,
    )
    outcome.status[np.flatnonzero(kept)[filtered]] = "filtered"
    outcome.status[np.flatnonzero(kept)[fits.outlier]] = "outlier"
    return outcome


def _size_factors(study: Study) -> tuple[np.ndarray, str]:
    """The factors, at the scale of about 1 on which DESeq2's constants rely, and their method."""
    if study.size_factors_chosen:
        logs = np.log(study.size_factors)
        return np.exp(logs - logs.mean()), study.size_factor_method
    counts = study.table.counts
    complete = np.count_nonzero(detected(counts) == counts.shape[1])
    method = "ratio" if complete >= _FEWEST_COMPLETE else "poscounts"
    sizes = estimate(counts, method)
    # Among the features of a mock comparison, a sample can be without reads. It gets one's worth.
    return np.where(sizes > 0, sizes, sizes.sum() / max(study.totals.sum(), 1)), method


def _wald(fits: _Fits) -> dict[str, np.ndarray]:
    from scipy.special import ndtr, ndtri

    z = np.divide(fits.effect, fits.error, out=np.zeros_like(fits.effect), where=fits.mean > 0)
    change, reach = fits.effect / np.log(2), ndtri(0.975) * fits.error / np.log(2)
    reach[fits.mean == 0] = np.nan
    return {
        "log2_fold_change": change,
        "lower": change - reach,
        "upper": change + reach,
        "statistic": z,
        "pvalue": 2 * ndtr(-np.abs(z)),
    }


def _likelihood_ratio(fits: _Fits, df: int) -> dict[str, np.ndarray]:
    from scipy.special import chdtrc

    return {"statistic": fits.deviance, "pvalue": chdtrc(df, np.maximum(fits.deviance, 0))}
