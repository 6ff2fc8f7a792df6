"""AnnData objects, files and Zarr stores, and PyDESeq2's data sets."""

from __future__ import annotations

import warnings
from typing import TYPE_CHECKING

import numpy as np

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import Matrix, as_counts, as_matrix
from countfit.io.files import require
from countfit.io.options import ReadingOptions
from countfit.io.raw import Raw, oriented
from countfit.io.sheets import Sheet
from countfit.io.source import Source

from .tenx import of_one_type

if TYPE_CHECKING:
    from anndata import AnnData

_BY_GENE = "normalization_factors"


def is_anndata(data: object) -> bool:
    """Whether this is an AnnData, without importing that library."""
    return all(hasattr(type(data), name) for name in ("obs_names", "var_names", "layers"))


def is_h5ad_or_zarr(source: Source) -> bool:
    is_zarr = any((source.path / name).exists() for name in (".zgroup", "zarr.json"))
    return is_zarr or "obs" in source.hdf5


def read(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    anndata = require("anndata", "anndata")
    if source.path.is_dir() and not (source.path / "obs").exists():
        raise InputError("This Zarr store is not AnnData. If it holds one, name that folder.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old versions of the format, and duplicate ids
        if source.path.is_dir():
            require("zarr", "anndata")
            data = anndata.read_zarr(source.path)
        else:
            data = anndata.read_h5ad(source.unpacked, backed="r")
            source.callback(data.file.close)
    return from_anndata(data, sheet, options)


def from_anndata(data: AnnData, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    """The counts in ``X``, in a layer, or with ``layer="raw"`` in ``.raw``."""
    layer = options.layer
    layers = [name for name in data.layers if name is not None]
    choices = layers + ["raw"] * (data.raw is not None)
    advice = f" Or choose among {ids.listing(choices)} with {ids.option('layer', 'NAME')}." * bool(
        choices
    )
    if layer not in (None, "X", *choices):
        raise InputError(f"There is no layer {layer!r}. Leave the option out to use X.{advice}")
    source = data.raw if layer == "raw" and layer not in layers else data
    matrix = data.layers[layer] if layer in layers else _x(source)
    if matrix is None:
        raise InputError(f"This AnnData has no X. Put the counts there.{advice}")
    raw = Raw(as_matrix(_in_memory(matrix)).T, source.var.copy(), data.obs.copy())
    if any(kind.__name__ == "DeseqDataSet" for kind in type(data).__mro__):
        raw.design = data.design if isinstance(data.design, str) else data.obsm["design_matrix"]
        # They exist once it is fitted: in obs, or in obsm before PyDESeq2 0.5.2.
        factors = data.obs.get("size_factors", data.obsm.get("size_factors"))
        by_gene = data.layers.get(_BY_GENE, data.obsm.get(_BY_GENE))
        factors = factors if by_gene is None else by_gene
        raw.size_factors = None if factors is None else np.array(factors, dtype=float).T
    raw = of_one_type(raw, options).with_zeros(options)
    ids.refuse_duplicates(raw.features.index, "feature ids", "Call var_names_make_unique().")
    try:
        counts, n_rounded = as_counts(
            raw.matrix, raw.features.index, raw.samples.index, options.round_counts
        )
    except InputError as error:
        raise InputError(f"{error}{advice}") from None
    if not n_rounded:  # otherwise the table rounds, and says so
        raw.matrix = counts
    return oriented(raw, "rows", sheet, options)


def _x(source: AnnData) -> Matrix | None:
    try:
        return source.X
    except KeyError:  # a backed file without one
        return None


def _in_memory(matrix: object) -> object:
    for load in ("to_memory", "compute"):  # backed and sparse; Dask
        if hasattr(matrix, load):
            return getattr(matrix, load)()
    return matrix
