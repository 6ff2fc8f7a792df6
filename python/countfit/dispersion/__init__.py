"""Dispersion models, and the tests of Mi, Di and Schafer (2015) of whether one is adequate."""

from .custom import DispersionModel
from .models import (
    MODELS,
    NBP,
    NBQ,
    Common,
    DESeq2,
    Genewise,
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
    "TagwiseCommon",
    "TagwiseTrend",
    "Trended",
]
