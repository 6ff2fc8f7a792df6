"""What every reader returns, and the last steps from there: orientation and the join."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.metadata import MISSING_WORDS, joined, with_missing_words
from countfit._data.scales import kind_of_whole_numbers
from countfit._data.table import CountTable
from countfit._data.values import Matrix, is_sparse

from . import names
from .options import ReadingOptions
from .sheets import Sheet


class Lengths(NamedTuple):
    """What a tool estimates of each transcript in each sample, beside its count."""

    effective: np.ndarray
    abundance: np.ndarray


@dataclass
class Raw:
    """A matrix, not yet checked, with features in rows."""

    matrix: Matrix
    features: pd.DataFrame
    """The annotations, indexed by feature id."""
    samples: pd.DataFrame
    """The metadata that came with the counts, indexed by sample id. A RangeIndex means no ids."""
    notices: list[str] = field(default_factory=list)
    estimated: bool = False
    """Whether a tool that estimates counts wrote these, so that they may be rounded."""
    design: str | pd.DataFrame | None = None
    size_factors: np.ndarray | None = None
    """One for each sample, or for each count."""
    lengths: Lengths | None = None
    """Only for ``tx2gene``, which is applied before any features or samples are selected."""

    def transposed(self) -> "Raw":
        factors = None if self.size_factors is None else self.size_factors.T
        turned = replace(self, features=self.samples, samples=self.features)
        return replace(turned, matrix=self.matrix.T, size_factors=factors)

    def with_samples(self, keep: np.ndarray) -> "Raw":
        matrix = self.matrix.tocsr() if is_sparse(self.matrix) else self.matrix
        factors = None if self.size_factors is None else self.size_factors[..., keep]
        return replace(
            self, matrix=matrix[:, keep], samples=self.samples[keep], size_factors=factors
        )

    def with_features(self, keep: np.ndarray) -> "Raw":
        matrix = self.matrix.tocsr() if is_sparse(self.matrix) else self.matrix
        factors = self.size_factors
        if factors is not None and factors.ndim == 2:
            factors = factors[keep]
        return replace(
            self, matrix=matrix[keep], features=self.features[keep], size_factors=factors
        )

    def with_zeros(self, options: ReadingOptions) -> "Raw":
        """With zeros for the missing counts, if the user says that this is what they are."""
        if not options.missing_as_zero or self.matrix.dtype.kind != "f":
            return self
        matrix = self.matrix.tocsr(copy=True) if is_sparse(self.matrix) else self.matrix.copy()
        values = matrix.data if is_sparse(matrix) else matrix
        if n_missing := np.count_nonzero(missing := np.isnan(values)):
            values[missing] = 0
            self.notices.append(f"Took {n_missing:,} missing counts for zeros.")
        return replace(self, matrix=matrix)


def check_shape(
    declared: Iterable[int], n_features: int, n_samples: int, what: str = "samples"
) -> None:
    """Refuse a file's own word on its shape, before room is made for it, if its ids disagree."""
    if (shape := tuple(map(int, declared))) != (n_features, n_samples):
        raise InputError(
            f"The matrix has the shape {shape}, but there are ids for {n_features:,} features and "
            f"{n_samples:,} {what}. A file is damaged, or belongs to another table."
        )


def labelled(labels: Iterable[object]) -> pd.DataFrame:
    """An axis of a Raw that has nothing but ids."""
    return pd.DataFrame(index=ids.as_text(labels))


def side_by_ids(rows: pd.Index, columns: pd.Index, sheet: Sheet | None) -> str | None:
    """Whether the metadata's ids are the "rows" or the "columns"; None if they are neither."""
    if sheet is None:
        return None
    axes = [ids.as_text([] if ids.is_default(a) else a) for a in (rows, columns)]
    in_rows, in_columns = (sheet.agreement(axis) for axis in axes)
    if max(in_rows, in_columns) < 0.5:
        near = [sheet.agreement(axis, near=True) for axis in axes]
        in_rows, in_columns = max(in_rows, near[0]), max(in_columns, near[1])
    if in_rows == in_columns > 0:
        raise InputError(
            "The metadata's ids match both the rows and the columns. Say which are the samples: "
            f'{ids.option("samples_in", "rows")} or "columns".'
        )
    return None if in_rows == in_columns else "rows" if in_rows > in_columns else "columns"


