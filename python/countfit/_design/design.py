"""The design matrix: built from a formula or given, and checked."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import dense

from .columns import RANK_TOLERANCE, independent, triangle
from .formula import evaluate
from .layout import distinct_rows

log = logging.getLogger("countfit")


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
    """The metadata columns in use, indexed by sample id. Factors have their reference first."""
    patterns: np.ndarray
    """Which distinct row of the matrix each sample has, numbered by first appearance."""
    notices: tuple[str, ...] = ()
    term_variables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The variables of each of a formula's terms."""
    whole: "Design | None" = None
    """In a subset of the samples, the design with the columns that others now determine.
    A hypothesis needs them, or it would take a confounded term for an adjusted one."""

    @property
    def all_terms(self) -> dict[str, list[int]]:
        return (self.whole or self).terms

    @cached_property
    def all_columns(self) -> pd.DataFrame:
        whole = self.whole or self
        return pd.DataFrame(whole.matrix, self.variables.index, list(whole.columns))

    def block(self, term: str) -> pd.DataFrame:
        """All the columns of a term."""
        return self.all_columns.iloc[:, self.all_terms[term]]

    @property
    def n_patterns(self) -> int:
        return int(self.patterns.max()) + 1

    @property
    def one_way(self) -> bool:
        """Whether every pattern has a mean of its own."""
        return self.n_patterns == len(self.columns)

    def select(self, samples: np.ndarray) -> "Design":
        """The design of the samples at these positions."""
        whole = self.whole or self
        return self.with_rows(whole.matrix[samples], self.variables.iloc[samples])

    def with_rows(self, matrix: np.ndarray, variables: pd.DataFrame) -> "Design":
        """This design for other rows of `all_columns`, less the columns that others determine."""
        whole = self.whole or self
        variables = variables.copy()
        for name in variables.select_dtypes("category"):
            variables[name] = variables[name].cat.remove_unused_categories()
        whole = replace(whole, matrix=matrix, variables=variables, patterns=distinct_rows(matrix))
        # A term's first column goes first, so the next level takes over from a lost reference.
        order = np.array([j for columns in whole.terms.values() for j in reversed(columns)])
        kept = np.sort(order[independent(matrix[:, order])])
        columns = tuple(whole.columns[j] for j in kept)
        require_replicates(columns, len(matrix))
        if len(kept) == len(order):
            return whole
        places = {int(j): place for place, j in enumerate(kept)}
        terms = {name: [places[j] for j in js if j in places] for name, js in whole.terms.items()}
        return replace(
            whole,
            matrix=np.ascontiguousarray(matrix[:, kept]),
            columns=columns,
            terms={name: positions for name, positions in terms.items() if positions},
            whole=whole,
        )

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
            whole=None,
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
        term_variables: dict[str, tuple[str, ...]] = {}
    else:
        matrix, columns, terms, variables, notices, term_variables = evaluate(
            formula, table_metadata.set_axis(samples)
        )
    matrix = _checked(matrix, columns, samples)
    for notice in notices:
        log.info("%s", notice)
    patterns = distinct_rows(matrix)
    return Design(
        matrix, columns, formula, terms, variables, patterns, tuple(notices), term_variables
    )


def require_replicates(columns: tuple[str, ...], n_samples: int) -> None:
    """Refuse a design that leaves nothing to estimate a dispersion from."""
    if len(columns) >= n_samples:
        raise InputError(
            f"The design leaves no residual degrees of freedom: it has {len(columns):,} columns "
            f"({ids.listing(columns)}) for {n_samples:,} samples. A dispersion needs replicates: "
            "drop a term, or add samples."
        )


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
    require_replicates(columns, n)
    largest = np.abs(matrix).max(axis=0)
    if not largest.all():
        raise InputError(
            f"The design is confounded: {ids.listing(names[largest == 0])} is 0 in every sample, "
            "as when no sample has a combination of levels. Drop that term, or merge the factors "
            "into one."
        )
    _, lengths, directions = np.linalg.svd(triangle(matrix))
    if len(null := directions[lengths < RANK_TOLERANCE * lengths[0]]):
        noise = min(RANK_TOLERANCE / lengths[-len(null) - 1], 1e-3)
        culprits = names[np.abs(null).max(axis=0) > noise]
        raise InputError(
            f"The design is confounded: the columns {ids.listing(culprits, 12)} determine one "
            "another, so their effects cannot be told apart. Drop one of those terms."
        )
    return np.array(matrix, order="C")
