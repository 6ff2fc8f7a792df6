"""The level and the power of the smooth test's p-value for a whole table.

Usage: python studies/table_pvalue.py [--parts level pairs ...] [--cells WORD ...] [--tables 400]
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from calibration import MICROBIOME, RNA, show
from scipy import special

import countfit as cf
from countfit._calibration import control

# Samples in each group, and features.
SHAPES = {2: 2200, 3: 2200, 10: 1050, 50: 510}
# Pairs, and features.
PAIRS = {4: 2000, 10: 1500, 25: 1000, 100: 500}
LARGE_PAIRS = {4: 30_000, 25: 8000, 500: 1500}
SHARED_VARIANCE, FACTORS = 0.6, 3
MOST_REJECTED = 0.075


def exactly_nb(
    side: int,
    truth: dict[str, Any],
    correlated: bool,
    rng: np.random.Generator,
    factors: tuple[int, float] = (FACTORS, SHARED_VARIANCE),
) -> np.ndarray:
    """Shared factors act through a copula on the NB's gammas."""
    m, n = SHAPES[side], 2 * side
    mean = np.exp(rng.uniform(*np.log(truth["mean"]), (m, 1)))
    sizes = np.exp(rng.uniform(*np.log(truth.get("size_factors", (0.5, 2))), n))
    mu = mean * sizes * np.exp(rng.normal(0, 0.5, (m, 1)) * np.repeat([-0.5, 0.5], side))
    phi = truth["dispersion"](mean) * rng.lognormal(0, 0.5, (m, 1))
    if not correlated:
        return rng.negative_binomial(1 / phi, 1 / (1 + phi * mu))
    count, shared = factors
    loadings = rng.normal(size=(m, count))
    loadings *= np.sqrt(shared) / np.linalg.norm(loadings, axis=1, keepdims=True)
    own = rng.normal(0, np.sqrt(1 - shared), (m, n))
    chances = special.ndtr(loadings @ rng.normal(size=(count, n)) + own)
    return rng.poisson(mu * phi * special.gammaincinv(1 / phi, chances))


def two_groups(counts: np.ndarray, rng: np.random.Generator) -> cf.TableTest:
    design = np.eye(2).repeat(counts.shape[1] // 2, axis=0)
    return cf.smooth_test(counts, design, rng=rng, threads=1, progress=False)


def rejected(results: Iterable[cf.TableTest]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "at 5%": result.pvalue <= 0.05,
            "at 1%": result.pvalue <= 0.01,
            "Fisher": result.fisher_z,
            **result.details["pooled_z"],
        }
        for result in results
    )


def row_of(found: pd.DataFrame) -> dict[str, Any]:
    shares, sums = found.select_dtypes(bool), found.select_dtypes(float)
    return {
        "tables": len(found),
        **{name: f"{values.mean():.1%}" for name, values in shares.items()},
        **{f"z of {name}": f"{z.mean():.2f} ± {z.std():.2f}" for name, z in sums.items()},
    }


def level(side: int, sparse: bool, correlated: bool, tables: int) -> dict[str, Any]:
    def one(table: int) -> cf.TableTest:
        rng = np.random.default_rng([side, sparse, correlated, table])
        return two_groups(exactly_nb(side, MICROBIOME if sparse else RNA, correlated, rng), rng)

    found = rejected(map(one, range(tables)))
    return row_of(found) | {"holds": "yes" if found["at 5%"].mean() <= MOST_REJECTED else "NO"}


def level_cells() -> dict[str, tuple[int, bool, bool]]:
    cells = {}
    for side, sparse, correlated in product(SHAPES, (False, True), (False, True)):
        kind = "sparse" if sparse else "dense", "correlated" if correlated else "independent"
        cells[f"{side} v {side}, {', '.join(kind)}"] = side, sparse, correlated
    return cells


def in_pairs(count: int, m: int, sparse: bool, apart: float, table: int = 0) -> cf.TableTest:
    """The logarithms of the pairs' levels have the standard deviation `apart`."""
    rng, truth = np.random.default_rng([count, sparse, table]), MICROBIOME if sparse else RNA
    mean = np.exp(rng.uniform(*np.log(truth["mean"]), (m, 1)))
    sizes = np.exp(rng.uniform(*np.log(truth.get("size_factors", (0.5, 2))), 2 * count))
    levels = rng.normal(0, apart, (m, count)).repeat(2, axis=1)
    mu = mean * sizes * np.exp(levels + rng.normal(0, 0.5, (m, 1)) * np.tile([-0.5, 0.5], count))
    phi = truth["dispersion"](mean) * rng.lognormal(0, 0.5, (m, 1))
    design = np.column_stack([np.eye(count).repeat(2, axis=0), np.tile([0, 1], count)])
    counts = rng.negative_binomial(1 / phi, 1 / (1 + phi * mu))
    return cf.smooth_test(counts, design, rng=rng, threads=1, progress=False)


def paired_cells(counts: Iterable[int], words: list[str]) -> Iterator[tuple[str, int, bool, int]]:
    for count, sparse, apart in product(counts, (False, True), (0, 1)):
        name = f"{count} pairs, {'sparse' if sparse else 'dense'}, {'unlike' if apart else 'alike'}"
        if any(word in name for word in words):
            yield name, count, sparse, apart


