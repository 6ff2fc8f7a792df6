"""Size factors: each sample's sequencing depth, up to a common constant."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from .table import CountTable
from .tmm import log_factors
from .values import dense, detected, is_sparse

log = logging.getLogger("countfit")

METHODS = ("auto", "total", "ratio", "poscounts", "tmm")
# A median of fewer ratios than this is noisier than the total.
_FEWEST_FOR_RATIO = 100


def size_factors(table: CountTable, method: Any = "auto") -> tuple[np.ndarray, str]:
    """One factor per sample, and the name of the method that gave them.

    ``method`` is one of ``METHODS``, the name of a metadata column, or the numbers themselves:
    in sample order, or as a Series or dict by sample id. Given numbers must be positive. The
    estimate for a sample without reads is 0, and a notice about it joins ``table.notices``.
    """
    if not (isinstance(method, str) and method in METHODS):
        return _given(table, method), "given"
    totals = _totals(table.counts)
    if method in ("auto", "ratio"):
        complete = np.count_nonzero(_zero_free(table.counts, totals))
        if method == "auto":
            method = "ratio" if complete >= _FEWEST_FOR_RATIO else "total"
        elif complete == 0:
            raise InputError(
                'Every feature has a zero, so there are no "ratio" size factors. '
                f'Use {ids.option("size_factors", "poscounts")} or "total".'
            )
    if not totals.all():
        notice = (
            f"Samples without reads add nothing to the tests ({np.sum(totals == 0):,} of "
            f"{len(totals):,}): {ids.listing(table.sample_ids[totals == 0])}."
        )
        if notice not in table.notices:
            table.notices.append(notice)
            log.info("%s", notice)
    return estimate(table.counts, method), method


def estimate(counts: Any, method: str) -> np.ndarray:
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
    if method == "tmm":
        factors[used] = totals[used] * _centred(log_factors(counts))
    elif method == "ratio" and (complete := _zero_free(counts, totals)).any():
        factors[used] = _ratio(counts[np.flatnonzero(complete)], used)
    else:
        factors[used] = _centred(_poscounts(counts, used))
    return factors


def _given(table: CountTable, given: Any) -> np.ndarray:
    if isinstance(given, str):
        if given not in table.metadata.columns:
            raise InputError(
                f"Unknown size factors {given!r}. Use {ids.listing(METHODS)}, the name of a "
                "metadata column, or one number per sample."
            )
        given = table.metadata[given]
    if isinstance(given, Mapping):
        given = pd.Series(given)
    if isinstance(given, pd.Series) and not ids.is_default(given.index):
        given = given.iloc[ids.positions(table.sample_ids, given.index, "the size factors")]
    if np.shape(given) != table.shape[1:]:
        raise InputError(
            f"Size factors must be one number for each of the {table.shape[1]:,} samples, "
            f"but have the shape {np.shape(given)}."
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


def _totals(counts: Any) -> np.ndarray:
    if is_sparse(counts):
        return np.ones(counts.shape[0]) @ counts
    return counts.sum(axis=0, dtype=float)


def _zero_free(counts: Any, totals: np.ndarray) -> np.ndarray:
    return detected(counts) == max(np.count_nonzero(totals), 1)


def _centred(logs: np.ndarray) -> np.ndarray:
    """Factors with a geometric mean of 1, from their logarithms."""
    return np.exp(logs - logs.mean())


def _samples(counts: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and values of the non-zeros of each sample that has any."""
    if is_sparse(counts):
        csc = counts.tocsc()
        for start, stop in zip(csc.indptr[:-1], csc.indptr[1:], strict=True):
            if stop > start:
                yield csc.indices[start:stop], csc.data[start:stop]
    else:
        for column in map(np.ascontiguousarray, counts.T):
            if (rows := np.flatnonzero(column)).size:
                yield rows, column[rows]


def _ratio(complete: Any, used: np.ndarray) -> np.ndarray:
    """Median of ratios to the geometric mean (Anders and Huber 2010)."""
    logs = np.log(dense(complete).T[used], order="C")
    logs -= logs.mean(axis=0)
    return np.exp(np.median(logs, axis=1, overwrite_input=True))


def _poscounts(counts: Any, used: np.ndarray) -> np.ndarray:
    """Log median of ratios over positive counts; a zero counts as 1 in the geometric mean."""
    reference = np.zeros(counts.shape[0])
    for rows, y in _samples(counts):
        reference[rows] += np.log(y)
    reference /= np.count_nonzero(used)
    return np.array([np.median(np.log(y) - reference[rows]) for rows, y in _samples(counts)])
