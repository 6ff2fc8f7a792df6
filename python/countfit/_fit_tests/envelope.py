"""The vertical-distance and Pearson tests on ordered residuals (Mi, Di and Schafer 2015).

The core simulates, refits and orders. This module turns blocks of ordered residuals, of one
response or of a table, into envelopes and p-values, and holds one block at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from countfit import _core
from countfit._base.result import Result, Views, format_pvalue
from countfit._base.saved import ENVELOPE
from countfit._model.residuals import Block, Resampled

if TYPE_CHECKING:
    from countfit._base.runner import Runner, Work
    from countfit._design.design import Design

T = TypeVar("T")

# Residuals in one block of resamples: 16 MB in single precision.
VALUES_PER_BLOCK = 2**22
# Residuals kept for the medians and the envelope: 256 MB.
VALUES_IN_PILOTS = 2**26
FEWEST_PILOTS = 9
# Resamples enough to tell how far the p-values of a table move together, to about a quarter.
DISTANCES_KEPT = 39
# Pilots are numbered apart from the resamples, so that the two have independent random streams.
FIRST_PILOT = 2**24
# Statistics this close are tied: well above single precision and the fitter's tolerance.
TIE = 1e-5

Resample = Callable[[Block, "Work"], Resampled]
"""Simulates, fits and orders. It must pickle."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Envelope(Result):
    """An empirical probability plot."""

    points: pd.DataFrame
    """A row per observation, ordered within ``group``: the Pearson ``residual``, and the
    ``median``, ``lower`` and ``upper`` bound of the residual of that rank under the model."""
    level: float
    """The pointwise coverage of the bounds."""
    pvalue: float
    """Of the vertical-distance test, not calibrated."""
    pvalue_pearson: float

    def _views(self) -> Views:
        tables = {ENVELOPE: self.points.set_index("group")}
        return Views(
            tables=tables,
            headline={"pvalue": self.pvalue},
            bulky=("points",),
            plots=("probability",),
        )

    def summary(self) -> str:
        inside = self.points["residual"].between(self.points["lower"], self.points["upper"])
        return (
            f"{np.sum(~inside)} of {len(inside)} residuals outside the {self.level:.0%} envelope\n"
            f"  vertical-distance p-value: {format_pvalue(self.pvalue)}\n"
            f"  Pearson p-value: {format_pvalue(self.pvalue_pearson)}"
        )


class Pilots(NamedTuple):
    bands: np.ndarray
    """Lower bounds, medians and upper bounds: 3 × responses × samples."""
    level: float
    failed_fits: int


@dataclass(frozen=True)
class ResidualTests:
    """Both tests of each response. Where an axis has length 2: vertical distance, then Pearson."""

    bands: np.ndarray
    """Lower bounds, medians and upper bounds: 3 × responses × samples."""
    level: float
    statistics: np.ndarray
    """2 × responses, like `greater` and `tied`."""
    greater: np.ndarray
    tied: np.ndarray
    n_resamples: int
    failed_fits: int
    distances: np.ndarray
    """The vertical distances of the first resamples: resamples × responses."""

    @property
    def pvalues(self) -> np.ndarray:
        return (1 + self.greater + self.tied) / (self.n_resamples + 1)

    def tie_broken(self, uniform: np.ndarray) -> np.ndarray:
        """Continuous p-values, from a uniform number for each response."""
        return (self.greater + uniform * (self.tied + 1)) / (self.n_resamples + 1)


def ordering_groups(design: Design) -> np.ndarray:
    """The group within which each sample's residual is ordered.

    These are the patterns of a one-way layout with replicates. Any other design has one group.
    """
    replicates = np.bincount(design.patterns)
    if len(replicates) == design.matrix.shape[1] and replicates.min() > 1:
        return design.patterns
    return np.zeros(len(design.patterns), dtype=np.int64)


