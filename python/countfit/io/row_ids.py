"""Find what names the rows of a table: its index, a column, or a position in the genome."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from . import names, numbers
from .options import ReadingOptions
from .sheets import Sheet

# Numbers that are in order by chance are unlikely past this size.
_FEWEST_SORTED = 10
_UNNAMED = ("", "Unnamed: 0", "index")
_INTERVAL = ["chr", "start", "end"]


def without_columns(frame: pd.DataFrame, positions: Iterable[int]) -> pd.DataFrame:
    """The other columns. Unlike ``drop`` and ``iloc``, deleting does not copy the counts."""
    rest = frame.copy(deep=False)
    rest.columns = pd.RangeIndex(frame.shape[1])
    for position in positions:
        del rest[position]
    rest.columns = frame.columns[rest.columns]
    return rest


def with_ids(
    frame: pd.DataFrame, sheet: Sheet | None, options: ReadingOptions, notices: list[str]
) -> pd.DataFrame:
    """The frame with text for column names and with its ids, if it has any, as the index."""
    frame = frame.copy(deep=False)
    frame.columns = ids.as_text(frame.columns)
    if options.id_column is None:
        # A chromosome in the index is the first column of a file that pandas read.
        flat = frame if frame.index.is_unique else frame.reset_index(allow_duplicates=True)
        flat.columns = ids.as_text(flat.columns)
        if ids.is_default(flat.index) and (intervals := _with_interval_ids(flat)) is not None:
            frame = intervals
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
        frame = without_columns(
            frame, {0, position} if _starts_with_row_numbers(frame) else {position}
        )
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
    words = [j for j in textual if numbers.share_of_numbers(frame.iloc[:, j]) < 0.5]
    named = [j for j, name in enumerate(header) if names.is_id(name) or (not name and j in words)]
    # An id goes before a symbol, and either before other text.
    named.sort(key=lambda j: bool(re.search("(?i)symbol|name", header[j])))
    others = [j for j in words if not names.is_position(header[j])]
    if set(named + others) == {0}:  # as in most tables; whether ids repeat takes long to find
        return 0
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


def are_intervals(columns: pd.DataFrame) -> bool:
    """Whether these three columns are a chromosome, a start and an end, by their values."""
    columns = columns.iloc[:200]
    chromosomes = ids.as_text(columns.iloc[:, 0])
    # Counts by chromosome have one row for each, and counts by anything else are in no order.
    if chromosomes.is_unique:
        return False
    start, end = _coordinates(columns.iloc[:, 1:]).T
    if np.any(end < start) or np.isnan(end - start).mean() > 0.5:
        return False
    if np.mean([names.is_chromosome(name) for name in chromosomes]) > 0.5:
        return True
    if len(columns) < _FEWEST_SORTED:
        return False
    in_order = pd.Series(start).groupby(chromosomes.to_numpy()).is_monotonic_increasing.all()
    return bool(in_order and np.all(end > start) and 2 * chromosomes.nunique() <= len(columns))


def _coordinates(columns: pd.DataFrame) -> np.ndarray:
    """Whole numbers however they are spelled, and NaN for the rest."""
    if all(dtype.kind in "iuf" for dtype in columns.dtypes):
        return columns.to_numpy(dtype=float, na_value=np.nan)
    cells = columns.to_numpy(dtype=object)
    # 1.000 is a thousand, for no position has decimals.
    grouped = ids.as_text(cells[:200].ravel()).str.fullmatch(r"\d{1,3}(\.\d{3})+").any()
    return numbers.parse(cells, "," if grouped else ".", None, [])[0]


def _interval_columns(frame: pd.DataFrame) -> list[int] | None:
    """Where the chromosome, the start and the end are: by their names, or else in front."""
    worded = names.not_numbered(frame.columns)
    named = [
        [j for j in worded if is_it(frame.columns[j])]
        for is_it in (names.is_chromosome_heading, names.is_start, names.is_end)
    ]
    if all(named):
        return [found[0] for found in named]
    first = int(_starts_with_row_numbers(frame))
    front = list(range(first, first + 3))
    return front if frame.shape[1] > first + 3 and are_intervals(frame.iloc[:, front]) else None


def _with_interval_ids(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Peaks or bins that have no names of their own, with ids such as chr1:1000-1500."""
    if (place := _interval_columns(frame)) is None:
        return None
    frame = frame.copy(deep=False)
    header = list(frame.columns)
    for j, usual in zip(place, _INTERVAL, strict=True):
        header[j] = header[j] if names.is_position(header[j]) else usual
    frame.columns = pd.Index(header, dtype=object)
    numbered = _starts_with_row_numbers(frame)
    for j, (name, column) in enumerate(frame.items()):
        is_text = column.dtype.kind in "OU" and numbers.share_of_numbers(column) < 0.5
        could_name = names.is_id(name) or (is_text and not names.is_position(name))
        if (j > 0 or not numbered) and could_name and column.is_unique:
            return frame
    chromosomes = ids.as_text(frame.iloc[:, place[0]])
    labels = [
        name if names.is_total(name) else f"{name}:{start:.0f}-{end:.0f}"
        for name, (start, end) in zip(
            chromosomes, _coordinates(frame.iloc[:, place[1:]]).tolist(), strict=True
        )
    ]
    return without_columns(frame, range(numbered)).set_axis(ids.as_text(labels).rename("peak"))