def pairs(tables: int, words: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for name, count, sparse, apart in paired_cells(PAIRS, words):
        seeds = range(min(tables, 10 * tables // count) // 4)
        results = [in_pairs(count, PAIRS[count], sparse, apart, seed) for seed in seeds]
        singled_out = [(result.features["qvalue"] < 0.01).any() for result in results]
        found = rejected(results).assign(**{"any q < 0.01": singled_out})
        fraction = np.nanmean([result.fraction_misfit for result in results])
        yield name, row_of(found) | {"mean fraction": f"{fraction:.2f}"}


def mismatch(words: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The p-value of one large table, for several values of the control's `MISMATCH`."""
    chosen = control.MISMATCH
    for name, count, sparse, apart in paired_cells(LARGE_PAIRS, words):
        row = {}
        for control.MISMATCH in (0, chosen / 2, chosen):
            pvalue = in_pairs(count, LARGE_PAIRS[count], sparse, apart).pvalue
            row[str(control.MISMATCH)] = f"{pvalue:.1g}"
        yield name, row


def power(tables: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Three against three: simulated outliers, and random samples of one real group."""
    rng = np.random.default_rng(1)
    for name, truth in {"`cf.simulate`'s defaults": {}, "like RNA-seq": RNA}.items():
        drawn = (
            cf.simulate(10_000, 6, departure="outliers", fraction=0.1, rng=rng, **truth).counts
            for _ in range(max(tables // 10, 2))
        )
        found = rejected(two_groups(counts, rng) for counts in drawn)
        yield f"outliers in a tenth of 10,000 genes, {name}", row_of(found)
    folder = Path(os.environ.get("COUNTFIT_SHARED", "../shared"), "data/zhang_neuroblastoma_5000")
    counts = pd.read_csv(folder / "counts.tsv.gz", sep="\t", index_col=0)
    for name, group in pd.read_csv(folder / "samples.tsv", sep="\t", index_col=0).groupby("mycn"):
        sets = (rng.choice(group.index, 6, replace=False) for _ in range(max(tables // 4, 2)))
        found = rejected(two_groups(counts[six].to_numpy(), rng) for six in sets)
        yield f"six of zhang's samples, `{name}`", row_of(found)


def smallest() -> Iterator[tuple[str, dict[str, Any]]]:
    """The `table_power` that `power_analysis` forecasts for `cf.simulate`'s default tables."""
    for sides in [(2, 2), (2, 3), (2, 2, 2), (3, 3)]:
        groups = np.repeat(list("abc")[: len(sides)], sides)
        sheet, row = pd.DataFrame({"group": groups}).add_prefix("s", axis=0), {}
        for m in (1000, 10_000):
            table = cf.simulate(m, design="~ group", metadata=sheet, rng=0)
            found = cf.power_analysis(table, "~ group", rng=0, progress=False)["table_power"]
            row |= {f"`{name}`, {m:,} features": f"{found[name]:.2f}" for name in found.index[:2]}
        yield " v ".join(map(str, sides)), {"Residual df": sum(sides) - len(sides), **row}


def spread(tables: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """The mean z of V2, which should be 0, for several values of the control's `SPREAD`."""
    milder = {"mean": (0.05, 20), "dispersion": lambda mean: 2 + 0 * mean}
    kinds = [(MICROBIOME, 1, 0.6), (MICROBIOME, 10, 0.6), (MICROBIOME, 3, 0.3), (milder, 3, 0.6)]
    chosen = control.SPREAD
    for truth, count, shared in kinds:
        rngs = [np.random.default_rng(table) for table in range(max(tables // 100, 2))]
        drawn, row = [exactly_nb(50, truth, True, rng, (count, shared)) for rng in rngs], {}
        for control.SPREAD in (0, 1, 3, chosen, 6):
            found = rejected(map(two_groups, drawn, rngs))
            row[control.SPREAD] = f"{found['V2'].mean():.1f}"
        control.SPREAD = chosen
        kind = "φ = 2" if truth is milder else "sparse"
        yield f"{kind}, {shared:.0%} in {count}", {str(k): z for k, z in row.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["level", "pairs", "power", "spread", "mismatch", "smallest"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts[:3])
    parser.add_argument("--cells", nargs="+", default=[""], help="only cells with such a word")
    parser.add_argument("--tables", type=int, default=400)
    arguments = parser.parse_args()
    if "power" in arguments.parts:
        show("3 v 3", power(arguments.tables))
    if "smallest" in arguments.parts:
        show("Design", smallest())
    if "spread" in arguments.parts:
        show("Shared factors", spread(arguments.tables))
    if "mismatch" in arguments.parts:
        show("Cell", mismatch(arguments.cells))
    if "pairs" in arguments.parts:
        show("Cell", pairs(arguments.tables, arguments.cells))
    if "level" in arguments.parts:
        cells = level_cells().items()
        chosen = [(k, cell) for k, cell in cells if any(word in k for word in arguments.cells)]
        show("Cell", ((name, level(*cell, arguments.tables)) for name, cell in chosen))


if __name__ == "__main__":
    main()
