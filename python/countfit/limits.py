"""The stated limits. Each is above what users bring; past it, the input is refused at once."""

from countfit._base.errors import InputError

# Whole single-cell atlases have a few million cells.
MAX_SAMPLES = 10_000_000
# Enough for a paired study of 900 subjects. The cost of a fit grows with the square of this.
MAX_DESIGN_COLUMNS = 1_000
# A thousand times the reads of the largest sequencing run, and below 2^53: exact as a float.
MAX_COUNT = 10**15
# Resolves a p-value of 1e-7, which is past the Bonferroni bound for 500,000 features.
MAX_RESAMPLES = 10_000_000
# Each level of `by` is a whole analysis. An atlas has a few hundred cell types.
MAX_LEVELS = 1_000
# A file is held in memory while it is parsed. GTEx's whole gene table is under 3 GiB as text.
MAX_DECOMPRESSED_BYTES = 4 * 2**30


def enforce(value: int, limit: int, what: str, way_out: str) -> None:
    """Refuse ``value`` if it is past ``limit``."""
    if value > limit:
        raise InputError(f"Too many {what}: {value:,}, and the limit is {limit:,}. {way_out}")
