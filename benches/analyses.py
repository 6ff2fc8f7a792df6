"""Every analysis in a process of its own, through Python and the command line: time and memory."""

from __future__ import annotations

import tempfile
from pathlib import Path

import pandas as pd
from timing import DESIGNS, PUBLIC, public_files, public_tables, run_process, simulate

# Each command, and the call that it makes.
CALLS = {
    "smooth": "smooth_test",
    "dispersion": "compare_dispersions",
    "zeros": "zero_inflation_test",
    "mock": "mock_comparison",
    "rank": "rank_test",
    "check": "check",
}
# Corners of the grid: features, samples, design, and means.
CORNERS = [
    (20_000, 6, "one-way", (1, 1e6)),
    (1000, 50, "continuous", (1, 1e4)),
    (200, 500, "blocked", (0.05, 100)),
    (50, 5000, "one-way", (0.05, 2)),
]
# The public tables on which `smooth` is timed alone too.
COMPARED = ("vandeputte_crohn", "arabidopsis", "ngp_nutlin", "yeast_48rep")
TIMED = """
import sys, time, countfit as cf
table = {table}
start = time.perf_counter()
cf.{call}(table, {arguments}, rng=0, progress=False)
print(time.perf_counter() - start)
"""


def in_python(table: str, call: str, arguments: str) -> dict[str, float]:
    """The seconds of the call alone, and the process's peak megabytes."""
    _, memory, output = run_process(
        ["-c", TIMED.format(table=table, call=call, arguments=arguments)]
    )
    return {"python_s": float(output), "python_mb": memory}


def in_shell(command: str, files: tuple[Path, Path], formula: str, *more: str) -> dict[str, float]:
    """The seconds and the peak megabytes of the whole command."""
    with tempfile.TemporaryDirectory() as out:
        arguments = [command, files[0], "-m", files[1], "-d", formula, "-o", out, "-q", *more]
        seconds, memory, _ = run_process(["-m", "countfit", *arguments])
    return {"command_s": seconds, "command_mb": memory}


def interfaces() -> pd.DataFrame:
    """Every analysis with its defaults, on all threads, at the corners of the grid."""
    rows = {}
    for m, n, design, mean in CORNERS:
        table = simulate(m, n, design, mean=mean, dispersion=(0.01, 10))
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, "counts.tsv"), Path(folder, "samples.tsv")
            table.to_frame().to_csv(files[0], sep="\t", index_label="feature")
            table.metadata.to_csv(files[1], sep="\t", index_label="sample")
            read = f"cf.read_counts({str(files[0])!r}, metadata={str(files[1])!r})"
            for command, call in CALLS.items():
                term = ["--term", "condition"] if command == "rank" else []
                formula = DESIGNS["blocked" if term and design == "continuous" else design]
                python = in_python(read, call, repr(formula) + ", term='condition'" * bool(term))
                shell = in_shell(command, files, formula, *term)
                rows[f"{m} × {n}, {design}", command] = python | shell
    return pd.DataFrame(rows).T.rename_axis(["table", "analysis"])


def public() -> pd.DataFrame:
    """`countfit smooth` and `countfit check` with their defaults on the public tables."""
    rows = {}
    for name in public_tables():
        files, formula = public_files(name), PUBLIC[name]
        check = in_shell("check", files, formula)
        rows[name] = {"check_s": check["command_s"], "check_mb": check["command_mb"]}
        if name in COMPARED:
            for label, more in {"smooth_s": [], "smooth_999_s": ["--n-resamples", "999"]}.items():
                rows[name][label] = in_shell("smooth", files, formula, *more)["command_s"]
    return pd.DataFrame(rows).T.rename_axis("table")


def scaling() -> pd.DataFrame:
    """`smooth_test` on ten times the features and the samples."""
    rows = {
        (m, n): in_python(f"cf.simulate({m}, {n}, rng=0)", "smooth_test", "'~ condition'")
        for m, n in [(4000, 30), (40_000, 30), (4000, 300)]
    }
    return pd.DataFrame(rows).T.rename_axis(["features", "samples"])


def sparse() -> pd.DataFrame:
    """`smooth_test` with 9 resamples on 20,000 × 50,000 counts, of which 2% are above zero."""
    table = "cf.simulate(20_000, 50_000, mean=(0.004, 0.06), sparse=True, rng=0)"
    return pd.DataFrame([in_python(table, "smooth_test", "'~ condition', n_resamples=9")])
