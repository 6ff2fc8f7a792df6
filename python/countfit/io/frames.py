"""Find the ids, the samples and the annotations among the columns of a table."""

import itertools
import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from . import names, numbers
from .options import Options
from .raw import Raw, side_by_ids
from .sheets import Sheet

# Numbers that are in order, or that add up, by chance are unlikely past these sizes.
_FEWEST_SORTED, _SMALLEST_SUM = 10, 1000
# Spreadsheets print a dash for zero, so it does not make a column text.
_BLANK = numbers.MISSING | {"-", "–", "."}
_UNNAMED = ("", "Unnamed: 0", "index")


def from_frame(
    frame: pd.DataFrame, sheet: Sheet | None, options: Options, delimiter: str | None = None
) -> Raw:
    """The counts in a DataFrame. Its ids are its index or, if that only numbers rows, a column."""
    if frame.empty:
        raise InputError(
            f"The table is empty: it has {len(frame)} rows and {frame.shape[1]} columns."
        )
    notices: list[str] = []
    unnamed = ids.is_default(frame.columns)
    frame = _with_ids(frame, sheet, options, notices)
    side = options.samples_in or side_by_ids(
        frame.index, frame.columns[:0] if unnamed else frame.columns, sheet
    )
    side = side or _side_by_names(frame, notices)
    labels = frame.columns if side == "columns" else ids.as_text(frame.index)
    known = labels[:0] if sheet is None else sheet.key(labels).labels

    summary = _summary_rows(frame.index, known if side == "rows" else known[:0])
    if summary.any():
        notices.append(f"Left out summary rows: {ids.listing(frame.index[summary])}.")
        frame = frame[~summary]
    extra = _annotation_columns(frame, side, known, sheet, options)
    if extra.all():
        raise InputError(
            f"Found no column of counts beside the ids ({ids.listing(frame.index, 2)}). A count "
            "table has a column of whole numbers for each sample, set apart by tabs, commas or "
            f"semicolons. The other columns: {ids.listing(frame.columns) or 'none'}."
        )
    cells = _without(frame, np.flatnonzero(extra))
    matrix = _numbers(cells, side, options, delimiter, notices)
    rows = frame.iloc[:, np.flatnonzero(extra & (frame.columns != ""))]
    if len(rows.columns):
        what = "samples" if side == "columns" else "features"
        notices.append(f"These columns are annotations, not {what}: {ids.listing(rows.columns)}.")
    rows = _tidied(rows.loc[:, ~rows.columns.duplicated()])
    by_position = unnamed and not extra.any() and not cells.columns.isin(known).all()
    columns = pd.DataFrame(index=pd.RangeIndex(cells.shape[1]) if by_position else cells.columns)
    raw = Raw(matrix, rows, columns, notices)
    if side == "rows":
        raw = raw.transposed()
    raw = _without_total(raw, known[:0], "feature")
    return _without_total(raw.transposed(), known, "sample").transposed()


def _without(frame: pd.DataFrame, positions: Iterable[int]) -> pd.DataFrame:
    """The other columns. Unlike ``drop`` and ``iloc``, deleting does not copy the counts."""
    rest = frame.copy(deep=False)
    rest.columns = pd.RangeIndex(frame.shape[1])
    for position in positions:
        del rest[position]
    rest.columns = frame.columns[rest.columns]
    return rest


def _with_ids(
    frame: pd.DataFrame, sheet: Sheet | None, options: Options, notices: list[str]
) -> pd.DataFrame:
    """The frame with text for column names and with its ids, if it has any, as the index."""
    frame = frame.copy(deep=False)
    frame.columns = ids.as_text(frame.columns)
    numbered = frame.index.name is None and frame.index.dtype.kind == "i"
    position = None
    if options.id_column is not None and options.id_column in frame.columns:
        position = list(frame.columns).index(options.id_column)
    elif options.id_column not in (None, "none"):
        raise InputError(
            f"There is no column {options.id_column!r} among {ids.listing(frame.columns)}."
        )
    elif options.id_column is None and numbered:
        position = _id_column(frame, sheet, notices)
        # Numbers in the index may be ids too, and give way only to ones that will do.
        if position is not None and not (
            ids.is_default(frame.index) or frame.iloc[:, position].is_unique
        ):
            position = None
    if position is not None:
        labels = ids.as_text(pd.Index(frame.iloc[:, position])).rename(frame.columns[position])
        frame = _without(frame, {0, position} if _starts_with_row_numbers(frame) else {position})
        frame.index = labels
    elif not ids.is_default(frame.index):
        frame.index = ids.as_text(frame.index).rename(frame.index.name)
    return frame


