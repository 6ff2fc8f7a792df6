"""Put the samples of several files side by side."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import as_counts, is_sparse

from . import files
from .options import ReadingOptions
from .raw import Lengths, Raw


def merge(paths: list[Path], parts: list[Raw], options: ReadingOptions) -> Raw:
    """One table from several that have the same features, in any order."""
    features = parts[0].features
    if options.missing_as_zero:
        features = pd.concat([part.features for part in parts])
        features = features[~features.index.duplicated()]
    blocks = []
    for path, part in zip(paths, parts, strict=True):
        with files.reading(path):
            own = ids.checked(part.features.index, "feature")
            # Checked file by file, so that an error names the file.
            as_counts(part.matrix, own, part.samples.index, options.round_counts or part.estimated)
            block = part.matrix.tocsr() if is_sparse(part.matrix) else part.matrix
            if not own.equals(features.index):
                differ = own.symmetric_difference(features.index)
                if len(differ) and not options.missing_as_zero:
                    raise InputError(
                        f"Its features differ from those of {paths[0]} in {ids.listing(differ)}. "
                        "Count all samples against one annotation or, if a file lists only what "
                        f"has reads, say {ids.option('missing_as_zero', True)}."
                    )
                rows = own.get_indexer(features.index)
                block, present = block[rows], (rows >= 0)[:, None]
                block = block.multiply(present) if is_sparse(block) else block * present
            blocks.append(block)
    if any(map(is_sparse, blocks)):
        from scipy.sparse import csr_array, hstack

        matrix = hstack([csr_array(block) for block in blocks], format="csr")
    else:
        matrix = np.hstack(blocks)
    if any(part.design is not None or part.size_factors is not None for part in parts):
        raise InputError(
            "These files have designs or size factors of their own, which do not hold across "
            "them. Combine the objects in R, or save their counts alone."
        )
    return replace(
        parts[0],
        matrix=matrix,
        features=features,
        samples=_samples(paths, parts),
        notices=list(dict.fromkeys(notice for part in parts for notice in part.notices)),
        estimated=any(part.estimated for part in parts),
        lengths=_lengths(paths, parts, features.index),
    )


def _lengths(paths: list[Path], parts: list[Raw], features: pd.Index) -> Lengths | None:
    blocks = [
        [pd.DataFrame(side, part.features.index).reindex(features, fill_value=0) for side in found]
        for part in parts
        if (found := part.lengths) is not None
    ]
    if 0 < len(blocks) < len(parts):
        without = [path for path, part in zip(paths, parts, strict=True) if part.lengths is None]
        raise InputError(
            f"The other files have effective lengths, but not {ids.listing(without)}. Give each "
            "sample's file as salmon, kallisto or RSEM wrote it."
        )
    return Lengths(*map(np.hstack, zip(*blocks, strict=True))) if blocks else None


def _samples(paths: list[Path], parts: list[Raw]) -> pd.DataFrame:
    """Files of one sample each whose ids clash are named after the files, or else the folders."""
    samples = pd.concat([part.samples for part in parts])
    if len(samples) == len(paths) and samples.index.nunique() == 1:
        for labels in (
            map(files.sample_name, paths),
            (path.resolve().parent.name for path in paths),
        ):
            if (index := ids.as_text(labels)).is_unique:
                return samples.set_axis(index)
    return samples
