"""Tables about the features: a taxonomy, or a map from transcripts to genes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.types import FilePath

from . import files, r, sheets

LookupLike: TypeAlias = "pd.DataFrame | pd.Series | Mapping[str, object] | FilePath"
"""A table about the features as a user gives it."""

_TAXONOMY = files.Artifact("FeatureData[Taxonomy]", "data/taxonomy.tsv", "no taxonomy")


@dataclass(frozen=True)
class Lookup:
    """A table whose column of ids is not settled yet: the features decide."""

    cells: pd.DataFrame
    """With any index of its own as the first column."""
    is_text: bool = False
    """Whether it is from text, whose first row may be no header."""
    notices: list[str] = field(default_factory=list)

    def columns(self) -> list[pd.Index]:
        return [ids.as_text(column) for _, column in self.cells.items()]

    def headed(self, position: int, is_id: Callable[[pd.Index], bool]) -> "Lookup":
        """With the first row as a row, and numbered columns, if it has an id in that column."""
        cells = self.cells
        if not (self.is_text and is_id(cells.columns[[position]])):
            return self
        header = [f"column {j + 1}" for j in range(cells.shape[1])]
        rows = [cells.columns.tolist(), *cells.to_numpy().tolist()]
        return replace(self, cells=pd.DataFrame(rows, columns=header, dtype=object))

    def beside(self, position: int) -> list[int]:
        """The other columns, without empty ones and row numbers."""
        columns = self.columns()
        numbered = columns[0].str.isdecimal().all() and self.cells.columns[0] in ("", "X")
        return [
            j
            for j, column in enumerate(columns)
            if j != position and (column != "").any() and not (j == 0 and numbered)
        ]


def as_lookup(given: "LookupLike | None", name: str) -> Lookup | None:
    """``name`` is the option's, and names the values of a dict."""
    if given is None:
        return None
    if hasattr(given, "to_pandas"):  # Polars, Arrow
        given = given.to_pandas()
    if isinstance(given, Mapping):
        is_flat = all(map(pd.api.types.is_scalar, given.values()))
        given = pd.Series(given, dtype=object) if is_flat else pd.DataFrame(given)
    if isinstance(given, pd.Series):
        given = given.to_frame(given.name or name)
    if isinstance(given, pd.DataFrame):
        return _from_frame(given, name)
    path = files.as_path(given)
    with files.reading(path):
        data = files.load(path, _TAXONOMY)
        if r.is_r_file(data):
            return _from_frame(r.only_frame(data, []), name)
        table, notices = sheets.split(data, None, None)
        return Lookup(table.text_frame(), True, [f"{path.name}: {notice}" for notice in notices])


def _from_frame(frame: pd.DataFrame, name: str) -> Lookup:
    if frame.empty:
        raise InputError(f"The table given as {name} is empty.")
    cells = frame.reset_index(drop=True).set_axis(ids.as_text(frame.columns), axis=1)
    if not ids.is_default(frame.index):
        cells.insert(
            0, str(frame.index.name or ""), ids.as_text(frame.index), allow_duplicates=True
        )
    return Lookup(cells)


def rows_for(features: pd.Index, about: pd.DataFrame, name: str) -> pd.DataFrame:
    """The row of each feature, or missing values. Rows may repeat, but not contradict."""
    about = about[about.index.isin(features)]
    if not about.index.is_unique:
        about = about[~about.reset_index(allow_duplicates=True).astype(str).duplicated().to_numpy()]
        if len(twice := about.index[about.index.duplicated()].unique()):
            raise InputError(
                f"The rows of {name} disagree on {ids.listing(twice)}. Keep one row for each."
            )
    return about.reindex(features)
