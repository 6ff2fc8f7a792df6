"""Size factors: each sample's sequencing depth, up to a common constant."""

import logging
import numbers
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._base.types import Counts

from .table import CountTable
from .tmm import log_factors
from .values import dense, detected, is_sparse

log = logging.getLogger("countfit")

METHODS = ("auto", "total", "capped", "ratio", "poscounts", "tmm")
# A median of fewer ratios than this is noisier than the total.
_FEWEST_FOR_RATIO = 100
# The largest share that one feature has in a capped total. At a tenth, tables of 20 features with
# one dominant were already rejected too often.
_LARGEST_SHARE = 0.05
# With fewer features' worth of reads, a depth would be mostly those features' own noise.
_FEWEST_FOR_DEPTH = 10
# Depths whose logarithms have a smaller standard deviation hardly need a size factor.
_EVEN_DEPTHS = 0.15
# The medians of "poscounts" need about 40 bytes for each count above zero.
_POSITIVE_AT_ONCE = 2**21


SizeFactors: TypeAlias = "str | ArrayLike | Mapping[str, float] | pd.Series | pd.DataFrame"


def size_factors(table: CountTable, method: SizeFactors = "auto") -> tuple[np.ndarray, str]:
    """One factor per sample, or per count, and the name of the method that gave them.

    ``method`` is one of ``METHODS``, the name of a metadata column, or the numbers themselves:
    in the table's order, or labelled by id. Given numbers must be positive. The estimate for a
    sample without reads is 0, and a notice about it joins ``table.notices``.
    """
    if not (isinstance(method, str) and method in METHODS):
        factors = _given(table, method)
        _refuse_if_blind_to_depth(
            table, factors if factors.ndim == 1 else split_factors(factors)[1]
        )
        return factors, "given"
    totals = _totals(table.counts)
    if method == "auto":
        method = _default_method(table.counts)
    elif method == "ratio" and not _zero_free(table.counts, totals).any():
        raise InputError(
            'Every feature has a zero, so there are no "ratio" size factors. '
            f'Use {ids.option("size_factors", "poscounts")} or "total".'
        )
    if method == "equal":
        _notify(
            table,
            "So few features cannot tell the samples' depths, which were taken to be equal. "
            "If they are not, give each sample's total reads as size_factors.",
        )
        return np.ones(len(totals)), method
    if not totals.all():
        _notify(
            table,
            f"Samples without reads add nothing to the tests ({np.sum(totals == 0):,} of "
            f"{len(totals):,}): {ids.listing(table.sample_ids[totals == 0])}.",
        )
    return estimate(table.counts, method), method


