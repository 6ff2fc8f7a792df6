"""10x Genomics feature-barcode matrices: Cell Ranger's folders and its HDF5 files."""

import io
from pathlib import Path
from typing import Any

import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from . import files
from .raw import Raw, labelled


def matrix_in(folder: Path) -> Path | None:
    """The folder's Matrix Market file, if it has one."""
    found = sorted(path for path in folder.glob("*.mtx*") if not path.name.startswith("."))
    if len({path.name.partition(".mtx")[0] for path in found}) > 1:
        raise InputError(f"{folder} has several matrices: {ids.listing(found)}. Name one of them.")
    return found[0] if found else None


def from_mtx(data: bytes, path: Path) -> Raw:
    """A matrix with the features and barcodes beside it. GEO gives all three a common prefix."""
    from scipy.io import mmread

    prefix = path.name.partition(".mtx")[0].removesuffix("matrix")

    def companion(*kinds: str) -> pd.DataFrame:
        starts = tuple(f"{start}{kind}.tsv" for start in (prefix, "") for kind in kinds)
        found = [
            p for start in starts for p in sorted(path.parent.iterdir()) if p.name.startswith(start)
        ]
        if not found:
            raise InputError(f"There is no {starts[0]} or {starts[0]}.gz beside it.")
        with files.reading(found[0]):
            content = io.StringIO(files.decode(files.load(found[0])))
            return pd.read_csv(content, sep="\t", header=None, dtype=object, na_filter=False)

    features, barcodes = companion("features", "genes"), companion("barcodes")
    annotations = features.iloc[:, :3].set_index(0).rename(columns={1: "name", 2: "feature_type"})
    return _raw(mmread(io.BytesIO(data)), annotations, barcodes[0])


def from_hdf5(file: Any) -> Raw:
    from scipy.sparse import csc_array

    # Before version 3 there is a group for each genome, in place of "matrix".
    groups = [group for group in file.values() if hasattr(group, "keys") and "barcodes" in group]
    if len(groups) != 1:
        raise InputError(
            f"This HDF5 file, with {ids.listing(file)}, is not AnnData, BIOM or one 10x matrix."
        )
    group = groups[0]
    places = (
        {key: f"features/{key}" for key in ("id", "name", "feature_type")}
        if "features" in group
        else {"id": "genes", "name": "gene_names"}
    )
    features = pd.DataFrame({key: ids.as_text(group[place][:]) for key, place in places.items()})
    arrays = tuple(group[key][:] for key in ("data", "indices", "indptr"))
    matrix = csc_array(arrays, shape=tuple(group["shape"][:]))
    matrix.check_format()
    return _raw(matrix, features.set_index("id"), group["barcodes"][:])


def _raw(matrix: Any, features: pd.DataFrame, barcodes: Any) -> Raw:
    if matrix.shape != (len(features), len(barcodes)):
        raise InputError(
            f"The matrix has the shape {matrix.shape}, but there are {len(features):,} features "
            f"and {len(barcodes):,} barcodes."
        )
    raw = Raw(matrix, features, labelled(barcodes))
    if len(kinds := set(features.get("feature_type", ()))) > 1:
        raw.notices.append(
            f"The features are of several types ({ids.listing(sorted(kinds))}). To test one, "
            'use table.select(table.annotations["feature_type"] == ...).'
        )
    return raw
