"""Dispersion models, and the tests of Mi, Di and Schafer (2015) of whether one is adequate."""

from countfit._model.dispersion.custom import DispersionModel
from countfit._model.dispersion.models import (
    MODELS,
    NBP,
    NBQ,
    Common,
    DESeq2,
    Genewise,
    Poisson,
    TagwiseCommon,
    TagwiseTrend,
    Trended,
)

__all__ = [
    "MODELS",
    "NBP",
    "NBQ",
    "Common",
    "DESeq2",
    "DispersionModel",
    "Genewise",
    "Poisson",
    "TagwiseCommon",
    "TagwiseTrend",
    "Trended",
]
