"""Find what names the rows of a table: its index, a column, or a position in the genome."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from . import names
from .numbers import share_of_numbers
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
    words = [j for j in textual if share_of_numbers(frame.iloc[:, j]) < 0.5]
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


def are_intervals(columns: pd.DataFrame) -> bool:
    """Whether these columns are a chromosome, a start and an end, whatever they are called."""
    if columns.shape[1] != 3:
        return False
    chromosome = ids.as_text(columns.iloc[:200, 0])
    start, end = (pd.to_numeric(columns.iloc[:200, j], errors="coerce") for j in (1, 2))
    if not (end >= start).all():
        return False
    named = [names.is_position(str(name)) for name in columns]
    if named[1] and named[2]:
        return True
    # Counts by chromosome have one row for each, and counts by anything else are in no order.
    in_order = start.groupby(chromosome.to_numpy()).is_monotonic_increasing.all()
    return chromosome.has_duplicates and (
        all(map(names.is_chromosome, chromosome))
        or (in_order and (end > start).all() and 2 * chromosome.nunique() <= len(chromosome))
    )


def _with_interval_ids(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Peaks or bins that have no names of their own, with ids such as chr1:1000-1500."""
    first = int(_starts_with_row_numbers(frame))
    place = frame.iloc[:, first : first + 3]
    if not are_intervals(place) or (
        not names.is_position(place.columns[0])
        and not names.is_chromosome(str(place.iat[0, 0]))
        and place.iloc[:, 0].is_unique
    ):
        return None
    frame = without_columns(frame, range(first))
    own = [
        name if names.is_position(name) else usual
        for name, usual in zip(place.columns, _INTERVAL, strict=True)
    ]
    frame.columns = pd.Index([*own, *frame.columns[3:]], dtype=object)
    if not any(
        column.dtype.kind == "O"
        and (names.is_id(name) or not share_of_numbers(column) >= 0.5)
        and column.is_unique
        for name, column in frame.iloc[:, 3:].items()
    ):
        parts = (ids.as_text(place.iloc[:, j]) for j in range(3))
        frame.index = ids.as_text(map("{}:{}-{}".format, *parts)).rename("peak")
    return frame
