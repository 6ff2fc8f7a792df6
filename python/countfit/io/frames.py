"""Find the samples and the annotations among the columns of a table."""

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.metadata import with_missing_words
from countfit._data.values import Matrix

from . import names, numbers, strays
from .options import ReadingOptions
from .raw import Raw, side_by_ids
from .row_ids import with_ids, without_columns
from .sheets import Sheet

_SAY_ROWS = ids.option("samples_in", "rows")


def from_frame(
    frame: pd.DataFrame, sheet: Sheet | None, options: ReadingOptions, delimiter: str | None = None
) -> Raw:
    """The counts in a DataFrame. Its ids are its index or, if that only numbers rows, a column."""
    if frame.empty:
        raise InputError(
            f"The table is empty: it has {len(frame)} rows and {frame.shape[1]} columns."
        )
    notices: list[str] = []
    unnamed = ids.is_default(frame.columns)
    frame = with_ids(frame, sheet, options, notices)
    told = (
        options.samples_in
        or side_by_ids(frame.index, frame.columns[:0] if unnamed else frame.columns, sheet)
        or _side_by_names(frame, notices)
    )
    side = told or "columns"
    labels = frame.columns if side == "columns" else ids.as_text(frame.index)
    known = labels[:0] if sheet is None else sheet.key(labels).labels
    frame = _without_summary_rows(frame, side, known, notices)

    extra = _annotation_columns(frame, side, known, sheet, options)
    if extra.all():
        raise InputError(
            f"Found no column of counts beside the ids ({ids.listing(frame.index, 2)}). A count "
            "table has a column of whole numbers for each sample, set apart by tabs, commas or "
            f"semicolons. The other columns: {ids.listing(frame.columns) or 'none'}."
        )
    cells = without_columns(frame, np.flatnonzero(extra))
    matrix = _numbers(cells, side, options, delimiter, notices)
    if side == "columns" and isinstance(matrix, np.ndarray) and not (options.as_is or unnamed):
        derived = strays.derived_columns(matrix, cells.columns, known)
        if derived.any():
            extra[np.flatnonzero(~extra)[derived]] = True
            matrix, cells = matrix[:, ~derived], cells.loc[:, ~derived]
    rows = frame.iloc[:, np.flatnonzero(extra & (frame.columns != ""))]
    if len(rows.columns):
        what = "samples" if side == "columns" else "features"
        notices.append(f"These columns are annotations, not {what}: {ids.listing(rows.columns)}.")
    rows = tidied(rows.loc[:, ~rows.columns.duplicated()])
    by_position = unnamed and not extra.any() and not cells.columns.isin(known).all()
    columns = pd.DataFrame(index=pd.RangeIndex(cells.shape[1]) if by_position else cells.columns)
    raw = Raw(matrix, rows, columns, notices).with_zeros(options)
    if not told and len(columns) > len(rows):
        _question_the_side(raw)
    return _without_strays(raw if side == "columns" else raw.transposed(), side, known, options)


def _without_strays(raw: Raw, side: str, known: pd.Index, options: ReadingOptions) -> Raw:
    """Leave out or refuse what only the values give away. ``known`` are the metadata's samples."""
    if options.as_is:
        return raw
    raw = strays.without_total(raw, known[:0], "feature")
    raw = strays.without_total(raw.transposed(), known, "sample").transposed()
    raw = strays.without_stray_features(raw)
    if known.empty and not ids.is_default(raw.samples.index):
        strays.refuse_stray_samples(raw, "say {}" if side == "columns" else "remove its row")
    return raw


def _side_by_names(frame: pd.DataFrame, notices: list[str]) -> str | None:
    """Where the samples are, if the ids or their heading tell."""
    heading = str(frame.index.name)
    rows, columns = (
        [names.is_feature_id(label) for label in ids.as_text(axis[:100])]
        for axis in (frame.index, frame.columns)
    )
    if np.mean(rows) > 0.5:
        return "columns"
    # A long sample sheet may follow a few taxa. But samples, too, may be named by hashes.
    lineages = sum(map(names.is_lineage, frame.columns[:100]))
    if names.is_feature_heading(heading):
        in_columns = columns and np.mean(columns) > 0.5 and not names.is_hash(frame.columns[-1])
    else:
        in_columns = columns and (np.mean(columns) > 0.5 or sum(columns) > 2 or lineages > 0)
    if in_columns:
        notices.append(f"The columns are named like features, so this is read with {_SAY_ROWS}.")
        return "rows"
    if names.is_sample_id(heading):
        raise InputError(
            f"The ids are headed {heading!r}, so the samples may be in rows. "
            f'Say {_SAY_ROWS} or "columns", or give the metadata.'
        )
    return "columns" if names.is_feature_heading(heading) else None


def _question_the_side(raw: Raw) -> None:
    """A table that is wider than long, and whose ids do not say where the samples are."""
    if strays.seems_transposed(raw.matrix):
        raise InputError(
            f"The samples may be in rows: there are only {len(raw.features):,}, and the totals of "
            f"the {len(raw.samples):,} columns differ far more than depths do. "
            f'Say {_SAY_ROWS} or "columns", or give the metadata.'
        )
    raw.notices.append(
        f"Took the {len(raw.features):,} rows as features, though there are more columns. "
        f"If they are the samples, say {_SAY_ROWS}."
    )


