"""Clocks, designs and the public tables, for all the benchmarks."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import countfit as cf

SHARED = Path(os.environ.get("COUNTFIT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
ONE_THREAD: dict[str, Any] = {"rng": 0, "threads": 1, "progress": False}
# The designs that the studies themselves used.
PUBLIC = {
    "vandeputte_crohn": "~ status",
    "airway": "~ cell_line + dex",
    "arabidopsis": "~ treatment",
    "ngp_nutlin": "~ treatment",
    "yeast_48rep": "~ genotype",
    "zhang_neuroblastoma_5000": "~ mycn",
    "kostic_crc": "~ tissue",
    "fierer_keyboard": "~ location",
    "props_cooling_water": "~ phase",
    "props_lakes": "~ lake",
    "turnbaugh_mice": "~ diet",
    "hmp_vagina": "~ subsite",
    "hmp_skin": "~ site",
    "hmp_oral": "~ subsite",
    "pbmc3k_500cells": "~ 1",
}
DESIGNS = {
    "one-way": "~ condition",
    "blocked": "~ batch + condition",
    "continuous": "~ batch + condition + age",
}
# A child's peak memory starts at its parent's, so a small process stands between them.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print("peak", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def cpu_time() -> float:
    """CPU seconds of this process and of its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def least_time(
    call: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = cpu_time
) -> float:
    """The least of several times, which leaves out imports and most of the noise."""
    times = []
    for _ in range(repeats):
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def draw_time(mu: np.ndarray, phi: Any) -> float:
    """The unit of speed: the seconds that NumPy takes to draw one of these counts."""
    mu, r = np.broadcast_arrays(mu, 1 / np.maximum(phi, 1e-12))
    shape, p = (max(1, 200_000 // mu.size), *mu.shape), r / (r + mu)
    generator = np.random.default_rng(0)
    return least_time(lambda: generator.negative_binomial(r, p, shape)) / np.prod(shape)


def run_process(arguments: Sequence[object], package: str | None = None) -> tuple[float, float]:
    """The wall seconds and the peak megabytes of Python, with the countfit in `package`."""
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    environment = os.environ | ({"PYTHONPATH": package} if package else {})
    del environment["OMP_NUM_THREADS"], environment["OPENBLAS_NUM_THREADS"]  # as users run it
    start = time.perf_counter()
    peak = subprocess.check_output(command, text=True, env=environment).rpartition("peak")[2]
    return time.perf_counter() - start, int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def simulate(m: int, n: int, design: str = "one-way", **truth: Any) -> cf.CountTable:
    """A table for one of `DESIGNS`: two conditions, three batches (two at six samples), an age."""
    sample = np.arange(n)
    metadata = pd.DataFrame(
        {
            "condition": np.array(["a", "b"])[sample % 2],
            "batch": np.array(["x", "y", "z"])[sample * (3 if n > 6 else 2) // n],
            "age": np.random.default_rng(n).uniform(20, 80, n).round(3),
        },
        [f"s{j}" for j in sample],
    )
    return cf.simulate(m, design=DESIGNS[design], metadata=metadata, rng=m + n, **truth)


def public_files(name: str) -> tuple[Path, Path]:
    return SHARED / "data" / name / "counts.tsv.gz", SHARED / "data" / name / "samples.tsv"


def public_tables(names: Sequence[str] = tuple(PUBLIC)) -> list[str]:
    """Those of the public tables that are on this machine."""
    return [name for name in names if public_files(name)[0].exists()]