def residual_tests(
    observed: np.ndarray,
    resample: Resample,
    *,
    n_resamples: int,
    n_pilots: int,
    runner: Runner,
    label: str,
) -> ResidualTests:
    """Sets `observed` (ordered residuals, responses × samples) against its resamples."""
    pilots = run_pilots(resample, observed.size, n_pilots, runner, label)
    medians = pilots.bands[1]
    statistics = sums_of_squares(observed.astype(medians.dtype), medians)
    task = partial(_tally, resample, medians, statistics)
    tallies = map_blocks(task, observed.size, n_resamples, runner, label)
    greater, tied = np.sum([counts for counts, _, _ in tallies], axis=0)
    failed = pilots.failed_fits + sum(failures for _, failures, _ in tallies)
    distances = np.concatenate([kept for _, _, kept in tallies])
    return ResidualTests(
        pilots.bands, pilots.level, statistics, greater, tied, n_resamples, failed, distances
    )


def map_blocks(
    task: Callable[[Block, Work], T],
    size: int,
    count: int,
    runner: Runner,
    label: str,
    first: int = 0,
) -> list[T]:
    """`task` on `count` resamples of `size` counts each, in blocks that fit in memory."""
    # However large the table, a block has a resample for each thread.
    threads = runner.threads or (runner.executor is None and _core.available_threads()) or 1
    pieces = runner.split(count, max(VALUES_PER_BLOCK // size, threads))
    blocks = [(len(piece), (Block(first + int(piece[0]), len(piece)),)) for piece in pieces]
    return runner.map(task, blocks, total=count, label=label)


def run_pilots(resample: Resample, size: int, count: int, runner: Runner, label: str) -> Pilots:
    """The medians and the envelope. A very large table gets fewer pilots than `count`.

    They are separate resamples, so that the observed and the simulated residuals stay exchangeable.
    """
    count = min(count, max(VALUES_IN_PILOTS // size, FEWEST_PILOTS))
    blocks = map_blocks(resample, size, count, runner, f"{label} (pilot)", FIRST_PILOT)
    bands, level = _bands([block.ordered for block in blocks])
    return Pilots(bands, level, sum(block.failed_fits for block in blocks))


def _bands(blocks: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """The envelope and the medians of the pilots, and the coverage of that envelope."""
    count = sum(len(block) for block in blocks)
    shape = blocks[0].shape[1:]
    # A new value falls below the k-th smallest of `count` with probability k / (count + 1).
    tail = max(0.025 * (count + 1), 1)
    ranks = np.array([tail - 1, (count - 1) / 2, count - tail])
    below, above = np.floor(ranks).astype(int), np.ceil(ranks).astype(int)
    flat = [block.reshape(len(block), -1) for block in blocks]
    bands = np.empty((3, flat[0].shape[1]), dtype=flat[0].dtype)
    step = max(2**16 // count, 1)  # sorts in the cache
    for start in range(0, bands.shape[1], step):
        span = slice(start, start + step)
        values = np.concatenate([block[:, span] for block in flat]).T.copy()
        values.sort()
        low, high = values[:, below], values[:, above]
        bands[:, span] = (low + (ranks - below) * (high - low)).T
    return bands.reshape(3, *shape), 1 - 2 * tail / (count + 1)


def sums_of_squares(ordered: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """The sums of squares about the medians and about zero."""
    sums = [np.einsum("...i,...i->...", part, part) for part in (ordered - medians, ordered)]
    return np.array(sums, dtype=np.float64)


def _tally(
    resample: Resample,
    medians: np.ndarray,
    observed: np.ndarray,
    block: Block,
    work: Work,
) -> tuple[np.ndarray, int, np.ndarray]:
    """How many resamples of a block exceed the observed statistics and how many tie, the failures,
    and the distances that are kept."""
    ordered, failures = resample(block, work)
    sums = sums_of_squares(ordered, medians)
    excess, kept = sums - observed[:, None], sums[0, : max(DISTANCES_KEPT - block.first, 0)]
    # Rounding in the residuals moves a small distance by more than its own relative error.
    tolerance = TIE * (np.sqrt(observed * observed[1])[:, None] + TIE)
    greater = np.count_nonzero(excess > tolerance, axis=1)
    tied = np.count_nonzero(excess >= -tolerance, axis=1) - greater
    return np.array([greater, tied], dtype=np.int32), failures, kept.copy()
