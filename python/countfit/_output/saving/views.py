"""What people and pipelines read of a result: its tables, and its figures as plain JSON."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit._base.result import Result
from countfit._check.findings import CheckReport, MockComparison, WorstFeatures
from countfit._fit_tests.dispersion.results import DispersionComparison, MeanDispersion
from countfit._fit_tests.envelope import Envelope
from countfit._fit_tests.regression.analysis import RegressionTest
from countfit._model.fitting import Fit

from . import COEFFICIENTS, ENVELOPE, FEATURES, MOCKS, MODELS, SAMPLES
from .archive import STAMP, fields_of

# Fields that grow with the table. They are left to the TSV files and the archive.
_BULKY = {"features", "samples", "points", "curves", "by_shuffle", "shuffles", "groups", "pvalues"}
_BULKY |= {"worst", "envelope", "observations"}
_HEADLINES = ("pvalue", "fraction_misfit", "fraction_misfit_interval")


def feature_table(result: Result) -> pd.DataFrame | None:
    """A row for each feature, if the result has features."""
    match result:
        case DispersionComparison(tests=tests):
            first = next(iter(tests.values())).features
            columns = {
                f"{column}_{model}": test.features[column]
                for model, test in tests.items()
                for column in ("dispersion", "pvalue", "qvalue")
            }
            # The annotations follow the test's own columns.
            rest = first.iloc[:, first.columns.get_loc("pvalue_pearson") + 1 :]
            return pd.concat([first[["status", "mean"]].assign(**columns), rest], axis=1)
        case RegressionTest():
            names = ("pvalue", "pvalue_pearson", "loglik", "aic")
            row = {"status": "ok", **{name: getattr(result, name) for name in names}}
            return pd.DataFrame(row, [result.settings["response"]])
        case MockComparison():
            return result.groups.to_frame()
        case MeanDispersion():
            return result.points
        case WorstFeatures():
            return result.phi.to_frame()
    return getattr(result, "features", None)


def tables(result: Result) -> dict[str, tuple[pd.DataFrame, str]]:
    """By file name: a table, and the heading of its index."""
    found = {}
    if (features := feature_table(result)) is not None:
        found[FEATURES] = features, "feature"
    match result:
        case CheckReport():
            found[SAMPLES] = result.samples, "sample"
        case DispersionComparison():
            found[MODELS] = result.table, "model"
        case MockComparison():
            found[MOCKS] = result.rates.set_index("test"), "test"
        case Fit():
            found[COEFFICIENTS] = result.coef, "feature"
        case RegressionTest():
            found[COEFFICIENTS] = pd.DataFrame({"coef": result.coef, "se": result.se}), "term"
            found[ENVELOPE] = result.envelope.points.set_index("group"), "group"
        case Envelope():
            found[ENVELOPE] = result.points.set_index("group"), "group"
    return found


def summary_facts(result: Result) -> dict[str, Any]:
    """The content of summary.json."""
    main = result.smooth if isinstance(result, CheckReport) else result
    facts = {**STAMP, "result": type(result).__name__, "seed": result.settings.get("seed")}
    facts |= {name: getattr(result, name) for name in ("verdict",) if hasattr(result, name)}
    facts |= {name: getattr(main, name) for name in _HEADLINES if hasattr(main, name)}
    return plain({**facts, **_figures(result), "settings": result.settings})


def _figures(result: Result) -> dict[str, Any]:
    figures = {
        name: value
        for name, value in fields_of(result).items()
        if name not in {"settings", *_BULKY} and not isinstance(value, np.ndarray)
    }
    if isinstance(result, Fit):
        del figures["coef"]
    if (features := getattr(result, "features", None)) is not None:
        figures["status_counts"] = dict(sorted(features["status"].value_counts().items()))
    return figures


def plain(value: Any) -> Any:
    """`value` in JSON's types, with null for a number that is not finite."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(value) if math.isfinite(value) else None
        case np.generic() | np.ndarray():
            return plain(value.tolist())
        case list() | tuple():
            return [plain(item) for item in value]
        case Mapping() | pd.Series():
            return {str(key): plain(item) for key, item in value.items()}
        case pd.DataFrame():
            numbered = isinstance(value.index, pd.RangeIndex)
            return plain(value.to_dict("records" if numbered else "index"))
        case Result():
            return plain(_figures(value))
    return str(value)
