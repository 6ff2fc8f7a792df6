"""A validated count table with its ids and metadata."""

import copy
import logging
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from countfit import limits
from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.types import Counts

from .metadata import joined
from .values import Matrix, as_counts, as_matrix, is_sparse

log = logging.getLogger("countfit")

Selection: TypeAlias = ArrayLike | slice
"""Positions, a mask or ids."""


class CountTable:
    """Counts with features in rows and samples in columns.

    Parameters
    ----------
    counts
        An array, a SciPy sparse matrix (which stays sparse) or a DataFrame of counts.
    feature_ids, sample_ids
        Kept as text. The default is a DataFrame's labels, or else positions from "0".
    metadata
        A DataFrame indexed by sample id, in any order. Where the samples have no ids, its rows
        are taken in order and name them.
    annotations
        A DataFrame with one row per feature, in order.
    notices
        What the maker of the table left out, rounded or assumed.
    round_counts
        Round estimated counts. Logarithms, TPM, CPM and proportions are refused all the same.
    design
        The default for the analyses: a formula or a matrix.
    size_factors
        The default for the analyses, in the order of the counts: a factor for each sample, or a
        features × samples array of them (not of their logarithms). Each row may have any scale.

    Attributes
    ----------
    counts
        A C-contiguous int64 array, or a canonical ``scipy.sparse.csr_array`` of int64.
    notices
        What was left out, rounded or assumed on the way in.
    design, size_factors
        Those that came with the data (a DESeqDataSet, say), or None.

    See Also
    --------
    read_counts : Also finds the ids and the orientation, and what is not a count.

    Examples
    --------
    >>> import countfit as cf
    >>> table = cf.CountTable([[12, 30, 7], [0, 4, 1]], ["g1", "g2"], ["a", "b", "c"])
    >>> table.shape
    (2, 3)
    >>> table.select(samples=["c", "a"]).to_frame()
        c   a
    g1  7  12
    g2  1   0
    """

    def __init__(
        self,
        counts: "Matrix | pd.DataFrame | ArrayLike",
        feature_ids: Iterable[object] | None = None,
        sample_ids: Iterable[object] | None = None,
        metadata: pd.DataFrame | None = None,
        *,
        annotations: pd.DataFrame | None = None,
        notices: Iterable[str] = (),
        round_counts: bool = False,
        design: str | pd.DataFrame | None = None,
        size_factors: ArrayLike | None = None,
    ) -> None:
        if isinstance(counts, pd.DataFrame):
            feature_ids = counts.index if feature_ids is None else feature_ids
            sample_ids = counts.columns if sample_ids is None else sample_ids
        matrix = as_matrix(counts)
        m, n = matrix.shape
        if m == 0 or n == 0:
            raise InputError(f"The table is empty: it has {m} features and {n} samples.")
        limits.enforce(n, limits.MAX_SAMPLES, "samples", "Take a subset.")
        if metadata is not None and not isinstance(metadata, pd.DataFrame):
            raise InputError("metadata must be a DataFrame indexed by sample id.")
        if sample_ids is None and metadata is not None:
            if len(metadata) != n:
                raise InputError(
                    f"The counts have {n:,} samples, but the metadata has {len(metadata):,} rows. "
                    f"If the samples are in rows, say {ids.option('samples_in', 'rows')}."
                )
            sample_ids = metadata.index
        self.feature_ids = _axis(feature_ids, m, "feature")
        self.sample_ids = _axis(sample_ids, n, "sample")
        self.counts, n_rounded = as_counts(matrix, self.feature_ids, self.sample_ids, round_counts)
        self.notices = list(notices)
        if n_rounded:
            self.notices.append(f"Rounded {n_rounded:,} estimated counts to whole numbers.")
        if metadata is None:
            metadata = pd.DataFrame(index=self.sample_ids)
        self.metadata = joined(metadata, self.sample_ids, self.notices)
        if annotations is None:
            annotations = pd.DataFrame(index=self.feature_ids)
        if len(annotations) != m:
            raise InputError(f"There are {len(annotations):,} annotations for {m:,} features.")
        self.annotations = annotations.set_axis(self.feature_ids)
        self.design = design
        self.size_factors = None if size_factors is None else self._checked(size_factors)
        for notice in self.notices:
            log.info("%s", notice)

    def _checked(self, size_factors: ArrayLike) -> np.ndarray:
        try:
            factors = np.ascontiguousarray(size_factors, dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The size factors are not numbers: {error}") from None
        if factors.shape not in (self.shape, self.shape[1:]):
            raise InputError(
                f"The size factors have the shape {factors.shape}. Give one for each of the "
                f"{self.shape[1]:,} samples, or an array with the counts' shape, {self.shape}."
            )
        return factors

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of features and of samples."""
        return len(self.feature_ids), len(self.sample_ids)

    def select(
        self, features: Selection | None = None, samples: Selection | None = None
    ) -> "CountTable":
        """A table of some features and samples.

        Parameters
        ----------
        features, samples
            Positions, a mask or ids. By default all.

        Returns
        -------
        CountTable
            With the metadata, annotations and size factors of those chosen, in their order.
        """
        table = copy.copy(self)
        table.notices = list(self.notices)
        if features is not None:
            rows = _selected(features, self.feature_ids, "feature")
            table.counts = table.counts[rows]
            table.feature_ids = self.feature_ids[rows]
            table.annotations = self.annotations.iloc[rows]
            if self.size_factors is not None and self.size_factors.ndim == 2:
                table.size_factors = self.size_factors[rows]
        if samples is not None:
            columns = _selected(samples, self.sample_ids, "sample")
            if is_sparse(table.counts):
                table.counts = table.counts[:, columns]
                table.counts.sort_indices()
            else:
                table.counts = table.counts.take(columns, axis=1)
            table.sample_ids = self.sample_ids[columns]
            table.metadata = self.metadata.iloc[columns]
            if table.size_factors is not None:
                table.size_factors = table.size_factors.take(columns, axis=-1)
        return table

    def with_counts(self, counts: Counts) -> "CountTable":
        """The same table with other counts, which are not checked.

        They must have this table's shape, and the form that the attribute ``counts`` has.
        """
        table = copy.copy(self)
        table.notices = list(self.notices)
        table.counts = counts
        return table

    def to_frame(self) -> pd.DataFrame:
        """The counts as a DataFrame with features in rows; a sparse one if they are sparse."""
        if is_sparse(self.counts):
            return pd.DataFrame.sparse.from_spmatrix(self.counts, self.feature_ids, self.sample_ids)
        return pd.DataFrame(self.counts, self.feature_ids, self.sample_ids, copy=True)

    def __repr__(self) -> str:
        m, n = self.shape
        lines = [
            f"CountTable: {m:,} features × {n:,} samples, {self.counts.sum(dtype=float):,.0f} reads"
            + (" (sparse)" if is_sparse(self.counts) else "")
        ]
        parts = {
            "features": self.feature_ids,
            "samples": self.sample_ids,
            "metadata": self.metadata.columns,
            "annotations": self.annotations.columns,
        }
        lines += [
            f"  {part}: {ids.listing(names, 4)}" for part, names in parts.items() if len(names)
        ]
        return "\n".join(lines + [f"  note: {notice}" for notice in self.notices])


def _axis(labels: Iterable[object] | None, length: int, what: str) -> pd.Index:
    if labels is None:
        return pd.Index(list(map(str, range(length))), dtype=object)
    index = ids.checked(labels, what)
    if len(index) != length:
        raise InputError(f"There are {len(index):,} {what} ids for {length:,} {what}s.")
    return index


def _selected(choice: Selection, index: pd.Index, what: str) -> np.ndarray:
    """Positions from positions, a slice, a mask or ids."""
    if isinstance(choice, pd.Series) and choice.dtype == bool and index.isin(choice.index).all():
        choice = choice.loc[index]
    picks = np.arange(len(index))[choice] if isinstance(choice, slice) else np.atleast_1d(choice)
    if picks.dtype.kind in "OUT" or picks.size == 0:
        names = ids.as_text(picks)
        picks = index.get_indexer(names)
        if len(absent := names[picks < 0]):
            raise InputError(
                f"No such {what}: {ids.listing(absent)}.{ids.suggestions(absent, index)}"
            )
    try:
        chosen = np.arange(len(index))[picks]
    except IndexError as error:
        raise InputError(f"Cannot select among {len(index):,} {what}s: {error}.") from None
    if chosen.size == 0:
        raise InputError(f"The selection has no {what}s.")
    ids.checked(index[chosen], what)
    return chosen
