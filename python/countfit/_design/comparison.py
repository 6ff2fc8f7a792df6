"""A study as a differential test needs it: independent samples, all with reads."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .hypothesis import Hypothesis, hypothesis_of
from .study import Study
from .terms import ContrastLike, target_of


class Comparison(NamedTuple):
    """What to hand to a differential test."""

    study: Study
    """Its samples are the units of the test. Its settings have the notices on how they arose."""
    hypothesis: Hypothesis
    units: np.ndarray
    """For each sample of the original study, the position of its unit, or −1 if it is left out."""


def comparison_of(
    study: Study, term: str | None = None, contrast: ContrastLike = None
) -> Comparison:
    """The test of `term`, or of a contrast of its levels, among the samples with reads."""
    # The default is chosen first, so that it does not move when a variable loses its samples.
    target = target_of(study.design, term, contrast)
    if target.variables or len(target.columns) == 1:
        term, contrast = target.name, target.contrast
    used = study.size_factors > 0
    study = study.select(samples=used)
    units = np.where(used, np.cumsum(used) - 1, -1)
    return Comparison(study, hypothesis_of(study, term, contrast), units)
