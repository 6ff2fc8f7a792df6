"""How the zero-inflation test behaves on tables that are exactly NB.

Usage: python studies/zero_inflation_null.py [tables for each case]
"""

from __future__ import annotations

import sys

import numpy as np
import pandas as pd

import countfit as cf

KINDS = {
    "RNA-seq": {
        "mean": (1, 10_000),
        "dispersion": lambda mean: 0.05 + 1 / mean,
        "dispersion_sd": 0.5,
    },
    "wide": {},
    "microbiome": {"mean": (0.1, 100), "dispersion": (0.5, 10), "size_factors": (0.2, 5)},
}
FEATURES_BY_SAMPLES = {6: 20_000, 12: 10_000, 50: 4000, 500: 1000}


def one_table(kind: str, n: int, seed: int) -> dict[str, float]:
    table = cf.simulate(FEATURES_BY_SAMPLES[n], n, rng=seed, **KINDS[kind])
    result = cf.zero_inflation_test(table, "~ condition", rng=seed, threads=1)
    tested = result.features.query("status == 'ok'")
    return {
        "tested": len(tested),
        "fisher_z": result.fisher_z,
        "table_rejected": result.pvalue < 0.05,
        "fraction": result.fraction_misfit,
        "interval_misses": result.fraction_misfit_interval[0] > 0,
        "p<0.05": np.mean(tested["pvalue"] < 0.05),
        "p<0.001": np.mean(tested["pvalue"] < 0.001),
        "any_q<0.1": np.any(tested["qvalue"] < 0.1),
    }


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
    rows = {
        (kind, n): pd.DataFrame([one_table(kind, n, seed) for seed in seeds]).mean()
        for kind in KINDS
        for n in FEATURES_BY_SAMPLES
    }
    print(pd.DataFrame(rows).T.round(4).to_string())
