"""Times `zero_inflation_test` beside pscl's `zeroinfl`, in CPU time on one thread.

pscl's time is for the ZINB fit alone, and ours for the whole call, both per tested feature.
``ratio`` is for the same test (``calibrate=False``), and ``ratio_calibrated`` for the default,
which also simulates and tests control tables.
"""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import ONE_THREAD, PUBLIC, least_time, public_files, public_tables

import countfit as cf
from countfit._design.study import Study, prepare

ROOT = Path(__file__).resolve().parent.parent
PEER = ROOT / "tests/oracles/zero_inflation/peer.R"
RUN_PEER = """
source(commandArgs(TRUE)[1]); loadNamespace("pscl")
read <- function(name) as.matrix(read.table(name))
counts <- read("counts"); design <- read("design"); sizes <- scan("sizes", quiet = TRUE)
seconds <- system.time(fits <- fit_pscl(counts, design, sizes))[["user.self"]]
write.csv(cbind(fits, seconds = seconds / nrow(counts)), "fits", row.names = FALSE)
"""
CASES = {
    "6 samples": {"n_features": 20_000, "n_samples": 6, "mean": (1, 30)},
    "50 samples": {"n_features": 5000, "n_samples": 50, "mean": (1, 30)},
    "500 samples": {"n_features": 2500, "n_samples": 500, "mean": (1, 30)},
    "500 samples, sparse": {"n_features": 2500, "n_samples": 500, "mean": (0.03, 0.3)},
}


def pscl(study: Study, features: np.ndarray) -> pd.DataFrame:
    """pscl's ``loglik``, ``inflation``, ``dispersion`` and ``seconds`` for these features."""
    used = study.size_factors > 0
    counts, sizes = study.table.counts[features], study.size_factors[used]
    counts = counts.toarray() if hasattr(counts, "toarray") else counts
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(Path(folder, "counts"), counts[:, used], fmt="%d")
        np.savetxt(Path(folder, "design"), study.design.matrix[used])
        np.savetxt(Path(folder, "sizes"), sizes / sizes.mean())
        command = ["Rscript", "-e", RUN_PEER.strip().replace("\n", "; "), str(PEER)]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return pd.read_csv(Path(folder, "fits"))


def measure(table: cf.CountTable, design: str, n_peer: int = 40) -> dict[str, float]:
    """Microseconds for each tested feature, ours and pscl's, and their ratio."""
    test = partial(cf.zero_inflation_test, table, design, **ONE_THREAD)
    result = test(calibrate=False)
    times = {flag: least_time(partial(test, calibrate=flag), 1) for flag in (False, True)}
    tested = np.flatnonzero(result.features["status"] == "ok")
    chosen = np.random.default_rng(0).permutation(tested)[:n_peer]
    ours, calibrated = times[False] / len(tested), times[True] / len(tested)
    has_r = shutil.which("Rscript")
    theirs = pscl(prepare(table, design, {}), chosen)["seconds"][0] if has_r else np.nan
    return {
        "countfit_us": ours * 1e6,
        "pscl_us": theirs * 1e6,
        "ratio": theirs / ours,
        "ratio_calibrated": theirs / calibrated,
    }


def run() -> pd.DataFrame:
    """Microseconds for each feature of `zero_inflation_test` and of pscl's `zeroinfl`."""
    shared = {"departure": "zeros", "fraction": 0.2, "rng": 1}
    rows = {
        name: measure(cf.simulate(**case, **shared), "~ condition") for name, case in CASES.items()
    }
    table = cf.simulate(**CASES["50 samples"], **shared)
    table.metadata[["age", "dose", "rin"]] = np.random.default_rng(0).normal(size=(50, 3))
    rows["50 samples, 3 covariates"] = measure(table, "~ condition + age + dose + rin")
    for name in public_tables(["ngp_nutlin", "vandeputte_crohn", "kostic_crc"]):
        counts, samples = public_files(name)
        rows[name] = measure(cf.read_counts(counts, metadata=samples), PUBLIC[name])
    return pd.DataFrame(rows).T
