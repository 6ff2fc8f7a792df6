"""What a differential test compares. Real comparisons and mock ones share it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That the last `n_tested` coefficients of a linear model are 0."""

    term: str
    matrix: np.ndarray
    """Samples × columns, of full rank. Where one column is tested, its coefficient is the effect:
    the numerator less the denominator, or the slope for one unit of a number."""
    n_tested: int
    contrast: tuple[str, str] | None
    """The numerator and the denominator, where two levels are compared."""
    groups: pd.Categorical | None
    """Each sample's level of the term, the reference first. None where the term is numeric."""
    blocks: np.ndarray
    """A code for each sample. Those of one block agree in the design's other factors."""

    @property
    def null(self) -> np.ndarray:
        """The design matrix if the hypothesis is true."""
        return self.matrix[:, : -self.n_tested]