def split_factors(
    matrix: np.ndarray, *, free_scale: bool = True
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A factor for each feature, one for each sample, and one for each count: their product is
    `matrix`. Only the samples' need not be about 1. Without a `free_scale` the features' are 1."""
    used = matrix[0] > 0
    logs = np.log(matrix[:, used])
    by_sample = logs.mean(axis=0)
    logs -= by_sample
    by_feature = logs.mean(axis=1) * free_scale
    sizes, relative = np.zeros(len(used)), np.ones(matrix.shape)
    sizes[used], relative[:, used] = np.exp(by_sample), np.exp(logs - by_feature[:, None])
    return np.exp(by_feature), sizes, relative


def _notify(table: CountTable, notice: str) -> None:
    if notice not in table.notices:
        table.notices.append(notice)
        log.info("%s", notice)


def _default_method(counts: Counts) -> str:
    """The method that follows no single feature, or ``equal`` if there is none."""
    if np.count_nonzero(_zero_free(counts, _totals(counts))) >= _FEWEST_FOR_RATIO:
        return "ratio"
    reads = _reads(counts)
    capped = reads * _capping_weights(counts)
    if capped.sum() < _FEWEST_FOR_DEPTH * capped.max() * (1 - 1e-9):
        return "equal"
    return "total" if np.array_equal(capped, reads) else "capped"


def _capping_weights(counts: Counts) -> np.ndarray:
    """Weights that scale the commonest features down, until none has over 5% of the reads.

    None is scaled below a read per sample, where the noise of counting would take over.
    """
    reads = _reads(counts)
    ordered = np.sort(reads)[::-1]
    # The cap, if it falls on just the k commonest, for each k that can be.
    k = np.arange(min(len(reads), round(1 / _LARGEST_SHARE)))
    caps = np.cumsum(ordered[::-1])[::-1][k] / (1 / _LARGEST_SHARE - k)
    enough = ordered[k] <= caps
    cap = max(caps[enough.argmax()] if enough.any() else 0, counts.shape[1])
    return cap / np.maximum(reads, cap)


def _refuse_if_blind_to_depth(table: CountTable, factors: np.ndarray) -> None:
    """Any true size factor rises with depth, whatever else it allows for. Equal ones are meant."""
    if np.ptp(factors) == 0 or (method := _default_method(table.counts)) == "equal":
        return
    # What two halves of the features agree on is depth, and not their own noise.
    halves = np.array([estimate(table.counts[start::2], method) for start in (0, 1)])
    if (used := halves.all(axis=0)).sum() < 3:
        return
    odd, even, given = logs = np.log([*halves[:, used], factors[used]])
    covariance = np.cov(logs)
    variance = covariance[0, 1]
    if variance < max(_EVEN_DEPTHS**2, np.var(odd - even, ddof=1)):
        return
    slope = covariance[2, :2].mean() / variance
    error = np.std(given - slope * (odd + even) / 2) / np.sqrt(variance * (used.sum() - 2))
    # The reads of a few features can vary far more than depth does, and yet rise with it.
    reverse = covariance[2, :2].mean() / max(covariance[2, 2], 1e-300)
    in_step = slope > 2 * error and reverse < 2
    # The slope is 1 for factors that follow depth, and 0 for those that ignore it.
    if slope < 0.25 and slope + 2 * error < 0.6 and not in_step:
        raise InputError(
            f"These size factors ignore sequencing depth, which varies "
            f"{np.exp(np.ptp(odd + even) / 2):.1f}-fold between the samples. If they are edgeR's "
            "norm.factors, multiply them by lib.size; if they are logarithms or inverses, undo "
            f"that. To make no allowance for depth, say {ids.option('size_factors', '1')}."
        )


def estimate(counts: Counts, method: str) -> np.ndarray:
    """Size factors of a dense or canonical CSR matrix with features in rows.

    It answers for any counts. Samples without reads get 0, and the others what they would get
    without them. Where no feature is free of zeros, "ratio" gives the "poscounts" values.
    """
    if method not in METHODS[1:]:
        raise InputError(f"Unknown size factors {method!r}. Use {ids.listing(METHODS[1:])}.")
    totals = _totals(counts)
    if method == "total" or not totals.any():
        return totals
    used = totals > 0
    factors = np.zeros_like(totals)
    if method == "capped":
        return _capping_weights(counts) @ counts
    if method == "tmm":
        factors[used] = totals[used] * _centred(log_factors(counts))
    elif method == "ratio" and (complete := _zero_free(counts, totals)).any():
        factors[used] = _ratio(counts[np.flatnonzero(complete)], used)
    else:
        factors[used] = _centred(_poscounts(counts, used))
    return factors


def _given(table: CountTable, given: Any) -> np.ndarray:
    if isinstance(given, str) and given not in table.metadata.columns:
        try:
            given = float(given)
        except ValueError:
            raise InputError(
                f"Unknown size factors {given!r}. Use {ids.listing(METHODS)}, the name of a "
                "metadata column, or one number per sample."
            ) from None
    if isinstance(given, str):
        given = table.metadata[given]
    if isinstance(given, numbers.Real):
        given = np.full(table.shape[1], given)
    if isinstance(given, Mapping):
        given = pd.Series(given)
    if isinstance(given, pd.Series) and not ids.is_default(given.index):
        given = given.iloc[ids.positions(table.sample_ids, given.index, "the size factors")]
    if isinstance(given, pd.DataFrame):
        given = _aligned(table, given)
    if np.shape(given) == table.shape:
        return _given_matrix(table, given)
    if np.shape(given) != table.shape[1:]:
        raise InputError(
            f"Size factors must be one number for each of the {table.shape[1]:,} samples, or a "
            f"matrix of the counts' shape, {table.shape}, but have the shape {np.shape(given)}."
        )
    given = pd.Series(np.asarray(given))
    factors = pd.to_numeric(given, errors="coerce").to_numpy(float, copy=True, na_value=np.nan)
    bad = np.flatnonzero(~(np.isfinite(factors) & (factors > 0)))
    if bad.size:
        raise InputError(
            f"Size factors must be positive and finite, but are {ids.listing(given[bad])} "
            f"for the samples {ids.listing(table.sample_ids[bad])}."
        )
    return factors


def _given_matrix(table: CountTable, given: Any) -> np.ndarray:
    try:
        factors = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"The size factors are not numbers: {error}") from None
    # What was estimated for a sample without reads is no use, and no harm.
    empty = (_totals(table.counts) == 0) & ~(factors > 0).all(axis=0)
    if len(bad := np.argwhere(~((np.isfinite(factors) & (factors > 0)) | empty))):
        row, column = bad[0]
        raise InputError(
            f"Size factors must be positive and finite, but {len(bad):,} are not, such as "
            f"{factors[row, column]:g} for {table.feature_ids[row]!r} in "
            f"{table.sample_ids[column]!r}. If they are offsets, give their exponentials."
        )
    return np.where(empty, 0, factors)


def _aligned(table: CountTable, given: pd.DataFrame) -> pd.DataFrame:
    """In the table's order, by whichever labels it has. Like an AnnData, it may lie on its side."""
    if table.sample_ids.isin(ids.as_text(given.index)).all() and not (
        table.sample_ids.isin(ids.as_text(given.columns)).all()
    ):
        given = given.T
    if not ids.is_default(given.columns):
        given = given.iloc[:, ids.positions(table.sample_ids, given.columns, "the size factors")]
    if ids.is_default(given.index):
        return given
    rows = ids.checked(given.index, "feature").get_indexer(table.feature_ids)
    if (rows < 0).any():
        absent = ids.listing(table.feature_ids[rows < 0])
        raise InputError(f"The size factors have no row for the features {absent}.")
    return given.iloc[rows]


def _totals(counts: Counts) -> np.ndarray:
    if is_sparse(counts):
        return np.ones(counts.shape[0]) @ counts
    return counts.sum(axis=0, dtype=float)


def _reads(counts: Counts) -> np.ndarray:
    return np.asarray(counts.sum(axis=1, dtype=float))


def _zero_free(counts: Counts, totals: np.ndarray) -> np.ndarray:
    return detected(counts) == max(np.count_nonzero(totals), 1)


def _centred(logs: np.ndarray) -> np.ndarray:
    """Factors with a geometric mean of 1, from their logarithms."""
    return np.exp(logs - logs.mean())


def _ratio(complete: Counts, used: np.ndarray) -> np.ndarray:
    """Median of ratios to the geometric mean (Anders and Huber 2010)."""
    logs = np.log(dense(complete).T[used], order="C")
    logs -= logs.mean(axis=0)
    return np.exp(np.median(logs, axis=1, overwrite_input=True))


def _poscounts(counts: Counts, used: np.ndarray) -> np.ndarray:
    """Log median of ratios over positive counts; a zero counts as 1 in the geometric mean."""
    m, n = counts.shape
    starts = range(0, n, -(-n * _POSITIVE_AT_ONCE // int(detected(counts).sum())))

    @lru_cache(1)
    def positive(start: int) -> tuple[np.ndarray, np.ndarray, pd.Categorical]:
        """The rows, logarithms and samples of the counts above zero in a block of samples."""
        part = counts[:, start : start + starts.step] if len(starts) > 1 else counts
        rows, columns = part.nonzero() if is_sparse(part) else np.nonzero(part > 0)
        samples = pd.Categorical.from_codes(columns, pd.RangeIndex(part.shape[1]), validate=False)
        return rows, np.log(part.data if is_sparse(part) else part[rows, columns]), samples

    log_sums = (np.bincount(rows, logs, m) for rows, logs, _ in map(positive, starts))
    centres = np.add.reduce([*log_sums]) / np.count_nonzero(used)
    medians = [
        pd.Series(logs - centres[rows]).groupby(samples, observed=False).median()
        for rows, logs, samples in map(positive, starts)
    ]
    return np.concatenate(medians)[used]
