"""What the field's tools and people call the rows and columns that are not counts."""

import itertools
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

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
_PUNCTUATION = re.compile(r"[\W_]")


def _named(pattern: str) -> Callable[[str], bool]:
    """A test of whole names that ignores case, spaces and punctuation."""
    whole = re.compile(pattern)
    return lambda name: bool(whole.fullmatch(_PUNCTUATION.sub("", name.lower())))


is_sample_id = _named(f"{_SAMPLE}{_ID}?")
is_id = _named(f"{_SAMPLE}{_ID}?|{_FEATURE}+{_ID}?(version)?|{_ID}|idref|index|unnamed0")
is_feature_heading = _named(f"{_FEATURE}+{_ID}?(version)?")
is_total = _named(_TOTAL)
is_count = _named("(raw|read)?counts?|reads")
is_effective_length = _named("eff(ective)?length")
_CHROMOSOME = "chr|chrom|chromosome|seqnames?|contig"
_PLACE = "(gene|tx|transcript|chrom|peak|bin)?({})(name|pos|position)?(bp)?"
is_chromosome_heading = _named(_PLACE.format(_CHROMOSOME))
is_start, is_end = _named(_PLACE.format("start")), _named(_PLACE.format("end|stop"))
is_position = _named(_PLACE.format(f"{_CHROMOSOME}|start|end|stop|strand"))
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
    f"|lane|plate|site|plot|block){_ID}?|age|sex|bmi|ph|dose|(time(point)?|day|week|year"
    "|month|hour)s?|depth|rin|passage|weight|height|temp(erature)?|salinity|lat(itude)?|long?(itude)?"
)
is_also_a_gene = _named("lat|long?|rep|ph|temp|rin")
is_leftover = _named("(un(assigned|classified|identified|known)|others?|remainder).*")
is_chromosome = _named(r"(chr|chromosome|scaffold|contig).+|[xy]|mt?|[ivx]+|[23][lr]|n[ctw]\d+")
_LINEAGE = re.compile(
    r"(?i)(^|[;|.] ?)([dkpcofgs]|sk|d_\d+)__[^\d]|^(bacteria|archaea|eukaryota|root)[;|]|;.*;"
)
_HASH = re.compile(r"X?[0-9a-f]{32}([0-9a-f]{8})?")
_AMPLICON = re.compile(r"(?i)[ACGTN]{50,}|(z?otu|asv)[\W_]?\d+")
_ENSEMBL = re.compile(r"ENS[A-Z]*[GT]\d{11}(\.\d+)?")
_ANY_ID = re.compile(r"(?i)[\W_]ids?$")
_RATE = re.compile(r"(?i)(?<![a-z])([fr]pkm|tpm|cpm)(?![a-z\d])")
_TALLY = re.compile(
    r"totals?|sum|gesamt\w*|n?reads|(un)?mapped|(un)?aligned|assigned|library|lib|depth"
)
# HTSeq's (old versions have no underscores, and R puts an X before them) and STAR's.
_SUMMARY = re.compile(
    r"(X?__)?(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|X?__ambiguous.*"
    r"|N_(unmapped|multimapping|noFeature|ambiguous)"
)


def words(name: str) -> list[str]:
    """The words and numbers in a name, in lower case."""
    apart = re.sub("(?<=[a-z])(?=[A-Z])", " ", name.replace("%", " percent"))
    return re.findall(r"[^\W\d_]+|\d+", apart.lower())


def at_the_ends(length: int, test: Callable[[int], bool]) -> np.ndarray:
    """A mask of the unbroken runs, from the start and from the end, that pass the test."""
    mask = np.zeros(length, dtype=bool)
    for order in (range(length), reversed(range(length))):
        mask[list(itertools.takewhile(test, order))] = True
    return mask


def not_numbered(labels: pd.Index) -> np.ndarray:
    """The positions of the ids that do not end in a digit. Only they need a closer look."""
    listed = labels.tolist()
    lengths = np.fromiter(map(len, listed), np.intp, len(listed))
    letters = np.frombuffer(" ".join(["", *listed]).encode("ascii", "replace"), np.uint8)
    ends = letters[np.cumsum(lengths + 1) - 1]
    return np.flatnonzero((ends < ord("0")) | (ends > ord("9")))


def is_annotation(name: str) -> bool:
    if name[-1:].isdigit() and not re.search("(?i)length|unnamed", name):  # as most samples do
        return False
    known = is_id(name) or is_position(name) or _is_description(name) or is_total(name)
    return known or bool(_ANY_ID.search(name))


def is_rate(name: str) -> bool:
    """Whether a column's name has a unit that counts do not have."""
    return bool(_RATE.search(name))


def is_about(name: str) -> bool:
    """Whether a feature's id reads as something about the samples: a covariate or a tally."""
    parts = words(name)
    if len(parts) > 4 or any(map(str.isdigit, parts)):
        return False
    # A unit may follow, as in "time (h)" or "dose_mg".
    with_unit = len(parts) == 2 and is_covariate(parts[0]) and not is_also_a_gene(parts[0])
    return is_covariate(name) or with_unit or any(map(_TALLY.fullmatch, parts))


def is_lineage(name: str) -> bool:
    return bool(_LINEAGE.search(name))


def is_hash(name: str) -> bool:
    return bool(_HASH.fullmatch(name))


def is_taxon_id(name: str) -> bool:
    """Whether an amplicon pipeline made this id: a lineage, a hash, a sequence or an OTU."""
    return is_lineage(name) or is_hash(name) or bool(_AMPLICON.fullmatch(name))


def is_feature_id(name: str) -> bool:
    return is_taxon_id(name) or bool(_ENSEMBL.fullmatch(name))


def is_summary(name: str) -> bool:
    """Whether this is a row in which a counting tool tallies the reads that it did not assign."""
    return "_" in name and bool(_SUMMARY.fullmatch(name))
