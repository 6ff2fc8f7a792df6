"""The false share of each test's hits, and the effects that it finds, where the truth is known.

Usage: python studies/planted [--draws 100] [--tests robust ...] [--cases WORD ...] [--parts nb]
"""

from __future__ import annotations

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from cases import CASES, NB_CASES, Case

import countfit as cf

TESTS = ["robust", "deseq2", "edger", "voom", "rank"]


def measure(case: Case, seed: int, tests: list[str]) -> list[dict[str, object]]:
    """A row for each test. One that refuses the design finds nothing."""
    table, design, options, effects = case.draw(seed)
    rows, planted = [], effects != 0
    for test in tests:
        try:
            found = cf.differential_test(table, design, test=test, threads=1, rng=seed, **options)
        except cf.InputError:
            rows.append({"test": test, "false": 0.0, "found": 0.0})
            continue
        features = found.features
        hits = (features["qvalue"] < 0.05).to_numpy()
        covered = (features["lower"] <= effects) & (effects <= features["upper"])
        covered = covered.where(features["lower"].notna()).astype(float)
        rows.append(
            {
                "test": test,
                "false": np.sum(hits & ~planted) / max(hits.sum(), 1),
                "found": hits[planted].mean(),
                "covered": covered[planted].mean(),
            }
        )
    return rows


def run(case: Case, draws: int, first: int, tests: list[str]) -> pd.DataFrame:
    rows = [row for seed in range(first, first + draws) for row in measure(case, seed, tests)]
    return pd.DataFrame(rows).groupby("test", sort=False).mean()


def line(name: str, means: pd.DataFrame) -> str:
    cells = [f"{100 * row.false:.1f} / {100 * row.found:.0f}" for row in means.itertuples()]
    covered = means.iloc[0].get("covered", np.nan)
    return f"| {' | '.join([name, *cells, '' if np.isnan(covered) else f'{100 * covered:.1f}'])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--tests", nargs="+", default=TESTS)
    parser.add_argument("--cases", nargs="+", default=[""], help="only cases with such a word")
    parser.add_argument("--parts", nargs="+", default=["real", "nb"])
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    given = parser.parse_args()
    task = partial(run, draws=given.draws, first=given.first_seed, tests=given.tests)
    for part in given.parts:
        cases = {"real": CASES, "nb": NB_CASES}[part]
        cases = [case for case in cases if any(word in str(case) for word in given.cases)]
        print(f"\n| Case | {' | '.join(given.tests)} | Covered by {given.tests[0]} |")
        print("| --- " * (len(given.tests) + 2) + "|")
        found = []
        with ProcessPoolExecutor(given.workers) as pool:
            for case, means in zip(cases, pool.map(task, cases), strict=True):
                found.append(means)
                print(line(str(case), means), flush=True)
        if found:
            print(line("Mean", pd.concat(found).groupby("test", sort=False).mean()))


if __name__ == "__main__":
    main()
