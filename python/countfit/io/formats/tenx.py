"""10x Genomics feature-barcode matrices: Cell Ranger's folders and its HDF5 files."""

import io
from pathlib import Path

import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit.io import files
from countfit.io.options import ReadingOptions
from countfit.io.raw import Raw, check_shape, labelled, oriented
from countfit.io.sheets import Sheet
from countfit.io.source import Source

_GENE_EXPRESSION = ("gene expression", "gex", "rna")
# As scanpy, Cell Ranger and DropletUtils name the column.
_TYPE_HEADINGS = ("feature_types", "feature_type", "Type")


def is_matrix_market(source: Source) -> bool:
    return bool(_matrices(source.path)) or source.head.startswith(b"%%MatrixMarket")


def _matrices(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.mtx*"))


def read_matrix_market(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    """A matrix with the features and barcodes beside it."""
    from scipy.io import mminfo, mmread

    path, *others = _matrices(source.path) or [source.path]
    if any(other.name.partition(".mtx")[0] != path.name.partition(".mtx")[0] for other in others):
        raise InputError(f"It has several matrices: {ids.listing([path, *others])}. Name one.")
    data = source.data or files.load(path)
    # The library makes room for whatever the header declares. An entry takes a line.
    n_rows, n_columns, n_entries, *_ = mminfo(io.BytesIO(data))
    if n_entries > (n_lines := data.count(b"\n")):
        raise InputError(
            f"The file is damaged or cut short: its header declares {n_entries:,} entries, but it "
            f"has {n_lines:,} lines. Copy or download it again."
        )
    features, barcodes = _companion(path, "features", "genes"), _companion(path, "barcodes")
    check_shape((n_rows, n_columns), len(features), len(barcodes), "barcodes")
    annotations = features.iloc[:, :3].set_index(0).rename(columns={1: "name", 2: "feature_type"})
    raw = Raw(mmread(io.BytesIO(data), spmatrix=False), annotations, labelled(barcodes[0]))
    return oriented(of_one_type(raw, options), "columns", sheet, options)


def _companion(matrix: Path, *kinds: str) -> pd.DataFrame:
    """A file of ids beside the matrix. GEO gives all three a common prefix."""
    prefix = matrix.name.partition(".mtx")[0].removesuffix("matrix")
    starts = tuple(f"{start}{kind}.tsv" for start in (prefix, "") for kind in kinds)
    beside = sorted(matrix.parent.iterdir())
    found = [path for start in starts for path in beside if path.name.startswith(start)]
    if not found:
        raise InputError(f"There is no {starts[0]} or {starts[0]}.gz beside the matrix.")
    with files.reading(found[0]):
        content = io.StringIO(files.decode(files.load(found[0])))
        return pd.read_csv(content, sep="\t", header=None, dtype=object, na_filter=False)


def is_hdf5(source: Source) -> bool:
    """Any HDF5 file that no earlier reader knows, so that the error can say what it holds."""
    return bool(source.hdf5)


def read_hdf5(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    from scipy.sparse import csc_array

    file = source.hdf5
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
    barcodes = labelled(group["barcodes"][:])
    check_shape(group["shape"][:], len(features), len(barcodes), "barcodes")
    arrays = tuple(group[key][:] for key in ("data", "indices", "indptr"))
    matrix = csc_array(arrays, shape=(len(features), len(barcodes)))
    matrix.check_format()
    raw = Raw(matrix, features.set_index("id"), barcodes)
    return oriented(of_one_type(raw, options), "columns", sheet, options)


def of_one_type(raw: Raw, options: ReadingOptions) -> Raw:
    """The genes, or the type asked for. Antibodies, guides and peaks have depths of their own."""
    headings = [name for name in _TYPE_HEADINGS if name in raw.features]
    types = ids.as_text(raw.features[headings[0]] if headings else ())
    choices = list(types.unique())
    genes = next((kind for kind in choices if kind.lower() in _GENE_EXPRESSION), "all")
    chosen = options.feature_type or genes
    if chosen == "all" or choices == [chosen]:
        return raw
    if chosen not in choices:
        raise InputError(
            f"There is no feature type {chosen!r}. The types: {ids.listing(choices) or 'none'}."
        )
    keep = types == chosen
    raw.notices.append(
        f"The features are of several types ({ids.listing(choices)}). Read the {keep.sum():,} of "
        f"type {chosen!r}; {ids.option('feature_type', 'NAME')} reads another, or 'all'."
    )
    return raw.with_features(keep)