def oriented(raw: Raw, stored: str, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    """Turn a matrix whose format has samples in ``stored``, if the option or the ids differ."""
    if options.samples_in:
        return raw if options.samples_in == stored else raw.transposed()
    if side_by_ids(raw.features.index, raw.samples.index, sheet) != "rows":
        return raw
    raw.notices.append("Swapped features and samples, as the metadata's ids name the features.")
    return raw.transposed()


def finish(raw: Raw, sheet: Sheet | None, options: ReadingOptions) -> CountTable:
    """Join the metadata and check the counts."""
    if sheet is not None:
        raw = _with_metadata(raw, sheet, options)
    raw = raw.with_zeros(options)
    table = CountTable(
        raw.matrix,
        raw.features.index,
        raw.samples.index,
        raw.samples,
        annotations=raw.features,
        notices=raw.notices,
        round_counts=options.round_counts or raw.estimated,
        design=raw.design,
        size_factors=raw.size_factors,
    )
    # Not the table's own check: a table that is simulated, or made by hand, is known to be counts.
    if not options.as_is and (kind := kind_of_whole_numbers(table.counts)):
        raise InputError(
            f"These are not counts: they look like {kind}. The negative binomial describes raw "
            f"counts, so use those. If these are raw, read them with {ids.option('as_is', True)}."
        )
    return table


def _with_metadata(raw: Raw, sheet: Sheet, options: ReadingOptions) -> Raw:
    if not ids.is_default(raw.samples.index):
        samples = ids.checked(raw.samples.index, "sample")
        key = sheet.key(samples, near=True)
    elif len(sheet.frame) == len(raw.samples):  # samples without ids take the metadata's, in order
        key = sheet.keys[0]
        samples = ids.checked(key.labels, "sample")
    else:
        raise InputError(
            f"The counts have {len(raw.samples):,} samples, but the metadata has "
            f"{len(sheet.frame):,} rows. Arrays have features in rows unless you say "
            f"{ids.option('samples_in', 'rows')}."
        )
    if key.position != sheet.keys[0].position and key.name:
        raw.notices.append(f"Joined the metadata by its column {key.name!r}.")
    if options.match_near_ids:
        samples = _respelled(samples, key.labels, raw.notices)
    keep = samples.isin(key.labels)
    _refuse_headless(sheet, samples[~keep])
    if options.drop_unmatched and keep.any() and not keep.all():
        raw.notices.append(f"Left out samples without metadata: {ids.listing(samples[~keep])}.")
        raw, samples = raw.with_samples(keep), samples[keep]
    advice = _advice(samples, key.labels)
    given = sheet.typed(joined(sheet.indexed(key), samples, raw.notices, advice))
    own = raw.samples.drop(columns=given.columns, errors="ignore").set_axis(samples)
    words = (part.attrs.get(MISSING_WORDS) for part in (own, given))
    both = with_missing_words(pd.concat([given, own], axis=1), *words)
    return replace(raw, samples=both, notices=raw.notices + sheet.notices)


def _refuse_headless(sheet: Sheet, absent: pd.Index) -> None:
    """A sample that the sheet lacks may be in the row that was taken for its header."""
    heads = ids.respellings(ids.as_text(sheet.frame.columns), absent) if len(absent) else {}
    # A covariate that heads a column of the table too is no such sign.
    if found := [head for head in heads if not (names.is_covariate(head) or names.is_id(head))]:
        raise InputError(
            "The metadata has no header, or has its samples in columns: its first row holds the "
            f"sample id {ids.listing(found, 1)}. It needs a header, then one row per sample."
        )


def _near_pairs(samples: pd.Index, known: pd.Index) -> dict[str, str]:
    absent = samples[~samples.isin(known)]
    return ids.respellings(absent, known[~known.isin(samples)]) if len(absent) else {}


def _respelled(samples: pd.Index, known: pd.Index, notices: list[str]) -> pd.Index:
    if pairs := _near_pairs(samples, known):
        shown = ids.listing((f"{old} -> {new}" for old, new in pairs.items()), 3)
        notices.append(f"Renamed samples to their ids in the metadata: {shown}.")
    return ids.as_text(pairs.get(sample, sample) for sample in samples)


def _advice(samples: pd.Index, known: pd.Index) -> str:
    advice = ""
    if _near_pairs(samples, known):
        advice += f" To accept such spellings, say {ids.option('match_near_ids', True)}."
    if samples.isin(known).any():
        advice += (
            f" To leave these out, say {ids.option('drop_unmatched', True)}; "
            f"for one that is no sample, {ids.option('annotation_columns', 'NAME')}."
        )
    return advice
