"""The least-squares geometry of a hypothesis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from countfit._design.hypothesis import Hypothesis


class Tested(NamedTuple):
    """What the full design adds to the null one."""

    columns: np.ndarray
    """Samples × tested columns: orthonormal, and orthogonal to the null design."""
    to_coefficients: np.ndarray
    """Takes coefficients on those to coefficients on the hypothesis's own tested columns."""
    freedom: np.ndarray
    """One less each sample's leverage in the full design."""
    null: np.ndarray
    """An orthonormal basis of the null design."""

    @classmethod
    def of(cls, hypothesis: Hypothesis) -> Tested:
        basis, upper = np.linalg.qr(hypothesis.matrix)
        basis, upper = basis * np.sign(upper.diagonal()), upper * np.sign(upper.diagonal())[:, None]
        first = basis.shape[1] - hypothesis.n_tested
        freedom = np.maximum(1 - np.square(basis).sum(axis=1), 0)
        inverse = np.linalg.inv(upper[first:, first:])
        return cls(np.ascontiguousarray(basis[:, first:]), inverse, freedom, basis[:, :first])

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return round(self.freedom.sum())
