"""The built-in dispersion models: small objects with settings, over estimators in the core."""

from __future__ import annotations

import dataclasses
import math
import numbers
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from countfit import _core
from countfit._base.errors import InputError, TooSmallError
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._design.layout import Layout
from countfit._model.genewise import Models
from countfit._model.residuals import Block, Resampled

from .custom import Custom, DispersionModel
from .estimate import Estimate, Estimator

METHODS = ("ml", "apl")
# With fewer features, a curve with three parameters is little more than a value for each.
FEWEST_FOR_A_TREND = 10


@dataclass(frozen=True, kw_only=True)
class BuiltIn:
    """What the built-in models share."""

    method: str = "apl"
    """``apl``, Cox and Reid's adjusted profile likelihood, or ``ml``, the plain one."""

    name: ClassVar[str]
    per_feature: ClassVar[bool] = False
    has_trend: ClassVar[bool] = True
    fewest_features: ClassVar[int] = FEWEST_FOR_A_TREND
    parameter_names: ClassVar[tuple[str, ...]] = ()
    rough: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f'method must be "ml" or "apl", not {self.method!r}')
        for name, value in vars(self).items():
            valid = isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
            if name != "method" and not valid:
                raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")

    @property
    def adjusted(self) -> bool:
        return self.method == "apl"

    def settings(self) -> dict[str, Any]:
        return {"dispersion": self.name, **vars(self)}

    def estimate(self, counts: Counts, layout: Layout, work: Work) -> Estimate:
        """Fits a dense or CSR matrix of counts, with features in rows."""
        fit = _core.estimate_dispersions(counts, layout, self, False, work)
        parameters = dict(zip(self.parameter_names, fit["parameters"], strict=True))
        return Estimate(layout, fit["rates"], fit["phi"], fit["converged"], parameters)

    def control_phi(self, counts: Counts, fitted: Estimate, work: Work) -> np.ndarray:
        return _core.estimate_dispersions(counts, fitted.layout, self, True, work)["phi"]

    def resample(
        self,
        fitted: Estimate,
        groups: np.ndarray | None,
        seed: int,
        block: Block,
        work: Work,
    ) -> Resampled:
        features = Models(fitted.rates, fitted.phi, np.arange(len(fitted.rates)))
        model = Fitted(self, features, list(fitted.parameters.values()))
        by_pattern = groups is not None
        return Resampled(
            **_core.resample_dispersions(fitted.layout, model, by_pattern, seed, block, work)
        )


class Fitted(NamedTuple):
    """A built-in model with its fit, as the core resamples it."""

    model: BuiltIn
    features: Models
    parameters: list[float]


@dataclass(frozen=True, kw_only=True)
class Poisson(BuiltIn):
    """No dispersion: counting noise alone."""

    name = "poisson"
    has_trend = False
    fewest_features = 1


@dataclass(frozen=True, kw_only=True)
class Common(BuiltIn):
    """One dispersion for the whole table."""

    name = "common"
    has_trend = False
    fewest_features = 1
    parameter_names = ("dispersion",)


@dataclass(frozen=True, kw_only=True)
class NBP(BuiltIn):
    """log φ = α₀ + α₁ log m, where m is a sample's mean at the average depth."""

    name = "nbp"
    parameter_names = ("alpha0", "alpha1")


@dataclass(frozen=True, kw_only=True)
class NBQ(BuiltIn):
    """log φ = α₀ + α₁ log m + α₂ (log m)²."""

    name = "nbq"
    parameter_names = ("alpha0", "alpha1", "alpha2")


@dataclass(frozen=True, kw_only=True)
class Trended(BuiltIn):
    """edgeR's smooth curve in abundance."""

    name = "trended"


@dataclass(frozen=True, kw_only=True)
class Genewise(BuiltIn):
    """Each feature alone."""

    name = "genewise"
    per_feature = True
    fewest_features = 1


@dataclass(frozen=True, kw_only=True)
class TagwiseCommon(BuiltIn):
    """edgeR's tagwise dispersions, shrunk towards the common one."""

    prior_df: float = 10
    """The weight of the shared likelihood, in residual degrees of freedom."""

    name = "tagwise-common"
    per_feature = True
    has_trend = False
    parameter_names = ("common_dispersion",)


@dataclass(frozen=True, kw_only=True)
class TagwiseTrend(BuiltIn):
    """edgeR's tagwise dispersions, shrunk towards the trended ones."""

    prior_df: float = 10
    """The weight of the shared likelihood, in residual degrees of freedom."""

    name = "tagwise-trend"
    per_feature = True


@dataclass(frozen=True, kw_only=True)
class DESeq2(BuiltIn):
    """DESeq2's trend a + b / mean, and then each feature's mode under a log-normal prior."""

    outlier_sd: float = 2
    """An estimate this many standard deviations above the trend is not shrunk."""

    name = "deseq2"
    per_feature = True
    parameter_names = ("a", "b", "prior_sd")


NB_MODELS: dict[str, type[BuiltIn]] = {
    model.name: model
    for model in (Common, NBP, NBQ, Trended, Genewise, TagwiseCommon, TagwiseTrend, DESeq2)
}
MODELS: dict[str, type[BuiltIn]] = {Poisson.name: Poisson, **NB_MODELS}


ModelLike: TypeAlias = str | BuiltIn | type[BuiltIn] | DispersionModel


def resolve(dispersion: ModelLike, method: str | None = None) -> Estimator:
    """The model that a name or an object stands for. `method` overrides a built-in model's own."""
    if isinstance(dispersion, str):
        dispersion = MODELS.get(dispersion.strip().lower().replace("_", "-"), dispersion)
    if isinstance(dispersion, type) and issubclass(dispersion, BuiltIn):
        dispersion = dispersion()
    if isinstance(dispersion, BuiltIn):
        return dispersion if method is None else dataclasses.replace(dispersion, method=method)
    if isinstance(dispersion, DispersionModel) and not isinstance(dispersion, type):
        return Custom(dispersion)
    raise InputError(
        f"Unknown dispersion model {dispersion!r}. Use one of {', '.join(MODELS)}, or an object "
        "with the attribute per_feature and the method fit(counts, design, size_factors)."
    )


def require_features(model: Estimator, count: int) -> None:
    """Refuses a table that has some features to fit, but too few for `model`."""
    if 0 < count < model.fewest_features:
        raise TooSmallError(
            f"The {model.name} model needs at least {model.fewest_features} features with enough "
            f"reads, and there are {count}. Use the common or the genewise model."
        )


class _Working(TagwiseTrend):
    """To about 1%, which is enough where the dispersions are only a means to an end."""

    rough = True


def shrunken(counts: Counts, layout: Layout, work: Work, *, rough: bool = True) -> Estimate:
    """A dispersion for each feature, shrunk towards a trend where there are features enough."""
    enough = counts.shape[0] >= FEWEST_FOR_A_TREND
    return (Genewise() if not enough else _Working() if rough else TagwiseTrend()).estimate(
        counts, layout, work
    )
