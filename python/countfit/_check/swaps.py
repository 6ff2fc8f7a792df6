"""Samples that look like another group than the one they are labelled with."""

from __future__ import annotations

import itertools
import math
from statistics import NormalDist

import numpy as np

from countfit._design.hypothesis import Hypothesis
from countfit._design.profiles import basis_of, less
from countfit._design.replicates import MOST_LIBRARIES

# The chance that normal noise alone puts any sample as far from its own group as a doubted one.
LEVEL = 0.02
# The features that place a sample must differ twofold between the groups, which is this much in
# `log_profiles`. Replicates alone fall into two clusters often enough, but not so far apart.
_LEAST_GAP = math.log(2.75 / 1.75)
# Labels of which the design's other terms leave less than this share are those terms over again.
_LEAST_LEFT = 0.4
# A doubted sample lies at least this far along the way from its own group to the other. The
# one that seems to have changed places with it needs less.
_LEAST_WAY, _PARTNER_WAY = 0.6, 0.4
# More labels than this share, or than two, are not slips: the groups are simply not the main
# divide.
_MOST_MOVED = 0.2
_MOST_GROUPS = 12
# The features that place a sample: enough for their median to be steady.
_TELLING_SHARE, _FEWEST_TELLING = 0.02, 15


def looks_like(logs: np.ndarray, hypothesis: Hypothesis) -> np.ndarray:
    """For each sample (a row of `logs`), the code of the group that it looks like, or −1."""
    found, strength = np.full(len(logs), -1), np.zeros(len(logs))
    if hypothesis.groups is None or len(hypothesis.groups.categories) > _MOST_GROUPS:
        return found
    if len(logs) > MOST_LIBRARIES:
        return found
    codes = hypothesis.groups.codes
    # Noisy features count for less, but those that differ much still count for more.
    spread = logs.var(axis=0)
    scale = np.sqrt(spread + np.median(spread) + 1e-12)
    for pair in itertools.combinations(np.unique(codes), 2):
        rows = np.flatnonzero(np.isin(codes, pair))
        labels = (codes[rows] == pair[1]).astype(float)
        design = basis_of(hypothesis.null[rows])
        # A sample in the wrong place has the wrong covariates too, so those are left aside at
        # first.
        for basis in [basis_of(np.empty((len(rows), 0))), design][: min(design.shape[1], 2)]:
            if np.square(less(labels, basis)).sum() < 1e-9:
                continue
            values = less(logs[rows], basis)
            # At one length, a bad library has no more say than any other sample.
            lengths = np.linalg.norm(values / scale, axis=1, keepdims=True) + 1e-12
            better = _relabelled(less(values / scale / lengths, basis), labels, basis)
            if (
                np.square(less(better, design)).sum()
                < _LEAST_LEFT * np.square(less(labels, design)).sum()
            ):
                continue
            evidence = _evidence(values, labels, better, basis)
            new = rows[evidence > strength[rows]]
            found[new] = np.take(pair, better[evidence > strength[rows]].astype(int))
            strength[rows] = np.maximum(strength[rows], evidence)
            if evidence.any():
                break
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

    Each sample is placed between the two groups by the features that best tell them apart among the
    other samples, so that it has no say in its own place.
    """
    x, df = less(better, basis), len(labels) - basis.shape[1] - 1
    if df < 2 or not (moved := better != labels).any():
        return np.zeros(len(labels))
    length = x @ x
    difference = x @ values / length
    residuals = values - np.outer(x, difference)
    freedom = np.maximum(1 - np.square(basis).sum(axis=1) - x * x / length, 1e-9)
    # Samples × features: the fit without each sample, and what it leaves of that sample.
    left = residuals / freedom[:, None]
    gaps = difference - left * (x / length)[:, None]
    squares = np.maximum(np.square(residuals).sum(axis=0) - left * residuals, 0)
    clarity = np.square(gaps) / (squares + np.median(squares, axis=1, keepdims=True) + 1e-12)
    count = min(max(round(_TELLING_SHARE * values.shape[1]), _FEWEST_TELLING), values.shape[1])
    telling = np.argpartition(-clarity, count - 1, axis=1)[:, :count]
    left, gaps = (np.take_along_axis(part, telling, axis=1) for part in (left, gaps))
    # In units of the gap, from the middle of the sample's new group.
    places = np.median(left / np.where(gaps == 0, np.inf, gaps), axis=1)
    deviation = np.sqrt(np.sum(np.square(places) * freedom**2) / df / freedom) + 1e-12
    way = 1 + places * (2 * better - 1)
    evidence = way / deviation
    critical = -NormalDist().inv_cdf(LEVEL / len(labels))
    clear = (np.median(np.abs(gaps), axis=1) >= _LEAST_GAP) & (evidence > critical)
    named = moved & clear & (way > _LEAST_WAY)
    if named.any() and sorted(better[moved]) == [0, 1]:
        named = moved & (way > _PARTNER_WAY)
    # Where a block would have one label throughout, it cannot say which.
    return np.where(named & (np.abs(x) > 1e-9), evidence, 0)
