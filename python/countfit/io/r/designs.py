"""R's formulas and model matrices as designs. A formula is only spelled out here."""

import re

import numpy as np
import pandas as pd

from countfit._base.errors import InputError

from . import tables
from .values import RValue, spelled

_TIGHT = (":", "::", "^", "$")


def design(x: RValue, samples: pd.DataFrame) -> tuple[str | pd.DataFrame | None, pd.DataFrame]:
    """The design, and the samples with any variables that only its matrix holds.

    A matrix becomes a formula where one gives the same model, for only a formula has terms to test.
    """
    if x.kind == "LANG":
        return _text(x), samples
    if not tables.is_matrix(x):
        return None, samples
    matrix = tables.frame(x, [])
    if len(matrix) != len(samples):
        raise InputError(
            f"Its design matrix has {len(matrix):,} rows for {len(samples):,} samples. In R, give "
            "it the design of the samples that it has now."
        )
    matrix = matrix.set_axis(samples.index)
    return _as_formula(x, matrix, samples.copy()) or (matrix, samples)


def _text(x: RValue) -> str:
    if x.kind == "SYM":
        return _quoted(x.symbol)
    if x.kind == "LANG":
        return _call(x)
    if len(values := x.values.tolist()) != 1:
        raise InputError("Its design holds data. In R, write it with columns of the sample data.")
    if isinstance(value := values[0], bool):
        return str(value).upper()
    return repr(value) if isinstance(value, str) else spelled(value) or "NA"


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"(?![\d_])[\w.]+", name) else f"`{name}`"


def _call(x: RValue) -> str:
    """R keeps brackets as calls, so precedence needs no care."""
    (_, function), *arguments = x.pairs()
    name = function.symbol or _text(function)
    parts = [f"{key}=" * bool(key) + _text(value) for key, value in arguments]
    if name == "(":
        return f"({parts[0]})"
    if re.match(r"[\w.]", name):
        return f"{name}({', '.join(parts)})"
    if len(parts) == 1:
        return name + " " * (name == "~") + parts[0]
    return (name if name in _TIGHT else f" {name} ").join(parts)


def _as_formula(
    x: RValue, matrix: pd.DataFrame, samples: pd.DataFrame
) -> tuple[str, pd.DataFrame] | None:
    """``model.matrix`` notes the term of each column, and which variables were factors."""
    terms, values = x["assign"].values, matrix.to_numpy(float)
    if len(terms) != matrix.shape[1] or _rank(values) != np.linalg.matrix_rank(values):
        return None
    names = []
    for term in np.unique(terms[terms > 0]):
        part = matrix.loc[:, terms == term]
        found = [name for name, column in samples.items() if _is_coded_as(column, part.to_numpy())]
        if not found:
            variable = _variable(part, list(x["contrasts"].items))
            if variable is None or variable.name in samples:
                return None
            samples[variable.name], found = variable, [variable.name]
        names.append(_quoted(found[0]))
    return "~ " + (" + ".join(names) or "1"), samples


def _variable(part: pd.DataFrame, factors: list[str]) -> pd.Series | None:
    """The factor or the number behind one term's columns. The matrix names no reference level."""
    if part.columns.str.contains(":").any() or not part.columns.is_unique:
        return None
    owners = [name for name in factors if part.columns.str.startswith(name).all()]
    name = max(owners, key=len, default=part.columns[0])
    if owners and part.isin((0, 1)).all(axis=None) and part.sum(axis=1).max() == 1:
        levels = ["(reference)", *part.columns.str.removeprefix(name)]
        codes = part.to_numpy(int) @ np.arange(1, len(levels))
        values = pd.Categorical.from_codes(codes, levels).remove_unused_categories()
    elif part.shape[1] == 1:
        values = part.iloc[:, 0]
    else:
        return None
    return pd.Series(values, part.index, name=name.rpartition("$")[2])  # as in targets$batch


def _is_coded_as(column: pd.Series, part: np.ndarray) -> bool:
    if column.isna().any():
        return False
    if column.dtype.kind in "iuf":
        return np.array_equal(column.to_numpy()[:, None], part)
    if column.nunique() > part.shape[1] + 1:
        return False
    levels = pd.get_dummies(column).to_numpy(float)
    return _rank(levels) == _rank(part) == _rank(levels, part)


def _rank(*blocks: np.ndarray) -> int:
    """With an intercept."""
    return int(np.linalg.matrix_rank(np.column_stack([np.ones(len(blocks[0])), *blocks])))
