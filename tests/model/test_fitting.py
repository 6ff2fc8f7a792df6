import numpy as np
import pandas as pd
import pytest

import countfit as cf

SAMPLES = pd.DataFrame({"group": list("aaabbb"), "x": [1.0, 2.5, 3, 4.5, 5, 7]})


@pytest.mark.parametrize("design", ["~ group", "~ x + group"])
def test_an_infinite_estimate_is_marked(design, tmp_path):
    counts = np.array([[0, 0, 0, 11, 25, 18], [0, 3, 0, 11, 25, 18], [0] * 6])
    fit = cf.fit(counts, design, metadata=SAMPLES)
    saved = pd.read_csv(fit.save(tmp_path) / "feature_results.tsv", sep="\t")
    assert list(fit.features["infinite"]) == list(saved["infinite"]) == [True, False, False]
    assert "infinite coefficient, as from a group of zeros: 1" in fit.summary()