def _starts_with_row_numbers(frame: pd.DataFrame) -> bool:
    """As R and pandas write them. They give way to a column of real ids."""
    if frame.columns[0] not in (*_UNNAMED, "X"):
        return False
    first = ids.as_text(frame.iloc[:, 0])
    return bool(first.str.isdecimal().all() and (np.diff(first.astype(float)) == 1).all())


def _id_column(frame: pd.DataFrame, sheet: Sheet | None, notices: list[str]) -> int | None:
    """The position of the column that names the rows."""
    header = frame.columns
    textual = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind in "OU"]
    words = [j for j in textual if _share_of_numbers(frame.iloc[:, j]) < 0.5]
    named = [j for j, name in enumerate(header) if names.is_id(name) or (not name and j in words)]
    # An id goes before a symbol, and either before other text.
    named.sort(key=lambda j: bool(re.search("(?i)symbol|name", header[j])))
    others = [j for j in words if not names.is_position(header[j])]
    distinct = [j for j in named + others if frame.iloc[:, j].is_unique]
    if _starts_with_row_numbers(frame):
        return next((j for j in distinct if j), 0)
    if header[0] in _UNNAMED:
        return 0
    if 0 in others and 0 not in named and (0 in distinct or not named):
        return 0
    if named or (0 in words and not distinct):
        return distinct[0] if distinct and distinct[0] in named else [*named, 0][0]
    if (
        0 in words
        or 0 not in textual
        or (sheet is not None and header[0] in sheet.key(header).labels)
    ):
        return distinct[0] if distinct else None
    # A file whose first column is numbers: ids such as Entrez's, or the first sample.
    first = ids.as_text(frame.iloc[:, 0])
    stems = [re.sub(r"\d+", "", name) for name in header]
    like_a_sample = stems[0] in stems[1:] and (stems[0] != "" or not first.is_unique)
    if like_a_sample or names.is_annotation(header[0]):
        if not distinct:
            notices.append("No column holds ids, so the rows are numbered from 0.")
        return distinct[0] if distinct else None
    in_order = (
        len(first) >= _FEWEST_SORTED
        and pd.to_numeric(first, errors="coerce").is_monotonic_increasing
    )
    if first.is_unique and (in_order or sheet is not None):
        return 0
    raise InputError(
        f"The first column, {header[0]!r}, holds numbers. If they are ids, say "
        f"{ids.option('id_column', header[0])}; "
        f"if they are counts, {ids.option('id_column', 'none')}."
    )


