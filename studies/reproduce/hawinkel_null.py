"""Hawinkel et al. (2020), Fig. 2: the smooth test's p-values on data that are NB."""

import math

import numpy as np
import pandas as pd
from run import LEVEL, Run, panels, percent
from scipy.stats import kstest

import countfit as cf

DISPERSIONS = (0.01, 0.1, 1, 10, 20, 30)
N_SAMPLES = 50
KINDS = ("asymptotic", "bootstrap", "default")


def null(run: Run) -> None:
    figure, axes = panels(len(KINDS), len(DISPERSIONS), (11, 5.6), sharex=True, sharey=True)
    rows = []
    for phi, column in zip(DISPERSIONS, axes.T, strict=True):
        table = _simulate(run, phi)
        # The simulated features are a small part of each library, so their totals are no offsets.
        options = {"size_factors": "library", "max_dispersion": math.inf}
        published, default = (
            cf.smooth_test(table, "~ x", **run.options(recipe, f"null {phi}", **options)).features
            for recipe in ("published", "default")
        )
        pvalues = published["pvalue_asymptotic"], published["pvalue"], default["pvalue"]
        for kind, p, ax in zip(KINDS, map(pd.Series.dropna, pvalues), column, strict=True):
            cf.plot.qq(p, ax).set(ylabel=f"Observed, {kind}")
            ax.label_outer()
            rows.append(
                {
                    "phi": phi,
                    "kind": kind,
                    "tested": len(p),
                    "median_estimate": published["dispersion"].median(),
                    "rejected": (p <= LEVEL).mean(),
                    "distance": kstest(p, "uniform").statistic,
                }
            )
        column[0].set_title(f"φ = {phi}")
    found = run.save_numbers("null", rows)
    found["φ"] = found["phi"].map("{:g}".format)
    found["text"] = found["rejected"].map(lambda share: percent(share, 1))
    found["text"] += found["distance"].map(" ({:.2f})".format)
    first = found.drop_duplicates("φ").set_index("φ")
    table = first[["tested"]].assign(**{"median estimate": first["median_estimate"].round(3)})
    cells = found.pivot_table("text", "φ", "kind", "first", sort=False)
    run.save_table("null", table.join(cells))
    run.save_figure("null", figure)


def _simulate(run: Run, phi: float) -> cf.CountTable:
    generator = run.generator(f"null table {phi}")
    x = np.arange(N_SAMPLES) % 2
    library = generator.lognormal(9.21, 1.15, N_SAMPLES)
    baseline = generator.uniform(-13.8, -6.91, (run.sizes.null_features, 1))
    mu = library * np.exp(baseline + 2 * x)
    counts = generator.negative_binomial(1 / phi, 1 / (1 + phi * mu))
    return cf.CountTable(counts, metadata=pd.DataFrame({"x": x, "library": library}))
