"""The table of readers. A new format takes a module here and a line in ``READERS``."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from countfit._base.errors import InputError
from countfit.io.options import ReadingOptions
from countfit.io.raw import Raw
from countfit.io.sheets import Sheet
from countfit.io.source import Source

from . import annotated, biom, delimited, mothur, r_files, tenx, workbook


class Reader(NamedTuple):
    is_mine: Callable[[Source], bool]
    read: Callable[[Source, Sheet | None, ReadingOptions], Raw]
    has_layers: bool = False


# The first to claim a file reads it. Binary formats go first: asking for their text is an error.
READERS = (
    Reader(annotated.is_h5ad_or_zarr, annotated.read, has_layers=True),
    Reader(r_files.is_r_file, r_files.read, has_layers=True),
    Reader(biom.is_hdf5, biom.read_hdf5),
    Reader(tenx.is_hdf5, tenx.read_hdf5),
    Reader(tenx.is_matrix_market, tenx.read_matrix_market),
    Reader(workbook.is_workbook, workbook.read),
    Reader(biom.is_json, biom.read_json),
    Reader(mothur.is_compressed, mothur.read_compressed),
    Reader(delimited.is_text, delimited.read),
)


def is_one_table(folder: Path) -> bool:
    """Whether this folder is a format of its own, rather than a folder of tables."""
    with Source(folder) as source:
        return any(reader.is_mine(source) for reader in READERS)


def read(path: Path, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    """The table in a file, or in a folder that is one."""
    with Source(path) as source:
        reader = next((reader for reader in READERS if reader.is_mine(source)), None)
        if reader is None:
            raise InputError("There is no table in it: the file is empty.")
        if not reader.has_layers:
            options.refuse_layer()
        return reader.read(source, sheet, options)
