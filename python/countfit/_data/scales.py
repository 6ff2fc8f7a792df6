"""Tell counts from what is made of them: proportions, rates, logarithms and presences."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from countfit._base.types import Counts

if TYPE_CHECKING:
    from scipy.sparse import sparray

Matrix: TypeAlias = "np.ndarray | sparray"
"""Numbers in two dimensions, dense or sparse, that are not yet known to be counts."""

_WHOLES = {1: "proportions", 100: "percentages", 1e6: "TPM or CPM"}
# log2 of 30 million reads. Estimated counts pass it in any real table.
_LARGEST_LOG = 25
# Fewer values, or features, than this say nothing about their scale.
_FEWEST_TO_JUDGE = 20


def kind_of_fractions(
    matrix: Matrix, values: np.ndarray, n_fractional: int, features: pd.Index
) -> str | None:
    """What a table with fractions holds, where the numbers show that it is no estimated counts."""
    totals = _totals(matrix)
    sums = [("each sample", totals)]
    # A table of every rank holds each read many times over, but only once at its top rank.
    if any(mark in "".join(map(str, features[:100])) for mark in "|;"):
        ranks = np.array([str(name).count("|") + str(name).count(";") for name in features])
        sums.append(("each sample's top rank", _totals(matrix[ranks == ranks.min()])))
    if len(across := _totals(matrix.T)) > 1:
        sums.append(("each row", across))
    for whole, kind in _WHOLES.items():
        for what, found in sums:
            # The tolerance allows for values printed with few decimals.
            if len(found) and np.allclose(found, whole, rtol=0.005):
                return f"{kind}, as {what} sums to {whole:,.0f}"
    nonzero = np.count_nonzero(values)
    if n_fractional <= nonzero / 2:
        return None
    if len(totals) > 2 and np.ptp(totals) < min(1e-3 * totals[0], 0.02 * np.sqrt(totals[0])):
        return f"normalised values, as each sample sums to {totals[0]:,.4g}"
    if len(totals) > 1 and totals.max() <= 1:
        return "proportions, as no sample sums to more than 1"
    if values.max() <= 100 and len(totals) > 1:
        hundreds = np.allclose(totals, 100 * np.rint(totals / 100), rtol=0.001)
        rooted = np.all(_first_samples(matrix).max(axis=1) == 100)
        if hundreds or rooted or (len(totals) > 2 and 90 < totals.min() <= totals.max() < 100.5):
            return "percentages, as each sample sums to nearly 100, or to 100 for each rank"
    if nonzero < _FEWEST_TO_JUDGE:
        return None
    if values.max() < _LARGEST_LOG:
        kind = "proportions" if values.max() <= 1 else "logarithms"
        return f"{kind}, as most are fractional and the largest is {values.max():.3g}"
    if _are_scaled(matrix):
        return "normalised counts, as each sample's values are multiples of a factor of its own"
    # Estimated counts are whole wherever the reads map to one feature only, unless rescaled.
    if n_fractional > 0.85 * nonzero and (
        _lack_single_reads(matrix, values) or _are_too_steady(matrix)
    ):
        return "FPKM, percentages or logarithms, as they are not on the scale of reads"
    return None


def kind_of_whole_numbers(counts: Counts) -> str | None:
    """What a table of whole numbers holds, where the numbers show that it is no counts."""
    totals, (m, n) = _totals(counts), counts.shape
    # Rounding moves a sum by up to a half for each feature, and cutting off the decimals by one.
    for whole, fewest, slack in ((100, 3, min(m / 2, 5)), (1e6, 2, min(m, 1e4))):
        if len(totals) < fewest or np.abs(totals - whole).max() > slack:
            continue
        # Rarefied totals are exactly equal, and sampled ones differ by their square root or more.
        spread = totals.std(ddof=1)
        if spread > 0 and (spread < 0.4 * np.sqrt(whole) or _are_combed(counts)):
            return f"rounded {_WHOLES[whole]}, as each sample sums to {whole:,.0f}"
    if 0 < totals.sum() <= m * n and counts.max() == 1:
        # Poisson counts with these means would hold about this many twos.
        twos = np.sum(_totals(counts.T) ** 2) / (2 * n)
        if n > 2 and twos - totals.sum() / (2 * n) >= _FEWEST_TO_JUDGE:
            return "presences and absences, as all are 0 or 1"
    return None


def _totals(matrix: Matrix) -> np.ndarray:
    """The sums of the columns that are not empty."""
    totals = np.asarray(matrix.sum(axis=0), dtype=float).ravel()
    return totals[totals > 0]


def _first_samples(matrix: Matrix) -> np.ndarray:
    """A few samples, in rows."""
    first = matrix[:, :_FEWEST_TO_JUDGE]
    return (first if isinstance(first, np.ndarray) else first.toarray()).T


def _are_combed(counts: Counts) -> bool:
    """Whether small values are unevenly common, as when counts are scaled and rounded again."""
    roughness = []
    for sample in _first_samples(counts):
        often = np.bincount(sample[sample < 40], minlength=40)[5:]
        variance = np.convolve(often, [1, 4, 1], "valid")
        roughness.append(np.mean(np.diff(often, 2) ** 2 / np.maximum(variance, 1)))
    return bool(np.median(roughness) > 3)


def _are_scaled(matrix: Matrix) -> bool:
    """Whether most samples are whole numbers times a factor of their own."""
    units, n_judged = set(), 0
    for sample in _first_samples(matrix):
        # Only the smallest values: the error in a printed unit grows with the multiple.
        if len(steps := np.unique(sample[sample > 0])[:8]) >= 5:
            n_judged += 1
            gaps = np.diff(steps)
            # Where a filter took the low counts, the gaps between the others still show the unit.
            for found in (steps, gaps):
                multiples = found / (unit := found.min())
                if np.abs(multiples - np.rint(multiples)).max() < 0.05 and gaps.min() > 0.9 * unit:
                    units.add(round(np.log(unit), 6))
                    break
    return len(units) > max(n_judged / 2, 2)


def _lack_single_reads(matrix: Matrix, values: np.ndarray) -> bool:
    """Whether the values next to the zeros are far from one read, on either side."""
    positive = values[values > 0]
    zeros = 1 - len(positive) / (matrix.shape[0] * matrix.shape[1])
    if len(positive) < 10 * _FEWEST_TO_JUDGE:
        return False
    lowest, low = np.quantile(positive, [0.02, 0.1])
    return bool((zeros > 0.01 and low < 0.4) or (zeros > 0.5 and lowest > 5))


def _are_too_steady(matrix: Matrix) -> bool:
    """Whether a third of the features vary less than 95% of Poisson features do."""
    from scipy.special import chdtri

    n = matrix.shape[1]
    sums, squares = (
        np.asarray(part.sum(axis=1, dtype=float)) for part in (matrix, matrix * matrix)
    )
    sums, squares = sums[sums > 0], squares[sums > 0]
    if n < 3 or len(sums) < _FEWEST_TO_JUDGE:
        return False
    chi_square = n * squares / sums - sums
    return bool(np.mean(chi_square < min(chdtri(n - 1, 0.95), (n - 1) / 2)) > 1 / 3)
