"""Sample sheets, and plain tables without ids."""

import logging
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from . import excel, files, names, numbers, text

log = logging.getLogger("countfit")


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
    typed: Callable[[pd.DataFrame], pd.DataFrame] = pd.DataFrame
    """Gives a file's columns their types. It follows the join, so that spare rows have no say."""
    notices: list[str] = field(default_factory=list)

    def key(self, samples: pd.Index) -> Key:
        """The key that names most of these samples."""
        return max(self.keys, key=lambda key: samples.isin(key.labels).sum())

    def agreement(self, labels: pd.Index, *, near: bool = False) -> float:
        """The share of labels and sample ids that are both, exactly or spelled another way."""
        known = self.key(labels).labels
        both = len(ids.respellings(labels, known)) if near else labels.isin(known).sum()
        return float(both / max(len(labels) + len(known) - both, 1))

    def indexed(self, key: Key) -> pd.DataFrame:
        keep = [j for j, name in enumerate(self.frame.columns) if j != key.position and name != ""]
        return self.frame.iloc[:, keep].set_axis(key.labels.rename(key.name or None))

    def add_file_names(self) -> None:
        """Let a column of file names identify samples that are named after their files."""
        for key in list(self.keys):
            stems = (ids.without_tool_suffix(PureWindowsPath(label).name) for label in key.labels)
            self.keys.append(key._replace(labels=ids.as_text(stems)))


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
    metadata: Any, worksheet: str | int | None = None, decimal: str | None = None
) -> Sheet | None:
    """A Sheet from a DataFrame, a Series, a dict of columns or a path."""
    if metadata is None:
        return None
    if hasattr(metadata, "to_pandas"):  # Polars, Arrow
        metadata = metadata.to_pandas()
    if not isinstance(metadata, pd.DataFrame | pd.Series | dict):
        return _read(metadata, worksheet, decimal, "metadata_sheet")
    try:
        frame = pd.DataFrame(metadata)
    except ValueError as error:
        raise InputError(f"The metadata is not a table: {error}") from None
    return Sheet(frame, _keys(frame, from_file=False))


def read_metadata(
    path: Any, *, sheet: str | int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a sample sheet (text, a workbook or QIIME 2 metadata), indexed by sample id.

    The ids are the column called ``sample``, ``sample_id`` or the like, or else the first.
    """
    metadata = _read(path, sheet, decimal, "sheet")
    return _logged(metadata, metadata.indexed(metadata.keys[0]))


def read_frame(
    path: Any, *, sheet: str | int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a plain table with a header, such as a response and its covariates."""
    table = _read(path, sheet, decimal, "sheet")
    return _logged(table, table.frame.loc[:, table.frame.columns != ""])


def _logged(sheet: Sheet, cells: pd.DataFrame) -> pd.DataFrame:
    frame = sheet.typed(cells)
    for notice in sheet.notices:
        log.info("%s", notice)
    return frame


def _read(path: Any, worksheet: str | int | None, decimal: str | None, option_name: str) -> Sheet:
    path = files.as_path(path)
    with files.reading(path):
        data, remark = files.load(path), ""
        if files.is_workbook(data):
            content, remark = excel.worksheet(data, worksheet, option_name)
        else:
            content = files.decode(data)
        table = text.split(content, counts=False)
        cells = table.text_frame()
        cells = cells.loc[:, (cells.columns != "") | (cells != "").any().to_numpy()]
        ids.checked(cells.columns[cells.columns != ""], "column")
        types = (cells == "#q2:types").any(axis=1)
        categorical = cells.columns[(cells[types] == "categorical").any()]
        # A row can be commented out, but "#3" is an id and "#DIV/0!" a spreadsheet's error.
        comments = cells.iloc[:, 0].str.match(r"#(?!\d|N/A$|[A-Z/0]+[!?]$)")
        cells = cells[~(types | comments)].reset_index(drop=True)
        if cells.empty:
            raise InputError(text.NO_TABLE)
    notices = [f"{path.name}: {notice}" for notice in [remark, *table.notices] if notice]

    def typed(frame: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        with files.reading(path):
            for name, column in frame.items():
                values = None if name in categorical else _numbers(column, decimal, table, notices)
                words = column.where(~column.isin(numbers.MISSING)).to_numpy()
                columns[name] = words if values is None else values
        return pd.DataFrame(columns, frame.index)

    return Sheet(cells, _keys(cells, from_file=True), typed, notices)


def _numbers(
    column: pd.Series, decimal: str | None, table: text.Delimited, notices: list[str]
) -> np.ndarray | None:
    """The column as numbers, if each cell is one or is missing. Codes such as 007 are not."""
    present = set(column) - numbers.MISSING
    if not all(numbers.is_number(cell) and not re.match(r"0\d", cell) for cell in present):
        return None
    mark = numbers.decimal_mark(present, table.delimiter, notices, decimal)
    values, unreadable = numbers.parse(column.to_numpy(), mark, table.delimiter, notices)
    if unreadable.any():
        return None
    whole = np.all((values == np.rint(values)) & (np.abs(values) < 2**53))
    return values.astype(np.int64) if whole else values
