"""Turn a matrix of numbers into counts, or say why they are not counts."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeGuard

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.ids import listing, option
from countfit._base.types import Counts
from countfit.limits import MAX_COUNT

from .scales import Matrix, kind_of_fractions

if TYPE_CHECKING:
    from scipy.sparse import sparray


def is_sparse(matrix: object) -> TypeGuard[sparray]:
    """Whether this is a SciPy sparse matrix, without importing SciPy."""
    return hasattr(matrix, "tocsr")


def dense(matrix: Matrix) -> Matrix:
    """A sparse matrix as an array, and an array as it is."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def detected(counts: Counts) -> np.ndarray:
    """In how many samples each feature of a dense or canonical CSR table has reads."""
    return np.diff(counts.indptr) if is_sparse(counts) else np.count_nonzero(counts, axis=1)


def as_matrix(data: object) -> Matrix:
    """A two-dimensional array of numbers, or a SciPy sparse one as it is."""
    try:
        matrix = data if is_sparse(data) else _as_array(data)
    except (TypeError, ValueError) as error:
        raise InputError(f"The counts are not a table of numbers: {error}") from None
    if matrix.ndim != 2:
        raise InputError(
            "The counts must be a table of features by samples, but have the shape "
            f"{matrix.shape}. For one feature, pass counts.reshape(1, -1)."
        )
    if matrix.dtype.kind not in "iuf":
        raise InputError(f"The counts must be numbers, but have the type {matrix.dtype}.")
    return matrix


def _as_array(data: object) -> np.ndarray:
    """With NaN for whatever is masked or missing."""
    if isinstance(data, np.ma.MaskedArray) and np.ma.is_masked(data):
        return np.ma.filled(data.astype(float), np.nan)
    array = np.asarray(data)
    if array.dtype.kind in "OUS":
        return np.where(pd.isna(array), np.nan, array).astype(float)
    return array


def as_counts(
    matrix: Matrix, features: pd.Index, samples: pd.Index, rounding: bool
) -> tuple[Counts, int]:
    """The matrix as int64, C-ordered or canonical CSR, and how many values were rounded.

    The caller's matrix is never changed, and is copied only where its type or layout differs.
    """
    if is_sparse(matrix):
        from scipy.sparse import csr_array

        matrix = csr_array(matrix)
        if not (matrix.has_canonical_format and matrix.data.all()):
            # Widen first: duplicate entries could overflow a narrow type.
            matrix = matrix.astype(np.promote_types(matrix.dtype, np.int64), copy=True)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
    values = matrix.data if is_sparse(matrix) else matrix

    def culprit(bad: np.ndarray) -> str:
        first = np.unravel_index(bad.argmax(), bad.shape)
        row, column = (
            (np.searchsorted(matrix.indptr, int(first[0]), "right") - 1, matrix.indices[first])
            if is_sparse(matrix)
            else first
        )
        value = "" if np.isnan(values[first]) else f" ({values[first]!s})"
        others = f", and {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
        feature, sample = listing([features[row]]), listing([samples[column]])
        return f"feature {feature} in sample {sample}{value}{others}"

    _check_range(values, culprit)
    n_rounded = 0
    if values.dtype.kind == "f":
        whole = np.rint(values)
        fractional = whole != values
        if n_rounded := int(np.count_nonzero(fractional)):
            kind = kind_of_fractions(matrix, values, n_rounded, features)
            _refuse_fractions(values, kind, culprit(fractional), rounding)
        values = whole
    counts = np.ascontiguousarray(values, dtype=np.int64)
    if not is_sparse(matrix):
        return counts, n_rounded
    result = csr_array((counts, matrix.indices, matrix.indptr), matrix.shape, copy=n_rounded > 0)
    if n_rounded:
        result.eliminate_zeros()
    return result, n_rounded


def _check_range(values: np.ndarray, culprit: Callable[[np.ndarray], str]) -> None:
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if np.isnan(low):
        raise InputError(
            f"Missing count for {culprit(np.isnan(values))}. If it means no reads, read the table "
            f"with {option('missing_as_zero', True)}. If it is unknown, remove that feature or "
            "sample."
        )
    if low < 0:
        raise InputError(
            f"Negative count for {culprit(values < 0)}. Scaled or logged values are not counts: "
            "use the raw counts."
        )
    if high > MAX_COUNT:
        raise InputError(
            f"The count for {culprit(values > np.float64(MAX_COUNT))} is past the limit of "
            f"{MAX_COUNT:.0e}. Use the raw counts."
        )


def _refuse_fractions(values: np.ndarray, kind: str | None, cell: str, rounding: bool) -> None:
    if kind:
        raise InputError(
            f"These are not counts: they look like {kind}. See {cell}. "
            "The negative binomial describes raw counts, so use those."
        )
    if not rounding:
        in_range = values.max() < 1000 and not np.any((values > 0) & (values < 1))
        thousandths = in_range and np.allclose(values, values.round(3), 0, 1e-9)
        raise InputError(
            f"Fractional count for {cell}. If these are estimated counts, round them with "
            f"{option('round_counts', True)}. Normalised or logged values (TPM, FPKM, CPM) are "
            "not counts: use the raw counts."
            + (
                f" If 1.234 in a file means 1234, say {option('decimal', ',')}; "
                f"if 1,234 does, {option('decimal', '.')}."
                if thousandths
                else ""
            )
        )
