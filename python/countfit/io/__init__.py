"""Read count tables and sample sheets as the field's tools, and people, write them."""

from .counts import TableLike, as_table, read_counts
from .sheets import read_frame, read_metadata

__all__ = ["TableLike", "as_table", "read_counts", "read_frame", "read_metadata"]
