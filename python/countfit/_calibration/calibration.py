"""Calibration: the p-values of a table, measured against those of its control."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from countfit._design.study import Study

from .control import FEWEST_CONTROL_FEATURES, control_tables, copies_needed
from .correlation import INDEPENDENT, Inflation
from .strata import stratify

# Below the control's 50th smallest value its distribution is too noisy to follow, and is a line.
LINEAR_TAIL = 50
# The least size of a stratum of control features: its linear tail then ends at p = 0.05.
STRATUM = 1000


class Scores(NamedTuple):
    """What a test found for the features that it tested, in a table or in a control."""

    raw: np.ndarray
    """The p-values of the papers' recipe."""
    continuous: np.ndarray
    """The same with ties broken at random."""
    traits: np.ndarray
    """Features × traits, such as dispersion and reads, on which their distribution may depend."""
    signed: np.ndarray | None = None
    """Features × the signed components of the statistic, if it has any."""
    weights: np.ndarray | None = None
    """How much each feature's signed components count for the table."""


def join(parts: list[Scores]) -> Scores:
    """The scores of the features of several tables."""
    fields = zip(*parts, strict=True)
    return Scores._make(None if field[0] is None else np.concatenate(field) for field in fields)


@dataclass(frozen=True)
class Calibration:
    """The scores of control features, as a yardstick. Without any, p-values stay raw."""

    control: Scores | None = None
    shared_noise: Inflation = INDEPENDENT
    """What a model that is fitted to a whole table does to a sum over its features."""
    shared: bool = False
    """Whether the p-values are places among these control features already."""

    @classmethod
    def of(cls, parts: Iterable[Scores]) -> Calibration:
        found = [part for part in parts if len(part.raw)]
        return cls(join(found)) if found else cls()

    @property
    def n_control(self) -> int:
        return 0 if self.control is None else len(self.control.raw)

    def __call__(self, scores: Scores) -> np.ndarray:
        """The place of each tie-broken p-value among those of control features with like traits."""
        if self.control is None:
            return scores.raw
        if self.shared:
            return scores.continuous
        theirs, ours = stratify(self.control.traits, scores.traits, STRATUM)
        places = np.empty_like(scores.continuous)
        for stratum in np.unique(ours):
            rows, control = ours == stratum, self.control.continuous[theirs == stratum]
            places[rows] = place_among(scores.continuous[rows], control)
        return places


def calibrate(
    study: Study,
    n_tested: int,
    score: Callable[[list[Study]], Iterable[Scores]],
    *,
    simulate: Callable[[Study, int], list[Study]] = control_tables,
    least_copies: int = 1,
    features: int = FEWEST_CONTROL_FEATURES,
) -> Calibration:
    """The one way to a calibration: `simulate` enough control tables, and `score` them."""
    if not (study.calibrate and n_tested):
        return Calibration()
    copies = max(copies_needed(study, n_tested, features), least_copies)
    return Calibration.of(score(simulate(study, copies)))


def place_among(pvalues: np.ndarray, control: np.ndarray) -> np.ndarray:
    """The distribution function of `control` at `pvalues`, interpolated."""
    ordered = np.sort(control)
    places = np.arange(1, len(ordered) + 1) / (len(ordered) + 1)
    first = min(LINEAR_TAIL, len(ordered) // 2)
    return np.interp(pvalues, [0, *ordered[first:], 1], [0, *places[first:], 1])
