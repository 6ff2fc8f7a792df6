"""Bioconductor's containers. They are known by their slots, so that a subclass is read too."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import dense
from countfit.io import names, transcripts
from countfit.io.options import ReadingOptions
from countfit.io.r import tables
from countfit.io.r.designs import design
from countfit.io.r.values import RValue
from countfit.io.raw import Lengths, Raw

from .tenx import of_one_type

_FROM_TXIMPORT = {"counts", "abundance", "length"}


def reader_of(x: RValue) -> Callable[[RValue, ReadingOptions], Raw] | None:
    """What reads this object, if it is a container."""
    if x["assays"] and x["colData"]:
        return _summarized_experiment
    if x["assayData"] and x["phenoData"]:
        return _expression_set
    if x["otu_table"] or x["taxa_are_rows"]:
        return _phyloseq
    if "DGEList" in x.classes:
        return _dge_list
    if x.is_list and x.items.keys() >= _FROM_TXIMPORT and tables.is_matrix(x.get("counts")):
        return _tximport
    return None


def from_matrix(x: RValue) -> Raw:
    """A matrix with its names."""
    matrix = tables.numbers(x)
    rows, columns = (pd.DataFrame(index=axis) for axis in tables.axes(x, matrix.shape))
    return Raw(matrix, rows, columns)


def _assay(assays: dict[str, RValue], options: ReadingOptions) -> Raw:
    """The assay that was asked for, or else the only one, or else the one named as counts."""
    name = options.layer
    if name is None:
        likely = list(assays) if len(assays) == 1 else list(filter(names.is_count, assays))
        name = "counts" if "counts" in assays else likely[0] if len(likely) == 1 else None
    if name not in assays:
        problem = "No assay is plainly the counts" if name is None else f"No assay is {name!r}"
        raise InputError(
            f"{problem}. Choose among {ids.listing(assays, 20) or 'none'} with "
            f"{ids.option('layer', 'NAME')}."
        )
    raw = from_matrix(assays[name])
    if len(assays) > 1 and name != "counts":
        raw.notices.append(f"Read the assay {name!r} of {ids.listing(assays)}.")
    return raw


def _described(axis: pd.DataFrame, about: RValue, notices: list[str]) -> pd.DataFrame:
    """An axis with the data frame about it, whose names stand in where the matrix has none."""
    if not about:
        return axis
    frame = tables.frame(about, notices)
    return frame if ids.is_default(axis.index) else frame.set_axis(axis.index)


def _summarized_experiment(x: RValue, options: ReadingOptions) -> Raw:
    # Before Bioconductor 3.10, the assays were a field of a reference class.
    listed = (x["assays"]["data"] or x["assays"][".xData"].get(".->data"))["listData"]
    assays = {name or str(j): assay for j, (name, assay) in enumerate(listed.pairs(), 1)}
    raw = _assay(assays, options)
    ranges = x["rowRanges"]
    # The object's names go before those that an assay may have kept from earlier.
    if (features := _feature_names(x["NAMES"], ranges, len(raw.features))) is not None:
        raw.features = pd.DataFrame(index=features)
    if x["colData"]["rownames"]:
        raw.samples = pd.DataFrame(index=tables.index(x["colData"]["rownames"], 0))
    raw.features = _described(raw.features, (ranges or x)["elementMetadata"], raw.notices)
    raw.samples = _described(raw.samples, x["colData"], raw.notices)
    raw.design, raw.samples = design(x["design"], raw.samples)
    raw.estimated = "abundance" in assays and options.layer in (None, "counts")
    # In the order in which DESeq2 prefers them.
    if "normalizationFactors" in assays:
        raw.size_factors = dense(tables.numbers(assays["normalizationFactors"]))
    elif "sizeFactor" in raw.samples:
        raw.size_factors = raw.samples["sizeFactor"].to_numpy(float)
    elif "avgTxLength" in assays:
        raw = transcripts.with_length_factors(raw, dense(tables.numbers(assays["avgTxLength"])))
    elif raw.estimated and assays.keys() >= _FROM_TXIMPORT:
        raw = _with_lengths(raw, assays, x["metadata"], options)
    return of_one_type(raw, options)


def _feature_names(own: RValue, ranges: RValue, length: int) -> pd.Index | None:
    if found := own or ranges["ranges"]["NAMES"] or ranges["partitioning"]["NAMES"]:
        return tables.index(found, length)
    if (chromosomes := tables.column(ranges["seqnames"], length)) is None:
        return None
    starts, widths = (ranges["ranges"][slot].values.tolist() for slot in ("start", "width"))
    places = zip(chromosomes, starts, widths, strict=True)
    intervals = ids.as_text(f"{name}:{start}-{start + width - 1}" for name, start, width in places)
    return intervals if intervals.is_unique else None


def _expression_set(x: RValue, options: ReadingOptions) -> Raw:
    assays = x["assayData"].items
    usual = "exprs" if "exprs" in assays and "counts" not in assays else None
    raw = _assay(assays, replace(options, layer=options.layer or usual))
    raw.features = _described(raw.features, x["featureData"]["data"], raw.notices)
    raw.samples = _described(raw.samples, x["phenoData"]["data"], raw.notices)
    return raw


def _dge_list(x: RValue, options: ReadingOptions) -> Raw:
    raw = _assay({"counts": x.get("counts")}, options)
    raw.features = _described(raw.features, x.get("genes"), raw.notices)
    raw.samples = samples = _described(raw.samples, x.get("samples"), raw.notices)
    raw.design, raw.samples = design(x.get("design"), samples)
    if raw.design is None and "group" in samples and samples["group"].nunique() > 1:
        raw.design = "~ group"  # as edgeR takes it
    if offset := x.get("offset"):
        logs = tables.numbers(offset) if tables.is_matrix(offset) else offset.values[None]
        # edgeR stores a row or a column that repeats only once.
        shape = raw.matrix.shape
        factors = np.exp(np.broadcast_to(logs, (1, shape[1]) if len(logs) == 1 else shape))
        raw.size_factors = factors[0] if np.all(factors == factors[0]) else factors
    elif "norm.factors" in samples and (samples["norm.factors"] != 1).any():
        raw.size_factors = (samples["lib.size"] * samples["norm.factors"]).to_numpy(float)
    return raw


def _tximport(x: RValue, options: ReadingOptions) -> Raw:
    raw = _assay({"counts": x.get("counts")}, options)
    return _with_lengths(replace(raw, estimated=True), x.items, x, options)


def _with_lengths(
    raw: Raw, assays: dict[str, RValue], about: RValue, options: ReadingOptions
) -> Raw:
    """Counts that were made from the abundances already allow for length."""
    if about.get("countsFromAbundance").texts not in ([], ["no"]):
        return raw
    lengths = Lengths(*(dense(tables.numbers(assays[name])) for name in ("length", "abundance")))
    if options.tx2gene is not None:
        return replace(raw, lengths=lengths)
    return transcripts.with_length_factors(raw, lengths.effective)


def _phyloseq(x: RValue, options: ReadingOptions) -> Raw:
    counts = x["otu_table"] or x
    raw = _assay({"counts": counts}, options)
    if not counts["taxa_are_rows"].values[0]:
        raw = raw.transposed()
    if x["tax_table"]:
        raw.features = tables.frame(x["tax_table"], raw.notices).reindex(raw.features.index)
    if x["sam_data"]:
        data = tables.frame(x["sam_data"], raw.notices)
        raw.samples = data.iloc[ids.positions(raw.samples.index, data.index, "the sample data")]
    return raw