def _without_summary_rows(
    frame: pd.DataFrame, side: str, samples: pd.Index, notices: list[str]
) -> pd.DataFrame:
    labels = frame.index
    if ids.is_default(labels):
        return frame
    summary = np.zeros(len(labels), dtype=bool)
    worded = names.not_numbered(labels)
    summary[worded] = list(map(names.is_summary, labels[worded].tolist()))
    if "no_feature" in labels[summary]:
        summary |= labels == "ambiguous"
    # Totals are at either end. Elsewhere such a name is a gene's.
    summary |= names.at_the_ends(len(labels), lambda i: summary[i] or names.is_total(labels[i]))
    if not labels.is_unique:  # before any row goes, so that the numbers are the user's
        what = "feature" if side == "columns" else "sample"
        ids.refuse_duplicates(labels.where(~summary, ""), f"{what} ids", place="data rows")
    if summary.any() and side == "rows":
        summary &= ~labels.isin(samples)
    if not summary.any():
        return frame
    notices.append(f"Left out summary rows: {ids.listing(labels[summary])}.")
    return frame[~summary]


def _annotation_columns(
    frame: pd.DataFrame, side: str, samples: pd.Index, sheet: Sheet | None, options: ReadingOptions
) -> np.ndarray:
    """Which columns are not counts. A column of counts with a few bad cells is not among them."""
    header = frame.columns
    if absent := [name for name in options.annotation_columns if name not in header]:
        raise InputError(
            f"There is no column {ids.listing(absent)}.{ids.suggestions(absent, header)}"
        )
    extra = header.isin(options.annotation_columns)
    if side == "columns":
        extra |= np.fromiter(map(names.is_annotation, header), bool)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind in "bMm":
            extra[j] = True
        elif not extra[j] and (dtype.kind in "OU" or header[j] == ""):
            share = numbers.share_of_numbers(frame.iloc[:, j])
            # An empty column with a name may be a sample whose counts are missing.
            extra[j] = share < 0.5 or (np.isnan(share) and (header[j] == "" or sheet is not None))
    if side == "columns":
        return (extra & ~header.isin(samples)) | header.isin(options.annotation_columns)
    # Covariates are at either end. Elsewhere such a name is a gene's.
    listed = extra | header.isin(() if sheet is None else sheet.frame.columns)
    # Where an amplicon pipeline named the features, any other name is a covariate's.
    patterned = sum(map(names.is_taxon_id, header[:100])) > min(2, (~extra).sum() / 2)

    def is_covariate(j: int) -> bool:
        foreign = patterned and not (names.is_taxon_id(header[j]) or names.is_leftover(header[j]))
        return listed[j] or (not options.as_is and (foreign or names.is_about(header[j])))

    return extra | names.at_the_ends(len(header), is_covariate)


def _numbers(
    cells: pd.DataFrame,
    side: str,
    options: ReadingOptions,
    delimiter: str | None,
    notices: list[str],
) -> Matrix:
    kinds = set(cells.dtypes)
    if all(isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in kinds):
        return cells.sparse.to_coo()
    if all(isinstance(kind, np.dtype) and kind.kind in "iuf" for kind in kinds):
        return cells.to_numpy()
    if all(kind.kind in "iuf" for kind in kinds):
        return cells.to_numpy(dtype=float, na_value=np.nan)
    matrix, unreadable = numbers.parse(
        cells.to_numpy(dtype=object), options.decimal, delimiter, notices
    )
    if options.missing_as_zero and unreadable.any():
        unreadable &= ~cells.isin(numbers.BLANK).to_numpy()
    if unreadable.any():
        i, j = np.argwhere(unreadable)[0]
        way_out = (
            f"if it means zero, say {ids.option('missing_as_zero', True)}"
            if cells.iat[i, j] in numbers.BLANK
            else "if that column holds no counts, say "
            + ids.option("annotation_columns", cells.columns[j])
        )
        feature, sample = (cells.index[i], cells.columns[j])[:: 1 if side == "columns" else -1]
        raise InputError(
            f"The count for feature {ids.listing([feature])} in sample {sample!r} is not a number: "
            f"{ids.listing([cells.iat[i, j]])}. Correct it or, {way_out}."
        )
    return matrix


def tidied(annotations: pd.DataFrame) -> pd.DataFrame:
    """Annotations that are numbers, such as a length or an age, as numbers. Ids stay text."""
    annotations, words = annotations.copy(), {}
    for name, column in annotations.items():
        if column.dtype.kind == "O" and not names.is_id(name):
            values = (
                pd.to_numeric(column, errors="coerce") if column.dtype != "category" else column
            )
            missing = column.isin(numbers.MISSING)
            words[name] = column[missing].unique()
            annotations[name] = values if (values.notna() | missing).all() else column.mask(missing)
    return with_missing_words(annotations, words)
