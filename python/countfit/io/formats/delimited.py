"""Count tables in text, and the layouts of particular tools: GCT, BED, STAR, RSEM and so on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit.io import files, names, numbers, text
from countfit.io.frames import from_frame
from countfit.io.options import STRANDS, ReadingOptions
from countfit.io.raw import Lengths, Raw
from countfit.io.row_ids import are_intervals
from countfit.io.sheets import Sheet
from countfit.io.source import Source

from . import mothur

# The column of counts, and one that comes with it, from RSEM, salmon, kallisto and Bracken.
_ESTIMATES = {
    "expected_count": "tpm",
    "numreads": "tpm",
    "est_counts": "tpm",
    "new_est_reads": "fraction_total_reads",
}
_BED = ["chr", "start", "end", "name", "score", "strand"]
_GDC_STRANDS = ("unstranded", "stranded_first", "stranded_second")
# How nf-core's merged tables begin.
_MERGED = re.compile(r"(gene_id\t(gene_name|transcript_id)|(tx|transcript_id)\tgene_id)")
# A fifth of estimated counts or more are whole, from reads that map to one feature only.
_WHOLE_SHARE = 0.2


def is_text(source: Source) -> bool:
    return bool(source.text)


def read(source: Source, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    return from_text(source.text, source.path, sheet, options)


def from_text(content: str, path: Path, sheet: Sheet | None, options: ReadingOptions) -> Raw:
    """The counts in delimited text."""
    table = text.split(content, counts=True)
    estimated = False
    if mothur.is_shared(table):
        options = mothur.keep_one_label(table, options)
    options = _gct(table, options)
    headerless = _name_columns(table, sheet, options)
    frame = (
        table.text_frame()
        if options.decimal == "," or not table.lines
        else table.frame(lambda name: name == options.id_column or names.is_annotation(name))
    )
    header = list(frame.columns)
    spelled = {name.lower(): name for name in header}
    for_lengths: list[str] = []
    for column, companion in _ESTIMATES.items():
        if column in spelled and companion in spelled:
            if options.tx2gene is not None and companion == "tpm":
                for_lengths = [*filter(names.is_effective_length, header), spelled[companion]][-2:]
                given = (*options.annotation_columns, *for_lengths)
                options = replace(options, annotation_columns=given)
            frame, estimated = _one_sample(frame, spelled[column], for_lengths), True
    for strands in (STRANDS, _GDC_STRANDS):
        if set(strands) <= set(header):
            frame = _one_sample(frame, _strand(frame, strands, options))
    if headerless and frame.shape[1] == 2:
        frame.columns = pd.Index(["id", "count"])
    if sum(map(names.is_count, frame.columns)) == 1:
        options = replace(options, samples_in=options.samples_in or "columns")

    raw = from_frame(frame, sheet, options, table.delimiter)
    if raw.matrix.shape[1] == 1 and names.is_count(raw.samples.index[0]):
        raw.samples = raw.samples.set_axis([files.sample_name(path)])
    raw.notices[:0] = table.notices
    _refuse_rates(raw.matrix, path)
    raw.estimated = estimated or _is_merged_estimate(raw.matrix, header, path)
    if len(for_lengths) == 2:
        raw.lengths = _lengths(raw.features[for_lengths], options, table.delimiter)
    return raw


def _lengths(cells: pd.DataFrame, options: ReadingOptions, delimiter: str | None) -> Lengths:
    """From the columns of effective length and TPM."""
    values = cells.to_numpy()
    if values.dtype.kind not in "iuf":
        values = numbers.parse(values.astype(str).astype(object), options.decimal, delimiter, [])[0]
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        i, j = np.argwhere(bad)[0]
        raise InputError(
            f"The {cells.columns[j]} of {ids.listing([cells.index[i]])} is "
            f"{ids.listing([cells.iat[i, j]])}. Use the file as the tool wrote it."
        )
    return Lengths(*np.hsplit(values.astype(float), 2))


def _refuse_rates(matrix: np.ndarray, path: Path) -> None:
    """The numbers of a filtered FPKM table may pass for estimated counts, but its name does not."""
    name = path.name.lower()
    if names.is_rate(name) and "count" not in name and np.mean(matrix % 1 > 0) > 0.5:
        raise InputError(
            "These are not counts: the file is named as rates, and most values are fractional. "
            "The negative binomial describes raw counts, so use those."
        )


def _is_merged_estimate(matrix: np.ndarray, header: list[str], path: Path) -> bool:
    name = path.name.lower()
    if matrix.dtype.kind != "f" or re.search(r"tpm|[fr]pkm|cpm|norm|lengths|vst|rlog", name):
        return False
    if re.search(r"salmon|rsem|kallisto|expected", name) and "count" in name:
        return True
    if not _MERGED.match("\t".join(header[:2])):
        return False
    positive = matrix[matrix > 0]
    return bool(np.sum(positive == np.rint(positive)) >= _WHOLE_SHARE * positive.size)


def _name_columns(table: text.Delimited, sheet: Sheet | None, options: ReadingOptions) -> bool:
    """If the first row is no header, make it a row, name the columns and return True."""
    first, width = table.header, len(table.header)
    ends = [first[0], *map(table.first_cell, table.lines[:4] + table.lines[-5:])]
    summarised = any(map(names.is_summary, ends))
    bed = [] if options.header else _bed_columns(table)
    if not bed and (
        options.header or (options.header is None and _is_header(table, sheet, summarised))
    ):
        return False
    table.lines.insert(0, table.preamble[-1])
    if bed:
        table.header = [*bed, *map(str, range(1, width - len(bed) + 1))]
    elif width == 4 and "N_unmapped" in ends:
        table.header = ["id", *STRANDS]
    elif width > 2 and not summarised and numbers.is_number(first[0]):
        table.header = [str(j + 1) for j in range(width)]
    else:
        table.header = ["id", *map(str, range(1, width))]
    if width > 2 and table.header[1] != STRANDS[0]:
        table.notices.append("There is no header, so the columns are numbered from 1.")
    return True


def _bed_columns(table: text.Delimited) -> list[str]:
    """The names of the leading columns, if the table is BED without a header."""
    first = table.header
    # A header names the start and the end. One bad cell does not make a row a header.
    if len(first) < 4 or not any(map(numbers.is_number, first[1:3])):
        return []
    rows = pd.DataFrame([first[:6], *(table.cells(line)[:6] for line in table.lines[:200])])
    if not are_intervals(rows.iloc[:, :3]):
        return []
    if len(first) > 6 and rows[5].isin(("+", "-", ".")).all():
        return _BED
    return _BED[: 3 if numbers.is_number(first[3]) else 4]


def _is_header(table: text.Delimited, sheet: Sheet | None, summarised: bool) -> bool:
    """Whether the first row is a header: hard to say only where sample ids may be numbers."""
    corner, *cells = table.header
    below = table.cells(table.lines[0])[1:] if table.lines else cells
    above = [cell for cell, under in zip(cells, below, strict=False) if numbers.is_number(under)]
    if corner == "" or names.is_id(corner):
        return True
    if len(cells) == 1:
        # As from HTSeq. A row whose count is unreadable must not pass for the header.
        shapes = {re.sub(r"\d+", "0", c) for c in (corner, *map(table.first_cell, table.lines[:1]))}
        like_a_row = len(shapes) == 1 or (summarised and not names.is_count(cells[0]))
        return not (like_a_row or numbers.is_number(cells[0]) or cells[0] in numbers.MISSING)
    if not above or not all(numbers.is_number(c) or c in numbers.MISSING for c in above):
        return True
    if summarised:
        return False
    if sheet is not None and sheet.agreement(ids.as_text(above)) > 0.5:
        return True
    if len(above) > 2 and above == [str(j + 1) for j in range(len(above))]:
        return True
    raise InputError(
        f"The first row holds numbers: {ids.listing(table.header, 5)}. If they are sample ids, say "
        f"{ids.option('header', True)}; if they are counts, {ids.option('header', False)}."
    )


def _one_sample(frame: pd.DataFrame, column: str, also: Sequence[str] = ()) -> pd.DataFrame:
    """Of a file about one sample, the ids, the annotations and this column of counts."""
    wanted = (column, *also)
    keep = [j == 0 or name in wanted or names.is_annotation(name) for j, name in enumerate(frame)]
    return frame.loc[:, keep].rename(columns={column: "count"})


def _strand(frame: pd.DataFrame, columns: tuple[str, ...], options: ReadingOptions) -> str:
    if options.strand is not None:
        return columns[STRANDS.index(options.strand)]
    genes = frame[~frame.iloc[:, 0].map(names.is_summary).astype(bool)]
    totals = [pd.to_numeric(genes[column], errors="coerce").sum() for column in columns]
    shown = ", ".join(f"{s} {total:,.0f}" for s, total in zip(STRANDS, totals, strict=True))
    raise InputError(
        f"STAR counts one sample in three ways (reads: {shown}). Choose the one that suits the "
        f'library with {ids.option("strand", "unstranded")}, "forward" or "reverse". '
        "If forward and reverse are alike, the library is unstranded; otherwise take the larger."
    )


def _gct(table: text.Delimited, options: ReadingOptions) -> ReadingOptions:
    """Follow the dimensions of a GCT file: rows, samples and, in 1.3, how many annotate each."""
    if len(table.preamble) < 3 or not text.GCT_VERSION.match(table.preamble[-3]):
        return options
    sizes = [int(size) for size in re.findall(r"\d+", table.preamble[-2])]
    n_rows, _, n_annotations, n_descriptors = sizes if len(sizes) == 4 else (*sizes[:2], 1, 0)
    table.lines = table.lines[n_descriptors:]
    table.notices.clear()
    if n_descriptors:
        table.notices.append(f"Left out {n_descriptors} rows that describe the samples.")
    if n_rows > len(table.lines):
        raise InputError(
            f"The file declares {n_rows:,} rows but has {len(table.lines):,}, so it may be cut "
            "short. If rows were removed on purpose, correct the number in its second line."
        )
    if n_rows < len(table.lines):
        table.notices.append(f"The file declares {n_rows:,} rows, but has {len(table.lines):,}.")
    annotations = table.header[1 : 1 + n_annotations] if len(sizes) == 4 else []
    return replace(options, annotation_columns=(*options.annotation_columns, *annotations))
