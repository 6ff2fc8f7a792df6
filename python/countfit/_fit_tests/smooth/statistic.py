"""The smooth statistic of each feature, and its own bootstrap."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from countfit import _core
from countfit._base.runner import Work
from countfit._base.types import Counts
from countfit._calibration.calibration import Scores
from countfit._calibration.control import ModelSource
from countfit._design.layout import Layout
from countfit._design.study import Study, map_features
from countfit._model.genewise import Models, fit_features

# The components that are pooled across features with their signs: every order has them.
POOLED = ["V2", "V3"]

Found: TypeAlias = dict[str, np.ndarray]
"""Columns with a row for each ``feature``, by its position. One that is set aside has no
``statistic``."""


class Budget(NamedTuple):
    """The resamples that a feature gets."""

    resamples: int
    enough: int | None = None
    """It stops early once this many have beaten its statistic."""


@dataclass(frozen=True)
class Smooth:
    """The test, as it is applied alike to the data and to simulated tables."""

    order: int
    max_dispersion: float
    source: ModelSource | None = None
    """Of the resamples, in place of each feature's fit."""

    def run(
        self,
        studies: list[Study],
        budget: Budget | None,
        label: str,
        features: np.ndarray | None = None,
    ) -> list[Found]:
        """For each study, `features` (by default, all with enough reads)."""
        jobs = [
            (s, s.testable if features is None else features, (budget, s.seed_for("smooth")))
            for s in studies
        ]
        return [
            {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
            for pieces in map_features(self.piece, jobs, label=label)
        ]

    def piece(
        self,
        counts: Counts,
        layout: Layout,
        keys: np.ndarray,
        budget: Budget | None,
        seed: int,
        work: Work,
    ) -> Found:
        fits, reads = fit_features(counts, layout, work), counts.sum(axis=1, dtype=float)
        phi = np.where(fits.converged, fits.phi, np.nan)
        found = {
            "feature": keys,
            "dispersion": phi,
            "reads": reads,
            "effect": fits.rates.std(axis=1) / np.maximum(fits.rates.mean(axis=1), 1e-300),
            "weight": _weight(phi, reads / np.count_nonzero(layout.sizes)),
            **{name: np.full(len(keys), np.nan) for name in ("pvalue_raw", "pvalue_continuous")},
            **{name: np.zeros(len(keys)) for name in ("n_resamples", "failed_fits")},
        }
        ok = np.flatnonzero(phi < self.max_dispersion)
        if len(ok) < len(keys):
            counts, layout = counts[ok], layout.take(ok)
        models = Models(fits.rates[ok], phi[ok], keys[ok])
        components = np.full((len(keys), self.order - 1), np.nan)
        components[ok] = _core.smooth_components(counts, layout, models, self.order, work)
        found["statistic"] = np.square(components).sum(axis=1)
        if budget is not None:
            observed = found["statistic"][ok]
            if self.source is not None:
                models = self.source(counts, layout, keys[ok], work)
            own = _core.smooth_bootstrap(layout, models, self.order, observed, budget, seed, work)
            for name, values in own.items():
                found[name][ok] = values
        found["drawn"] = found["n_resamples"].copy()
        return found | {f"V{k}": values for k, values in enumerate(components.T, 2)}


def _weight(phi: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """What a feature's shape says of the table's misfit.

    The NB is a Poisson whose mean varies as a gamma. The counts show that gamma in the share of
    their variance that is beyond Poisson's, and its rivals differ from it as its own variance φ
    grows. Both factors level off at 1, so that no few features decide.
    """
    return phi * mean / (1 + phi * mean) * phi / (1 + phi)


def tested_rows(found: Found) -> np.ndarray:
    return np.flatnonzero(~np.isnan(found["statistic"]))


def scores_of(found: Found) -> Scores:
    """Of the tested features. Without resamples of their own, they have no p-values yet."""
    rows = tested_rows(found)
    traits, signed = (
        np.column_stack([found[name][rows] for name in names])
        for names in (["dispersion", "reads", "effect"], POOLED)
    )
    raw, continuous = found["pvalue_raw"][rows], found["pvalue_continuous"][rows]
    return Scores(raw, continuous, traits, signed, found["weight"][rows])
