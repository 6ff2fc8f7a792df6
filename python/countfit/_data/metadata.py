"""One row of metadata for each sample."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

MISSING_WORDS = "missing_words"
"""The key in a DataFrame's ``attrs`` of the words that were taken for missing, by column."""

_OF_A_RUN = re.compile(
    r"(?i)lane|run|flow.?cell|f(ast)?q|file|read|unit|date|instrument|platform|index|barcode|tech"
)


def joined(
    metadata: pd.DataFrame, samples: pd.Index, notices: list[str], advice: str = ""
) -> pd.DataFrame:
    """The metadata's row for each sample."""
    metadata = one_row_each(metadata, samples, notices)
    rows = ids.positions(samples, metadata.index, "the metadata", advice)
    if len(spare := metadata.index.delete(rows)):
        notices.append(f"Left out metadata rows that are not in the table: {ids.listing(spare)}.")
    return metadata.iloc[rows].set_axis(samples)


def one_row_each(metadata: pd.DataFrame, samples: pd.Index, notices: list[str]) -> pd.DataFrame:
    """Merge the rows that a sheet has for each lane or run of these samples.

    They may differ in what describes a run: a column that is named so, or in which no value
    repeats. Such columns are left out. Any other difference is a contradiction.
    """
    if metadata.index.is_unique:
        return metadata
    labels = ids.as_text(metadata.index)
    wanted = labels.isin(samples)
    if not (repeated := labels.duplicated() & wanted).any():
        return metadata
    cells = metadata[wanted].astype(str).mask(metadata[wanted].isna(), "")
    disagree = cells.groupby(labels[wanted].to_numpy()).nunique() > 1
    differs = disagree.any().to_numpy()
    for j in np.flatnonzero(differs):
        name, values = str(metadata.columns[j]), cells.iloc[:, j]
        if not (_OF_A_RUN.search(name) or (values[values != ""].is_unique and not differs.all())):
            sample = disagree.iloc[:, j].idxmax()
            raise InputError(
                f"Duplicate sample ids in the metadata: the rows of {ids.listing([sample])} "
                f"disagree on {name!r} ({ids.listing(values[labels[wanted] == sample].unique())}). "
                "Make them agree, or remove that column, or give each sample its own id."
            )
    notices.append(
        f"Merged the metadata's rows for {ids.listing(labels[repeated].unique(), 3)}."
        + f" Left out what differs among them: {ids.listing(metadata.columns[differs])}."
        * bool(differs.any())
    )
    return metadata.loc[~repeated, ~differs]


def with_missing_words(
    frame: pd.DataFrame, *records: dict[str, Iterable[str]] | None
) -> pd.DataFrame:
    """Record in ``frame`` which words its columns had for a missing value. Later records win."""
    merged = {name: words for record in records for name, words in (record or {}).items()}
    frame.attrs[MISSING_WORDS] = {
        name: listed
        for name, words in merged.items()
        if name in frame.columns and (listed := sorted(set(words) - {""}))
    }
    return frame
