"""Sum transcripts to genes, and allow for their lengths as tximport and DESeq2 do.

References
----------
Soneson, Love and Robinson (2015). Differential analyses for RNA-seq: transcript-level estimates
improve gene-level inferences. F1000Research 4:1521.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.size_factors import estimate
from countfit._data.values import dense

from . import names
from .lookups import Lookup, rows_for
from .raw import Lengths, Raw

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# GENCODE's FASTA headers go on after a bar, and a map may have no versions or other ones.
_SPELLINGS: dict[str, Callable[[pd.Index], pd.Index]] = {
    "": lambda labels: labels,
    "up to the first '|'": lambda labels: labels.str.replace(r"\|.*", "", regex=True),
    "without versions": lambda labels: labels.str.replace(r"(\.\d+)?(\|.*)?$", "", regex=True),
}


def with_length_factors(raw: Raw, lengths: np.ndarray) -> Raw:
    """With a size factor for each count: its relative length, times its sample's depth.

    The depths are medians of ratios, of the counts over those lengths. Each row of factors has a
    geometric mean of 1. A sample without reads has factors of 0.
    """
    logs = np.log(np.where(lengths > 0, lengths, np.nan))
    relative = np.exp(np.nan_to_num(logs - _row_means(logs)[:, None]))
    # What is no count is refused later, by name.
    counts = np.fmax(np.rint(dense(raw.matrix)), 0)
    depths = estimate(counts / relative, "ratio")
    if depths.any():
        depths /= np.exp(np.log(depths[depths > 0]).mean())
    return replace(raw, size_factors=relative * depths, lengths=None)


def _row_means(values: np.ndarray) -> np.ndarray:
    """Of the values that are not NaN; 0 where all are."""
    return np.nansum(values, axis=1) / np.maximum(np.sum(~np.isnan(values), axis=1), 1)


def summed(raw: Raw, tx2gene: Lookup) -> Raw:
    """The genes' counts, sorted by id, with size factors if the transcripts have lengths."""
    from scipy.sparse import csr_array

    if raw.size_factors is not None and raw.size_factors.ndim == 2:
        raise InputError(
            "This table has size factors for each feature, which do not hold for sums of features. "
            "Give tx2gene with the files of salmon, kallisto or RSEM, or with tximport's list."
        )
    notices = raw.notices + tx2gene.notices
    about = _genes(ids.checked(raw.features.index, "transcript"), tx2gene, notices)
    if about is None:
        notices.append("The features are the genes of tx2gene already.")
        return _with_lengths(raw, raw.lengths.effective if raw.lengths else None, notices)
    codes, genes = pd.factorize(about.iloc[:, 0], sort=True)
    _refuse_or_note_the_unlisted(raw, codes < 0, notices)
    listed = np.flatnonzero(codes >= 0)
    adding = csr_array((np.ones(len(listed)), (codes[listed], listed)), (len(genes), len(codes)))
    annotations = _of_genes(about.iloc[listed, 1:], codes[listed]).set_axis(ids.as_text(genes))
    notices.append(f"Summed {len(listed):,} transcripts to {len(genes):,} genes.")
    sums = replace(raw, matrix=adding @ raw.matrix, features=annotations)
    return _with_lengths(sums, _gene_lengths(raw.lengths, adding) if raw.lengths else None, notices)


def _with_lengths(genes: Raw, lengths: np.ndarray | None, notices: list[str]) -> Raw:
    if lengths is None:
        notice = "The counts come without lengths, so the size factors allow for none."
        return replace(genes, notices=[*notices, notice])
    notice = "The size factors allow for each gene's average length in each sample."
    return with_length_factors(replace(genes, notices=[*notices, notice]), lengths)


