"""Error rates and power of `dispersion_test` with its defaults, on tables with a known truth.

Each model is tested on tables simulated from that model. For the per-feature models the true
dispersions scatter log-normally, with sd 0.5. The last row is `nbq` on tables with sd 1.
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
import pandas as pd

import countfit as cf

# The mean and standard deviation of the log means, and the level of the dispersions.
ABUNDANCES = {"deep": (5.0, 1.5, 1.0), "shallow": (2.5, 2.0, 1.0), "sparse": (0.0, 1.5, 8.0)}
TRENDS = {
    "common": lambda mean: np.full(mean.shape, 0.2),
    "nbp": lambda mean: mean**-0.4,
    "nbq": lambda mean: np.exp(np.polyval([0.06, -0.9, 0.8], np.log(mean))),
    "trended": lambda mean: 0.07 + 1.5 / np.sqrt(mean + 4),
    "deseq2": lambda mean: 0.07 + 3 / mean,
}
TRUTH = {"genewise": "trended", "tagwise-common": "common", "tagwise-trend": "trended"}


def simulate(model: str, sd: float, options: argparse.Namespace, seed: int) -> dict[str, Any]:
    """The arguments of an analysis of one table with two groups."""
    rng, m, n = np.random.default_rng(seed), options.features, options.samples
    centre, spread, level = ABUNDANCES[options.abundance]
    group, sizes = np.arange(n) % 2, rng.lognormal(0, 0.3, n)
    mean = rng.lognormal(centre, spread, (m, 1))
    by_group = mean * np.exp(rng.normal(0, 0.5, (m, 1)) * (group - 0.5))
    design = np.column_stack([np.ones(n), group])
    if options.paired:
        pairs = np.eye(n // 2).repeat(2, axis=0)
        by_group *= np.exp(rng.normal(0, 0.3, (m, n // 2)) @ pairs.T)
        design = np.column_stack([pairs, group])
    phi = level * TRENDS[TRUTH.get(model, model)](by_group if model in ("nbp", "nbq") else mean)
    phi = phi * rng.lognormal(0, sd, (m, 1))
    return {
        "data": rng.negative_binomial(1 / phi, 1 / (1 + phi * by_group * sizes)),
        "design": design,
        "size_factors": sizes if options.known_sizes else "auto",
        "threads": options.threads,
        "progress": False,
        "rng": seed,
    }


def study(model: str, sd: float, options: argparse.Namespace, noise: bool) -> dict[str, float]:
    tests, sds = [], []
    for seed in range(options.seed, options.seed + options.tables):
        table = simulate(model, sd, options, seed)
        test = cf.dispersion_test(**table, dispersion=model, n_resamples=options.resamples)
        share = np.mean(test.features["pvalue"].dropna() < 0.05)
        tests.append((test.pvalue, test.fisher_z, test.fraction_misfit_interval[0], share))
        if noise:
            sds.append(cf.mean_dispersion(**table).scatter_sd)
    pvalue, z, low, share = np.transpose(tests)
    return {
        "p < 0.05": np.sum(pvalue < 0.05),
        "p > 0.95": np.sum(pvalue > 0.95),
        "mean z": z.mean(),
        "sd of z": z.std(),
        "interval has 0": np.sum(low == 0),
        "features at p < 0.05": share.mean(),
        **({"least sd": min(sds), "greatest sd": max(sds)} if noise else {}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*TRENDS, *TRUTH, "noise"])
    parser.add_argument("--abundance", choices=ABUNDANCES, default="deep")
    parser.add_argument("--known-sizes", action="store_true")
    parser.add_argument("--paired", action="store_true")
    numbers = {"tables": 100, "features": 1000, "samples": 6, "resamples": 39, "seed": 0}
    for name, default in {**numbers, "threads": None}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    rows = {}
    for model in options.models:
        if model == "noise":
            rows["nbq, noise of sd 1"] = study("nbq", 1, options, noise=True)
        else:
            sd = 0.5 if cf.dispersion.MODELS[model].per_feature else 0
            rows[model] = study(model, sd, options, noise=False)
    print(pd.DataFrame(rows).T.to_string(float_format="{:.3g}".format, na_rep=""))


if __name__ == "__main__":
    main()
