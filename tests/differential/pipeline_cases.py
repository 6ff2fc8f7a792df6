"""Inputs for the tests of the edgeR and voom pipelines."""

from pathlib import Path

import numpy as np
import pandas as pd

from countfit._calibration.aggregate import benjamini_hochberg
from countfit._design.hypothesis import Hypothesis
from countfit._design.study import prepare

ORACLES = Path(__file__).parents[1] / "oracles" / "differential"
# The stored tables, and how many of their last columns are tested.
TABLES = {
    "three_against_three": 1,
    "pairs": 1,
    "three_groups": 2,
    "slope": 1,
    "interaction": 1,
    "sparse": 1,
}


def stored(table, part):
    return pd.read_csv(ORACLES / f"{table}.{part}.tsv.gz", sep="\t")


def inputs(table):
    return (
        stored(table, "counts").to_numpy(),
        stored(table, "design").to_numpy(float),
        TABLES[table],
    )


def run(test, counts, matrix, n_tested=1, **options):
    study = prepare(counts, "~ 1", {"threads": 1, "samples_in": "columns", **options})
    blocks = np.zeros(len(matrix), int)
    return test(study, Hypothesis("last", matrix, n_tested, None, None, blocks))


def beside_r(test, table):
    """Our columns and R's for the features that both must keep, and the share of common hits."""
    outcome, real = run(test, *inputs(table)), stored(table, test.__name__)
    kept = outcome.status != "filtered"
    assert np.flatnonzero(kept).tolist() == (real["row"] - 1).tolist()
    hits = benjamini_hochberg(real["pvalue"].to_numpy()) < 0.05
    assert hits.sum() >= 10
    shared = np.sum(hits & outcome.hits[kept]) / np.sum(hits | outcome.hits[kept])
    return pd.DataFrame(outcome.columns)[kept], real, shared
