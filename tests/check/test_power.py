import numpy as np
import pytest

import countfit as cf


def test_power_grows_with_samples_and_matches_the_test_itself():
    shape = {"mean": (10, 1000), "dispersion": (0.05, 1)}
    power = {
        n: cf.power_analysis(cf.simulate(400, n, rng=6, **shape), "~ condition", rng=0, threads=1)
        for n in (6, 30)
    }
    assert power[6].loc["outliers", "power"] < 0.1
    data = cf.simulate(400, 30, departure="outliers", strength=20, rng=7, **shape)
    known = {"size_factors": data.metadata["size_factor"], "n_resamples": 99, "calibrate": False}
    found = cf.smooth_test(data, "~ condition", rng=0, threads=1, **known).features["pvalue"]
    assert power[30].loc["outliers", "power"] == pytest.approx(np.mean(found <= 0.05), abs=0.08)


def test_table_power_is_the_share_of_tables_that_are_rejected():
    options = {"rng": 0, "threads": 1}
    stated = cf.power_analysis(cf.simulate(2075, 10, rng=0), "~ condition", **options)
    tables = (
        cf.simulate(2075, 10, departure="outliers", strength=20, fraction=0.2, rng=seed)
        for seed in range(20)
    )
    rejected = [
        cf.smooth_test(t, "~ condition", n_resamples=49, **options).pvalue < 0.01 for t in tables
    ]
    assert stated.loc["outliers", "table_power"] == pytest.approx(np.mean(rejected), abs=0.2)
