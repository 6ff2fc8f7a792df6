"""Does the negative binomial fit your count table, and does it matter?"""

from .errors import InputError
from .io import read_counts, read_metadata
from .table import CountTable

__all__ = [
    "CountTable",
    "InputError",
    "read_counts",
    "read_metadata",
]
