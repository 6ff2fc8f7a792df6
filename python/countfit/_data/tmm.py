"""The trimmed mean of M-values (TMM) of Robinson and Oshlack (2010)."""

from __future__ import annotations

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts


def log_factors(counts: Counts, work: Work | None = None) -> np.ndarray:
    """The log trimmed mean of the ratios to a typical sample, for each sample that has reads."""
    return _core.trimmed_means(counts, work or Work())  # type: ignore[misc, unused-ignore]
