"""What the field's tools and people call the rows and columns that are not counts."""

import re
from collections.abc import Callable

_ID = "(ids?|names?|symbols?|accession|number|no)"
_SAMPLE = "(samples?|library|run|cell|barcodes?|specimen|biosample)"
_FEATURE = (
    "(genes?|features?|z?otus?|asvs?|transcripts?|tx|tax(on|a)?|target|tracking|probe(set)?|peak"
    "|locus(tag)?|mirna|sgrna|entrez|ensembl|ensg|ncbi|hgnc|mgi|refseq|external|stable|rownames)"
)
_TOTAL = (
    "(grand|row|col|column)?(totals?|sums?|summe|gesamt)(reads|counts?|abundance)?"
    "|lib(rary)?sizes?|(row|col|base)?means?|average|median"
)


def _named(pattern: str) -> Callable[[str], bool]:
    """A test of whole names that ignores case, spaces and punctuation."""
    whole = re.compile(pattern)
    return lambda name: bool(whole.fullmatch(re.sub(r"[\W_]", "", name.lower())))


is_sample_id = _named(f"{_SAMPLE}{_ID}?")
is_id = _named(f"{_SAMPLE}{_ID}?|{_FEATURE}+{_ID}?(version)?|{_ID}|idref|index|unnamed0")
is_total = _named(_TOTAL)
is_count = _named("(raw|read)?counts?|reads")
is_position = _named(
    "(gene|tx|transcript|chrom)?(chr|chrom|chromosome|seqnames?|contig|start|end|stop|strand)"
    "(name|pos|position)?(bp)?"
)
_is_description = _named(
    f"{_FEATURE}*(eff|effective|exon|exonic|merged|union|coding|cds|seq|sequence|mean)*"
    "(length|len|width|size)s?(bp|kb|nt)?"
    f"|{_FEATURE}*(percent|percentage|pct)?(gene)?gc(content|percent|pct)?"
    f"|{_FEATURE}*(bio)?type|{_FEATURE}*(description|annotation|version)|notes?|comments?|remarks?"
    "|taxonomy|(consensus)?lineage|domain|kingdom|phylum|class|order|family|genus|species"
    "|(gene|transcript)length.*|sequence|confidence|identity|evalue|score|(n|num)exons|exoncount"
    "|log2?(fc|foldchange|cpm)|lfcse|stat|p(val|value|adj)|q(val|value)|fdr"
)
# Numeric columns of a table with samples in rows.
is_covariate = _named(
    f"{_TOTAL}|{_SAMPLE}{_ID}?|{_ID}|(subject|patient|batch|group|condition|treatment|rep|replicate"
    f"|lane|plate|site|plot|block){_ID}?|age|sex|bmi|ph|dose|time(point)?|day|week|year|depth"
    "|month|passage|weight|height|temp(erature)?|salinity|lat(itude)?|long?(itude)?"
)
_FEATURE_ID = re.compile(r"(?i:[ACGTN]{50,})|(?i:z?otu|asv)[\W_]?\d+|ENS[A-Z]*[GT]\d{11}(\.\d+)?")
# HTSeq's (old versions have no underscores, and R puts an X before them) and STAR's.
_SUMMARY = re.compile(
    r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous.*"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def is_annotation(name: str) -> bool:
    return is_id(name) or is_position(name) or _is_description(name) or is_total(name)


def is_feature_id(name: str) -> bool:
    """Whether this can only be a feature: a DADA2 sequence, an OTU or an Ensembl id."""
    return bool(_FEATURE_ID.fullmatch(name))


def is_summary(name: str) -> bool:
    """Whether this is a row in which a counting tool tallies the reads that it did not assign."""
    return "_" in name and bool(_SUMMARY.fullmatch(name))
