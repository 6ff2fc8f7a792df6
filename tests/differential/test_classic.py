from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import countfit as cf

ORACLES = Path(__file__).parents[1] / "oracles/mock"


@pytest.mark.parametrize("table", ["bulk", "sparse"])
@pytest.mark.parametrize(("test", "column"), [("wald", "wald"), ("edger_lrt", "edger")])
def test_the_papers_tests_agree_with_mass_and_edger(table, test, column):
    samples = pd.read_csv(ORACLES / f"{table}_samples.tsv", sep="\t")
    features = pd.read_csv(ORACLES / f"{table}_features.tsv", sep="\t")
    options = {"size_factors": samples["size"].to_numpy(), "subject": False, "min_total": 0}
    counts, known = features.iloc[:, 2:].to_numpy(), features[column].notna().to_numpy()
    found = cf.differential_test(
        counts, "~ group + C(mock)", metadata=samples, test=test, **options
    )
    ours, theirs = found.features["pvalue"].to_numpy()[known], features[column][known]
    assert np.corrcoef(np.log(ours), np.log(theirs))[0, 1] > 0.995
    assert np.mean(ours < 0.1) == pytest.approx(np.mean(theirs < 0.1), abs=0.015)
    assert np.median(np.abs(ours - theirs)) < (1e-5 if test == "wald" else 0.005)
