"""Does the negative binomial fit your count table, and does it matter?"""

from . import plot
from ._core import __version__
from .aggregate import fisher_combine, null_fraction
from .check import check
from .dispersion.adequacy import dispersion_test
from .dispersion.compare import compare_dispersions
from .dispersion.trends import mean_dispersion
from .errors import InputError
from .fitting import fit
from .io import read_counts, read_metadata
from .mock import mock_comparison
from .power import power_analysis
from .rank import rank_test
from .regression import regression_test
from .results import TableTest
from .samples import sample_fit
from .saving import load
from .simulation import simulate
from .smooth import smooth_test
from .study import Options
from .table import CountTable
from .zeros import zero_inflation_test

__all__ = [
    "CountTable",
    "InputError",
    "Options",
    "TableTest",
    "__version__",
    "check",
    "compare_dispersions",
    "dispersion_test",
    "fisher_combine",
    "fit",
    "load",
    "mean_dispersion",
    "mock_comparison",
    "null_fraction",
    "plot",
    "power_analysis",
    "rank_test",
    "read_counts",
    "read_metadata",
    "regression_test",
    "sample_fit",
    "simulate",
    "smooth_test",
    "zero_inflation_test",
]
