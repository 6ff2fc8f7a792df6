"""The error rates of the defaults on exactly-NB tables, and the smooth test's power.

Usage: python studies/calibration.py [--parts smooth ...] [--cells WORD ...] [--scale 1]
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

import countfit as cf

# A rate passes if it is at most this many times the nominal one, beyond Monte Carlo error.
ALLOWANCE = 1.2
LEAST_COVERAGE = 0.92
RNA = {"mean": (1, 5000), "dispersion": lambda mean: 0.03 + 1 / mean}
MICROBIOME = {
    "mean": (0.05, 100),
    "dispersion": lambda mean: 15 * mean**-0.3,
    "size_factors": (0.2, 5),
}
SINGLE_CELL = {"mean": (0.02, 0.5), "dispersion": lambda mean: 0.5 + 0 * mean}


@dataclass(frozen=True)
class Cell:
    features: int
    groups: tuple[int, ...]
    tables: int
    truth: dict[str, Any] = field(default_factory=lambda: RNA)
    formula: str = "~ condition"
    size_factors: str = "auto"

    def simulate(self, seed: int, scatter: float, **changes: Any) -> cf.CountTable:
        condition = np.repeat([f"g{k}" for k in range(len(self.groups))], self.groups)
        age = np.random.default_rng(0).normal(50, 10, len(condition))
        metadata = pd.DataFrame({"condition": condition, "age": age}).rename(index="s{}".format)
        truth = {**self.truth, "dispersion_sd": scatter, **changes}
        return cf.simulate(self.features, design=self.formula, metadata=metadata, rng=seed, **truth)


WIDE = {**RNA, "size_factors": (0.1, 10)}
CELLS = {
    "2 v 2": Cell(2000, (2, 2), 40),
    "3 v 3, 50 features": Cell(50, (3, 3), 60),
    "3 v 3, 20,000 features": Cell(20_000, (3, 3), 20),
    "3 v 3, known size factors": Cell(2000, (3, 3), 40, size_factors="size_factor"),
    "3 v 9": Cell(2000, (3, 9), 40),
    "10, with a covariate": Cell(1000, (5, 5), 40, formula="~ age + condition"),
    "5 v 5, hundredfold depths": Cell(2000, (5, 5), 40, WIDE),
    "5 v 5, hundredfold, known": Cell(2000, (5, 5), 40, WIDE, size_factors="size_factor"),
    "25 v 25": Cell(500, (25, 25), 30),
    "microbiome, 10 v 10": Cell(2000, (10, 10), 30, MICROBIOME),
    "microbiome, 30 v 70": Cell(500, (30, 70), 20, MICROBIOME),
    "single cells, 500": Cell(500, (250, 250), 12, SINGLE_CELL),
}
LARGE = {
    **{f"{n} v {n}": Cell(20_000, (n, n), 1) for n in (2, 3, 10, 25)},
    **{f"microbiome, {n} v {n}": Cell(20_000, (n, n), 1, MICROBIOME) for n in (10, 50)},
}
# For a model that is a polynomial in the log mean, or shrinks towards one, its degree.
DEGREES = {"common": 0, "nbp": 1, "nbq": 2, "tagwise-common": 0}
# Each test with its options. Fewer resamples change the resolution, not the calibration.
TESTS: dict[str, tuple[Callable[..., cf.TableTest], dict[str, Any]]] = {
    "smooth": (cf.smooth_test, {}),
    "zeros": (cf.zero_inflation_test, {}),
    **{
        model: (cf.dispersion_test, {"dispersion": model, "n_resamples": 19})
        for model in cf.dispersion.MODELS
    },
}


def table_for(test: str, cell: Cell, seed: int) -> cf.CountTable:
    """One for which the test's hypothesis holds, with dispersions near the cell's."""
    model, changes = cf.dispersion.MODELS.get(test), {}
    if test in DEGREES:
        means = np.geomspace(*cell.truth["mean"])
        curve = np.polyfit(np.log(means), np.log(cell.truth["dispersion"](means)), DEGREES[test])
        changes["dispersion"] = lambda mean: np.exp(np.polyval(curve, np.log(mean)))
    if test == "poisson":
        changes["dispersion"] = 0
    if DEGREES.get(test):
        # These curves are in each group's own mean, and `simulate` has one dispersion a feature.
        changes["effect_sd"] = 0
    return cell.simulate(seed, 0.5 if model is None or model.per_feature else 0, **changes)


def error_rates(test: str, cell: Cell, tables: int) -> dict[str, Any]:
    function, own = TESTS[test]
    results = [
        function(table_for(test, cell, seed), cell.formula, size_factors=cell.size_factors,
                 rng=seed, threads=1, progress=False, **own)
        for seed in range(tables)
    ]  # fmt: skip
    row, holds = {"tables": tables}, True
    for level in (0.05, 0.01):
        rates = np.array([(r.features["pvalue"].dropna() <= level).mean() for r in results])
        row[f"features at {level}"] = f"{rates.mean():.4f}"
        holds &= rates.mean() - 2 * stats.sem(rates) <= ALLOWANCE * level
    rejected = sum(r.pvalue <= 0.05 for r in results)
    excluded = sum(r.fraction_misfit_interval[0] > 0 for r in results)
    holds &= rejected <= stats.binom.ppf(0.975, tables, ALLOWANCE * 0.05)
    holds &= excluded <= stats.binom.ppf(0.975, tables, 1 - LEAST_COVERAGE)
    return row | {
        "tables rejected": rejected,
        "intervals without 0": excluded,
        "mean z": f"{np.mean([r.fisher_z for r in results]):.2f}",
        "mean fraction": f"{np.nanmean([r.fraction_misfit for r in results]):.3f}",
        "holds": "yes" if holds else "NO",
    }


def rank_level(cell: Cell, tables: int) -> dict[str, Any]:
    """The rank test's false positives, where the condition has no effect."""
    options = {"term": "condition", "size_factors": cell.size_factors, "progress": False}
    pvalues = pd.concat(
        cf.rank_test(cell.simulate(seed, 0.5, effect_sd=0), cell.formula, rng=seed, **options)
        .features["pvalue"]
        .dropna()
        for seed in range(tables)
    )
    return {f"features at {level}": f"{(pvalues <= level).mean():.4f}" for level in (0.05, 0.01)}


