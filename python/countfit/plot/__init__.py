"""Plots of results. Each takes a result and, optionally, the Axes to draw on, and returns the Axes.

A check's report serves for all that it has the evidence for. matplotlib is imported at the first
plot, and none of its settings is changed.
"""

from .by_sample import depth, pca, samples
from .datasets import dispersions, fractions
from .evidence import directions, mock, power, profile, tools
from .hits import counts, ma, volcano
from .one_feature import probability, rootogram
from .regression import residuals
from .trends import mean_dispersion
from .uniformity import histogram, qq, qq_models

__all__ = [
    "counts",
    "depth",
    "directions",
    "dispersions",
    "fractions",
    "histogram",
    "ma",
    "mean_dispersion",
    "mock",
    "pca",
    "power",
    "probability",
    "profile",
    "qq",
    "qq_models",
    "residuals",
    "rootogram",
    "samples",
    "tools",
    "volcano",
]
