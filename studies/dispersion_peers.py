"""How close the dispersion models come to edgeR and DESeq2 on public tables. Needs R.

It prints the median |log ratio| of the dispersions; for `trended`, the largest over the central
90% of abundances. Size factors are the total counts.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import countfit as cf

PEERS = Path(__file__).resolve().parent.parent / "tests/oracles/dispersion/peers.R"
RUN_PEERS = (
    "source(commandArgs(TRUE)[1]); read <- function(name) as.matrix(read.table(name)); "
    'found <- peer_dispersions(read("counts"), read("design"), scan("sizes", quiet = TRUE)); '
    'write.csv(found, "found", row.names = FALSE)'
)
TABLES = {
    "arabidopsis": "treatment",
    "ngp_nutlin": "treatment",
    "yeast_48rep": "genotype",
    "vandeputte_crohn": "status",
    "kostic_crc": "tissue",
}


def compare(folder: Path, column: str, n_features: int) -> dict[str, float]:
    table = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    sizes, counts = table.counts.sum(axis=0), table.counts[table.counts.sum(axis=1) >= 10]
    counts = np.random.default_rng(0).permutation(counts)[:n_features]
    design = np.column_stack([np.ones(len(sizes)), pd.factorize(table.metadata[column])[0]])
    with tempfile.TemporaryDirectory() as work:
        for name, values in {"counts": counts, "design": design, "sizes": sizes}.items():
            np.savetxt(Path(work, name), values, fmt="%d")
        command = ["Rscript", "-e", RUN_PEERS, str(PEERS)]
        subprocess.run(command, cwd=work, check=True, capture_output=True)
        theirs = pd.read_csv(Path(work, "found"))
    central = pd.Series(counts.sum(axis=1)).rank(pct=True).between(0.05, 0.95)
    row = {}
    for model in theirs:
        ours = cf.fit(counts, design, size_factors=sizes, dispersion=model).phi[:, 0]
        errors = np.abs(np.log(ours / theirs[model]))
        row[model] = errors[central].max() if model == "trended" else errors.median()
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public tables")
    parser.add_argument("--features", type=int, default=1000, help="a random subset of each")
    options = parser.parse_args()
    rows = {name: compare(options.data / name, c, options.features) for name, c in TABLES.items()}
    print(pd.DataFrame(rows).T.to_string(float_format="{:.4f}".format))
