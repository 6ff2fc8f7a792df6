"""R's matrices and data frames as NumPy's, SciPy's and pandas'."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import Matrix, as_matrix

from .values import RValue, limit_length

_GENERAL_MATRICES = {"dgCMatrix", "dgRMatrix", "dgTMatrix", "dgeMatrix"}
_TIME_UNITS = {"Date": "D", "POSIXct": "s"}


def is_matrix(x: RValue) -> bool:
    if x.is_vector:
        return len(x["dim"].values) == 2
    return bool(_GENERAL_MATRICES.intersection(x.classes))


def is_frame(x: RValue) -> bool:
    """A data frame of R's own, or Bioconductor's DataFrame."""
    return bool(x["nrows"] and x["listData"]) or (x.is_list and bool(x["row.names"]))


def numbers(x: RValue) -> Matrix:
    """A matrix or a data frame of numbers. Sparse stays sparse."""
    if is_frame(x):
        return as_matrix(frame(x, []).to_numpy())
    if not is_matrix(x):
        raise InputError(
            f"It holds a {ids.listing(x.classes[:1] or ['vector'])} in place of a matrix. In R, "
            'make it one: assay(x) <- as(assay(x), "CsparseMatrix"); saveRDS(x, "counts.rds").'
        )
    if x.is_vector:
        return as_matrix(_unmasked(x.values).reshape(x["dim"].values, order="F"))
    from scipy.sparse import coo_array, csc_array, csr_array

    values, shape = x["x"].values, tuple(limit_length(int(size)) for size in x["Dim"].values)
    if x["p"]:
        kind = csc_array if x["i"] else csr_array
        matrix = kind((values, (x["i"] or x["j"]).values, x["p"].values), shape=shape)
        matrix.check_format()
        return matrix
    if x["i"]:
        return coo_array((values, (x["i"].values, x["j"].values)), shape=shape)
    return values.reshape(shape, order="F")


def index(names: RValue, length: int) -> pd.Index:
    """The names along an axis, or the default index where there are none."""
    return ids.as_text(names.texts) if len(names.values) else pd.RangeIndex(limit_length(length))


def axes(x: RValue, shape: tuple[int, ...]) -> tuple[pd.Index, pd.Index]:
    """The names of the rows and of the columns."""
    if is_frame(x):
        return _rows(x), index((x["listData"] or x)["names"], shape[1])
    names = [part for _, part in (x["dimnames"] or x["Dimnames"]).pairs()] or [RValue()] * 2
    return index(names[0], shape[0]), index(names[1], shape[1])


def frame(x: RValue, notices: list[str]) -> pd.DataFrame:
    """A data frame, or a plain matrix as one. Lists and tables among the columns are left out."""
    if x.is_vector:
        shape = tuple(x["dim"].values)
        return pd.DataFrame(_unmasked(x.values).reshape(shape, order="F"), *axes(x, shape))
    rows, given = _rows(x), list((x["listData"] or x).pairs())
    # Columns of runs or sequences take no room in the file.
    most_cells = limits.MAX_DECOMPRESSED_BYTES // 4
    limits.enforce(len(rows) * len(given), most_cells, "cells in a data frame", "Take a subset.")
    columns = [(name, column(part, len(rows))) for name, part in given]
    if nested := [name for name, values in columns if values is None]:
        notices.append(f"Left out columns that hold lists or tables: {ids.listing(nested)}.")
    kept = [(name, values) for name, values in columns if values is not None]
    return _side_by_side([name for name, _ in kept], (values for _, values in kept), rows)


def _side_by_side(names: list[str], columns: Iterable[object], rows: pd.Index) -> pd.DataFrame:
    """Names may repeat."""
    table = pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(rows)))
    table.index, table.columns = rows, ids.as_text(names)
    return table


def _rows(x: RValue) -> pd.Index:
    if x["nrows"]:
        return index(x["rownames"], int(x["nrows"].values[0]))
    names = x["row.names"].values
    if np.ma.is_masked(names):  # c(NA, -n) stands for 1:n
        return pd.RangeIndex(limit_length(abs(int(names[1]))))
    return pd.Index(names) if names.dtype.kind == "i" else ids.as_text(x["row.names"].texts)


def column(x: RValue, length: int) -> "np.ndarray | pd.Categorical | pd.DatetimeIndex | None":
    """A vector with its type, or None if it is not one value for each of so many rows."""
    if "Rle" in x.classes:
        times = x["lengths"].values
        runs = column(x["values"], len(times))
        return None if runs is None or times.sum() != length else runs.repeat(times)
    if not x.is_vector or len(x.values) != length:
        return None
    if "factor" in x.classes:
        levels = x["levels"].values
        # NA may be a level, and is missing all the same.
        labels = np.array([None, *levels], dtype=object)[np.ma.filled(x.values, 0)]
        known = pd.Index(pd.unique(levels), dtype=object).dropna()
        return pd.Categorical(labels, known, ordered="ordered" in x.classes)
    values = _unmasked(x.values)
    for kind, unit in _TIME_UNITS.items():
        if kind in x.classes:
            return pd.to_datetime(values, unit=unit, errors="coerce")
    return values


def _unmasked(values: np.ndarray) -> np.ndarray:
    """With NaN for NA, as pandas has it."""
    if np.ma.is_masked(values):
        return np.ma.filled(values.astype(object if values.dtype == bool else float), np.nan)
    if values.dtype.kind == "f":  # arithmetic on R's NA, a signalling NaN, would raise a warning
        return np.where(np.isnan(values), np.nan, values)
    return np.asarray(values, np.int64 if values.dtype.kind == "i" else None)
