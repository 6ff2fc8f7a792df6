"""BIOM tables, as JSON or HDF5. A QIIME 2 feature table holds one."""

import json
from typing import Any

import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from .files import require
from .raw import Raw


def from_json(content: str) -> Raw:
    document = json.loads(content)
    if not {"rows", "columns", "data"} <= set(document):
        raise InputError("This JSON is not a BIOM table.")
    return _raw(require("biom", "biom").Table.from_json(document))


def from_hdf5(file: Any) -> Raw:
    return _raw(require("biom", "biom").Table.from_hdf5(file))


def _raw(table: Any) -> Raw:
    return Raw(table.matrix_data, _axis(table, "observation"), _axis(table, "sample"))


def _axis(table: Any, axis: str) -> pd.DataFrame:
    labels = ids.as_text(table.ids(axis))
    records = [
        {key: "; ".join(map(str, v)) if isinstance(v, list) else v for key, v in record.items()}
        for record in table.metadata(axis=axis) or ()
    ]
    return pd.DataFrame(records or None, index=labels)
