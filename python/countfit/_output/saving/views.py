"""What people and pipelines read of a result: its tables, and its figures as plain JSON."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit._base.result import Result, Views
from countfit._base.saved import FEATURES, SAMPLES

from .archive import STAMP, fields_of


def tables(views: Views) -> dict[str, pd.DataFrame]:
    """By file name. The name of a table's index heads its first column."""
    axes = {FEATURES: (views.features, "feature"), SAMPLES: (views.samples, "sample")}
    found = {
        name: rows.rename_axis(axis) for name, (rows, axis) in axes.items() if rows is not None
    }
    return found | views.tables


def summary_facts(result: Result, views: Views) -> dict[str, Any]:
    """The content of summary.json."""
    facts = {**STAMP, "result": type(result).__name__, "seed": result.settings.get("seed")}
    return plain(
        {**facts, **views.headline, **_figures(result, views), "settings": result.settings}
    )


def _figures(result: Result, views: Views) -> dict[str, Any]:
    left_out = {"settings", *views.bulky}
    figures = {
        name: value
        for name, value in fields_of(result).items()
        if name not in left_out and not isinstance(value, np.ndarray)
    }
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
            return plain(_figures(value, value._views()))
    return str(value)
