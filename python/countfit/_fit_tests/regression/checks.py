"""All the checks of one regression, from the same resamples and at one level together."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from countfit._base.runner import Runner, Work
from countfit._fit_tests.envelope import Pilots, map_blocks, run_pilots, sums_of_squares
from countfit._model.residuals import Block

from .model import Fits
from .probes import Probe, components, excess_zeros, probes_for

VERTICAL, PEARSON, ZEROS = "vertical distance", "Pearson", "zeros"
LEVEL = 0.05
# Pilots give the medians and the envelope. With two for every five resamples, their noise moves a
# p-value about as much as the resamples' own.
PILOT_SHARE, FEWEST_PILOTS, MOST_PILOTS = 0.4, 199, 9_999
# What a further direction must add to a trend's χ², so that a plain curve keeps its power. It is
# about the χ² that one direction reaches by chance in one case of twelve.
PRICE_OF_DIRECTION = 3
# Extra zeros are the commonest fault, and a dispersion hides them best, so they get much of the
# level. The trends share as much again, and the other checks the rest.
SHARES = {ZEROS: 0.4, "trend": 0.4, "other": 0.2}
# Taken off the χ² for too few zeros, which leaves that side about a tenth of the zeros' share.
PRICE_OF_FEW_ZEROS = 2 * math.log(10)
# Statistics closer than this, in standard deviations, are tied: well above the fitter's tolerance.
TIE = 1e-4


class Measured(NamedTuple):
    """For each check, responses × its components."""

    by_check: dict[str, np.ndarray]
    failed_fits: int


@dataclass(frozen=True)
class Checked:
    fit: Fits
    probes: dict[str, Probe]
    pilots: Pilots
    measured: dict[str, np.ndarray]
    """As in `Measured`: the response in the first row, and then its resamples."""
    failed_fits: int

    @cached_property
    def shares(self) -> dict[str, float]:
        """Each check's share of the level."""
        kinds = {name: name.partition(":")[0] for name in self.measured}
        kinds = {name: kind if kind in SHARES else "other" for name, kind in kinds.items()}
        sizes = Counter(kinds.values())
        total = sum(SHARES[kind] for kind in sizes)
        return {name: SHARES[kind] / sizes[kind] / total for name, kind in kinds.items()}

    @cached_property
    def pvalues(self) -> pd.DataFrame:
        """By check: its own ``pvalue``, ``pvalue_adjusted`` for the others, and ``passed``."""
        statistics = [_statistic(name, own, own) for name, own in self.measured.items()]
        own, adjusted = joint_pvalues(np.column_stack(statistics), list(self.shares.values()))
        columns = {"pvalue": own, "pvalue_adjusted": adjusted, "passed": adjusted > LEVEL}
        return pd.DataFrame(columns, pd.Index(list(self.measured), name="check"))

    @property
    def failed(self) -> list[str]:
        return list(self.pvalues.index[~self.pvalues["passed"]])

    def strength(self, name: str) -> float:
        """How plain a departure is, as a χ². Unlike a p-value, it goes on beyond the resamples."""
        own = self.measured[name]
        return float(_statistic(name, own[:1], own[1:])[0])

    def observed(self, name: str) -> float:
        return float(self.measured[name][0, 0])

    def simulated(self, name: str) -> np.ndarray:
        return self.measured[name][1:, 0]


def run_checks(
    fit: Fits, predictors: pd.DataFrame, n_resamples: int, seed: int, runner: Runner
) -> Checked:
    n, probes = fit.counts.size, probes_for(fit, predictors)
    n_pilots = min(max(int(PILOT_SHARE * n_resamples), FEWEST_PILOTS), MOST_PILOTS)
    resample, label = partial(fit.resample_residuals, seed), "regression test"
    pilots = run_pilots(resample, n, n_pilots, runner, label)
    medians = pilots.bands[1, 0]
    task = partial(_measure_resamples, fit, probes, medians, seed)
    parts = [_measure(fit, probes, medians), *map_blocks(task, n, n_resamples, runner, label)]
    return Checked(
        fit=fit,
        probes={probe.name: probe for probe in probes},
        pilots=pilots,
        measured={
            name: np.concatenate([part.by_check[name] for part in parts])
            for name in parts[0].by_check
        },
        failed_fits=pilots.failed_fits + sum(part.failed_fits for part in parts),
    )


def _measure_resamples(
    fit: Fits, probes: list[Probe], medians: np.ndarray, seed: int, block: Block, work: Work
) -> Measured:
    return _measure(fit.resample(seed, block, work), probes, medians)


def _measure(fits: Fits, probes: list[Probe], medians: np.ndarray) -> Measured:
    vertical, pearson = sums_of_squares(fits.ordered_residuals(), medians)
    single = {VERTICAL: vertical, PEARSON: pearson, ZEROS: excess_zeros(fits)}
    by_check = {name: values[:, None] for name, values in single.items()}
    by_check |= zip((probe.name for probe in probes), components(fits, probes), strict=True)
    return Measured(by_check, fits.n_failed)


def _statistic(name: str, measured: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """One number for each row, large for misfit, in the units of the `reference` rows."""
    z = (measured - reference.mean(axis=0)) / np.maximum(reference.std(axis=0), TIE)
    if name in (VERTICAL, PEARSON):
        return z[:, 0] * (1 + np.abs(z[:, 0]))
    if name == ZEROS:
        return z[:, 0] ** 2 - PRICE_OF_FEW_ZEROS * (z[:, 0] < 0)
    gains = np.cumsum(z**2 - PRICE_OF_DIRECTION, axis=1) + PRICE_OF_DIRECTION
    return gains.max(axis=1) if name.startswith("trend") else gains[:, -1]


def joint_pvalues(statistics: np.ndarray, shares: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """The first row's p-value in each column, and its adjustment for the other columns.

    The adjusted one is the fraction of rows whose best p-value, divided by its column's share, is
    as small (Westfall and Young 1993). Every row is treated alike, so the level holds wherever the
    rows are exchangeable.
    """
    n_rows, ordered = len(statistics), np.sort(statistics, axis=0)
    columns = zip(ordered.T, statistics.T, strict=True)
    reached = np.column_stack([n_rows - np.searchsorted(o, own - TIE) for o, own in columns])
    # With few rows or many columns, even first place would not be enough. So beyond the second,
    # a place goes on falling as the tail of a χ² does.
    lead = np.maximum(statistics - ordered[-2], 0)
    places = np.log(reached / np.array(shares)) - lead / 2
    as_extreme = places.min(axis=1)[:, None] <= places[0] + TIE
    return reached[0] / n_rows, as_extreme.mean(axis=0)
