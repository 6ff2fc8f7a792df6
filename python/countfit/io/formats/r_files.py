"""The count table among the objects of an .rds or .RData file."""

from dataclasses import replace

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit.io import names, r
from countfit.io.frames import from_frame
from countfit.io.options import ReadingOptions
from countfit.io.r import tables
from countfit.io.r.values import RValue
from countfit.io.raw import Raw, oriented
from countfit.io.sheets import Sheet, as_sheet
from countfit.io.source import Source

from . import bioconductor

_EXPORTS = {
    "Seurat": "Seurat::as.SingleCellExperiment(x)",
    "MultiAssayExperiment": "MultiAssayExperiment::getWithColData(x, 1)",
    "DBA": "DiffBind::dba(x, bSummarizedExperiment = TRUE)",
}
# What DESeq2, edgeR and limma compute from the counts.
_RESULTS = {"DESeqResults", "DESeqTransform", "EList", "MArrayLM", "DGEExact", "TopTags"}
_LIST_DEPTH = 2
_MOST_SAMPLES_DESCRIBED = 1000


def is_r_file(source: Source) -> bool:
    return r.is_r_file(source.head)


def read(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    objects = _flattened(r.load(source.data), _LIST_DEPTH)
    name = _chosen(objects, options)
    x = objects.pop(name)
    if reader := bioconductor.reader_of(x):
        raw = oriented(reader(x, options), "columns", sheet, options)
        raw.notices += _what_came_along(raw)
    else:
        options.refuse_layer()
        raw = _plain(x, sheet, options)
    if sheet is None and raw.samples.columns.empty and not ids.is_default(raw.samples.index):
        raw = _with_sample_data(raw, objects)
    if objects:
        raw.notices.insert(
            0, f"Read the object {name!r}; {ids.option('r_object', 'NAME')} chooses another."
        )
    ids.refuse_duplicates(raw.features.index, "feature ids", "In R, see make.unique().")
    # R counts from 1. A sheet names such samples, in order.
    samples = _numbered(raw.samples) if sheet is None else raw.samples
    if isinstance(raw.design, pd.DataFrame):
        raw.design = raw.design.set_axis(samples.index)
    return replace(raw, features=_numbered(raw.features), samples=samples)


def _numbered(axis: pd.DataFrame) -> pd.DataFrame:
    return axis.set_axis(ids.as_text(axis.index + 1)) if ids.is_default(axis.index) else axis


def _what_came_along(raw: Raw) -> list[str]:
    parts = []
    if raw.design is not None:
        parts.append(f"design, {raw.design!r}" if isinstance(raw.design, str) else "design matrix")
    if raw.size_factors is not None:
        parts.append("normalisation")
    return [f"The default is the object's own {part}." for part in parts]


def _flattened(objects: dict[str, RValue], depth: int) -> dict[str, RValue]:
    """With the elements of each plain list in its place, named as in ``fit$counts``."""
    flat = {}
    for name, x in objects.items():
        if depth and x.is_list and not x.classes and x.items and not bioconductor.reader_of(x):
            inner = {
                f"{name}$" * bool(name) + (key or str(j)): part
                for j, (key, part) in enumerate(x.pairs(), 1)
            }
            flat.update(_flattened(inner, depth - 1))
        else:
            flat[name] = x
    return flat


def _is_table(x: RValue) -> bool:
    known = tables.is_matrix(x) or tables.is_frame(x) or bioconductor.reader_of(x)
    return bool(known) and not _RESULTS.intersection(x.classes)


def _chosen(objects: dict[str, RValue], options: ReadingOptions) -> str:
    """The name of the object that was asked for, or of the one that is plainly the counts."""
    found = [name for name, x in objects.items() if _is_table(x)]
    # Seurat's object is the data, whatever small tables lie beside it.
    foreign = [name for name, x in objects.items() if _EXPORTS.keys() & x.classes]
    if (wanted := options.r_object) is not None:
        if wanted not in objects:
            raise InputError(
                f"There is no object {wanted!r}. "
                + (f"The tables: {ids.listing(found, 20)}." if any(found) else "Leave that out.")
            )
        likely = [wanted]
    elif len(likely := found + foreign) > 1:
        likely = [name for name in likely if name in foreign or _may_be_counts(objects[name])]
        if all(
            tables.is_matrix(objects[name]) or tables.is_frame(objects[name]) for name in likely
        ):
            named = [name for name in likely if names.is_count(name.rpartition("$")[2])]
            likely = named if len(named) == 1 else likely
        if len(likely) != 1:
            example = max(likely or found, key=lambda name: bool(objects[name].classes))
            raise InputError(
                f"It holds several tables: {_kinds(objects, found + foreign)}. Choose the counts "
                f"with {ids.option('r_object', example)}."
            )
    if not likely or likely[0] not in found:
        raise _no_table(objects, likely or list(objects))
    return likely[0]


def _may_be_counts(x: RValue) -> bool:
    """Unlike sample data, a taxonomy or fold changes: mostly numbers, and none negative."""
    if bioconductor.reader_of(x) or not (x.is_vector or tables.is_frame(x)):
        return True
    frame = tables.frame(x, [])
    numeric = frame.select_dtypes("number")
    if numeric.shape[1] < 2 or np.any(numeric.to_numpy() < 0):
        return False
    # Features may have many annotations, but samples have fewer rows than this.
    return 2 * numeric.shape[1] > frame.shape[1] or len(frame) > _MOST_SAMPLES_DESCRIBED


def _kinds(objects: dict[str, RValue], chosen: list[str]) -> str:
    def described(name: str) -> str:
        x = objects[name]
        plain = "matrix" if x["dim"] else "vector" if x.is_vector else "list" if x.is_list else ""
        kind = ids.shorten((x.classes or [plain or "no data"])[0])
        return f"{ids.listing([name])} ({kind})" if name else f"an object ({kind})"

    rest = f" and {len(chosen) - 20:,} more" if len(chosen) > 20 else ""
    return ", ".join(map(described, chosen[:20])) + rest


def _no_table(objects: dict[str, RValue], chosen: list[str]) -> InputError:
    classes = [kind for name in chosen for kind in objects[name].classes]
    export = next((_EXPORTS[kind] for kind in classes if kind in _EXPORTS), None)
    if export is None and _RESULTS.intersection(classes):
        advice = "That was computed from the counts. In R, save what it was computed from"
        export = "dds" if any(kind.startswith("DESeq") for kind in classes) else "dge_list"
    else:
        advice = "In R, export the counts"
    return InputError(
        f"It holds {_kinds(objects, chosen) or 'nothing'}, which is no count table that can be "
        f'read here. {advice}: saveRDS({export or "as.matrix(counts)"}, "counts.rds").'
    )


def _plain(x: RValue, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    """A matrix or a data frame, by the rules for those of Python."""
    notices: list[str] = []
    if x.is_vector or tables.is_frame(x):
        raw = from_frame(tables.frame(x, notices), sheet, options)
    else:
        raw = oriented(bioconductor.from_matrix(x), "columns", sheet, options)
    raw.notices[:0] = notices
    return raw


def _with_sample_data(raw: Raw, others: dict[str, RValue]) -> Raw:
    """Join the data frame that has a row for each sample, if there is just one."""
    samples, found = ids.as_text(raw.samples.index), {}
    for name, x in others.items():
        if tables.is_frame(x) and (sheet := as_sheet(tables.frame(x, []))) is not None:
            key = sheet.key(samples)
            if key.labels.is_unique and samples.isin(key.labels).all():
                found[name] = sheet.indexed(key).loc[samples]
    if len(found) != 1:
        return raw
    name, data = found.popitem()
    return replace(raw, samples=data, notices=[*raw.notices, f"The metadata is from {name!r}."])
