"""Send each file or object to its reader."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pandas as pd

from countfit._base.errors import InputError
from countfit._base.types import FilePath
from countfit._data.table import CountTable
from countfit._data.values import as_counts, as_matrix

from . import files, formats, strays, transcripts
from .formats import annotated
from .frames import from_frame
from .lookups import LookupLike, as_lookup
from .merge import merge
from .options import ReadingOptions
from .raw import Raw, finish, oriented
from .sheets import Sheet, SheetLike, as_sheet
from .taxonomy import with_taxonomy

if TYPE_CHECKING:
    from anndata import AnnData
    from scipy.sparse import sparray

TableLike: TypeAlias = (
    "CountTable | pd.DataFrame | np.ndarray | sparray | AnnData | FilePath | Sequence[FilePath]"
)
"""What an analysis takes as its data."""

_QUANTIFIED = ("quant.sf", "quant.sf.gz", "abundance.tsv", "abundance.tsv.gz")


def read_counts(
    *paths: TableLike,
    metadata: "SheetLike | None" = None,
    samples_in: Literal["rows", "columns"] | None = None,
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
    missing_as_zero: bool = False,
    feature_type: str | None = None,
    as_is: bool = False,
    r_object: str | None = None,
    tx2gene: "LookupLike | None" = None,
    taxonomy: "LookupLike | None" = None,
) -> CountTable:
    """Read a count table. The content tells the format, and any file may be compressed.

    The options settle what a file leaves open; an error names the one that is needed.

    Parameters
    ----------
    *paths
        A file, a 10x or Zarr folder, or files with the same features (one per sample, say): as
        several arguments, a list or a folder. Or one DataFrame, array or AnnData.
    metadata
        A sample sheet, as a path or a DataFrame. It is joined by sample id.
    samples_in
        "rows" or "columns". By default the metadata's ids decide, or else the format.
    layer
        The AnnData layer with the counts ("raw" for ``.raw``), or the assay of an R object.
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
    missing_as_zero
        An empty cell, NA, a dash, or a feature that one of several files lacks, is a zero.
    feature_type
        Which features of a 10x or AnnData table of several types to read, or "all". By default
        "Gene Expression".
    as_is
        Keep the rows, columns and tables of whole numbers whose values do not look like counts.
    r_object
        Which object of an ``.RData`` file, or element of a list, to read.
    tx2gene
        The gene of each transcript: a file, a DataFrame or a dict. The counts are summed to genes.
        With files of salmon, kallisto or RSEM, the size factors allow for length, as tximport's do.
    taxonomy
        A table about the features, as a path or a DataFrame. It is joined by id, as annotations.

    Returns
    -------
    CountTable
        Its ``notices`` say what was left out, rounded or assumed.

    Raises
    ------
    InputError
        If the input is not counts, or can be read in two ways.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import countfit as cf
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "counts.csv")
    ...     _ = path.write_text("gene,Length,a,b\\ng1,900,12,30\\ng2,1500,0,7")
    ...     table = cf.read_counts(path, metadata={"sample": ["b", "a"], "dose": [5, 0]})
    >>> table
    CountTable: 2 features × 2 samples, 49 reads
      features: 'g1', 'g2'
      samples: 'a', 'b'
      metadata: 'dose'
      annotations: 'Length'
      note: These columns are annotations, not samples: 'Length'.
    """
    if isinstance(annotation_columns, str):
        annotation_columns = [annotation_columns]
    options = ReadingOptions(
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
        missing_as_zero=missing_as_zero,
        feature_type=feature_type,
        as_is=as_is,
        r_object=r_object,
        tx2gene=as_lookup(tx2gene, "tx2gene"),
        taxonomy=as_lookup(taxonomy, "taxonomy"),
    )
    pair = len(paths) == 2 and metadata is None
    if pair and (isinstance(paths[0], list) or isinstance(paths[1], pd.DataFrame | None)):
        paths, metadata, pair = paths[:1], paths[1], False
    samples = as_sheet(metadata, metadata_sheet, decimal)
    if len(paths) == 1 and not _is_paths(paths[0]):
        return _from_object(paths[0], samples, options)
    try:
        return _read(_files(paths, metadata, tx2gene, taxonomy), samples, options)
    except InputError:
        # The second of two files is the sample sheet, if it names all the first one's columns.
        if pair:
            options = replace(options, samples_in="columns")
            with suppress(InputError):
                return _read(_files(paths[:1]), as_sheet(paths[1], metadata_sheet), options)
        raise


def as_table(
    data: TableLike,
    *,
    metadata: "SheetLike | None" = None,
    layer: str | None = None,
    samples_in: str | None = None,
    round_counts: bool = False,
) -> CountTable:
    """A CountTable from a CountTable, DataFrame, array, sparse matrix, AnnData or path."""
    options = ReadingOptions(samples_in=samples_in, layer=layer, round_counts=round_counts)
    sheet = as_sheet(metadata)
    if _is_paths(data):
        return _read(_files([data], metadata), sheet, options)
    return _from_object(data, sheet, options)


def _is_paths(data: object) -> bool:
    """Whether this is a path or any collection of them, such as a glob's generator."""
    if isinstance(data, Iterator | str | os.PathLike):
        return True
    if isinstance(data, Mapping) or not isinstance(data, Collection):
        return False
    is_flat = len(getattr(data, "shape", [0])) == 1
    return is_flat and all(isinstance(item, str | os.PathLike) for item in data)


