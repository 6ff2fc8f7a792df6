"""The cost of `regression_test` in draws, through the Python call, in CPU time on one thread.

A draw is the time that NumPy's ``Generator.negative_binomial`` takes for one of the same counts.
The whole call, with its formula and its pilot resamples, is divided among the 999 resamples.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from timing import ONE_THREAD, SHARED, least_time

import countfit as cf

RESAMPLES = 999


def measure(formula: str, frame: pd.DataFrame, model: str, method: str = "ml") -> dict[str, float]:
    """The milliseconds of one call, and the draws for each resampled count."""
    shared = {"metadata": frame, "n_resamples": RESAMPLES, **ONE_THREAD}
    nb2 = cf.regression_test(formula, **shared)
    mu, r = np.tile(nb2.observations["mu"], RESAMPLES), 1 / nb2.phi
    generator, p = np.random.default_rng(0), r / (r + mu)
    numpy = least_time(lambda: generator.negative_binomial(r, p), 7)
    ours = least_time(lambda: cf.regression_test(formula, model=model, method=method, **shared), 7)
    return {"ms": ours * 1e3, "draws": ours / numpy}


def run() -> pd.DataFrame:
    """Milliseconds and draws of `regression_test` with 999 resamples, through the whole call."""
    generator = np.random.default_rng(1)
    frame = pd.DataFrame(generator.normal(size=(500, 3)), columns=["a", "b", "c"])
    frame["y"] = generator.negative_binomial(2, 2 / (2 + np.exp(2 + frame["a"] - frame["b"] / 2)))
    cases = {"500 counts, 3 covariates": ("y ~ a + b + c", frame)}
    if (path := SHARED / "data/earthquake.tsv").exists():
        cases["earthquakes"] = ("Frequency ~ Magnitude", pd.read_csv(path, sep="\t"))
    fits = [("poisson", "ml"), ("nb2", "ml"), ("nb2", "apl"), ("nbp", "ml"), ("nbp", "apl")]
    rows = {(name, *fit): measure(*case, *fit) for name, case in cases.items() for fit in fits}
    return pd.DataFrame(rows).T
