"""The cost of `regression_test` in draws, through the Python call, in CPU time on one thread.

A draw is the time that NumPy's ``Generator.negative_binomial`` takes for one of the same counts.
The whole call, with its formula and its pilot resamples, is divided among the 999 resamples.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

import countfit as cf

SHARED = Path(os.environ.get("COUNTFIT_SHARED", Path(__file__).resolve().parents[2] / "shared"))
RESAMPLES = 999


def least_time(call: Callable[[], object], repeats: int = 7) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def measure(formula: str, frame: pd.DataFrame, model: str, method: str = "ml") -> dict[str, float]:
    """The milliseconds of one call, and the draws for each resampled count."""
    shared = {
        "metadata": frame,
        "n_resamples": RESAMPLES,
        "rng": 0,
        "threads": 1,
        "progress": False,
    }
    nb2 = cf.regression_test(formula, **shared)
    mu, r = np.tile(nb2.observations["mu"], RESAMPLES), 1 / nb2.phi
    generator, p = np.random.default_rng(0), r / (r + mu)
    numpy = least_time(lambda: generator.negative_binomial(r, p))
    ours = least_time(lambda: cf.regression_test(formula, model=model, method=method, **shared))
    return {"ms": ours * 1e3, "draws": ours / numpy}


def run() -> pd.DataFrame:
    """A row for each data set, model and method."""
    generator = np.random.default_rng(1)
    frame = pd.DataFrame(generator.normal(size=(500, 3)), columns=["a", "b", "c"])
    frame["y"] = generator.negative_binomial(2, 2 / (2 + np.exp(2 + frame["a"] - frame["b"] / 2)))
    cases = {"500 counts, 3 covariates": ("y ~ a + b + c", frame)}
    if (path := SHARED / "data/earthquake.tsv").exists():
        cases["earthquakes"] = ("Frequency ~ Magnitude", pd.read_csv(path, sep="\t"))
    fits = [("poisson", "ml"), ("nb2", "ml"), ("nb2", "apl"), ("nbp", "ml"), ("nbp", "apl")]
    rows = {(name, *fit): measure(*case, *fit) for name, case in cases.items() for fit in fits}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    print(run().round(2).to_string())
