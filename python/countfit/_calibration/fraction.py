"""The share of a table's features that fit poorly."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .aggregate import FEWEST_FOR_PI0

# Features that fit have half of their p-values above this (Storey 2002). A cut-off chosen from
# the p-values would leave the estimate to chance wherever their histogram slopes throughout.
CUTOFF = 0.5
SINGLED_OUT_Q = 0.05
CONFIDENCE, _Z_95 = 0.95, 1.959964


class Fraction(NamedTuple):
    """An estimate with its 95% interval."""

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def at(self, estimate: float) -> Fraction:
        """With another estimate, and the interval stretched to hold it."""
        return Fraction(estimate, min(self.low, estimate), max(self.high, estimate))


def storey_fraction(pvalues: np.ndarray) -> float:
    """1 − π₀ from the share of the p-values above the cut-off, not yet held to 0 and 1."""
    return 1 - float(np.mean(pvalues >= CUTOFF)) / (1 - CUTOFF)


def misfit_fraction(
    pvalues: np.ndarray, qvalues: np.ndarray, n_control: float, inflation: float = 1
) -> Fraction:
    """1 − π₀, and at least the share of features that can be singled out.

    The interval has the noise of the table, whose variance correlation raises by `inflation`, and
    that of the control.
    """
    if not len(pvalues):
        return Fraction()
    m, width = len(pvalues) / inflation, 1 - CUTOFF
    share, z2 = width * (1 - max(storey_fraction(pvalues), 0)), _Z_95**2
    # Wilson's interval for the share above the cut-off, which the control knows only so well.
    middle = (share + z2 / (2 * m)) / (1 + z2 / m)
    reach = _Z_95 * math.sqrt((share * (1 - share) + z2 / (4 * m)) / m) / (1 + z2 / m)
    control = _Z_95 * share * math.sqrt(CUTOFF / width / n_control) if n_control else 0
    most = share + math.hypot(middle + reach - share, control)
    least = share - math.hypot(share - middle + reach, control)
    estimate, low, high = (min(max(1 - x / width, 0.0), 1.0) for x in (share, most, least))
    singled_out = float(np.mean(qvalues < SINGLED_OUT_Q))
    # Among few features, chance alone would make the share above the cut-off look like misfit.
    estimate = max(estimate, singled_out) if len(pvalues) >= FEWEST_FOR_PI0 else singled_out
    return Fraction(estimate, low, high).at(estimate)
