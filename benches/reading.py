"""The cost of importing countfit and of reading a TSV, as ratios to pandas.

Run: python benches/reading.py. Times are CPU seconds, the best of several runs.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import countfit as cf

# Name, features, samples, mean count, and whether the counts are salmon's.
TABLES = [
    ("counts.tsv", 60_000, 500, 100, False),
    ("counts.tsv", 60_000, 6, 100, False),
    ("counts.tsv.gz", 20_000, 100, 100, False),
    ("counts.tsv", 1_000, 10_000, 0.1, False),
    ("salmon.merged.gene_counts.tsv", 60_000, 50, 100, True),
]


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def compare(what: str, ours: Callable[[], object], peer: Callable[[], object], runs: int) -> None:
    times = np.empty((runs, 2))
    for run, which in np.ndindex(times.shape):
        start = cpu_time()
        (ours, peer)[which]()
        times[run, which] = cpu_time() - start
    a, b = times.min(axis=0)
    print(f"{what:<48}{a:>9.3f}{b:>9.3f}{a / b:>7.2f}")


def write_table(path: Path, m: int, n: int, mean: float, estimated: bool) -> None:
    rng = np.random.default_rng(0)
    counts = rng.poisson(mean * rng.lognormal(-2, 2, (m, 1)) * rng.gamma(5, 0.2, (m, n)))
    if estimated:
        counts = (counts + rng.random((m, n)) * (rng.random((m, n)) < 0.3)).round(3)
    frame = pd.DataFrame(counts, [f"ENSG{i:011}" for i in range(m)]).add_prefix("sample")
    frame.to_csv(path, sep="\t", index_label="gene_id")


def main() -> None:
    print(f"{'':<48}{'countfit':>9}{'pandas':>9}{'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder:
        # With cached bytecode, as after an install.
        env = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        ours, peer = (
            partial(
                subprocess.run, [sys.executable, "-c", f"import {modules}"], env=env, check=True
            )
            for modules in ("countfit", "numpy, pandas")
        )
        compare("import", ours, peer, runs=7)
        for name, m, n, mean, estimated in TABLES:
            write_table(path := Path(folder, name), m, n, mean, estimated)
            compare(
                f"{m:,} x {n:,} {name}",
                partial(cf.read_counts, path),
                partial(pd.read_csv, path, sep="\t", index_col=0),
                runs=3,
            )


if __name__ == "__main__":
    main()
