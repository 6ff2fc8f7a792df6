"""Sets our ZINB log-likelihoods against pscl's, on random features of the public tables.

Usage: python studies/zero_inflation_pscl.py [features for each table]
"""

from __future__ import annotations

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import countfit as cf
from countfit._design.study import Study, prepare

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "benches"))
from timing import SHARED  # noqa: E402
from zero_inflation import pscl  # noqa: E402

DATA = SHARED / "data"
TOLERANCE = 1e-4
# `log_depth` stands in for a continuous covariate.
CASES = [
    ("arabidopsis", "~ treatment"),
    ("ngp_nutlin", "~ treatment"),
    ("ngp_nutlin", "~ treatment + log_depth"),
    ("yeast_48rep", "~ genotype"),
    ("zhang_neuroblastoma_5000", "~ mycn"),
    ("vandeputte_crohn", "~ status"),
    ("vandeputte_crohn", "~ status + log_depth"),
    ("kostic_crc", "~ tissue"),
    ("props_cooling_water", "~ phase"),
    ("fierer_keyboard", "~ location"),
    ("hmp_vagina", "~ subsite"),
    ("hmp_skin", "~ site"),
    ("pbmc3k_500cells", "~ 1"),
]


def load(name: str, design: str) -> Study:
    table = cf.read_counts(DATA / name / "counts.tsv.gz", metadata=DATA / name / "samples.tsv")
    table.metadata["log_depth"] = np.log1p(table.counts.sum(axis=0))
    return prepare(table, design, {"calibrate": False, "rng": 0, "threads": 1})


def compare(study: Study, count: int) -> dict[str, float]:
    features = cf.zero_inflation_test(study).features
    tested = np.flatnonzero(features["status"].isin(["ok", "failed"]))
    chosen = np.random.default_rng(0).permutation(tested)[:count]
    lead = features["loglik_zinb"].to_numpy()[chosen] - pscl(study, chosen)["loglik"]
    return {
        "compared": lead.count(),
        "below": np.sum(lead < -TOLERANCE),
        "above": np.sum(lead > TOLERANCE),
        "least_lead": lead.min(),
        "failed_in_table": np.sum(features["status"] == "failed"),
    }


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    print(pd.DataFrame({case: compare(load(*case), count) for case in CASES}).T.to_string())
