"""What other tools take to fit each feature with its own dispersion, where they are installed.

That is the least that a bootstrap built on one of them would pay for a resample.
"""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import least_time

import countfit as cf
from countfit._design.design import build_design

IN_R = ("edgeR", "glmGamPoi", "MASS")


def _statsmodels(y: np.ndarray, x: np.ndarray, sizes: np.ndarray) -> int:
    from statsmodels.discrete.discrete_model import NegativeBinomial

    for row in y[:40]:
        NegativeBinomial(row, x, exposure=sizes).fit(disp=False, skip_hessian=True)
    return y[:40].size


def _pydeseq2(y: np.ndarray, x: np.ndarray, sizes: np.ndarray) -> int:
    from pydeseq2.dds import DeseqDataSet

    samples = pd.DataFrame(x).rename(index=str, columns=str)
    counts = pd.DataFrame(y[:200].T).rename(index=str, columns=str)
    data = DeseqDataSet(counts=counts, metadata=samples, design=samples, n_cpus=1, quiet=True)
    data.fit_size_factors("poscounts")
    data.fit_genewise_dispersions()
    return counts.size


def _edgepython(y: np.ndarray, x: np.ndarray, sizes: np.ndarray) -> int:
    import edgepython

    offset = np.broadcast_to(np.log(sizes), y.shape).copy()
    found = edgepython.estimate_disp(y, x, offset=offset, prior_df=0, trend_method="none")
    edgepython.glm_fit(y, x, found["tagwise.dispersion"], offset, prior_count=0)
    return y.size


IN_PYTHON = {"statsmodels": _statsmodels, "PyDESeq2": _pydeseq2, "edgePython": _edgepython}


def fit_times(
    cases: Sequence[tuple[cf.CountTable, str]], peers: Sequence[str] = (*IN_R, *IN_PYTHON)
) -> pd.DataFrame:
    """CPU seconds for each count: a row for each simulated table and formula, a column by peer."""
    arrays = [
        (
            table.counts[table.counts.any(axis=1)],
            build_design(formula, table.metadata).matrix,
            table.metadata["size_factor"].to_numpy(),
        )
        for table, formula in cases
    ]
    times = pd.DataFrame(index=range(len(cases)), dtype=float)
    if shutil.which("Rscript"):
        with tempfile.TemporaryDirectory() as folder:
            for case, parts in enumerate(arrays):
                Path(folder, str(case)).mkdir()
                for name, part in zip(("counts", "design", "sizes"), parts, strict=True):
                    np.savetxt(Path(folder, str(case), name), part, fmt="%.15g")
            script = Path(__file__).with_suffix(".R")
            command = ["Rscript", script, folder, *(peer for peer in peers if peer in IN_R)]
            output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        for peer, case, seconds in map(str.split, output.splitlines()):
            times.loc[int(case), peer] = float(seconds)
    for peer in (peer for peer in peers if peer in IN_PYTHON):
        for case, parts in enumerate(arrays):
            with warnings.catch_warnings(action="ignore"):
                try:
                    counts = IN_PYTHON[peer](*parts)
                except ImportError:
                    break
                times.loc[case, peer] = least_time(partial(IN_PYTHON[peer], *parts), 1) / counts
    return times
