"""Samples that look like another group than the one they are labelled with."""

from __future__ import annotations

import itertools

import numpy as np

from countfit._design.hypothesis import Hypothesis
from countfit._design.profiles import basis_of, less

# The chance that any sample is doubted, if one hidden normal factor were all that differed.
LEVEL = 0.02
# A doubted sample lies at least this far along the way from its own group to the other.
_LEAST_WAY = 0.65
# More labels than this share, or than two, are not slips: the groups are simply not the main
# divide.
_MOST_MOVED = 0.2
_MOST_GROUPS = 12


def looks_like(logs: np.ndarray, hypothesis: Hypothesis) -> np.ndarray:
    """For each sample (a row of `logs`), the code of the group that it looks like, or −1."""
    found, strength = np.full(len(logs), -1), np.zeros(len(logs))
    if hypothesis.groups is None or len(hypothesis.groups.categories) > _MOST_GROUPS:
        return found
    codes = hypothesis.groups.codes
    # Noisy features count for less, but those that differ much still count for more.
    spread = logs.var(axis=0)
    logs = logs / np.sqrt(spread + np.median(spread) + 1e-12)
    for pair in itertools.combinations(np.unique(codes), 2):
        rows = np.flatnonzero(np.isin(codes, pair))
        labels = (codes[rows] == pair[1]).astype(float)
        design = basis_of(hypothesis.null[rows])
        # A sample in the wrong place has the wrong covariates too, so those are also left aside.
        for basis in [design, basis_of(np.empty((len(rows), 0)))][: min(design.shape[1], 2)]:
            if np.square(less(labels, basis)).sum() < 1e-9:
                continue
            better = _relabelled(less(logs[rows], basis), labels, basis)
            if np.square(less(better, design)).sum() < 0.75 * np.square(less(labels, design)).sum():
                continue  # it found a covariate
            evidence = _evidence(less(logs[rows], basis), labels, better, basis)
            new = rows[evidence > strength[rows]]
            found[new] = np.take(pair, better[evidence > strength[rows]].astype(int))
            strength[rows] = np.maximum(strength[rows], evidence)
    return found


def _relabelled(values: np.ndarray, labels: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Changes one label at a time, while that lets two groups explain more of the `values`."""
    labels, own = labels.copy(), np.square(values).sum(axis=1)
    freedom = 1 - np.square(basis).sum(axis=1)
    for _ in range(max(2, int(_MOST_MOVED * len(labels)))):
        x, signs = less(labels, basis), 1 - 2 * labels
        sums, length = x @ values, x @ x
        lengths = length + 2 * signs * x + freedom
        explained = (sums @ sums + 2 * signs * (values @ sums) + own) / np.maximum(lengths, 1e-9)
        # A group keeps two samples, or an outlier would be a group of its own.
        allowed = (np.where(labels, labels.sum(), len(labels) - labels.sum()) > 2) & (
            lengths > 1e-6
        )
        best = np.where(allowed, explained, 0).argmax()
        if not allowed[best] or explained[best] <= sums @ sums / length:
            break
        labels[best] = 1 - labels[best]
    return labels


def _evidence(
    values: np.ndarray, labels: np.ndarray, better: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """How many standard deviations each relabelled sample is from its old group, or 0 if too few.

    Every sample is placed on the line between the two groups as the other samples give them, so
    that it cannot pull the line towards itself.
    """
    from scipy.special import stdtrit

    x, df = less(better, basis), len(labels) - basis.shape[1] - 1
    if df < 2 or not (moved := better != labels).any():
        return np.zeros(len(labels))
    length = x @ x
    difference = x @ values / length
    residuals = values - np.outer(x, difference)
    freedom = np.maximum(1 - np.square(basis).sum(axis=1) - x * x / length, 1e-9)
    squares = np.square(residuals).sum(axis=1)
    gap = difference @ difference - squares.sum() / (df * length)
    if gap <= 0:
        return np.zeros(len(labels))
    # In units of the gap, from the middle of the sample's new group.
    places = (residuals @ difference - squares * x / (length * freedom)) / (freedom * gap)
    deviation = np.sqrt(np.sum(np.square(places) * freedom**2) / df / freedom) + 1e-12
    way = 1 + places * (2 * better - 1)
    evidence = way / deviation
    critical = -stdtrit(df, LEVEL / len(labels))
    return np.where(moved & (way > _LEAST_WAY) & (evidence > critical), evidence, 0)
