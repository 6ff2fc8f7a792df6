"""Turn a matrix of numbers into counts, or say why they are not counts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.ids import option, shorten
from countfit.limits import MAX_COUNT

# log2 of 30 million reads. Estimated counts pass it in any real table.
_LARGEST_LOG = 25
# Fewer non-zero values than this say nothing about their scale.
_FEWEST_TO_JUDGE = 20


def is_sparse(matrix: Any) -> bool:
    """Whether this is a SciPy sparse matrix, without importing SciPy."""
    return hasattr(matrix, "tocsr")


def dense(matrix: Any) -> Any:
    """A sparse matrix as an array, and anything else as it is."""
    return matrix.toarray() if is_sparse(matrix) else matrix


def detected(counts: Any) -> np.ndarray:
    """In how many samples each feature of a dense or canonical CSR table has reads."""
    return np.diff(counts.indptr) if is_sparse(counts) else np.count_nonzero(counts, axis=1)


def as_matrix(data: Any) -> Any:
    """A two-dimensional array of numbers, or a SciPy sparse one as it is."""
    if not is_sparse(data):
        try:
            if np.ma.is_masked(data):
                data = data.astype(float).filled(np.nan)
            data = np.asarray(data)
            if data.dtype.kind in "OUS":
                data = np.where(pd.isna(data), np.nan, data).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The counts are not a table of numbers: {error}") from None
    if data.ndim != 2:
        raise InputError(
            f"The counts must be a table of features by samples, but have the shape {data.shape}. "
            "For one feature, pass counts.reshape(1, -1)."
        )
    if data.dtype.kind not in "iuf":
        raise InputError(f"The counts must be numbers, but have the type {data.dtype}.")
    return data


def as_counts(
    matrix: Any, features: pd.Index, samples: pd.Index, rounding: bool
) -> tuple[Any, int]:
    """The matrix as int64, C-ordered or canonical CSR, and how many values were rounded.

    The caller's matrix is never changed, and is copied only where its type or layout differs.
    """
    sparse = is_sparse(matrix)
    if sparse:
        from scipy.sparse import csr_array

        matrix = csr_array(matrix)
        if not (matrix.has_canonical_format and matrix.data.all()):
            # Widen first: duplicate entries could overflow a narrow type.
            matrix = matrix.astype(np.promote_types(matrix.dtype, np.int64), copy=True)
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
    values = matrix.data if sparse else matrix

    def culprit(bad: np.ndarray) -> str:
        first = np.unravel_index(bad.argmax(), bad.shape)
        row, column = (
            (np.searchsorted(matrix.indptr, first[0], "right") - 1, matrix.indices[first])
            if sparse
            else first
        )
        value = "" if np.isnan(values[first]) else f" ({values[first]!s})"
        others = f", and {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
        return f"feature {shorten(features[row])!r} in sample {samples[column]!r}{value}{others}"

    _check_range(values, culprit)
    n_rounded = 0
    if values.dtype.kind == "f":
        whole = np.rint(values)
        fractional = whole != values
        if n_rounded := int(np.count_nonzero(fractional)):
            _refuse_fractions(matrix, values, n_rounded, culprit(fractional), rounding)
        values = whole
    counts = np.ascontiguousarray(values, dtype=np.int64)
    if not sparse:
        return counts, n_rounded
    result = csr_array((counts, matrix.indices, matrix.indptr), matrix.shape, copy=n_rounded > 0)
    if n_rounded:
        result.eliminate_zeros()
    return result, n_rounded


def _check_range(values: np.ndarray, culprit: Callable[[np.ndarray], str]) -> None:
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if np.isnan(low):
        raise InputError(
            f"Missing count for {culprit(np.isnan(values))}. A missing count is not a zero: "
            "fill it in, or remove that feature or sample."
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


def _refuse_fractions(
    matrix: Any, values: np.ndarray, n_fractional: int, cell: str, rounding: bool
) -> None:
    if kind := _transformation(matrix, values, n_fractional):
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


def _transformation(matrix: Any, values: np.ndarray, n_fractional: int) -> str | None:
    """What was done to these counts, where the numbers show it."""
    totals = matrix.sum(axis=0, dtype=float)
    totals = totals[totals > 0]
    for total, kind in ((1, "proportions"), (100, "percentages"), (1e6, "TPM or CPM")):
        # The tolerance allows for values printed with few decimals.
        if np.allclose(totals, total, rtol=0.005):
            return f"{kind}, as each sample sums to {total:,.0f}"
    nonzero = np.count_nonzero(values)
    if nonzero >= _FEWEST_TO_JUDGE and n_fractional > nonzero / 2 and values.max() < _LARGEST_LOG:
        kind = "proportions" if values.max() <= 1 else "logarithms"
        return f"{kind}, as most are fractional and the largest is {values.max():.3g}"
    return None
