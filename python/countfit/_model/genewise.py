"""Fits and simulates the rows of a matrix, one by one. Callers have validated everything."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._data.values import is_sparse
from countfit._design.layout import Layout
from countfit.limits import MAX_COUNT


class Models(NamedTuple):
    """NB distributions to draw from, with features in rows."""

    rates: np.ndarray
    """A column for each pattern."""
    phi: np.ndarray
    """By feature, or like the rates."""
    keys: np.ndarray
    """Of each feature's random stream."""


@dataclass(frozen=True)
class FeatureFits:
    """Arrays with features in rows."""

    rates: np.ndarray
    """A column for each pattern: the means are ``layout.means(rates)``."""
    coef: np.ndarray
    """Where a rate is 0 they are infinite in truth, and here merely large."""
    se: np.ndarray
    """From the expected information. Empty unless asked for."""
    phi: np.ndarray
    """The estimate; where the dispersion was held, its value in the first pattern."""
    loglik: np.ndarray
    converged: np.ndarray


def fit_features(
    counts: Counts,
    layout: Layout,
    work: Work,
    *,
    phi: np.ndarray | None = None,
    method: str = "ml",
    errors: bool = False,
    least_mean: float = 0,
) -> FeatureFits:
    """Fits dense or CSR counts. `phi` (by feature, or features × patterns) holds the dispersion.

    With it, `least_mean` asks for DESeq2's fit, in which a mean below that counts as that. This is
    no maximum of the likelihood, but finite for a group of zeros. Size factors should be about 1.
    """
    found = _core.fit_features(counts, layout, phi, method == "apl", errors, least_mean, work)
    return FeatureFits(**found)


def fit_quickly(
    counts: Counts, layout: Layout, work: Work, *, adjusted: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The rates and dispersions from one climb, as in a resample: enough to simulate from."""
    found = np.nan_to_num(_core.fit_quickly(counts, layout, adjusted, work), posinf=0)
    return np.ascontiguousarray(found[:, 1:]), found[:, 0].copy()


def draw(
    rates: np.ndarray,
    phi: np.ndarray,
    layout: Layout,
    seed: int,
    work: Work,
    *,
    keys: np.ndarray | None = None,
    sparse: bool = False,
    spreads: np.ndarray | None = None,
) -> Counts:
    """NB counts. Each row has the random stream of its key, which is its number by default.

    A sample whose `spreads` is above the others' gets more than its share of each feature's highest
    and lowest means.
    """
    models = Models(rates, phi, np.arange(len(rates)) if keys is None else keys)
    drawn = _core.draw_table(layout, models, spreads, seed, sparse, work)
    # Only a feature with counts near the limit can be drawn past it.
    values = drawn["data"] if sparse else drawn
    np.minimum(values, MAX_COUNT, out=values)
    if not sparse:
        return drawn
    from scipy.sparse import csr_array

    data, indices, starts = drawn["data"], drawn["indices"], drawn["indptr"]
    if len(data) < 2**31:  # or SciPy would widen the indices to match
        starts = starts.astype(np.int32)
    return csr_array((data, indices, starts), shape=(len(rates), len(layout.sizes)))


def stack_rows(pieces: list[Counts]) -> Counts:
    """Dense or CSR pieces of a table, one below the other."""
    if not is_sparse(pieces[0]):
        return np.concatenate(pieces)
    from scipy.sparse import vstack

    return vstack(pieces, format="csr")
