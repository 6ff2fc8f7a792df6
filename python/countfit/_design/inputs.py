"""What is settled between reading a table and building its design: the default, and the samples."""

from __future__ import annotations

import logging

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError, TooSmallError
from countfit._base.types import DesignLike
from countfit._data.metadata import MISSING_WORDS
from countfit._data.size_factors import SizeFactors, size_factors
from countfit._data.table import CountTable

from .design import Design, given_matrix
from .formula import variables_in
from .subjects import Subject
from .variables import (
    column_of,
    is_missing,
    likely_variables,
    missing_error,
    missing_words,
)

log = logging.getLogger("countfit")


def with_notice(table: CountTable, notice: str) -> CountTable:
    """A copy of the table with one more notice, which is also logged."""
    log.info("%s", notice)
    table = table.select()
    table.notices.append(notice)
    return table


def default_design(
    table: CountTable, sheet_given: bool, sizes: SizeFactors
) -> tuple[CountTable, DesignLike]:
    """The table's own design, or else one group, unless a sample sheet suggests several."""
    if table.design is not None:
        return table, table.design
    likely = likely_variables(table.metadata)
    if not (likely := [name for name in likely if not (isinstance(sizes, str) and name == sizes)]):
        return table, "~ 1"
    advice = (
        f"The metadata has {ids.listing(likely)}: name those that matter, as in "
        f'design="~ {likely[0]}" (--design "~ {likely[0]}").'
    )
    # Only the readers of sample sheets leave that record, so it marks a table read with one.
    if sheet_given or MISSING_WORDS in table.metadata.attrs:
        raise InputError(
            "There is a sample sheet but no design, so real differences would count as misfit. "
            f'{advice} "~ 1" says that all samples are replicates.'
        )
    notice = f"No design was given, so all samples are taken as replicates. {advice}"
    return with_notice(table, notice), "~ 1"


def complete(
    table: CountTable,
    design: DesignLike | Design,
    sizes: SizeFactors,
    subject: Subject,
    *,
    drop: bool,
) -> tuple[CountTable, DesignLike | Design, SizeFactors]:
    """The table, design and size factors of the samples that lack no variable, if `drop` allows."""
    metadata = table.metadata
    names = variables_in(design, metadata) if isinstance(design, str) else []
    names += [subject] if subject else []
    gaps = {name: gap for name in names if (gap := is_missing(column_of(metadata, name))).any()}
    if drop and not isinstance(design, str | Design):
        matrix, columns = given_matrix(design, table.sample_ids)
        design = pd.DataFrame(matrix, table.sample_ids, columns)
        if np.isnan(matrix).any() and not np.isnan(matrix).any(axis=1).all():
            gaps["the design"] = np.isnan(matrix).any(axis=1)
    if not gaps:
        return table, design, sizes
    kept = ~np.any(list(gaps.values()), axis=0)
    if not (drop and kept.any()):
        way_out = f", or leave those samples out with {ids.option('drop_missing', True)}"
        raise missing_error(metadata, next(iter(gaps)), f"Fill it in{way_out * bool(kept.any())}.")
    if not isinstance(sizes, str):
        sizes = size_factors(table, sizes)[0][..., kept]
    words = [word for name in gaps for word in missing_words(metadata, name)]
    spelled = f" (written {ids.listing(dict.fromkeys(words))})" if words else ""
    notice = (
        f"Left out {np.sum(~kept):,} of {len(kept):,} samples with a missing value{spelled} in "
        f"{ids.listing(gaps)}: {ids.listing(table.sample_ids[~kept], 100)}."
    )
    return with_notice(table.select(samples=kept), notice), design, sizes


def require_reads(table: CountTable, design: Design, sizes: np.ndarray) -> None:
    """Refuse a table whose samples with reads are no replicates of one another."""
    if not sizes.any():
        raise TooSmallError("Every count in the table is 0, so there is nothing to test.")
    if not sizes.all():
        try:
            design.select(np.flatnonzero(sizes))
        except InputError as error:
            empty = ids.listing(table.sample_ids[sizes == 0])
            raise InputError(
                f"The samples {empty} have no reads, and do not count. {error}"
            ) from None