def _from_object(data: TableLike, sheet: Sheet | None, options: ReadingOptions) -> CountTable:
    if annotated.is_anndata(data):
        return _finished(annotated.from_anndata(data, sheet, options), sheet, options)
    options.refuse_layer()
    if isinstance(data, CountTable):
        if options.samples_in == "rows":
            raise InputError("A CountTable has its samples in columns: leave samples_in out.")
        if sheet is None and options.tx2gene is None and options.taxonomy is None:
            return data
        raw = Raw(data.counts, data.annotations, data.metadata, list(data.notices))
        raw.design, raw.size_factors = data.design, data.size_factors
        options = replace(options, as_is=True)
    elif isinstance(data, pd.DataFrame):
        raw = from_frame(data, sheet, options)
    elif hasattr(data, "to_pandas"):  # Polars, Arrow
        raw = from_frame(data.to_pandas(), sheet, options)
    else:
        matrix = as_matrix(data)
        rows, columns = (pd.DataFrame(index=pd.RangeIndex(length)) for length in matrix.shape)
        raw = oriented(Raw(matrix, rows, columns), "columns", sheet, options)
    return _finished(raw, sheet, options)


def _files(arguments: Iterable[object], *beside: object) -> list[Path]:
    """The files meant by paths, lists of paths and folders, but for the tables ``beside`` them."""
    found = []
    others = [files.as_path(p).resolve() for p in beside if isinstance(p, str | os.PathLike)]
    for argument in arguments:
        many = argument if isinstance(argument, Iterable) and _is_paths(argument) else [argument]
        for path in map(files.as_path, [argument] if isinstance(argument, str) else many):
            if not os.path.isdir(path) or formats.is_one_table(path):
                found.append(path)
            else:
                inside = [p for p in _inside(path) if p.resolve() not in others]
                if not inside:
                    raise InputError(f"{path}: There are no files in this folder.")
                found += inside
    if not found:
        raise InputError("No file of counts was given.")
    return found


def _inside(folder: Path) -> list[Path]:
    """Its files; but salmon and kallisto write a folder for each sample, with logs in it too."""
    own = [path for path in sorted(folder.glob("[!.]*")) if path.is_file()]
    below = (path for name in _QUANTIFIED for path in folder.glob(f"[!.]*/{name}"))
    return [path for path in own if path.name in _QUANTIFIED] or sorted(below) or own


def _finished(raw: Raw, sheet: Sheet | None, options: ReadingOptions) -> CountTable:
    if options.tx2gene is not None:
        raw = raw.with_zeros(options)
        # Before a sum can hide what is no count.
        rounding = options.round_counts or raw.estimated
        as_counts(raw.matrix, raw.features.index, raw.samples.index, rounding)
        raw = transcripts.summed(raw, options.tx2gene)
    if options.taxonomy is not None:
        raw = with_taxonomy(raw, options.taxonomy)
    return finish(raw, sheet, options)


def _read(paths: list[Path], sheet: Sheet | None, options: ReadingOptions) -> CountTable:
    if len(paths) == 1:
        with files.reading(paths[0]):
            return _finished(formats.read(paths[0], sheet, options), sheet, options)
    if sheet is not None:
        sheet.add_file_names()
    parts = []
    for path in paths:
        with files.reading(path):
            parts.append(formats.read(path, sheet, options))
    raw = merge(paths, parts, options)
    if sheet is None and not options.as_is:
        strays.refuse_stray_samples(raw, "leave its file out")
    return _finished(raw, sheet, options)
