"""Send each file or object to its reader."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.types import FilePath
from countfit._data.table import CountTable
from countfit._data.values import as_matrix

from . import annotated, biom, excel, files, tenx, tools
from .frames import from_frame
from .merge import merge
from .options import Options
from .raw import Raw, finish, oriented
from .sheets import Sheet, as_sheet

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy.sparse import sparray

TableLike: TypeAlias = (
    "CountTable | pd.DataFrame | np.ndarray | sparray | AnnData | FilePath | Sequence[FilePath]"
)
"""What an analysis takes as its data."""


def read_counts(
    *paths: Any,
    metadata: Any = None,
    samples_in: str | None = None,
    layer: str | None = None,
    round_counts: bool = False,
    sheet: str | int | None = None,
    metadata_sheet: str | int | None = None,
    label: str | None = None,
    strand: str | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    id_column: str | None = None,
    annotation_columns: str | Iterable[str] | None = None,
    drop_unmatched: bool = False,
    match_near_ids: bool = False,
) -> CountTable:
    """Read a count table. The content tells the format, and any file may be compressed.

    The options settle what a file leaves open; an error names the one that is needed.

    Parameters
    ----------
    *paths
        A file, a 10x folder, or files with the same features (one per sample, say): as several
        arguments, a list or a folder.
    metadata
        A sample sheet, as a path or a DataFrame. It is joined by sample id.
    samples_in
        "rows" or "columns". By default the metadata's ids decide, or else the format.
    layer
        The AnnData layer with the counts; "raw" for ``.raw``.
    round_counts
        Round fractional counts. Those of salmon, kallisto and RSEM are rounded without it.
    sheet, metadata_sheet
        The worksheet of a workbook, by name or by position from 0. By default the first.
    label
        Which table of a mothur ``.shared`` file to read.
    strand
        Which of STAR's columns to read: "unstranded", "forward" or "reverse".
    header
        Whether a first row of numbers holds sample ids.
    decimal
        The decimal mark of the counts, "." or ",". The other then separates thousands.
    id_column
        The column that names the rows, or "none".
    annotation_columns
        Numeric columns that are not counts, beside those known by name.
    drop_unmatched
        Leave out the samples that the metadata lacks.
    match_near_ids
        Join ids that differ only in folder, file suffix, case, punctuation, leading zeros or
        R's ``X`` prefix. The samples take the metadata's ids.
    """
    if isinstance(annotation_columns, str):
        annotation_columns = [annotation_columns]
    options = Options(
        samples_in=samples_in,
        layer=layer,
        round_counts=round_counts,
        sheet=sheet,
        label=label,
        strand=strand,
        header=header,
        decimal=decimal,
        id_column=id_column,
        annotation_columns=tuple(annotation_columns or ()),
        drop_unmatched=drop_unmatched,
        match_near_ids=match_near_ids,
    )
    pair = len(paths) == 2 and metadata is None
    if pair and (isinstance(paths[0], list) or isinstance(paths[1], pd.DataFrame | None)):
        paths, metadata, pair = paths[:1], paths[1], False
    try:
        return _read(_files(paths, metadata), as_sheet(metadata, metadata_sheet, decimal), options)
    except InputError:
        # The second of two files is the sample sheet, if it names all the first one's columns.
        if pair:
            options = replace(options, samples_in="columns")
            with suppress(InputError):
                return _read(_files(paths[:1], None), as_sheet(paths[1], metadata_sheet), options)
        raise


def as_table(
    data: TableLike,
    *,
    metadata: pd.DataFrame | str | os.PathLike[str] | None = None,
    layer: str | None = None,
    samples_in: str | None = None,
    round_counts: bool = False,
) -> CountTable:
    """A CountTable from a CountTable, DataFrame, array, sparse matrix, AnnData or path."""
    options = Options(samples_in=samples_in, layer=layer, round_counts=round_counts)
    sheet = as_sheet(metadata)
    listed = isinstance(data, list | tuple) and all(isinstance(p, str | os.PathLike) for p in data)
    if listed or isinstance(data, str | os.PathLike):
        return _read(_files([data], metadata), sheet, options)
    if annotated.is_anndata(data):
        raw = oriented(annotated.from_anndata(data, options), "rows", sheet, options)
        return finish(raw, sheet, options)
    _refuse_layer(options)
    if isinstance(data, CountTable):
        if samples_in == "rows":
            raise InputError("A CountTable has its samples in columns: leave samples_in out.")
        if sheet is None:
            return data
        raw = Raw(data.counts, data.annotations, data.metadata, list(data.notices))
        raw.design, raw.size_factors = data.design, data.size_factors
    elif isinstance(data, pd.DataFrame):
        raw = from_frame(data, sheet, options)
    elif hasattr(data, "to_pandas"):  # Polars, Arrow
        raw = from_frame(data.to_pandas(), sheet, options)
    else:
        matrix = as_matrix(data)
        rows, columns = (pd.DataFrame(index=pd.RangeIndex(length)) for length in matrix.shape)
        raw = oriented(Raw(matrix, rows, columns), "columns", sheet, options)
    return finish(raw, sheet, options)


def _refuse_layer(options: Options) -> None:
    if options.layer is not None:
        raise InputError(f"There is no layer {options.layer!r}: only AnnData has layers.")


def _files(arguments: Iterable[Any], metadata: Any) -> list[Path]:
    """The files meant by paths, lists of paths and folders."""
    found = []
    sheet = files.as_path(metadata).resolve() if isinstance(metadata, str | os.PathLike) else None
    for argument in arguments:
        many = isinstance(argument, Iterable) and not isinstance(argument, str | pd.DataFrame)
        for path in map(files.as_path, argument if many else [argument]):
            if not os.path.isdir(path):
                found.append(path)
            elif matrix := tenx.matrix_in(path):
                found.append(matrix)
            else:
                inside = [
                    p for p in sorted(path.glob("[!.]*")) if p.is_file() and p.resolve() != sheet
                ]
                if not inside:
                    raise InputError(f"{path}: There are no files in this folder.")
                found += inside
    if not found:
        raise InputError("No file of counts was given.")
    return found


def _read(paths: list[Path], sheet: Sheet | None, options: Options) -> CountTable:
    if len(paths) == 1:
        with files.reading(paths[0]):
            return finish(_read_file(paths[0], sheet, options), sheet, options)
    if sheet is not None:
        sheet.add_file_names()
    parts = []
    for path in paths:
        with files.reading(path):
            parts.append(_read_file(path, sheet, options))
    return finish(merge(paths, parts, options.round_counts), sheet, options)


def _read_file(path: Path, sheet: Sheet | None, options: Options) -> Raw:
    if path.is_file():
        with path.open("rb") as stream:
            if stream.read(len(files.HDF5)) == files.HDF5:  # may be huge: read it in place
                return _read_hdf5(path, sheet, options)
    data = files.load(path)
    if data.startswith(files.HDF5):
        with tempfile.TemporaryDirectory() as folder:
            (unpacked := Path(folder, "table.h5ad")).write_bytes(data)
            return _read_hdf5(unpacked, sheet, options)
    _refuse_layer(options)
    if data.startswith(b"%%MatrixMarket"):
        return oriented(tenx.from_mtx(data, path), "columns", sheet, options)
    if files.is_workbook(data):
        content, remark = excel.worksheet(data, options.sheet, "sheet")
        try:
            raw = tools.from_text(content, path, sheet, options)
        except InputError as error:
            raise InputError(f"{error} {remark}".strip()) from None
        return replace(raw, notices=[remark, *raw.notices] if remark else raw.notices)
    content = files.decode(data)
    del data
    if content[:100].lstrip().startswith("{"):
        return oriented(biom.from_json(content), "columns", sheet, options)
    return tools.from_text(content, path, sheet, options)


def _read_hdf5(path: Path, sheet: Sheet | None, options: Options) -> Raw:
    with files.require("h5py", "anndata,biom").File(path, "r") as file:
        if "obs" not in file:
            _refuse_layer(options)
            reader = biom.from_hdf5 if "observation" in file else tenx.from_hdf5
            return oriented(reader(file), "columns", sheet, options)
    return oriented(annotated.from_h5ad(path, options), "rows", sheet, options)
