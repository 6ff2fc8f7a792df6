"""The least-squares geometry of a hypothesis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from countfit._design.hypothesis import Hypothesis
from countfit._design.profiles import less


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
        null = hypothesis.null_basis
        if null is None:
            null = np.linalg.qr(hypothesis.null)[0]
        # The second pass takes out the rounding of the first.
        rest = less(less(hypothesis.matrix[:, -hypothesis.n_tested :], null), null)
        basis, upper = np.linalg.qr(rest)
        basis, upper = basis * np.sign(upper.diagonal()), upper * np.sign(upper.diagonal())[:, None]
        leverage = np.einsum("sc,sc->s", null, null) + np.square(basis).sum(axis=1)
        freedom = np.maximum(1 - leverage, 0)
        return cls(np.ascontiguousarray(basis), np.linalg.inv(upper), freedom, null)

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return round(self.freedom.sum())
