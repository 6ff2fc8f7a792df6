"""Read count tables and sample sheets."""

import os
from typing import Any

import pandas as pd

from ..table import CountTable


def read_frame(path: Any) -> pd.DataFrame:
    return pd.read_csv(path, sep="," if ".csv" in str(path) else "\t")


def read_metadata(path: Any) -> pd.DataFrame:
    return pd.read_csv(
        path, sep="," if ".csv" in str(path) else "\t", index_col=0, converters={0: str}
    )


def read_counts(path: Any, metadata: Any = None, **options: Any) -> CountTable:
    return convert(
        path[0] if isinstance(path, list | tuple) else path, metadata=metadata, **options
    )


def convert(
    data: Any,
    *,
    metadata: Any = None,
    layer: Any = None,
    samples_in: Any = None,
    round_counts: bool = False,
) -> CountTable:
    if isinstance(metadata, str | os.PathLike):
        metadata = read_metadata(metadata)
    if isinstance(data, str | os.PathLike):
        data = read_metadata(data)
    if isinstance(data, CountTable):
        if metadata is None:
            return data
        return CountTable(data.counts, data.feature_ids, data.sample_ids, metadata)
    return CountTable(
        data.T if samples_in == "rows" else data, metadata=metadata, round_counts=round_counts
    )
