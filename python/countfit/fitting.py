"""Negative binomial regression of every feature of a table, under any dispersion model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .results import Result


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Result):
    """Fitted means and dispersions. Every input feature has a row, of NaN if it was not fitted."""

    features: pd.DataFrame
    """``status``, ``mean``, ``dispersion`` (averaged where it differs by sample) and ``loglik``."""
    coef: pd.DataFrame
    """Coefficients on the natural-log scale: features × design columns."""
    parameters: dict[str, Any]
    """What the dispersion model shares between features, such as the coefficients of its trend."""
    samples: pd.DataFrame
    """By sample: ``size_factor``, and ``cell``, its column of ``rates``."""
    rates: np.ndarray
    """Fitted means at size factor 1, for each distinct row of the design: features × cells."""
    dispersions: np.ndarray
    """Features × 1, or features × cells where a feature's samples differ in dispersion."""

    @cached_property
    def mu(self) -> np.ndarray:
        """The fitted means: features × samples."""
        cells, sizes = self.samples["cell"].to_numpy(), self.samples["size_factor"].to_numpy()
        return self.rates[:, cells] * sizes

    @cached_property
    def phi(self) -> np.ndarray:
        """The dispersions: features × samples."""
        if self.dispersions.shape[1] == 1:
            return np.broadcast_to(self.dispersions, (len(self.features), len(self.samples)))
        return self.dispersions[:, self.samples["cell"].to_numpy()]

    def summary(self) -> str:
        fitted = self.features[self.features["status"] == "ok"]
        lines = [
            f"Negative binomial fit ({self.settings['dispersion']}): "
            f"{len(fitted):,} of {len(self.features):,} features, {len(self.samples):,} samples"
        ]
        if len(fitted):
            low, median, high = fitted["dispersion"].quantile([0.25, 0.5, 0.75])
            lines.append(f"  dispersion: median {median:.3g} (quartiles {low:.3g} and {high:.3g})")
        return "\n".join(lines)
