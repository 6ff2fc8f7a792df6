"""Sum the samples of a study into larger units, and make subjects a term of its design."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from countfit import limits
from countfit._base import ids
from countfit._data.size_factors import size_factors
from countfit._data.table import CountTable
from countfit._data.values import is_sparse

from .columns import indicators
from .design import Design
from .study import Study
from .subjects import kinds_within


def summed(study: Study, units: np.ndarray, blocks: pd.Series | None, names: pd.Index) -> Study:
    """The study with a sample for each unit, which is numbered by first appearance.

    Counts are summed, and the rows of the design are averaged. `blocks` has each sample's
    subject, if the design is to have a term for them. `names` has each sample's new id.
    """
    first = np.unique(units, return_index=True)[1]
    design, table = study.design, study.table
    matrix, variables, sizes = design.all_columns.to_numpy(), design.variables, study.size_factors
    method = study.size_factor_method
    if len(first) < len(units):
        table = _summed_table(table, units, first, names[first])
        matrix, sizes = _means(matrix, units), np.bincount(units, sizes)
        if study.factors is not None:
            sums = pd.DataFrame(study.layout.count_sizes.T).groupby(units).sum()
            table.size_factors = np.ascontiguousarray(sums.T) / sizes
        variables = pd.DataFrame(
            {name: _shared(column, units, first) for name, column in variables.items()},
            table.sample_ids,
        )
        # Sums have fewer zeros, and so allow better estimates. Equal depths say nothing of sums.
        if method not in ("given", "equal"):
            found = size_factors(table.select(), method if study.size_factors_chosen else "auto")
            sizes, method = found if found[1] != "equal" else (sizes, "given")
        else:
            method = "given"
    if blocks is not None and blocks.name not in variables:
        labels = blocks.iloc[first].set_axis(table.sample_ids)
        design, matrix = _with_blocks(design, matrix, labels)
        variables = pd.concat([labels, variables], axis=1)
    design = design.with_rows(matrix, variables)
    return study.replace(table=table, design=design, size_factors=sizes, size_factor_method=method)


def _summed_table(
    table: CountTable, units: np.ndarray, first: np.ndarray, names: pd.Index
) -> CountTable:
    from scipy.sparse import csr_array

    membership = csr_array((np.ones(len(units), np.int64), (np.arange(len(units)), units)))
    counts = table.counts @ membership
    if is_sparse(counts):
        counts.sort_indices()
    else:
        counts = np.ascontiguousarray(counts)
    same = [_is_shared(column, units) for _, column in table.metadata.items()]
    table = table.with_counts(counts)
    table.sample_ids = names if names.is_unique else table.sample_ids[first]
    table.metadata = table.metadata.iloc[first, np.flatnonzero(same)].set_axis(table.sample_ids)
    table.design = table.size_factors = None
    return table


def _means(matrix: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Each unit's mean row. What its samples share stays exactly as it is."""
    rows = pd.DataFrame(matrix).groupby(units)
    return np.ascontiguousarray(rows.min().where(rows.min() == rows.max(), rows.mean()))


def _is_shared(column: pd.Series, units: np.ndarray) -> bool:
    values = column.astype(str) if column.dtype == object else column
    return bool(kinds_within(units, pd.factorize(values)[0]).max() == 1)


def _shared(column: pd.Series, units: np.ndarray, first: np.ndarray) -> pd.Categorical | np.ndarray:
    """A variable's value in each unit. A factor that varies within units becomes a number."""
    if column.dtype == "category":
        if _is_shared(column, units):
            return column.array[first]
        column = column.cat.codes
    return _means(column.to_numpy(), units)[:, 0]


def _with_blocks(
    design: Design, matrix: np.ndarray, labels: pd.Series
) -> tuple[Design, np.ndarray]:
    """The subjects come first, so that what they absorb is left out, and not they."""
    whole, name, levels = design.whole or design, str(labels.name), labels.cat.categories
    limits.enforce(len(levels), limits.MAX_DESIGN_COLUMNS, "subjects as blocks", "Take a subset.")
    later = {term: [j + len(levels) for j in columns] for term, columns in whole.terms.items()}
    wider = replace(
        whole,
        columns=(*(f"{name}[{level}]" for level in ids.as_text(levels)), *whole.columns),
        terms={name: list(range(len(levels))), **later},
        term_variables={name: (name,), **whole.term_variables},
    )
    return wider, np.hstack([indicators(labels.cat.codes.to_numpy()), matrix])
