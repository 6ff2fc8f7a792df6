"""The design matrix: built from a formula or given, and checked."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError, TooSmallError
from countfit._base.types import DesignLike
from countfit._data.values import dense

from .columns import RANK_TOLERANCE, independent, triangle
from .formula import Evaluated, evaluate
from .layout import distinct_rows
from .variables import subject_advice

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
        kept = np.flatnonzero(~_determined(matrix, whole.terms))
        columns = tuple(whole.columns[j] for j in kept)
        require_replicates(columns, len(matrix))
        if len(kept) == len(whole.columns):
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

    def without_interactions_of(self, variables: tuple[str, ...]) -> "Design":
        """This design, less the terms in which these variables interact with others."""
        whole, own = self.whole or self, set(variables)
        terms = {
            term: columns
            for term, columns in whole.terms.items()
            if not (own and own < set(self.term_variables.get(term, ())))
        }
        if len(terms) == len(whole.terms):
            return self
        kept = [j for columns in terms.values() for j in columns]
        fewer = replace(
            whole,
            columns=tuple(whole.columns[j] for j in kept),
            terms={term: [kept.index(j) for j in columns] for term, columns in terms.items()},
        )
        return fewer.with_rows(np.ascontiguousarray(whole.matrix[:, kept]), self.variables)

    def __repr__(self) -> str:
        return (
            f"Design({self.formula or 'matrix'}: {len(self.matrix):,} samples, "
            f"columns {ids.listing(self.columns)})"
        )


def build_design(design: "DesignLike | Design", table_metadata: pd.DataFrame) -> Design:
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
        matrix, columns = given_matrix(design, samples)
        terms = {name: [j] for j, name in enumerate(columns)}
        parts = Evaluated(matrix, columns, terms, pd.DataFrame(index=samples), [], {})
    else:
        parts = evaluate(formula, table_metadata.set_axis(samples))
    matrix, names = np.array(parts.matrix, order="C"), np.array(parts.columns, dtype=object)
    _check_values(matrix, names, samples)
    spare = _without_samples(parts)
    _check_rank(matrix[:, ~spare] if spare.any() else matrix, names[~spare], parts.variables)
    if spare.any():
        parts.notices.append(
            "Left out columns of the design that are 0 throughout, or lack a combination of "
            f"levels: {ids.listing(names[spare])}."
        )
    for notice in parts.notices:
        log.info("%s", notice)
    built = Design(
        matrix=matrix,
        columns=parts.columns,
        formula=formula,
        terms=parts.terms,
        variables=parts.variables,
        patterns=distinct_rows(matrix),
        notices=tuple(parts.notices),
        term_variables=parts.term_variables,
    )
    return built.with_rows(matrix, parts.variables) if spare.any() else built


def require_replicates(columns: tuple[str, ...], n_samples: int) -> None:
    """Refuse a design that leaves nothing to estimate a dispersion from."""
    if len(columns) >= n_samples:
        raise TooSmallError(
            f"The design leaves no residual degrees of freedom: it has {len(columns):,} columns "
            f"({ids.listing(columns)}) for {n_samples:,} samples. A dispersion needs replicates: "
            "drop a term, or add samples."
        )


def given_matrix(design: DesignLike, samples: pd.Index) -> tuple[np.ndarray, tuple[str, ...]]:
    """A user's matrix with a row for each sample, and the names of its columns."""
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


def _determined(matrix: np.ndarray, terms: dict[str, list[int]]) -> np.ndarray:
    """A mask of the columns to leave out so that the rest have full rank.

    A term's first column goes first, so the next level takes over from a lost reference.
    """
    order = np.array([j for columns in terms.values() for j in reversed(columns)])
    return ~np.isin(np.arange(matrix.shape[1]), order[independent(matrix[:, order])])


def _without_samples(parts: Evaluated) -> np.ndarray:
    """A mask of the columns that are 0, and of those that an interaction cannot fill."""
    spare = np.count_nonzero(parts.matrix, axis=0) == 0
    crossed = [
        j
        for term, columns in parts.terms.items()
        if len(parts.term_variables.get(term, ())) > 1
        for j in columns
    ]
    if crossed:
        spare[crossed] = _determined(parts.matrix, parts.terms)[crossed]
    return spare


def _check_values(matrix: np.ndarray, names: np.ndarray, samples: pd.Index) -> None:
    limits.enforce(len(names), limits.MAX_DESIGN_COLUMNS, "design columns", "Use a simpler design.")
    if (bad := ~np.isfinite(matrix)).any():
        raise InputError(
            f"The design is missing or infinite in {ids.listing(names[bad.any(axis=0)])} for the "
            f"samples {ids.listing(samples[bad.any(axis=1)])}. Correct or remove them."
        )


def _check_rank(matrix: np.ndarray, names: np.ndarray, variables: pd.DataFrame) -> None:
    if not len(names):
        raise InputError('The design has no columns. For an intercept alone, use "~ 1".')
    require_replicates(tuple(names), len(matrix))
    _, lengths, directions = np.linalg.svd(triangle(matrix))
    if len(null := directions[lengths < RANK_TOLERANCE * lengths[0]]):
        noise = min(RANK_TOLERANCE / lengths[-len(null) - 1], 1e-3)
        culprits = names[np.abs(null).max(axis=0) > noise]
        advice = (subject_advice(name, variables) for name in variables.select_dtypes("category"))
        raise InputError(
            f"The design is confounded: the columns {ids.listing(culprits, 12)} determine one "
            "another, so their effects cannot be told apart."
            + next(filter(None, advice), " Drop one of those terms.")
        )
