"""Times a resample of `dispersion_test`, and plain `fit`, beside the peers. CPU time, one thread.

A resample is given in draws: its time for each count, over the time that NumPy takes to draw that
count. Ours is the whole call with its pilots, divided by the resamples asked for. edgeR's is the
same loop without pilots: simulate, estimate the model, fit, order the residuals. Needs R.
"""

from __future__ import annotations

import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

import countfit as cf

DESIGN = "~ condition"
PEERS = Path(__file__).with_suffix(".R")
OPTIONS = {"size_factors": "size_factor", "threads": 1, "progress": False}


def table(n_features: int, n_samples: int) -> cf.CountTable:
    return cf.simulate(
        n_features,
        n_samples,
        mean=(5, 5000),
        dispersion=lambda mean: 0.08 + 2 / mean,
        dispersion_sd=0.5,
        rng=1,
    )


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def in_r(data: cf.CountTable, task: str) -> pd.Series:
    """The peers' seconds for `task`: ``resample`` or ``fit``."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "counts"), data.counts, fmt="%d")
        data.metadata.to_csv(Path(folder, "samples"))
        command = ["Rscript", str(PEERS), task]
        output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return pd.read_csv(StringIO(output.stdout), index_col=0)["seconds"]


def draws(data: cf.CountTable, n_resamples: int = 99, peer: bool = True) -> pd.DataFrame:
    """The cost of a resample under each model."""
    fit, rng = cf.fit(data, DESIGN, dispersion="tagwise-trend", **OPTIONS), np.random.default_rng(0)
    r, p = 1 / fit.phi, 1 / (1 + fit.phi * fit.mu)
    draw = seconds(lambda: [rng.negative_binomial(r, p) for _ in range(20)]) / 20

    def cost(model: str) -> float:
        options = {**OPTIONS, "n_resamples": n_resamples, "calibrate": False, "rng": 0}
        return seconds(lambda: cf.dispersion_test(data, DESIGN, dispersion=model, **options))

    ours = pd.Series({model: cost(model) / n_resamples for model in cf.dispersion.MODELS})
    theirs = {"edgeR": in_r(data, "resample")} if peer else {}
    return pd.DataFrame({"countfit": ours, **theirs}, ours.index) / draw


def fits(data: cf.CountTable) -> pd.Series:
    """Microseconds for each feature's coefficients and its own dispersion."""
    from pydeseq2.dds import DeseqDataSet

    counts = pd.DataFrame(data.counts.T, data.sample_ids, data.feature_ids)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = DeseqDataSet(
            counts=counts, metadata=data.metadata, design=DESIGN, n_cpus=1, quiet=True
        )
        theirs.fit_size_factors()
        pydeseq2 = seconds(theirs.fit_genewise_dispersions, 1)
    ours = {
        f"countfit {method}": seconds(lambda m=method: cf.fit(data, DESIGN, method=m, **OPTIONS))
        for method in ("ml", "apl")
    }
    return pd.Series({**ours, **in_r(data, "fit"), "PyDESeq2": pydeseq2}) / data.shape[0] * 1e6


if __name__ == "__main__":
    resamples = pd.concat({f"1,000 × {n}": draws(table(1000, n)) for n in (6, 50)}, axis=1)
    print(f"Draws for each resampled count\n{resamples.round(1).to_string(na_rep='')}\n")
    plain = pd.DataFrame({f"5,000 × {n}": fits(table(5000, n)) for n in (6, 50)})
    plain.loc["fastest peer / countfit ml"] = plain.iloc[2:].min() / plain.iloc[0]
    print(f"Microseconds for each fitted feature\n{plain.round(1).to_string()}")
