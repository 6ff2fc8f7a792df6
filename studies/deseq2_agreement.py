"""How close the `deseq2` test comes to DESeq2 in its hits. Needs R.

`shared` is the share of the hits of either (q < 0.05) that both have. `dropped_otherwise` is the
share of the features that have a q-value in just one of the two.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import countfit as cf
from countfit._design.hypothesis import hypothesis_of
from countfit._design.study import prepare
from countfit._differential.deseq2 import deseq2
from countfit.cli.examples import _DEMO

SCRIPT = Path(__file__).resolve().with_suffix(".R")
PEER = SCRIPT.parents[1] / "tests/oracles/deseq2/peer.R"


class Case(NamedTuple):
    table: str
    design: str
    """Its last term is tested."""
    reduced: str | None = None
    """The design without that term, where it has several columns."""
    features: int | None = None


CASES = {
    "demo": Case("demo", "~ condition"),
    "airway": Case("airway", "~ cell_line + dex"),
    "ngp_nutlin": Case("ngp_nutlin", "~ treatment"),
    "zhang_neuroblastoma_5000": Case("zhang_neuroblastoma_5000", "~ mycn"),
    "vandeputte_crohn": Case("vandeputte_crohn", "~ status"),
    "kostic_crc": Case("kostic_crc", "~ tissue"),
    "covariate": Case("ngp_nutlin", "~ noise + treatment", features=3000),
    "four_groups": Case("props_lakes", "~ season", "~ 1", 1500),
    "two_factors": Case("props_lakes", "~ season + lake", features=1500),
    "interaction": Case("props_lakes", "~ lake + summer + lake:summer", features=1500),
}


def read(case: Case, data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The counts and the sample sheet, with the made-up columns that the cases name."""
    if case.table == "demo":
        table = cf.simulate(**_DEMO, rng=1)
    else:
        folder = data / case.table
        table = cf.read_counts(folder / "counts.tsv.gz", metadata=folder / "samples.tsv")
    samples = table.metadata.assign(noise=np.random.default_rng(0).normal(size=table.shape[1]))
    if "season" in samples:
        samples["summer"] = np.where(samples["season"] == "Summer", "yes", "no")
    return table.to_frame().iloc[: case.features], samples


def run_peer(case: Case, counts: pd.DataFrame, samples: pd.DataFrame, folder: Path) -> pd.DataFrame:
    if not (folder / "found.csv").exists():
        folder.mkdir(parents=True, exist_ok=True)
        counts.to_csv(folder / "counts.tsv", sep="\t", index=False)
        samples.to_csv(folder / "samples.tsv", sep="\t", index=False)
        designs = filter(None, [case.design, case.reduced])
        subprocess.run(
            ["Rscript", SCRIPT, PEER, *designs], cwd=folder, check=True, stderr=subprocess.DEVNULL
        )
    return pd.read_csv(folder / "found.csv")


def compare(case: Case, data: Path, folder: Path) -> dict[str, float]:
    counts, samples = read(case, data)
    theirs = run_peer(case, counts, samples, folder)
    study = prepare(counts, case.design, {"metadata": samples, "threads": 1})
    hypothesis = hypothesis_of(study, case.design.split()[-1])
    ours, hits = deseq2(study, hypothesis), theirs["qvalue"] < 0.05
    return {
        "hits": ours.hits.sum(),
        "their_hits": hits.sum(),
        "shared": (ours.hits & hits).sum() / max((ours.hits | hits).sum(), 1),
        "dropped_otherwise": np.mean((ours.status != "ok") != theirs["qvalue"].isna()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the public tables")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--cache", type=Path, help="keeps DESeq2's answers for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = options.cache or Path(scratch)
        rows = {name: compare(CASES[name], options.data, work / name) for name in options.cases}
    print(pd.DataFrame.from_dict(rows, orient="index").round(4).to_string())


if __name__ == "__main__":
    main()
