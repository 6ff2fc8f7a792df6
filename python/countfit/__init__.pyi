from . import dispersion, limits, plot
from ._base.errors import InputError
from ._base.result import Result
from ._calibration.aggregate import FisherTest, NullFraction, fisher_combine, null_fraction
from ._calibration.table_test import TableTest
from ._check.check import check
from ._check.findings import CheckReport, MockComparison, WorstFeatures
from ._check.mock import mock_comparison
from ._check.power import power_analysis
from ._check.samples import sample_fit
from ._core import __version__
from ._data.table import CountTable
from ._design.levels import ByLevel
from ._design.study import Options
from ._differential.analysis import differential_test
from ._differential.rank import RankTest, rank_test
from ._differential.result import DifferentialTest
from ._fit_tests.dispersion.adequacy import dispersion_test
from ._fit_tests.dispersion.compare import compare_dispersions
from ._fit_tests.dispersion.results import (
    ComparisonFrame,
    DispersionComparison,
    DispersionTest,
    MeanDispersion,
)
from ._fit_tests.dispersion.trends import mean_dispersion
from ._fit_tests.envelope import Envelope
from ._fit_tests.regression.analysis import RegressionTest, regression_test
from ._fit_tests.smooth.analysis import smooth_test
from ._fit_tests.zeros import ZeroInflationTest, zero_inflation_test
from ._model.fitting import Fit, fit
from ._model.simulation import simulate
from ._output.saving import load
from .io import read_counts, read_metadata

__all__ = [
    "ByLevel",
    "CheckReport",
    "ComparisonFrame",
    "CountTable",
    "DifferentialTest",
    "DispersionComparison",
    "DispersionTest",
    "Envelope",
    "FisherTest",
    "Fit",
    "InputError",
    "MeanDispersion",
    "MockComparison",
    "NullFraction",
    "Options",
    "RankTest",
    "RegressionTest",
    "Result",
    "TableTest",
    "WorstFeatures",
    "ZeroInflationTest",
    "__version__",
    "check",
    "compare_dispersions",
    "differential_test",
    "dispersion",
    "dispersion_test",
    "fisher_combine",
    "fit",
    "limits",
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
