"""Sample sheets, and plain tables without ids."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.types import FilePath
from countfit._data.metadata import MISSING_WORDS, one_row_each, with_missing_words

from . import excel, files, names, numbers, r, text

log = logging.getLogger("countfit")

SheetLike: TypeAlias = "pd.DataFrame | pd.Series | Mapping[str, Sequence[object]] | FilePath"
"""Metadata as a user gives it."""

# The sequence archives' words for a missing value. Among other words they may be a level.
_INSDC = frozenset(
    ("not applicable", "missing", "not collected", "not provided", "restricted access")
)
_SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"
# Matching spellings is slow, and this many ids are enough to choose a column.
_MOST_RESPELLED = 2000


class Key(NamedTuple):
    """A column that may hold the sample ids, or the index (whose position is None)."""

    position: int | None
    name: str
    labels: pd.Index


@dataclass
class Sheet:
    """Metadata whose id column is not settled yet: the table's samples decide."""

    frame: pd.DataFrame
    keys: list[Key]
    """The likeliest first."""
    typed: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame.copy
    """Gives a file's columns their types. It follows the join, so that spare rows have no say."""
    notices: list[str] = field(default_factory=list)

    def key(self, samples: pd.Index, *, near: bool = False) -> Key:
        """The key that names most of these samples, exactly or else spelled another way."""
        best = max(self.keys, key=lambda key: samples.isin(key.labels).sum())
        if not near or samples.isin(best.labels).all():
            return best
        some = samples[:_MOST_RESPELLED]
        return max([best, *self.keys], key=lambda key: _named(some, key.labels, near))

    def agreement(self, labels: pd.Index, *, near: bool = False) -> float:
        """The share of labels and sample ids that are both, exactly or spelled another way."""
        known = self.key(labels, near=near).labels.unique()
        both = _named(labels, known, near)
        return float(both / max(len(labels) + len(known) - both, 1))

    def indexed(self, key: Key) -> pd.DataFrame:
        keep = [j for j, name in enumerate(self.frame.columns) if j != key.position and name != ""]
        return self.frame.iloc[:, keep].set_axis(key.labels.rename(key.name or None))

    def add_file_names(self) -> None:
        """Let a column of file names identify samples that are named after their files."""
        for key in list(self.keys):
            stems = (ids.without_tool_suffix(PureWindowsPath(label).name) for label in key.labels)
            self.keys.append(key._replace(labels=ids.as_text(stems)))


def _named(labels: pd.Index, known: pd.Index, near: bool) -> int:
    """How many labels are among the known ids."""
    exact = labels.isin(known)
    return exact.sum() + (len(ids.respellings(labels[~exact], known.unique())) if near else 0)


def _keys(frame: pd.DataFrame, from_file: bool) -> list[Key]:
    """What may hold the ids. Numbers match by accident, so they need the name or place of ids."""
    keys = []
    for j, name in enumerate(ids.as_text(frame.columns)):
        column = frame.iloc[:, j]
        if column.dtype.kind in "OU" or names.is_id(name):
            labels = ids.as_text(pd.Index(column))
            present = labels[labels != ""]
            words = present.is_unique and len(present) > 0 and not present.str.isdigit().all()
            if words or names.is_id(name):
                keys.append(Key(j, name, labels))
    called = [key for key in keys if names.is_sample_id(key.name)]
    best = [key for key in called if key.labels.is_unique and "sample" in key.name.lower()]
    first = Key(None, str(frame.index.name or ""), ids.as_text(frame.index))
    if from_file:
        first = Key(0, frame.columns[0], ids.as_text(frame.iloc[:, 0]))
    elif not ids.is_default(frame.index):
        return [first, *keys]
    if best or (called and not (from_file and first.labels.is_unique)):
        return [*best, *called, *keys] + [first] * (not from_file)
    return [first, *keys]


def as_sheet(
    metadata: "SheetLike | None", worksheet: str | int | None = None, decimal: str | None = None
) -> Sheet | None:
    """A Sheet from a DataFrame, a Series, a dict of columns or a path."""
    if metadata is None:
        return None
    if hasattr(metadata, "to_pandas"):  # Polars, Arrow
        metadata = metadata.to_pandas()
    if not isinstance(metadata, pd.DataFrame | pd.Series | Mapping):
        return _read(metadata, worksheet, decimal, "metadata_sheet")
    try:
        frame = pd.DataFrame(metadata)
    except ValueError as error:
        raise InputError(f"The metadata is not a table: {error}") from None
    with_missing_words(frame, getattr(metadata, "attrs", {}).get(MISSING_WORDS))
    return Sheet(frame, _keys(frame, from_file=False))