def recipes(cell: Cell) -> dict[str, Any]:
    """The smooth test of one large table, as published and with the defaults."""
    table, row = cell.simulate(0, 0.5), {}
    published = {"calibrate": False, "n_resamples": 199, "max_dispersion": np.inf}
    for name, own in {"uncalibrated": published, "default": {}}.items():
        result = cf.smooth_test(table, cell.formula, rng=0, progress=False, **own)
        row[f"{name}: fraction"] = f"{result.fraction_misfit:.3f}"
        row[f"{name}: z"] = f"{result.fisher_z:.1f}"
    tested = result.features.query("status == 'ok'")
    dispersed = tested["pvalue"][tested["dispersion"] >= 10]
    shares = [f"{(dispersed <= level).mean():.3f}" for level in (0.01, 0.05, 0.5)]
    return row | {
        "p ≤ 0.05": f"{(tested['pvalue'] <= 0.05).mean():.4f}",
        "features with φ ≥ 10": len(dispersed),
        "their p ≤ 0.01, 0.05, 0.5": ", ".join(shares) if len(dispersed) > 500 else "",
    }


def needles(seed: int) -> dict[str, Any]:
    """Among 20,000 features × 100 samples, 20 well-expressed ones have two counts × 30."""
    table, generator = Cell(20_000, (50, 50), 1).simulate(seed, 0.5), np.random.default_rng(seed)
    bad = np.flatnonzero(table.annotations["true_mean"] > 100)[:20]
    for feature in bad:
        table.counts[feature, generator.choice(100, 2, replace=False)] *= 30
    found = cf.smooth_test(table, "~ condition", rng=seed, progress=False).features["qvalue"] < 0.1
    return {
        "found at q < 0.1": found.iloc[bad].sum(),
        "others": found.sum() - found.iloc[bad].sum(),
    }


def power(samples: int) -> dict[str, Any]:
    """Where every feature departs: the share with p ≤ 0.05."""
    cell, row = Cell(1000, (samples // 2,) * 2, 1), {}
    for departure in ("outliers", "zeros", "two_modes", "poisson_lognormal"):
        table = cell.simulate(0, 0.5, departure=departure)
        result = cf.smooth_test(table, cell.formula, n_resamples=199, rng=0, progress=False)
        caught = (result.features["pvalue"].dropna() <= 0.05).mean()
        row[departure] = f"{caught:.2f}"
    return row


def show(title: str, rows: Any) -> None:
    """Prints a Markdown table, each row as soon as it is known."""
    for number, (name, row) in enumerate(rows):
        if number == 0:
            print(f"\n| {title} | " + " | ".join(row) + " |\n" + "| --- " * (len(row) + 1) + "|")
        print(f"| {name} | " + " | ".join(map(str, row.values())) + " |", flush=True)


def main() -> None:
    parts = ["recipes", *TESTS, "rank", "power", "needles"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--cells", nargs="+", default=[""], help="only cells with such a word")
    parser.add_argument("--scale", type=float, default=1, help="times as many tables")
    arguments = parser.parse_args()
    cells = [
        (name, cell, max(2, round(cell.tables * arguments.scale)))
        for name, cell in CELLS.items()
        if any(word in name for word in arguments.cells)
    ]
    for part in arguments.parts:
        if part == "recipes":
            show("20,000 features", ((name, recipes(cell)) for name, cell in LARGE.items()))
        elif part == "rank":
            show(part, ((name, rank_level(cell, -(-k // 10))) for name, cell, k in cells))
        elif part == "power":
            show("samples", ((n, power(n)) for n in (6, 12, 24, 50, 100)))
        elif part == "needles":
            show("seed", [(0, needles(0))])
        else:
            show(part, ((name, error_rates(part, cell, k)) for name, cell, k in cells))


if __name__ == "__main__":
    main()
