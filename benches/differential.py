"""The differential tests beside the real tools, which need R with edgeR 4.4 and DESeq2."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from timing import ONE_THREAD, PUBLIC, least_time, public_files, public_tables, run_process

import countfit as cf

ORACLES = Path(__file__).resolve().parents[1] / "tests/oracles"
DESIGNS = {"airway": "~ cell_line + dex", **PUBLIC}
TABLES = ("airway", "ngp_nutlin", "zhang_neuroblastoma_5000", "yeast_48rep", "kostic_crc")
TESTS = ("robust", "edger", "voom", "deseq2")


def _peers(table: cf.CountTable, design: str) -> dict[str, float]:
    if not shutil.which("Rscript"):
        return {}
    with tempfile.TemporaryDirectory() as folder:
        table.to_frame().to_csv(Path(folder, "counts.csv"), index=False)
        table.metadata.to_csv(Path(folder, "samples.csv"), index=False)
        command = ["Rscript", Path(__file__).resolve().with_suffix(".R"), ORACLES, design]
        output = subprocess.check_output(command, cwd=folder, text=True, stderr=subprocess.DEVNULL)
    return {peer: float(seconds) for peer, seconds in map(str.split, output.splitlines())}


def run() -> pd.DataFrame:
    """CPU seconds on one thread, and how many times as fast each test is as its peer."""
    rows = {}
    for name in public_tables(TABLES):
        (counts, sheet), design = public_files(name), DESIGNS[name]
        table = cf.read_counts(counts, metadata=sheet)
        call = partial(cf.differential_test, table, design, **ONE_THREAD)
        ours = {test: least_time(partial(call, test=test)) for test in TESTS}
        with tempfile.TemporaryDirectory() as out:
            options = ["-m", sheet, "-d", design, "-o", out, "--threads", 1, "--quiet"]
            command = partial(run_process, ["-m", "countfit", "differential", counts, *options])
            rows[name] = {**ours, "command": least_time(command, 1)}
        if peers := _peers(table, design):
            faster = min(peers["real_edger"], peers["real_voom"])
            peer = dict.fromkeys(TESTS, faster) | {"deseq2": peers["real_deseq2"]}
            rows[name] |= peers | {f"{test} times": peer[test] / ours[test] for test in TESTS}
    return pd.DataFrame.from_dict(rows, orient="index")
