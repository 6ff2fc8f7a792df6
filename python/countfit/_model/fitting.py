"""Negative binomial regression of every feature of a table, under any dispersion model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd

from countfit._base.result import Result, Views
from countfit._base.saved import COEFFICIENTS
from countfit._base.types import DesignLike
from countfit._design.layout import Layout
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare
from countfit._model.dispersion.estimate import Estimate, Estimator
from countfit._model.dispersion.models import Genewise, ModelLike, require_features, resolve
from countfit.io import TableLike

from .genewise import FeatureFits, fit_features


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Result):
    """Fitted means and dispersions. Every input feature has a row, of NaN if it was not fitted."""

    features: pd.DataFrame
    """``status``, ``mean``, ``dispersion`` (averaged where it differs by sample), ``loglik``, and
    ``infinite``: whether some coefficient is infinite, as where a group has only zeros. ``coef``
    then holds a merely large number, of which only the sign means anything."""
    coef: pd.DataFrame
    """Natural-log coefficients, features × design columns: the best at the fitted dispersions."""
    parameters: dict[str, Any]
    """What the dispersion model shares between features, such as the coefficients of its trend."""
    samples: pd.DataFrame
    """By sample: ``size_factor``, and ``cell``, its column of ``rates``."""
    rates: np.ndarray
    """Fitted means at size factor 1, for each distinct row of the design: features × patterns."""
    dispersions: np.ndarray
    """Features × 1, or features × patterns where a feature's samples differ in dispersion."""
    factors: np.ndarray | None = None
    """Where the size factors are a matrix: each count's, over its sample's ``size_factor``."""

    @cached_property
    def mu(self) -> np.ndarray:
        """The fitted means: features × samples."""
        return self.layout.means(self.rates)

    @cached_property
    def phi(self) -> np.ndarray:
        """The dispersions: features × samples."""
        shape = len(self.features), len(self.samples)
        return np.broadcast_to(self.layout.by_sample(self.dispersions), shape)

    @cached_property
    def layout(self) -> Layout:
        """Enough of one to take ``rates`` to means: a fit does not keep the design's rows."""
        patterns, sizes = self.samples["cell"].to_numpy(), self.samples["size_factor"].to_numpy()
        return Layout(np.empty((self.rates.shape[1], 0)), patterns, sizes, self.factors)

    def _views(self) -> Views:
        tables = {COEFFICIENTS: self.coef.rename_axis("feature")}
        return Views(self.features, tables=tables, bulky=("features", "coef", "samples"))

    def summary(self) -> str:
        fitted = self.features[self.features["status"] == "ok"]
        lines = [
            f"Negative binomial fit ({self.settings['dispersion']}): "
            f"{len(fitted):,} of {len(self.features):,} features, {len(self.samples):,} samples"
        ]
        if len(fitted):
            low, median, high = fitted["dispersion"].quantile([0.25, 0.5, 0.75])
            lines.append(f"  dispersion: median {median:.3g} (quartiles {low:.3g} and {high:.3g})")
        if infinite := int(np.sum(self.features.get("infinite", 0))):
            lines.append(f"  with an infinite coefficient, as from a group of zeros: {infinite:,}")
        return "\n".join(lines)


@by_level(lambda found: {"median_dispersion": found.features["dispersion"].median()})
def fit(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    dispersion: ModelLike = "genewise",
    method: str | None = None,
    **options: Unpack[Options],
) -> Fit:
    """Fits the NB regression of every feature with enough reads.

    Parameters
    ----------
    data, design
        As in `check`.
    dispersion
        A model, as in `dispersion_test`.
    method
        ``ml`` or ``apl``. The default is ``ml`` for ``"genewise"``, and ``apl`` for the models that
        pool features, where the bias of ``ml`` does not shrink with their number.
    **options
        See `Options`.

    Returns
    -------
    Fit

    Examples
    --------
    >>> fit = cf.fit(cf.simulate(100, 10, mean=50, rng=0), "~ condition")
    >>> list(fit.coef.columns), fit.mu.shape
    (['Intercept', 'condition[T.B]'], (100, 10))
    """
    model = resolve(dispersion, method)
    if isinstance(dispersion, str) and isinstance(model, Genewise) and method is None:
        model = Genewise(method="ml")
    study = prepare(data, design, options)
    require_features(model, len(study.testable))
    estimate, fits = _estimate(study, model)
    features, ok = study.feature_frame(), estimate.converged
    if not ok.all():
        features.loc[features.index[study.testable[~ok]], "status"] = "failed"
    fitted = study.testable[ok]

    def spread(values: np.ndarray) -> np.ndarray:
        if len(fitted) == len(features):
            return values
        full = np.full((len(features), *values.shape[1:]), np.nan)
        full[fitted] = values[ok]
        return full

    features["dispersion"], features["loglik"] = spread(estimate.mean_phi), spread(fits.loglik)
    live = np.bincount(estimate.layout.patterns, estimate.layout.sizes) > 0
    features["infinite"] = (spread(estimate.rates)[:, live] == 0).any(axis=1)
    coef, rates, factors = spread(fits.coef), spread(estimate.rates), study.factors
    if factors is not None and study.feature_scales is not None:
        # Back to the scale that each row of the matrix was given in.
        scales = study.feature_scales[features.index].to_numpy()[:, None]
        constant = np.linalg.lstsq(study.layout.rows, np.ones(len(study.layout.rows)), None)[0]
        coef, rates, factors = coef - np.log(scales) * constant, rates / scales, factors * scales
    settings = study.settings(**model.settings())
    return Fit(
        settings={
            k: v for k, v in settings.items() if k not in ("n_resamples", "calibrate", "seed")
        },
        features=study.annotated(features),
        coef=pd.DataFrame(coef, features.index, list(study.design.columns)),
        parameters=estimate.parameters,
        samples=pd.DataFrame(
            {"size_factor": study.size_factors, "cell": estimate.layout.patterns},
            study.table.sample_ids,
        ),
        rates=rates,
        factors=factors,
        dispersions=spread(estimate.phi),
    )


def _estimate(study: Study, model: Estimator) -> tuple[Estimate, FeatureFits]:
    """The model on the features with enough reads, and their regressions at its dispersions."""
    (counts, layout), work = study.part(study.testable), study.runner.work
    # One pass of the fitter does it all, unless the adjusted likelihood may have no maximum.
    direct = isinstance(model, Genewise) and (study.design.one_way or not model.adjusted)
    if direct or not len(study.testable):
        fits = fit_features(counts, layout, work, method=model.settings().get("method", "ml"))
        return Estimate(layout, fits.rates, fits.phi[:, None], fits.converged, {}), fits
    estimate = model.estimate(counts, layout, work)
    return estimate, fit_features(counts, estimate.layout, work, phi=estimate.phi)
