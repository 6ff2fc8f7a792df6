"""How the dispersion depends on the mean: the data of the mean-dispersion plot."""

from __future__ import annotations

from typing import Unpack

import numpy as np
import pandas as pd

from countfit._base.errors import TooSmallError
from countfit._base.types import DesignLike
from countfit._design.levels import by_level
from countfit._design.study import Options, Study, prepare
from countfit._model.dispersion.models import FEWEST_FOR_A_TREND, NB_MODELS, resolve
from countfit.io import TableLike

from .adequacy import Subset
from .results import MeanDispersion

CURVE_POINTS = 100
DEGREES = {"linear": 1, "quadratic": 2, "cubic": 3}


@by_level(lambda found: {"n_tested": len(found.points), "scatter_sd": found.scatter_sd})
def mean_dispersion(
    data: TableLike | Study,
    design: DesignLike = None,
    *,
    method: str | None = None,
    n_features: int | None = None,
    **options: Unpack[Options],
) -> MeanDispersion:
    """How does dispersion follow the mean? Fits the trends, and the scatter about them.

    It resamples nothing.

    Parameters
    ----------
    data, design
        As in `dispersion_test`.
    method, n_features
        As in `dispersion_test`.
    **options
        See `Options`.

    Returns
    -------
    MeanDispersion

    References
    ----------
    Mi G, Di Y, Schafer DW (2015). Goodness-of-fit tests and model diagnostics for negative binomial
    regression of RNA sequencing data. PLoS ONE 10(3): e0119254.

    Examples
    --------
    >>> data = cf.simulate(2000, 20, mean=(50, 5000), dispersion=0.1, dispersion_sd=0.5, rng=0)
    >>> round(cf.mean_dispersion(data, "~ condition").scatter_sd, 1)
    0.5
    """
    subset = Subset.of(prepare(data, design, options), n_features)
    if not len(subset.positions):
        raise TooSmallError(f"No feature has {subset.study.min_total} reads. Lower min_total.")
    return describe(subset, method)


def describe(subset: Subset, method: str | None) -> MeanDispersion:
    """For a subset with at least one feature. A very small one gets no trends."""
    study, enough = subset.study, len(subset.positions) >= FEWEST_FOR_A_TREND
    fits = {
        name: resolve(name, method).estimate(subset.counts, subset.layout, study.runner.work)
        for name in (NB_MODELS if enough else ["common", "genewise"])
    }
    means = study.feature_frame()["mean"].iloc[subset.positions]
    own = fits.pop("genewise").mean_phi
    shrunk = {name: fit.mean_phi for name, fit in fits.items() if NB_MODELS[name].per_feature}

    grid = np.geomspace(means.min(), means.max(), CURVE_POINTS)
    curves = {"common": np.full(len(grid), fits["common"].parameters["dispersion"])}
    if enough:
        for name in ("nbp", "nbq"):
            alphas = list(fits[name].parameters.values())
            curves[name] = np.exp(np.polyval(alphas[::-1], np.log(grid)))
        curves["trended"] = _along(grid, means.to_numpy(), fits["trended"].mean_phi)
        sizes, deseq2 = study.size_factors[study.size_factors > 0], fits["deseq2"].parameters
        # DESeq2's means are at the geometric mean of the depths.
        normalised = grid * np.exp(np.log(sizes).mean()) / sizes.mean()
        curves["deseq2"] = deseq2["a"] + deseq2["b"] / normalised
    scatter = subset.scatter()
    return MeanDispersion(
        settings=subset.settings(method=method or "apl"),
        points=pd.DataFrame({"mean": means, "dispersion": own, **shrunk}),
        curves=pd.DataFrame(curves, pd.Index(grid, name="mean")),
        explained=_explained(np.log(means.to_numpy()[own > 0]), np.log(own[own > 0])),
        scatter_sd=scatter.sd,
        scatter_sd_interval=scatter.interval(),
    )


def _along(grid: np.ndarray, means: np.ndarray, phi: np.ndarray) -> np.ndarray:
    """A trend in edgeR's abundance, which is close to the mean, as averages near each mean."""
    x, bins = np.log(means), np.searchsorted(grid[2::3], means)
    number = np.bincount(bins)
    centres, levels = (np.bincount(bins, v)[number > 0] / number[number > 0] for v in (x, phi))
    return np.interp(np.log(grid), centres, levels)


def _explained(x: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """R² of polynomial regressions."""
    if len(x) < FEWEST_FOR_A_TREND or np.ptp(y) == 0:
        return dict.fromkeys(DEGREES, np.nan)
    bases = {name: np.vander(x - x.mean(), degree + 1) for name, degree in DEGREES.items()}
    fitted = {
        name: basis @ np.linalg.lstsq(basis, y, rcond=None)[0] for name, basis in bases.items()
    }
    return {name: float(values.var() / y.var()) for name, values in fitted.items()}
