"""The design matrix: built from a formula or given, and checked."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import dense

from .formula import evaluate
from .layout import distinct_rows

log = logging.getLogger("countfit")

# For columns of length 1. Rounding leaves about 1e-16 of a dependent column, and a covariate
# with a mean of 1e9 and a spread of 1 keeps 1e-9.
_RANK_TOLERANCE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Design:
    """A design matrix of full column rank, with residual degrees of freedom."""

    matrix: np.ndarray
    """Samples by columns: float64 in C order."""
    columns: tuple[str, ...]
    formula: str | None
    terms: dict[str, list[int]]
    """The positions of each term's columns."""
    variables: pd.DataFrame
    """The metadata columns in use, indexed by sample id."""
    patterns: np.ndarray
    """Which distinct row of the matrix each sample has, numbered by first appearance."""
    notices: tuple[str, ...] = ()

    @property
    def n_patterns(self) -> int:
        return int(self.patterns.max()) + 1

    @property
    def one_way(self) -> bool:
        """Whether every pattern has a mean of its own."""
        return self.n_patterns == len(self.columns)

    def with_column(self, name: str, values: Any) -> "Design":
        """This design with one more column, as a term of its own."""
        if name in self.terms or name in self.columns:
            raise InputError(f"The design already has {name!r}. Choose another name.")
        column = _given(values, self.variables.index)[0]
        if column.shape[1] != 1:
            raise InputError(f"{name!r} must be one number per sample.")
        columns = (*self.columns, name)
        terms = {**self.terms, name: [len(self.columns)]}
        matrix = _checked(np.hstack([self.matrix, column]), columns, self.variables.index)
        return replace(
            self,
            matrix=matrix,
            columns=columns,
            formula=None,
            terms=terms,
            patterns=distinct_rows(matrix),
        )

    def __repr__(self) -> str:
        return (
            f"Design({self.formula or 'matrix'}: {len(self.matrix):,} samples, "
            f"columns {ids.listing(self.columns)})"
        )


def build_design(design: Any, table_metadata: pd.DataFrame) -> Design:
    """The design for the samples that index ``table_metadata``.

    ``design`` is a formula over the metadata, or a matrix with one row per sample. The rows of
    a labelled DataFrame are joined by id. A matrix is used as it is: no intercept is added.
    """
    samples = ids.as_text(table_metadata.index)
    if isinstance(design, Design) and design.variables.index.equals(samples):
        return design
    if isinstance(design, Design):
        design = design.formula or pd.DataFrame(
            design.matrix, design.variables.index, design.columns
        )
    formula = "~ 1" if design is None else design.strip() if isinstance(design, str) else None
    if formula is None:
        matrix, columns = _given(design, samples)
        terms = {name: [j] for j, name in enumerate(columns)}
        variables, notices = pd.DataFrame(index=samples), list[str]()
    else:
        matrix, columns, terms, variables, notices = evaluate(
            formula, table_metadata.set_axis(samples)
        )
    matrix = _checked(matrix, columns, samples)
    for notice in notices:
        log.info("%s", notice)
    return Design(matrix, columns, formula, terms, variables, distinct_rows(matrix), tuple(notices))


def _given(design: Any, samples: pd.Index) -> tuple[np.ndarray, tuple[str, ...]]:
    labelled = isinstance(design, pd.DataFrame | pd.Series)
    try:
        frame = pd.DataFrame(dense(design))
        matrix = frame.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The design must be a formula or a matrix of numbers ({error}). "
            'For groups, pass them as metadata and use a formula such as "~ condition".'
        ) from None
    if labelled and not ids.is_default(frame.index):
        matrix = matrix[ids.positions(samples, frame.index, "the design")]
    if len(matrix) != len(samples):
        raise InputError(
            f"The design has {len(matrix):,} rows, but there are {len(samples):,} samples. "
            "Give it one row per sample."
        )
    names = frame.add_prefix("x").columns if ids.is_default(frame.columns) else frame
    return matrix, tuple(ids.checked(list(names), "design column"))


def _checked(matrix: np.ndarray, columns: tuple[str, ...], samples: pd.Index) -> np.ndarray:
    n, p = matrix.shape
    names = np.array(columns, dtype=object)
    if p == 0:
        raise InputError('The design has no columns. For an intercept alone, use "~ 1".')
    limits.enforce(p, limits.MAX_DESIGN_COLUMNS, "design columns", "Use a simpler design.")
    if (bad := ~np.isfinite(matrix)).any():
        raise InputError(
            f"The design is missing or infinite in {ids.listing(names[bad.any(axis=0)])} for the "
            f"samples {ids.listing(samples[bad.any(axis=1)])}. Correct or remove them."
        )
    if p >= n:
        raise InputError(
            f"The design leaves no residual degrees of freedom: it has {p:,} columns "
            f"({ids.listing(columns)}) for {n:,} samples. A dispersion needs replicates: "
            "drop a term, or add samples."
        )
    largest = np.abs(matrix).max(axis=0)
    if not largest.all():
        raise InputError(
            f"The design is confounded: {ids.listing(names[largest == 0])} is 0 in every sample, "
            "as when no sample has a combination of levels. Drop that term, or merge the factors "
            "into one."
        )
    unit = matrix / largest
    unit /= np.linalg.norm(unit, axis=0)
    _, lengths, directions = np.linalg.svd(np.linalg.qr(unit, mode="r"))
    if len(null := directions[lengths < _RANK_TOLERANCE * lengths[0]]):
        noise = min(_RANK_TOLERANCE / lengths[-len(null) - 1], 1e-3)
        culprits = names[np.abs(null).max(axis=0) > noise]
        raise InputError(
            f"The design is confounded: the columns {ids.listing(culprits, 12)} determine one "
            "another, so their effects cannot be told apart. Drop one of those terms."
        )
    return np.array(matrix, order="C")
