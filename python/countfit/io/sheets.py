"""Sample sheets, and plain tables without ids."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
import pandas as pd

from .. import ids
from ..errors import InputError
from . import excel, files, names, numbers, text

log = logging.getLogger("countfit")


@dataclass
class Sheet:
    """Metadata whose id column is not settled yet: the table's samples decide."""

    frame: pd.DataFrame
    keys: list[tuple[int | None, pd.Index]]
    """What may hold the ids: a column's position, or None for the index, with its text."""
    notices: list[str] = field(default_factory=list)

    def _name(self, position: int | None) -> str:
        return "" if position is None else str(self.frame.columns[position])

    def key(self, samples: pd.Index) -> tuple[int | None, pd.Index]:
        """The key that names most of these samples. One that is called an id goes first."""

        def rank(key: tuple[int | None, pd.Index]) -> tuple[bool, int, bool, bool]:
            name, found = self._name(key[0]), int(samples.isin(key[1]).sum())
            labelled = key[0] is None and not isinstance(self.frame.index, pd.RangeIndex)
            named = labelled or names.is_id(name)
            # Small numbers (a replicate, a row number) match numeric ids by accident.
            credible = found > 0 and (named or not key[1].str.isdigit().all())
            return (
                credible,
                found,
                labelled or (names.is_sample_id(name) and key[1].is_unique),
                named,
            )

        return max(self.keys, key=rank)

    def default_key(self) -> tuple[int | None, pd.Index]:
        """The key when there are no samples to go by."""
        position, labels = self.key(pd.Index([], dtype=object))
        index = [key for key in self.keys if key[0] is None]
        if index and not (names.is_id(self._name(position)) and labels.is_unique):
            return index[0]
        return position, labels

    def agreement(self, labels: pd.Index, *, near: bool = False) -> float:
        """The share of labels and sample ids that are both, exactly or spelled another way."""
        known = self.key(labels)[1]
        both = len(ids.respellings(labels, known)) if near else labels.isin(known).sum()
        return float(both / max(len(labels) + len(known) - both, 1))

    def indexed(self, samples: pd.Index) -> pd.DataFrame:
        """The metadata, indexed by the key that suits these samples."""
        position, labels = self.key(samples)
        if position is None:
            return self.frame.set_axis(labels)
        keep = [j for j, name in enumerate(self.frame.columns) if j != position and name != ""]
        return self.frame.iloc[:, keep].set_axis(labels.rename(self._name(position) or None))

    def add_file_names(self) -> None:
        """Let a column of file names identify samples that are named after their files."""
        for position, labels in list(self.keys):
            stems = [ids.without_tool_suffix(PureWindowsPath(label).name) for label in labels]
            self.keys.append((position, ids.as_text(stems)))


def as_sheet(metadata: Any, worksheet: str | int | None = None) -> Sheet | None:
    """A Sheet from a DataFrame, a Series, a dict of columns or a path."""
    if metadata is None:
        return None
    if isinstance(metadata, pd.Series | dict):
        try:
            metadata = pd.DataFrame(metadata)
        except ValueError as error:
            raise InputError(f"The metadata is not a table: {error}") from None
    if not isinstance(metadata, pd.DataFrame):
        return _read_sheet(metadata, worksheet, None)
    keys: list[tuple[int | None, pd.Index]] = [
        (j, ids.as_text(pd.Index(metadata.iloc[:, j])))
        for j, name in enumerate(metadata.columns)
        if names.is_id(str(name))
        or (metadata.dtypes.iloc[j].kind == "O" and metadata.iloc[:, j].is_unique)
    ]
    index = (None, ids.as_text(metadata.index))
    return Sheet(
        metadata, [*keys, index] if isinstance(metadata.index, pd.RangeIndex) else [index, *keys]
    )


def read_metadata(
    path: Any, *, sheet: str | int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a sample sheet (text, a workbook or QIIME 2 metadata), indexed by sample id.

    The ids are the column called ``sample``, ``sample_id`` or the like, or else the first.
    """
    metadata = _read_sheet(path, sheet, decimal)
    _log(metadata.notices)
    return metadata.indexed(pd.Index([], dtype=object))


def read_frame(
    path: Any, *, sheet: str | int | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """Read a plain table with a header, such as a response and its covariates."""
    _, frame, notices = _read(path, sheet, decimal, "sheet")
    _log(notices)
    return frame.loc[:, frame.columns != ""]


def _log(notices: list[str]) -> None:
    for notice in notices:
        log.info("%s", notice)


def _read_sheet(path: Any, worksheet: str | int | None, decimal: str | None) -> Sheet:
    cells, frame, notices = _read(path, worksheet, decimal, "metadata_sheet")
    keys: list[tuple[int | None, pd.Index]] = [
        (j, labels)
        for j, name in enumerate(cells.columns)
        if (labels := ids.as_text(cells.iloc[:, j])).is_unique or j == 0 or names.is_id(name)
    ]
    return Sheet(frame, keys, notices)


def _read(
    path: Any, worksheet: str | int | None, decimal: str | None, option_name: str
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """A file's table as text and with types, and the notices."""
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
        first = cells.iloc[:, 0]
        declared = (cells[first == "#q2:types"].map(str.lower) == "categorical").any()
        cells = cells[~first.str.match(r"#(?!\d)")].reset_index(drop=True)
        if cells.empty:
            raise InputError("There is no table in it: found no header with rows below it.")
        columns = [
            _typed(column, declared.iloc[j], decimal, table)
            for j, (_, column) in enumerate(cells.items())
        ]
        notices = [f"{path.name}: {notice}" for notice in [remark, *table.notices] if notice]
        return cells, pd.concat(columns, axis=1), notices


def _typed(
    column: pd.Series, categorical: bool, decimal: str | None, table: text.Delimited
) -> pd.Series:
    """Numbers if every cell is one or is missing, else text. Codes such as 007 stay text."""
    missing = column.isin(numbers.MISSING)
    present = column[~missing].unique()
    if not categorical and all(numbers.is_number(c) and not re.match(r"0\d", c) for c in present):
        if decimal is None and not any("," in cell or cell.count(".") > 1 for cell in present):
            # Unlike counts, measurements such as 1.234 are not suspect, unless the file is European.
            decimal = None if table.delimiter == ";" and column.str.isdigit().any() else "."
        elif decimal is None and table.delimiter == ";" and not any("." in c for c in present):
            decimal = None if column.str.isdigit().any() else ","
        values, unreadable = numbers.parse(
            column.to_numpy(), decimal, table.delimiter, table.notices
        )
        if not unreadable.any():
            whole = np.all((values == np.rint(values)) & (np.abs(values) < 2**53))
            return pd.Series(values.astype(np.int64) if whole else values, name=column.name)
    return column.mask(missing)
