"""Whole analyses, through Python and the command line: time and memory."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from timing import DESIGNS, PUBLIC, least_time, public_files, public_tables, run_process, simulate

import countfit as cf

# A folder with an earlier release to time beside this one: pip install --no-deps --target FOLDER.
EARLIER = os.environ.get("COUNTFIT_EARLIER")
# Each call, and the command that makes it.
CALLS = {
    "smooth_test": "smooth",
    "compare_dispersions": "dispersion",
    "zero_inflation_test": "zeros",
    "mock_comparison": "mock",
    "rank_test": "rank",
    "differential_test": "differential",
    "check": "check",
    **dict.fromkeys(["fit", "mean_dispersion", "power_analysis", "sample_fit"]),
}
# Corners of the grid: features, samples, design, and means.
CORNERS = [
    (20_000, 6, "one-way", (1, 1e6)),
    (1000, 50, "continuous", (1, 1e4)),
    (200, 500, "blocked", (0.05, 100)),
    (50, 5000, "one-way", (0.05, 2)),
]
Files = tuple[Path, Path]


@contextmanager
def as_files(table: cf.CountTable) -> Iterator[Files]:
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "counts.tsv"), Path(folder, "samples.tsv")
        table.to_frame().to_csv(files[0], sep="\t", index_label="feature")
        table.metadata.to_csv(files[1], sep="\t", index_label="sample")
        yield files


def in_python(call: Callable[..., object], *arguments: Any, **options: Any) -> float:
    """The wall seconds of one call."""
    return least_time(
        lambda: call(*arguments, rng=0, progress=False, **options), 1, time.perf_counter
    )


def in_shell(*arguments: object, package: str | None = None) -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole command."""
    with tempfile.TemporaryDirectory() as out:
        return run_process(["-m", "countfit", *arguments, "-o", out, "-q"], package)


def on_table(
    command: str, files: Files, formula: str, *more: str, package: str | None = None
) -> tuple[float, float]:
    return in_shell(command, files[0], "-m", files[1], "-d", formula, *more, package=package)


def interfaces() -> pd.DataFrame:
    """Every analysis with its defaults, on all threads, at the corners of the grid."""
    cf.check(simulate(60, 8), "~ condition", n_shuffles=2, progress=False)  # pays for the imports
    rows = {}
    for m, n, design, mean in CORNERS:
        table, name = simulate(m, n, design, mean=mean, dispersion=(0.01, 10)), f"{m} × {n}"
        formula = DESIGNS[design].replace("condition + age", "age + condition")
        with as_files(table) as files:
            for call, command in CALLS.items():
                shell = on_table(command, files, formula) if command else (np.nan, np.nan)
                rows[name, call] = in_python(getattr(cf, call), table, formula), *shell
            if design == "blocked":
                shell = on_table("check", files, "~ condition", "--by", "batch")
                rows[name, "check, by"] = (
                    in_python(cf.check, table, "~ condition", by="batch"),
                    *shell,
                )
            lengths = np.random.default_rng(0).lognormal(0, 0.05, table.shape)
            sizes = lengths * table.metadata["size_factor"].to_numpy()
            seconds = in_python(cf.smooth_test, table, formula, size_factors=sizes)
            rows[name, "smooth_test, a matrix of factors"] = seconds, np.nan, np.nan
            frame = table.metadata.assign(y=table.counts[table.counts.sum(axis=1).argmax()])
            frame.to_csv(files[1], sep="\t", index=False)
            shell = in_shell("regression", files[1], "-d", f"y {formula}")
            seconds = in_python(cf.regression_test, f"y {formula}", metadata=frame)
            rows[name, "regression_test"] = seconds, *shell
    return pd.DataFrame(rows, ["python_s", "command_s", "command_mb"]).T


