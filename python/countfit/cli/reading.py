"""The options of `read_counts`, each named as its keyword."""

from __future__ import annotations

from click import option

from countfit.io.options import STRANDS

from .options import decimal, one_of, sheet, together

reading_options = together(
    option("--samples-in", type=one_of("rows", "columns"), help="[default: as the ids imply]"),
    option("--layer", metavar="NAME", help="The AnnData layer or R assay with the counts."),
    option("--r-object", metavar="NAME", help="Which object of an .RData file."),
    option("--tx2gene", metavar="FILE", help="Sum transcripts to genes, and allow for length."),
    option("--taxonomy", metavar="FILE", help="A table about the features, joined by id."),
    option("--round-counts", is_flag=True, help="Round estimated counts."),
    sheet,
    option("--metadata-sheet", metavar="NAME", help="The worksheet with the metadata."),
    option("--label", metavar="NAME", help="Which table of a mothur .shared file."),
    option("--strand", type=one_of(*STRANDS), help="Which of STAR's columns."),
    option("--header/--no-header", default=None, help="Whether a first row of numbers has ids."),
    decimal,
    option("--id-column", metavar="NAME", help="The column that names the rows, or 'none'."),
    option(
        "--annotation-columns",
        metavar="NAME",
        multiple=True,
        help="A numeric column that is not a sample. May be repeated.",
    ),
    option("--missing-as-zero", is_flag=True, help="An empty cell, NA or a dash is no reads."),
    option(
        "--feature-type",
        metavar="NAME",
        help="Which features of a 10x or AnnData file, or 'all'.  [default: Gene Expression]",
    ),
    option("--as-is", is_flag=True, help="Keep whole numbers that do not look like counts."),
    option("--drop-unmatched", is_flag=True, help="Leave out samples that the metadata lacks."),
    option("--match-near-ids", is_flag=True, help="Join ids that differ only in spelling."),
)
