"""Rows and columns of numbers that are no counts, known by how they differ from the rest."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.values import Matrix

from . import names
from .raw import Raw

_KEEP = ids.option("as_is", True)
# Each rule looks at about this many rows, spread over the table.
_ROWS_JUDGED = 2000
# A pattern in fewer rows than this has to be plainer before it counts.
_FEW_ROWS = 30
# So many estimated counts are not all whole by chance.
_FEWEST_WHOLE = 10
# Numbers that add up by chance are unlikely past this size.
_SMALLEST_SUM = 1000
# Studies usually discard a sample with fewer reads.
_LEAST_DEPTH = 1000


def _spread_out(matrix: np.ndarray) -> np.ndarray:
    values = matrix[:: len(matrix) // _ROWS_JUDGED + 1].astype(float)
    values[~np.isfinite(values)] = 0
    return values


def _fractional_shares(matrix: np.ndarray) -> np.ndarray:
    """Of each column's values that are not zero."""
    return (matrix != np.rint(matrix)).sum(axis=0) / np.maximum((matrix != 0).sum(axis=0), 1)


def derived_columns(matrix: np.ndarray, header: pd.Index, samples: pd.Index) -> np.ndarray:
    """Which columns hold fractions or rates beside the counts. The ``samples`` never do.

    Such a column is named as a rate, or is one of a set that repeats the samples under another
    word. Other fractions beside whole counts are an error.
    """
    derived = np.zeros(len(header), dtype=bool)
    rates = np.fromiter(map(names.is_rate, header), bool)
    if matrix.dtype.kind != "f" and not rates.any():
        return derived
    values, free = _spread_out(matrix), ~header.isin(samples)
    shares = _fractional_shares(values)
    # A sample with all its reads in one feature has a share of exactly 1.
    at_most_one = values.max(axis=0) <= 1
    fractional = (shares > 0.5) | (at_most_one & np.any(at_most_one & (shares > 0.5)))
    whole = (shares == 0) & ~(rates | fractional)
    if rates.all() and fractional.any():
        raise InputError(
            f"These are not counts: the columns are named as rates ({ids.listing(header, 3)}). "
            "The negative binomial describes raw counts, so use those."
        )
    derived |= rates & fractional
    for counts, others in ((~rates, rates), (whole, fractional)):
        derived |= _twins(values, header, counts, others)
    unexplained = (shares > 2 / 3) & free & ~derived
    # A shallow sample of estimated counts may well be whole, so it is no evidence.
    filled = (values != 0).sum(axis=0)
    evidence = filled[whole & ~derived].sum()
    if unexplained.any() and evidence >= max(_FEWEST_WHOLE, filled[unexplained].sum() / 4):
        first = header[unexplained][0]
        raise InputError(
            f"There are fractions in {ids.listing(header[unexplained])}, beside whole counts in "
            f"{ids.listing(header[whole & ~derived], 3)}. If such a column is no sample, say "
            f"{ids.option('annotation_columns', first)}. If it holds estimated counts, say "
            f"{_KEEP} and {ids.option('round_counts', True)}."
        )
    return derived & free