def _share_of_numbers(column: pd.Series) -> float:
    """Among a sample of the cells that are not missing; NaN if all are missing."""
    for part in (column.iloc[:: len(column) // 50 + 1], column):
        if cells := [cell.strip() for cell in ids.as_text(part) if cell not in _BLANK]:
            return sum(map(numbers.is_number, cells)) / len(cells)
    return np.nan


def _side_by_names(frame: pd.DataFrame, notices: list[str]) -> str:
    """Where the samples are, when no metadata says."""
    say_rows = ids.option("samples_in", "rows")

    def are_features(labels: pd.Index) -> bool:
        first = ids.as_text(labels[:100])
        return sum(map(names.is_feature_id, first)) * 2 > len(first)

    if are_features(frame.index):
        return "columns"
    if are_features(frame.columns):
        notices.append(f"The columns are named like features, so this is read with {say_rows}.")
        return "rows"
    if names.is_sample_id(str(frame.index.name)):
        raise InputError(
            f"The ids are headed {frame.index.name!r}, so the samples may be in rows. "
            f'Say {say_rows} or "columns", or give the metadata.'
        )
    if frame.shape[1] > len(frame):
        notices.append(
            f"Took the {len(frame):,} rows as features, though there are more columns. "
            f"If they are the samples, say {say_rows}."
        )
    return "columns"


def _summary_rows(labels: pd.Index, samples: pd.Index) -> np.ndarray:
    if ids.is_default(labels):
        return np.zeros(len(labels), dtype=bool)
    summary = np.fromiter(map(names.is_summary, labels.tolist()), bool, len(labels))
    if "no_feature" in labels[summary]:
        summary |= labels == "ambiguous"
    # Totals are at either end. Elsewhere such a name is a gene's.
    summary |= _at_the_ends(len(labels), lambda i: summary[i] or names.is_total(labels[i]))
    return summary & ~labels.isin(samples) if summary.any() else summary


def _at_the_ends(length: int, test: Callable[[int], bool]) -> np.ndarray:
    """A mask of the unbroken runs, from the start and from the end, that pass the test."""
    mask = np.zeros(length, dtype=bool)
    for order in (range(length), reversed(range(length))):
        mask[list(itertools.takewhile(test, order))] = True
    return mask


def _annotation_columns(
    frame: pd.DataFrame, side: str, samples: pd.Index, sheet: Sheet | None, options: Options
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
            share = _share_of_numbers(frame.iloc[:, j])
            # An empty column with a name may be a sample whose counts are missing.
            extra[j] = share < 0.5 or (np.isnan(share) and (header[j] == "" or sheet is not None))
    if side == "columns":
        return (extra & ~header.isin(samples)) | header.isin(options.annotation_columns)
    # Covariates are at either end. Elsewhere such a name is a gene's.
    listed = extra | header.isin(() if sheet is None else sheet.frame.columns)
    return extra | _at_the_ends(len(header), lambda j: listed[j] or names.is_covariate(header[j]))


def _numbers(
    cells: pd.DataFrame, side: str, options: Options, delimiter: str | None, notices: list[str]
) -> np.ndarray:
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
    if unreadable.any():
        i, j = np.argwhere(unreadable)[0]
        feature, sample = (cells.index[i], cells.columns[j])[:: 1 if side == "columns" else -1]
        raise InputError(
            f"The count for feature {ids.listing([feature])} in sample {sample!r} is not a number: "
            f"{ids.listing([cells.iat[i, j]])}. Correct it or, if that column holds no counts, say "
            f"{ids.option('annotation_columns', cells.columns[j])}."
        )
    return matrix


def _tidied(annotations: pd.DataFrame) -> pd.DataFrame:
    """Annotations that are numbers, such as a length or an age, as numbers. Ids stay text."""
    annotations = annotations.copy()
    for name, column in annotations.items():
        if column.dtype.kind == "O" and not names.is_id(name):
            values = (
                pd.to_numeric(column, errors="coerce") if column.dtype != "category" else column
            )
            missing = column.isin(numbers.MISSING)
            annotations[name] = values if (values.notna() | missing).all() else column.mask(missing)
    return annotations


def _without_total(raw: Raw, protected: pd.Index, what: str) -> Raw:
    """Drop a last or first row that is the sum of the others, whatever its name."""
    matrix, labels = raw.matrix, raw.features.index
    if not isinstance(matrix, np.ndarray) or min(matrix.shape) < 3 or len(matrix) < 4:
        return raw
    for i, rest in ((-1, slice(None, -1)), (0, slice(1, None))):
        total, others = matrix[i], matrix[rest]
        if (
            others[:, 0].sum() == total[0]
            and total.sum() >= _SMALLEST_SUM
            and np.array_equal(others.sum(axis=0), total)
            and np.count_nonzero(others.any(axis=1)) >= 3
            and labels[i] not in protected
        ):
            raw.notices.append(f"Left out {labels[i]!r}, which is the sum of all other {what}s.")
            raw.matrix, raw.features = others, raw.features.iloc[rest]
            break
    return raw
