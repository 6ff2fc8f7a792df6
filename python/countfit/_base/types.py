"""Names for the types that pass between the stages."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import ArrayLike
    from scipy.sparse import csr_array

FilePath: TypeAlias = str | os.PathLike[str]
Counts: TypeAlias = "np.ndarray | csr_array"
"""Validated counts, with features in rows: C-ordered int64, or canonical CSR."""
DesignLike: TypeAlias = "str | pd.DataFrame | ArrayLike | None"
"""A formula, or a matrix with a row for each sample."""
Seed: TypeAlias = "int | np.random.Generator | None"