def read_metadata(
    path: FilePath, *, sheet: str | int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a sample sheet (text, a workbook, QIIME 2 metadata or .rds), indexed by sample id.

    The ids are the column called ``sample``, ``sample_id`` or the like, or else the first. The
    rows of a sample that has one for each lane or run are merged.

    Parameters
    ----------
    path
        The file, which may be compressed.
    sheet
        The worksheet of a workbook, by name or by position from 0. By default the first.
    decimal
        The decimal mark, "." or ",", where the numbers leave it open.

    Returns
    -------
    pandas.DataFrame
        A column is numeric if each cell is a number or missing. ``attrs["missing_words"]`` has,
        by column, the words that were taken for a missing value.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import countfit as cf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "samples.csv")
    ...     _ = path.write_text("sample;group;dose\\na;control;0\\nb;treated;2,5\\nc;treated;NA")
    ...     samples = cf.read_metadata(path)
    >>> samples["dose"].to_dict()
    {'a': 0.0, 'b': 2.5, 'c': nan}
    >>> samples.attrs["missing_words"]
    {'dose': ['NA']}
    """
    metadata = _read(path, sheet, decimal, "sheet")
    cells = metadata.indexed(metadata.keys[0])
    # Where rows contradict each other, another column may yet prove to hold the ids.
    with suppress(InputError):
        cells = one_row_each(cells, cells.index[cells.index != ""], metadata.notices)
    return _logged(metadata, cells)


def read_frame(
    path: FilePath, *, sheet: str | int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a plain table with a header, such as a response and its covariates."""
    table = _read(path, sheet, decimal, "sheet")
    return _logged(table, table.frame.loc[:, table.frame.columns != ""])


def _logged(sheet: Sheet, cells: pd.DataFrame) -> pd.DataFrame:
    frame = sheet.typed(cells)
    for notice in sheet.notices:
        log.info("%s", notice)
    return frame


def split(
    data: bytes, worksheet: str | int | None, option_name: str | None
) -> tuple[text.Delimited, list[str]]:
    """A table of words and numbers in text or a workbook, and the notices about it."""
    if files.is_workbook(data):
        content, remark = excel.worksheet(data, worksheet, option_name)
    else:
        content, remark = files.decode(data), ""
    table = text.split(content, counts=False)
    return table, [notice for notice in [remark, *table.notices] if notice]


def _read(
    path: FilePath, worksheet: str | int | None, decimal: str | None, option_name: str
) -> Sheet:
    path = files.as_path(path)
    with files.reading(path):
        data = files.load(path)
        if r.is_r_file(data):
            left_out: list[str] = []
            frame = with_missing_words(r.only_frame(data, left_out))
            return Sheet(frame, _keys(frame, from_file=False), notices=left_out)
        table, remarks = split(data, worksheet, option_name)
        cells = table.text_frame()
        cells = cells.loc[:, (cells.columns != "") | (cells != "").any().to_numpy()]
        way_out = "If the sheet has no header, add one. Otherwise rename them."
        ids.refuse_duplicates(cells.columns, "column names", way_out, "columns")
        directives = cells.isin(("#q2:types", "#q2:missing")).any(axis=1)
        types, schemes = (_directive(cells, name) for name in ("#q2:types", "#q2:missing"))
        # A row can be commented out, but "#3" is an id and "#DIV/0!" a spreadsheet's error.
        comments = cells.iloc[:, 0].str.match(rf"(?!{_SPREADSHEET_ERROR}$)#(?!\d)")
        cells = cells[~(directives | comments)].reset_index(drop=True)
        if cells.empty:
            raise InputError(text.NO_TABLE)
    notices = [f"{path.name}: {notice}" for notice in remarks]

    def typed(frame: pd.DataFrame) -> pd.DataFrame:
        columns, words = {}, {}
        with files.reading(path):
            for name, column in frame.items():
                is_text = types.get(name) == "categorical"
                missing = _missing(column, schemes.get(name, ""), is_text)
                words[name] = column[missing].unique()
                values = (
                    None if is_text else _numbers(column.mask(missing, ""), decimal, table, notices)
                )
                columns[name] = column.mask(missing).to_numpy() if values is None else values
        return with_missing_words(pd.DataFrame(columns, frame.index), words)

    return Sheet(cells, _keys(cells, from_file=True), typed, notices)


def _directive(cells: pd.DataFrame, name: str) -> dict[str, str]:
    """What a row of QIIME 2's, such as ``#q2:types``, says about each column. Case is free."""
    rows = cells[(cells == name).any(axis=1)]
    return {column: cell.lower() for _, row in rows.iterrows() for column, cell in row.items()}


def _missing(column: pd.Series, scheme: str, is_text: bool) -> pd.Series:
    """Which cells stand for no value. A ``scheme`` of QIIME 2's says so for its column."""
    archived = column.str.lower().str.partition(":")[0].isin(_INSDC)
    if scheme:
        return (column == "") | (archived & (scheme == "insdc:missing"))
    missing = column.isin(numbers.MISSING)
    unusual = archived | column.str.fullmatch(_SPREADSHEET_ERROR)
    rest = column[~(missing | unusual)]
    among_numbers = not is_text and len(rest) > 0 and all(map(numbers.is_number, set(rest)))
    return missing | (unusual & among_numbers)


def _numbers(
    column: pd.Series, decimal: str | None, table: text.Delimited, notices: list[str]
) -> np.ndarray | None:
    """The column as numbers, if each cell is one or is missing. Codes such as 007 are not."""
    present = set(column) - {""}
    if not all(numbers.is_number(cell) and not re.match(r"0\d", cell) for cell in present):
        return None
    mark = numbers.decimal_mark(present, table.delimiter, notices, decimal)
    values, unreadable = numbers.parse(column.to_numpy(), mark, table.delimiter, notices)
    if unreadable.any():
        return None
    whole = np.all((values == np.rint(values)) & (np.abs(values) < 2**53))
    return values.astype(np.int64) if whole else values