def _twins(
    values: np.ndarray, header: pd.Index, counts: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Those ``others`` that repeat the ``counts`` in order, under a word of their own."""
    twins = np.zeros(len(header), dtype=bool)
    if not 0 < counts.sum() <= others.sum():
        return twins
    words = [set(names.words(name)) for name in header]
    taken = set().union(*(words[j] for j in np.flatnonzero(counts)))
    own = Counter(word for j in np.flatnonzero(others) for word in words[j] - taken)
    for word in (word for word, times in own.items() if times == counts.sum() and len(word) > 2):
        members = [j for j in np.flatnonzero(others) if word in words[j]]
        pairs = zip(members, np.flatnonzero(counts), strict=True)
        twins[members] |= all(
            words[twin] & words[j] and np.ptp(values[values[:, j] == 0, twin].tolist() or 0) == 0
            for twin, j in pairs
        )
    return twins


def refuse_stray_samples(raw: Raw, way_out: str) -> None:
    """Refuse a sample such as lengths, positions or ids, which are never near zero.

    A shallow or a very different sample has low counts too, if in other features. A deep one has
    few of its reads where the others have few.
    """
    if (stray := _stray_samples(raw.matrix)).any():
        labels = raw.samples.index[stray]
        raise InputError(
            f"The values of {ids.listing(labels)} do not go with the other samples': like lengths "
            "or ids, they are never near zero, not even where the others have almost no reads. "
            f"If it is no sample, {way_out.format(ids.option('annotation_columns', labels[0]))}. "
            f"If it is one, list it in the metadata or say {_KEEP}."
        )


def _stray_samples(matrix: Matrix) -> np.ndarray:
    m, n = matrix.shape
    stray = np.zeros(n, dtype=bool)
    if not isinstance(matrix, np.ndarray) or m < 4 or n < (3 if m < _FEW_ROWS else 2):
        return stray
    if not (never_zero := np.mean(matrix[:: m // 200 + 1] == 0, axis=0) < 0.02).any():
        return stray
    values = _spread_out(matrix)
    if np.count_nonzero(filled := values.mean(axis=0) > 0) < 2:
        return stray
    samples = _Samples(values[:, filled])
    stray[filled] = samples.stray_in_few_rows() if m < _FEW_ROWS else samples.stray()
    return stray & never_zero


class _Samples:
    """How the values of each sample lie. The bounds come from real samples and gene lengths."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.mean = values.mean(axis=0)
        self.floor, self.median = np.quantile(values, [0.1, 0.5], axis=0, method="lower")
        self.evenness = self.floor / self.mean
        # The less even half of the samples says what counts look like here.
        self.usual = np.argsort(self.evenness, kind="stable")[: values.shape[1] // 2]
        abundance = (values / self.mean)[:, self.usual].sum(axis=1)
        self.rare, self.common = np.split(values[abundance.argsort()], [len(values) // 2])
        self.share_of_rare = self.rare.sum(axis=0) / values.sum(axis=0)

    def are_flat(self, least_evenness: float) -> np.ndarray:
        """Like lengths: with a high floor, and not ruled by a few large values."""
        least = max(least_evenness, 5 * np.median(self.evenness[self.usual]))
        return (self.evenness > least) & (self.median > 0.35 * self.mean)

    def stray(self) -> np.ndarray:
        distinct = (np.diff(np.sort(self.values, axis=0), axis=0) != 0).mean(axis=0) > 0.95
        high = self.floor > np.median(self.mean[self.usual]) / 2
        like_ids = distinct & high & (distinct.mean() <= 0.5)
        # Chance matters more in a short table.
        expected = np.quantile(self.share_of_rare, 0.5, method="lower")
        unlike = self.share_of_rare > max(0.1, (2 + 100 / len(self.values)) * expected)
        return (self.are_flat(0.03) | like_ids) & (self.floor >= 20) & unlike

    def stray_in_few_rows(self) -> np.ndarray:
        """Only where it is plain, and the other samples agree."""
        towering = self.floor > 2 * np.median(self.mean)
        level = np.median(self.rare, axis=0) > 0.25 * np.median(self.common, axis=0)
        beyond = (self.floor > np.median(self.values.max(axis=0))) & (self.floor.min() == 0)
        stray = (((self.are_flat(0.15) | towering) & level) | beyond) & (self.floor >= 100)
        if stray.mean() >= 0.5:
            return np.zeros_like(stray)
        agree = (self.share_of_rare[~stray] >= 0.1).sum() <= (~stray).sum() // 5
        return stray & agree & (np.median(self.mean[~stray]) >= 20)


def without_stray_features(raw: Raw) -> Raw:
    """Leave out what describes the samples, which is mostly at either end of the features.

    There are three signs: the name of a covariate or a tally, an id unlike the others, and values
    like a design's or a total's. The name and one more settle it; less is an error.
    """
    labels, matrix = raw.features.index, raw.matrix
    if not isinstance(matrix, np.ndarray) or ids.is_default(labels) or len(labels) < 3:
        return raw
    others = [name for name in labels[:: len(labels) // 50 + 1] if not names.is_about(name)]
    doubtful: list[str] = []

    def is_stray(i: int) -> bool:
        label = labels[i]
        named, unlike = names.is_about(label), _is_unlike(label, others)
        if names.is_leftover(label) or not others or not (named or unlike):
            return False
        if not named and not np.isfinite(matrix[i]).all():  # an error of its own
            return False
        telling = _is_like_a_total(matrix, i, named or " " in label) or _is_like_a_design(matrix, i)
        settled = named and (unlike or telling)
        if not (settled or telling) and names.is_also_a_gene(label):
            return False
        if (named or telling) and not settled:
            doubtful.append(label)
        return named or telling

    stray = names.at_the_ends(len(labels), is_stray)
    # Among numbered features, such a row stands out wherever it is.
    if len(worded := names.not_numbered(labels)) <= _FEW_ROWS:
        for i in worded:
            name = labels[i]
            if names.is_about(name) and not names.is_also_a_gene(name) and _is_unlike(name, others):
                stray[i] = is_stray(i)
    if doubtful:
        raise InputError(
            f"{ids.listing(dict.fromkeys(doubtful))} may describe the samples rather than count a "
            f"feature. If so, remove it from the table. If it is a feature, say {_KEEP}."
        )
    if not stray.any():
        return raw
    raw.notices.append(f"Left out what describes the samples: {ids.listing(labels[stray])}.")
    return raw.with_features(~stray)


def _is_unlike(label: str, ids_of_features: list[str]) -> bool:
    """Whether an id lacks the digits or the capitals of nearly all others, or alone has spaces."""
    others = [name for name in ids_of_features if name != label]
    return len(others) > 1 and any(
        not re.search(trait, label)
        and sum(bool(re.search(trait, name)) for name in others) >= 0.9 * len(others)
        for trait in (r"\d", "[A-Z]", "^[^a-z]*$", r"^\S*$")
    )


def _is_like_a_total(matrix: np.ndarray, i: int, worded: bool) -> bool:
    """At least the sum of the rest. Unless its id is ``worded`` so, it must keep close to that."""
    rest = np.nansum(matrix, axis=0, dtype=float) - matrix[i]
    if not np.all((matrix[i] >= rest) & (rest > 0)):
        return False
    ratios = matrix[i] / rest
    return worded or bool(len(ratios) > 2 and ratios.max() < min(2, 1.15 * ratios.min()))


def _is_like_a_design(matrix: np.ndarray, i: int) -> bool:
    """A few levels that each repeat, as low counts would not; or the table's only fractions."""
    levels, times = np.unique(matrix[i], return_counts=True)
    if 1 < len(levels) <= 6 and times.min() > 1 and levels[-1] >= 10:
        return True
    if _fractional_shares(matrix[i][:, None])[0] <= 0.5:
        return False
    return bool(np.mean(_fractional_shares(_spread_out(matrix).T) == 0) >= 0.75)


def without_total(raw: Raw, protected: pd.Index, what: str) -> Raw:
    """Drop a last or first row that is the sum of the others, whatever its name."""
    matrix, labels = raw.matrix, raw.features.index
    if not isinstance(matrix, np.ndarray) or min(matrix.shape) < 3 or len(matrix) < 4:
        return raw
    for i, rest in ((-1, slice(None, -1)), (0, slice(1, None))):
        total, others = matrix[i], matrix[rest]
        if (
            others[:, 0].sum() == total[0]
            and total.sum() >= _SMALLEST_SUM
            and np.array_equal(others.sum(axis=0), total)
            and np.count_nonzero(others.any(axis=1)) >= 3
            and labels[i] not in protected
        ):
            raw.notices.append(f"Left out {labels[i]!r}, which is the sum of all other {what}s.")
            raw.matrix, raw.features = others, raw.features.iloc[rest]
            break
    return raw


def seems_transposed(matrix: Matrix) -> bool:
    """Whether the columns' totals differ as abundances do, and the rows' only as depths do."""
    if matrix.shape[0] < 4 or matrix.shape[1] < _FEW_ROWS:
        return False
    sums = [np.asarray(matrix.sum(axis=axis), dtype=float).ravel() for axis in (0, 1)]
    totals = [np.sort(found[found > 0]) for found in sums]
    if not all(map(len, totals)):
        return False
    columns, rows = (np.ptp(np.quantile(np.log(found), [0.1, 0.9])) for found in totals)
    rarefied = rows == 0 and columns > np.log(3)
    # Where most features have a read or two, only the commonest show how abundances differ.
    of_columns, of_rows = (np.mean(np.cumsum(found) > found.sum() / 2) for found in totals)
    ruled_by_few = of_columns < min(0.05, of_rows / 3) and np.median(totals[1]) >= _LEAST_DEPTH
    return bool(rarefied or ruled_by_few or columns > max(np.log(30), 2 * rows))