def _beside_earlier(command: str, files: Files, formula: str) -> dict[str, float]:
    seconds, megabytes = on_table(command, files, formula)
    row = {f"{command}_s": seconds, f"{command}_mb": megabytes}
    if EARLIER:
        row[f"{command}_gain"] = on_table(command, files, formula, package=EARLIER)[0] / seconds
    return row


def public() -> pd.DataFrame:
    """`countfit smooth` and `countfit check` with their defaults on the public tables."""
    rows = {
        name: _beside_earlier("smooth", public_files(name), PUBLIC[name])
        | _beside_earlier("check", public_files(name), PUBLIC[name])
        for name in public_tables()
    }
    table = pd.DataFrame(rows).T.rename_axis("table")
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    return table


def wide() -> pd.DataFrame:
    """`countfit dispersion` on 50 features × 5,000 samples."""
    with as_files(simulate(50, 5000, mean=(0.05, 2), dispersion=(0.01, 10))) as files:
        return pd.DataFrame([_beside_earlier("dispersion", files, "~ condition")])


def pairs() -> pd.DataFrame:
    """Seconds of the commands on 2,000 features in pairs, and times as long as in two groups."""
    rows = {}
    for count in (10, 30, 100, 500):
        names = [f"pair{j // 2}" for j in range(2 * count)]
        sheet = pd.DataFrame({"pair": names, "condition": ["a", "b"] * count}).add_prefix(
            "s", axis=0
        )
        table = cf.simulate(2000, design="~ pair + condition", metadata=sheet, effect_sd=0.3, rng=0)
        with as_files(table) as files:
            for command in ("differential", "check"):
                paired = on_table(command, files, "~ pair + condition")[0]
                groups = on_table(command, files, "~ condition", "--no-subject")[0]
                rows[count, command] = {"seconds": paired, "ratio": paired / groups}
    return pd.DataFrame(rows).T.unstack().rename_axis("pairs")


def scaling() -> pd.DataFrame:
    """Seconds and megabytes of the commands at ten times the features and the samples."""
    rows = {}
    for m, n in [(4000, 30), (40_000, 30), (4000, 300)]:
        with as_files(simulate(m, n)) as files:
            for command in ("smooth", "differential", "check"):
                rows[command, m, n] = on_table(command, files, "~ condition")
    return pd.DataFrame(rows, ["seconds", "mb"]).T.sort_index()


def interrupt() -> pd.DataFrame:
    """Seconds from Ctrl-C to the end of `countfit check`, at ten moments spread over its run."""
    rows = {}
    for m, n, mean in [(20_000, 12, (1, 1e4)), (5000, 2000, (0.01, 10))]:
        with as_files(simulate(m, n, mean=mean)) as files:
            whole = on_table("check", files, "~ condition")[0]
            options = ["-m", files[1], "-d", "~ condition", "-qo", files[0].with_name("out")]
            command = [sys.executable, "-m", "countfit", "check", files[0], *options]
            waits = [_wait_after_ctrl_c(command, at) for at in np.linspace(0.05, 0.9, 10) * whole]
        rows[m, n] = {"whole": whole, "median": np.median(waits), "longest": max(waits)}
    return pd.DataFrame(rows).T


def _wait_after_ctrl_c(command: list[Any], moment: float) -> float:
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=heed) as process:
        time.sleep(moment)
        process.send_signal(signal.SIGINT)
        return least_time(process.wait, 1, time.perf_counter)


def sparse() -> pd.DataFrame:
    """`countfit check` on 20,000 × 50,000 counts, of which 2% are above zero."""
    import anndata

    table = cf.simulate(20_000, 50_000, mean=(0.0003, 0.112), sparse=True, rng=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        anndata.AnnData(table.counts.T.tocsr(), obs=table.metadata).write_h5ad(path)
        seconds, megabytes = in_shell("check", path, "-d", "~ condition")
    filled = 100 * table.counts.nnz / np.prod(table.shape)
    return pd.DataFrame([{"percent_filled": filled, "seconds": seconds, "mb": megabytes}])