def _gene_lengths(lengths: Lengths, adding: "csr_array") -> np.ndarray:
    """The transcripts' lengths, weighted by their abundances. NaN where a gene has no abundance."""
    abundance = adding @ lengths.abundance
    # RSEM writes 0 for a transcript that is shorter than the fragments.
    weighted = adding @ (lengths.abundance * np.maximum(lengths.effective, 1))
    return weighted / np.where(abundance > 0, abundance, np.nan)


def _genes(transcripts: pd.Index, tx2gene: Lookup, notices: list[str]) -> pd.DataFrame | None:
    """Each transcript's gene and the map's other columns. None if the ids are those of genes."""
    position, spelling = _best_match(transcripts, tx2gene)
    respelled = _SPELLINGS[spelling]
    wanted = respelled(transcripts)
    tx2gene = tx2gene.headed(position, lambda name: respelled(name)[0] in wanted)
    columns, header, others = tx2gene.columns(), tx2gene.cells.columns, tx2gene.beside(position)
    if not others:
        raise InputError("tx2gene needs two columns: the transcripts, and the gene of each.")
    keys = respelled(columns[position])
    follows_finer = others[0] < position and columns[others[0]].nunique() > keys.nunique()
    if follows_finer or (_names_genes(header[position]) and names.is_id(header[position])):
        return None
    if spelling:
        notices.append(f"Matched the transcripts' ids {spelling}.")
    gene = next((j for j in others if _names_genes(header[j])), others[0])
    about = tx2gene.cells.iloc[:, [j for j in others if j != gene]].set_axis(keys)
    about.insert(0, "", columns[gene], allow_duplicates=True)
    again = pd.MultiIndex.from_arrays([keys, columns[gene]]).duplicated()
    return rows_for(wanted, about[~(again | columns[gene].isin(("", "NA")))], "tx2gene")


def _names_genes(heading: str) -> bool:
    return bool(
        re.search("(?i)gene|symbol", heading) and not re.search("(?i)transcript|tx", heading)
    )


def _best_match(transcripts: pd.Index, tx2gene: Lookup) -> tuple[int, str]:
    """The column, and the plainest spelling, that name the most transcripts."""
    columns = tx2gene.columns()
    best, most = (0, ""), 0
    for spelling, respelled in _SPELLINGS.items():
        # Where what follows the dot tells transcripts apart, it is no version.
        if most == len(transcripts) or not (own := respelled(transcripts)).is_unique:
            break
        for position, column in enumerate(columns):
            if (found := own.isin(respelled(column)).sum()) > most:
                best, most = (position, spelling), found
    if not most:
        raise InputError(
            f"None of the features ({ids.listing(transcripts, 3)}) is in tx2gene, which has rows "
            f"such as {ids.listing(tx2gene.cells.iloc[-1], 3)}. It needs a column of transcripts "
            "and one of genes, from the annotation that the reads were quantified against."
        )
    return best


def _refuse_or_note_the_unlisted(raw: Raw, unlisted: np.ndarray, notices: list[str]) -> None:
    if not unlisted.any():
        return
    reads = np.asarray(raw.matrix.sum(axis=1), dtype=float).ravel()
    share = reads[unlisted].sum() / max(reads.sum(), 1)
    which = (
        f"{unlisted.sum():,} of {len(unlisted):,} transcripts, with {share:.1%} of the reads, have "
        f"no gene in tx2gene: {ids.listing(raw.features.index[unlisted], 3)}."
    )
    if share > 0.5 or unlisted.all():
        raise InputError(f"{which} Use the annotation that the reads were quantified against.")
    notices.append(f"{which} They are left out.")


def _of_genes(about: pd.DataFrame, genes: np.ndarray) -> pd.DataFrame:
    """The columns, such as a symbol, that are the same for all transcripts of each gene."""
    by_gene = about.set_axis(range(about.shape[1]), axis=1).groupby(genes)
    shared = (by_gene.nunique() <= 1).all().to_numpy(bool)
    return about.iloc[np.unique(genes, return_index=True)[1], np.flatnonzero(shared)]
