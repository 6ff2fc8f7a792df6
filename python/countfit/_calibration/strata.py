"""Groups of like features, of about equal size."""

from __future__ import annotations

import numpy as np


def stratify(reference: np.ndarray, others: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The stratum of each row of `reference` and of `others`, which are features × traits.

    `reference` is halved at the median of each trait in turn, down to about `size` rows or more.
    """
    labels = np.zeros(len(reference), dtype=np.intp), np.zeros(len(others), dtype=np.intp)
    pending, count = [(np.arange(len(reference)), np.arange(len(others)), 0)], 0
    while pending:
        ours, theirs, turn = pending.pop()
        traits = reference.shape[1] if len(ours) >= 2 * size else 0
        for trait in ((turn + step) % traits for step in range(traits)):
            values = reference[ours, trait]
            middle = np.median(values)
            low, also_low = values <= middle, others[theirs, trait] <= middle
            # Ties, such as the dispersions of 0, can make the halves unequal.
            if np.sum(~low) >= 0.6 * size:
                pending.append((ours[low], theirs[also_low], trait + 1))
                pending.append((ours[~low], theirs[~also_low], trait + 1))
                break
        else:
            labels[0][ours] = labels[1][theirs] = count
            count += 1
    return labels


def neighbourhoods(traits: np.ndarray, size: int) -> np.ndarray:
    """The group of each row, by halving at each trait in turn down to `size` rows or more.

    Unlike strata these are many and small, so ties are split too, in an order that is arbitrary.
    """
    count = len(traits)
    order, places = np.random.default_rng(0).permutation(count), np.arange(count)
    levels = max(count // size, 1).bit_length() - 1 if traits.size else 0
    ranks = [np.unique(trait, return_inverse=True)[1] for trait in traits.T]
    for level in range(levels):
        keys = (places << level) // count * count + ranks[level % len(ranks)][order]
        order = order[np.argsort(keys, kind="stable")]
    groups = np.empty(count, dtype=np.intp)
    groups[order] = (places << levels) // count
    return groups


def members(codes: np.ndarray) -> list[np.ndarray]:
    """The positions that have each distinct code."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(codes) else []
