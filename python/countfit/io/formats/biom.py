"""BIOM tables, as JSON or HDF5. A QIIME 2 feature table holds one."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit.io.files import require
from countfit.io.options import ReadingOptions
from countfit.io.raw import Raw, check_shape, oriented
from countfit.io.sheets import Sheet
from countfit.io.source import Source

if TYPE_CHECKING:
    from biom import Table


def is_json(source: Source) -> bool:
    return source.text[:100].lstrip().startswith("{")


def read_json(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    document = json.loads(source.text)
    if not {"rows", "columns", "data", "shape"} <= set(document):
        raise InputError("This JSON is not a BIOM table.")
    features, samples = ([entry["id"] for entry in document[axis]] for axis in ("rows", "columns"))
    _check_axes(document["shape"], features, samples)
    return _raw(require("biom", "biom").Table.from_json(document), sheet, options)


def is_hdf5(source: Source) -> bool:
    return "observation" in source.hdf5


def read_hdf5(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    file = source.hdf5["/"]
    _check_axes(file.attrs["shape"], file["observation/ids"][:], file["sample/ids"][:])
    return _raw(require("biom", "biom").Table.from_hdf5(source.hdf5), sheet, options)


def _check_axes(shape: Iterable[int], features: Iterable[str], samples: Iterable[str]) -> None:
    """The library trusts the declared shape, and does not say which ids are at fault."""
    check_shape(shape, len(ids.checked(features, "feature")), len(ids.checked(samples, "sample")))


def _raw(table: Table, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    raw = Raw(table.matrix_data, _axis(table, "observation"), _axis(table, "sample"))
    return oriented(raw, "columns", sheet, options)


def _axis(table: Table, axis: str) -> pd.DataFrame:
    labels = ids.as_text(table.ids(axis))
    records = [
        {key: "; ".join(map(str, v)) if isinstance(v, list) else v for key, v in record.items()}
        for record in table.metadata(axis=axis) or ()
    ]
    return pd.DataFrame(records or None, index=labels)
