"""AnnData objects and files, and PyDESeq2's data sets."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import as_counts, as_matrix

from .files import require
from .options import Options
from .raw import Raw


def is_anndata(data: Any) -> bool:
    """Whether this is an AnnData, without importing that library."""
    return all(hasattr(type(data), name) for name in ("obs_names", "var_names", "layers"))


def from_h5ad(path: Path, options: Options) -> Raw:
    anndata = require("anndata", "anndata")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about old versions of the format, and duplicate ids
        data = anndata.read_h5ad(path, backed="r")
    try:
        return from_anndata(data, options)
    finally:
        data.file.close()


def from_anndata(data: Any, options: Options) -> Raw:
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
    matrix = as_matrix(_in_memory(matrix)).T
    if not source.var_names.is_unique:
        twice = source.var_names[source.var_names.duplicated()].unique()
        raise InputError(
            f"Duplicate feature ids: {ids.listing(twice)}. Call var_names_make_unique()."
        )
    raw = Raw(matrix, source.var.copy(), data.obs.copy())
    try:
        raw.matrix, n_rounded = as_counts(
            matrix, source.var_names, data.obs_names, options.round_counts
        )
    except InputError as error:
        raise InputError(f"{error}{advice}") from None
    if n_rounded:
        raw.matrix = matrix  # the table rounds, and says so
    if any(kind.__name__ == "DeseqDataSet" for kind in type(data).__mro__):
        raw.design = data.design if isinstance(data.design, str) else data.obsm["design_matrix"]
        # They exist once it is fitted: in obs, or in obsm before PyDESeq2 0.5.2.
        factors = data.obs.get("size_factors", data.obsm.get("size_factors"))
        raw.size_factors = None if factors is None else np.array(factors, dtype=float)
    return raw


def _x(source: Any) -> Any:
    try:
        return source.X
    except KeyError:  # a backed file without one
        return None


def _in_memory(matrix: Any) -> Any:
    for load in ("to_memory", "compute"):  # backed and sparse; Dask
        if hasattr(matrix, load):
            return getattr(matrix, load)()
    return matrix
