"""A design with its size factors, in the form that the core takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .design import Design


@dataclass(frozen=True)
class Layout:
    """A design with its size factors, as the core takes it. Unlike a study, it is small to send."""

    rows: np.ndarray
    """The distinct rows of the design matrix: one for each cell."""
    cells: np.ndarray
    """The cell of each sample."""
    sizes: np.ndarray

    @classmethod
    def of(cls, design: Design, sizes: np.ndarray) -> Layout:
        first = np.unique(design.cells, return_index=True)[1]
        return cls(
            np.ascontiguousarray(design.matrix[first]),
            np.ascontiguousarray(design.cells, dtype=np.int64),
            np.ascontiguousarray(sizes, dtype=np.float64),
        )
