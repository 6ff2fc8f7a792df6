"""The cost of importing countfit and of reading a TSV, as ratios to pandas."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import least_time

import countfit as cf

# Name, features, samples, mean count, and whether the counts are salmon's.
TABLES = [
    ("counts.tsv", 60_000, 500, 100, False),
    ("counts.tsv", 60_000, 6, 100, False),
    ("counts.tsv.gz", 20_000, 100, 100, False),
    ("counts.tsv", 1_000, 10_000, 0.1, False),
    ("salmon.merged.gene_counts.tsv", 60_000, 50, 100, True),
]


def compare(ours: Callable[[], object], peer: Callable[[], object], runs: int) -> dict[str, float]:
    a, b = np.min([[least_time(ours, 1), least_time(peer, 1)] for _ in range(runs)], axis=0)
    return {"countfit_s": a, "pandas_s": b, "ratio": a / b}


def write_table(path: Path, m: int, n: int, mean: float, estimated: bool) -> None:
    rng = np.random.default_rng(0)
    counts = rng.poisson(mean * rng.lognormal(-2, 2, (m, 1)) * rng.gamma(5, 0.2, (m, n)))
    if estimated:
        counts = (counts + rng.random((m, n)) * (rng.random((m, n)) < 0.3)).round(3)
    frame = pd.DataFrame(counts, [f"ENSG{i:011}" for i in range(m)]).add_prefix("sample")
    frame.to_csv(path, sep="\t", index_label="gene_id")


def run() -> pd.DataFrame:
    """CPU seconds of importing and of reading, beside NumPy and pandas."""
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        # With cached bytecode, as after an install.
        env = {**os.environ, "PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        ours, peer = (
            partial(
                subprocess.run, [sys.executable, "-c", f"import {modules}"], env=env, check=True
            )
            for modules in ("countfit", "numpy, pandas")
        )
        rows["import"] = compare(ours, peer, runs=7)
        for name, m, n, mean, estimated in TABLES:
            write_table(path := Path(folder, name), m, n, mean, estimated)
            rows[f"{m:,} × {n:,} {name}"] = compare(
                partial(cf.read_counts, path),
                partial(pd.read_csv, path, sep="\t", index_col=0),
                runs=3,
            )
    return pd.DataFrame(rows).T
