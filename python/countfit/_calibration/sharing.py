"""P-values from resamples that like features share: those of the control tables.

A statistic's null distribution changes smoothly with a feature's traits. So it is set against those
of a few hundred like control features, less what the traits still explain among them. That takes
a few resamples for each feature where its own bootstrap would take a hundred, and is calibrated.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .pooling import normal_scores
from .strata import members, stratify

# The least size of a stratum of control features.
STRATUM = 500
# The share of a stratum's largest values from which its tail is extended.
_TAIL = 0.05


class Places(NamedTuple):
    """Where the statistics of a table lie among those of its control."""

    beaten: np.ndarray
    """By how many control features of its stratum each is beaten or tied."""
    compared: np.ndarray
    """The size of that stratum."""
    continuous: np.ndarray
    """The p-values, with ties broken at random."""
    control: np.ndarray
    """The same for the control features, each among the others."""
    extended: np.ndarray
    """The p-values if the tail went on as a power law, which is too heavy. A guess, not a test."""

    @property
    def ceiling(self) -> np.ndarray:
        """The Monte Carlo p-values, which leave nothing to chance."""
        return (self.beaten + 1) / (self.compared + 1)


def place(statistics: np.ndarray, traits: np.ndarray, n_own: int, seed: int) -> Places:
    """Both arrays have the table's `n_own` features, and then the control's."""
    rng, own = np.random.default_rng(seed), np.arange(len(statistics)) < n_own
    strata = np.concatenate(stratify(traits[n_own:], traits[:n_own], STRATUM)[::-1])
    tamed = np.column_stack([np.ones(len(own)), *map(normal_scores, traits.T)])
    chance, halves = rng.random(len(own)), rng.random(len(own)) < 0.5
    beaten, compared, continuous, extended = np.empty((4, len(own)))
    for rows in members(strata):
        ours = own[rows]
        values = _adjusted(statistics[rows], tamed[rows], ours, halves[rows])
        control = np.sort(values[~ours])
        reached = len(control) - np.searchsorted(control, values)
        above = len(control) - np.searchsorted(control, values, side="right")
        # A control feature is one of its own ties, as a feature of the table is made to be.
        continuous[rows] = (above + chance[rows] * (reached - above + ours)) / (len(control) + ours)
        beaten[rows], compared[rows] = reached, len(control)
        tail = control[-max(int(_TAIL * len(control)), 2) :]
        scale = max(float(np.mean(tail - tail[0])), 1e-9)
        beyond = len(tail) * np.exp(-np.maximum(values - tail[0], 0) / scale)
        extended[rows] = np.where(reached, reached, np.minimum(beyond, 1)) / len(control)
    return Places(beaten[own], compared[own], continuous[own], continuous[~own], extended[own])


def _adjusted(
    statistics: np.ndarray, traits: np.ndarray, own: np.ndarray, halves: np.ndarray
) -> np.ndarray:
    """Log statistics less their regression on the traits.

    Each half gets the regression of the other half's control features, so that it favours neither
    the table nor the control.
    """
    logs = np.log(statistics + np.median(statistics[~own]) / 4 + 1e-9)
    if min(np.sum(halves & ~own), np.sum(~halves & ~own)) < STRATUM / 5:
        return logs.round(9)
    # A feature beyond the control's range is treated as one at its edge.
    traits = traits.clip(traits[~own].min(axis=0), traits[~own].max(axis=0))
    traits[:, 1:] -= traits[~own, 1:].mean(axis=0)
    terms = np.hstack([traits, np.square(traits[:, 1:])])
    adjusted = np.empty_like(logs)
    for half in (halves, ~halves):
        x, y = terms[~half & ~own], logs[~half & ~own]
        # The ridge holds the slope of a trait that hardly varies.
        slopes = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ (y - y.mean()))
        adjusted[half] = logs[half] - y.mean() - np.einsum("ft,t->f", terms[half], slopes)
    return adjusted.round(9)
