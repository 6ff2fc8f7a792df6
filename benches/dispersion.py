"""Times a resample of `dispersion_test` beside edgeR. CPU time, one thread.

A resample is given in draws: its time for each count, over the time that NumPy takes to draw that
count. Ours is the whole call with its pilots, divided by the resamples asked for. edgeR's is the
same loop without pilots: simulate, estimate the model, fit, order the residuals.
"""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from timing import draw_time, least_time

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


def in_r(data: cf.CountTable) -> pd.Series:
    """edgeR's seconds for one resample under each model."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "counts"), data.counts, fmt="%d")
        data.metadata.to_csv(Path(folder, "samples"))
        command = ["Rscript", str(PEERS)]
        output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True)
    return pd.read_csv(StringIO(output.stdout), index_col=0)["seconds"]


def draws(data: cf.CountTable, n_resamples: int = 99) -> pd.DataFrame:
    """The cost of a resample under each model."""
    fit = cf.fit(data, DESIGN, dispersion="tagwise-trend", **OPTIONS)
    draw = draw_time(fit.mu, fit.phi) * fit.mu.size

    def cost(model: str) -> float:
        options = {**OPTIONS, "n_resamples": n_resamples, "calibrate": False, "rng": 0}
        return least_time(lambda: cf.dispersion_test(data, DESIGN, dispersion=model, **options))

    ours = pd.Series({model: cost(model) / n_resamples for model in cf.dispersion.MODELS})
    theirs = {"edgeR": in_r(data)} if shutil.which("Rscript") else {}
    return pd.DataFrame({"countfit": ours, **theirs}, ours.index) / draw


def run() -> pd.DataFrame:
    """Draws for a resample of `dispersion_test` at 1,000 features, and of the same on edgeR."""
    return pd.concat({f"{n} samples": draws(table(1000, n)) for n in (6, 50)}, axis=1)
